"""Files that other tools wrote, against what their own libraries read in them."""

import json
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools.coco import COCO

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.annotations import NO_AREA
from tests.formats.files import contents, labels

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def blanks(folder, sizes):
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("1", size).save(folder / name, "PNG")
    return folder


def kinds(project):
    return Counter(outline.kind for _, outline, _, _ in contents(project))


@pytest.mark.parametrize(
    ("name", "classes", "groups"),
    [
        ("cvat_export_multiclass.json", 23, 23),
        ("labelformat_instances.json", 4, 3),
        ("labelformat_rle.json", 4, 3),
        ("datumaro_instances_val.json", 3, 3),
        ("roboflow_sharks_valid/_annotations.coco.json", 3, 3),
        ("labelme_export.json", 20, 20),
    ],
)
def test_coco(shared_formats, fresh, tmp_path, name, classes, groups):
    theirs, project = COCO(shared_formats / "coco" / name), fresh()
    sizes = {i["file_name"]: (i["width"], i["height"]) for i in theirs.imgs.values()}
    project.import_(
        shared_formats / "coco" / name, images=blanks(tmp_path / "blank", sizes), role="objects"
    )
    assert (len(project.taxonomy.classes), len(project.taxonomy.groups)) == (classes, groups)
    assert len(contents(project)) == len(theirs.anns)
    for image, outline, label, source_id in contents(project):
        annotation = theirs.anns[int(source_id)]
        assert label == theirs.cats[annotation["category_id"]]["name"]
        if annotation["segmentation"]:
            assert np.array_equal(outline.window(0, 0, *image.shape), theirs.annToMask(annotation))
        else:
            x, y, width, height = annotation["bbox"]
            assert outline.box == pytest.approx((y, x, y + height, x + width), abs=0.5)


@pytest.mark.parametrize(
    ("name", "images", "found", "left_out"),
    [
        ("coral_job_polygon.xml", 5, {"recruit_live_white": 1}, {}),
        ("masks_and_polygons.xml", 6, {"normal": 7, "benign": 2}, {}),
        (
            "datumaro_skeletons.xml",
            2,
            {"label1": 1, "label2": 3, "": 1},
            {NO_AREA: 1, "skeletons": 2},
        ),
        ("datumaro_task/train.xml", 2, {"label1": 1, "label2": 3, "": 1}, {NO_AREA: 1}),
        ("datumaro_project/annotations.xml", 6, {"label1": 6, "label2": 9}, {NO_AREA: 3}),
    ],
)
def test_cvat(shared_formats, fresh, tmp_path, name, images, found, left_out):
    path, project = shared_formats / "cvat" / name, fresh()
    frames = ElementTree.parse(path).findall("image")
    sizes = {i.get("name"): (int(i.get("width")), int(i.get("height"))) for i in frames}
    done = project.import_(path, images=None if "/" in name else blanks(tmp_path / "blank", sizes))
    assert (len(project.images()), Counter(labels(project)), done.left_out) == (
        images,
        found,
        left_out,
    )
    if "masks" in name:
        shapes = [shape.tag for frame in frames for shape in frame]
        areas = [
            c[1].area for c, tag in zip(contents(project), shapes, strict=True) if tag == "mask"
        ]
        assert (areas[0], sum(areas)) == (126_479, 829_983)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cvat/datumaro_video_tracks.xml", "video tracks"),
        ("imagej/line1.roi", "without an area"),
        ("imagej/polyline.roi", "without an area"),
        ("qupath/derived-class.json", "holds no objects"),
        ("qupath/derived-class-legacy.json", "holds no objects"),
    ],
)
def test_files_with_nothing_to_use_say_so(shared_formats, fresh, tmp_path, name, cause):
    with pytest.raises(MrhcpError, match=cause):
        fresh().import_(shared_formats / name, images=blanks(tmp_path / "b", {"a.png": (300, 300)}))


@pytest.mark.parametrize(
    ("name", "boxes"),
    [
        ("composite-brush-donut.roi", [(4, 5, 12, 8)]),
        ("composite-rect-in-rect.roi", [(40, 61, 101, 103)]),
        ("composite-two-ovals.roi", [(3, 7, 35, 50)]),
        ("ellipse.roi", [(4, 1, 11, 6)]),
        ("freehand.roi", [(95, 11, 181, 66)]),
        ("oval.roi", [(97, 58, 131, 95)]),
        ("oval-left.roi", [(0, 1, 3, 7)]),
        ("polygon.roi", [(65, 49, 174, 138)]),
        ("polygon-left.roi", [(0, 2, 2, 6)]),
        ("rectangle.roi", [(43, 19, 86, 55)]),
        ("RoiSet.zip", [(39, 45, 60, 71), (72, 107, 100, 130)]),
        ("multipoint.roi", None),
    ],
)
def test_imagej(shared_formats, fresh, tmp_path, name, boxes):
    project = fresh()
    project.import_(
        shared_formats / "imagej" / name, images=blanks(tmp_path / "b", {"a.png": (300, 300)})
    )
    found = np.array([outline.box for _, outline, _, _ in contents(project)])[:, [1, 0, 3, 2]]
    assert not any(labels(project))
    if boxes is None:
        assert kinds(project) == {"point": 14}
    else:
        assert np.abs(found - boxes).max() <= 2  # a sharp corner holds no pixel's centre
    if "rect-in-rect" in name or "donut" in name:
        assert not contents(project)[0][1].mask.all()


@pytest.mark.parametrize(
    ("name", "found", "left_out"),
    [
        ("2011_000003.json", {"person": 2, "bottle": 1}, 1),
        ("2011_000025.json", {"bus": 2, "car": 1}, 0),
        (
            "primitives.json",
            {"rectangle": 2, "circle": 1, "polygon": 1, "point": 1, "octagon": 1},
            2,
        ),
    ],
)
def test_labelme(shared_formats, fresh, tmp_path, name, found, left_out):
    path, project = shared_formats / "labelme" / name, fresh()
    content = json.loads(path.read_text())
    sizes = {content["imagePath"]: (content["imageWidth"], content["imageHeight"])}
    done = project.import_(path, images=blanks(tmp_path / "blank", sizes))
    assert (Counter(labels(project)), done.left_out.total()) == (found, left_out)


def test_an_embedded_image_is_saved_only_by_a_real_import(shared_formats, fresh):
    path, project = shared_formats / "labelme" / "apc2016_obj3.json", fresh()
    assert project.preview_import(path).new_instances == 4
    assert not (project.folder / "images").exists()
    assert (project.import_(path).new_instances, project.import_(path).new_instances) == (4, 0)
    assert project.plane(1).shape == (907, 1210)


@pytest.mark.parametrize(
    ("name", "size", "found"),
    [
        (
            "Single_cells",
            (1100, 1100),
            {"single_cells_demo": 121, "circles": 4, "": 3, "two_circles": 2},  # less their parent
        ),
        ("TD_01_verysmall_mIF", (1100, 1100), {"class_1": 3, "class_2": 3, "": 3}),
        ("annotated_regions_Qupath", (3000, 3000), {"": 5}),
        ("qupath05", (10_000, 7000), {"": 3}),
        ("test_object_classification", (62_000, 1000), {"Other": 1}),
        ("bare_multipolygon", (10_000, 10_000), {"": 1}),
    ],
)
def test_qupath(shared_formats, fresh, tmp_path, name, size, found):
    path, project = shared_formats / "qupath" / f"{name}.geojson", fresh()
    project.import_(path, images=blanks(tmp_path / "blank", {"slide.png": size}))
    assert Counter(labels(project)) == found
    content = json.loads(path.read_text("utf-8"))
    features = content if isinstance(content, list) else content.get("features", [content])
    areas = [shapely.geometry.shape(feature.get("geometry", feature)) for feature in features]
    for region in project.images()[0].regions:  # a parent annotation
        [parent] = [area for area in areas if area.area == pytest.approx(region.outline.area)]
        areas.remove(parent)
    for (_, outline, _, _), area in zip(contents(project), areas, strict=True):
        assert outline.area == pytest.approx(area.area, abs=1 + area.length / 5)


@pytest.mark.parametrize(
    ("name", "images", "classes", "found"),
    [
        ("datumaro_seg/data.yaml", 1, 10, {"mask": 2}),
        ("labelformat", 2, 4, {"mask": 3}),
        ("datumaro_boxes_only", 3, 2, {"box": 4}),
        ("roboflow_sharks", 10, 3, None),
    ],
)
def test_yolo(shared_formats, fresh, name, images, classes, found):
    path, project = shared_formats / "yolo" / name, fresh()
    project.import_(path)
    assert (len(project.images()), len(project.taxonomy.classes)) == (images, classes)
    if found:
        assert kinds(project) == found
    else:
        lines = [line for f in path.glob("*/labels/*") for line in f.read_text().splitlines()]
        names = "fish", "primary", "shark"
        assert Counter(labels(project)) == Counter(names[int(line[0])] for line in lines)


def test_palette_instances_with_a_class_image(shared_formats, fresh, tmp_path):
    project, folder = fresh(), shared_formats / "png"
    project.import_(
        folder / "palette_instances.png",
        images=blanks(tmp_path / "blank", {"photo.png": (500, 338)}),
        classes=folder / "palette_classes.png",
        mapping={"5": "bottle", "15": "person"},
    )
    found = [(outline.area, label) for _, outline, label, _ in contents(project)]
    assert found == [(15_662, "person"), (17_218, "person"), (873, "bottle")]
