import csv
import json
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import roifile
import shapely
import tifffile
from pycocotools.coco import COCO

from napari_mrhcp import Layer
from napari_mrhcp.core import worker
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.formats import excel
from napari_mrhcp.formats.tables import OutputTable
from napari_mrhcp.workflow.exchange.exporting import FORMATS
from napari_mrhcp.workflow.project import workspace_of
from tests.formats.files import contents, labels, objects, picture, write

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
OUTLINED = ["coco", "cvat", "qupath", "imagej", "labelme", "yolo", "labels"]
TAXONOMY = Taxonomy.of({"Odd": ["=1+1", "<b>x</b>", "../x"], "细胞 é": ["a: b", "nul", "no-2"]})
SHAPE = 24, 31


def awkward(rng):
    """A ring with an island, one pixel in a corner, two parts, the border, and random overlaps."""
    ring = np.ones((7, 7), bool)
    ring[1:6, 1:6], ring[3, 3] = False, True
    border = np.pad(np.zeros(np.subtract(SHAPE, 2), bool), 1, constant_values=True)
    fixed = [(ring, 3, 4), (np.ones((1, 1)), 23, 30), (np.eye(2), 0, 0), (border, 0, 0)]
    specks = [
        (rng.random((8, 8)) < rng.uniform(0.3, 0.9), *rng.integers(0, 16, 2)) for _ in range(8)
    ]
    return [Outline.of_mask(*each) for each in fixed + specks]


@pytest.fixture
def project(fresh, tmp_path):
    """Namesakes in two folders, one stem with two extensions, a stack, and an empty image."""
    rng, project, folder = np.random.default_rng(0), fresh(TAXONOMY), tmp_path / "my 图像 é"
    for seed, name in enumerate(["a/x.png", "b/x.png", "y.png", "y.bmp", "z z.v2.jpg"]):
        picture(folder / name, SHAPE, seed)
    stack = rng.integers(1, 4000, (2, *SHAPE), np.uint16)
    tifffile.imwrite(folder / "stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    project.import_(folder)
    for image in project.images()[:-1]:
        ids = project.add_outlines(image, awkward(rng)).instances
        project.decide(
            {number: int(rng.choice([*TAXONOMY.class_ids, 1])) for number in sorted(ids)[1:]}
        )
    project.pictures = folder
    return project


@pytest.mark.parametrize("format", OUTLINED)
def test_awkward_objects_names_and_paths_come_back(project, fresh, tmp_path, format):
    written = project.export(tmp_path / "out é", format).path
    other = fresh()
    other.import_(written, images=project.pictures)
    assert objects(other) == objects(project)
    assert len(other.images()) == len(project.images())
    assert {g.name for g in other.taxonomy.groups} == {"Odd", "细胞 é"}
    for target in (project, other):
        again = target.import_(written)
        assert (again.new_images, again.new_instances, again.labelled, again.reshaped) == (0,) * 4


@pytest.mark.parametrize("format", ["yolo", "labelme"])
def test_folders_with_copies_of_the_images_stand_alone(project, fresh, tmp_path, format):
    other = fresh()
    other.import_(project.export(tmp_path / "out", format).path)
    assert Counter(key[1:] for key in objects(other).elements()) == Counter(
        key[1:] for key in objects(project).elements()
    )
    assert len(other.images()) == len(project.images())


@pytest.mark.parametrize("format", OUTLINED)
def test_points_and_boxes_come_back_or_are_counted(fresh, tmp_path, format):
    project, other = fresh(TAXONOMY), fresh()
    image = project.add_image(picture(tmp_path / "a.png", SHAPE))
    project.add_outlines(image, [Outline.of_point(0, 30), Outline.of_box(2, 3, 9, 31)])
    done = project.export(tmp_path / "out", format)
    other.import_(done.path, images=tmp_path / "a.png")
    lost = {"yolo": 1, "labels": 2}.get(format, 0)
    assert done.left_out.total() == lost
    assert not objects(other) - objects(project)
    assert len(objects(other)) == done.instances == 2 - lost


@pytest.mark.parametrize("kind", ["labels", "shapes", "points"])
def test_napari_layers(project, fresh, kind):
    from napari.layers import Layer as NapariLayer

    image, other = project.image("y.png"), fresh()
    layer = NapariLayer.create(*project.export_layer(image, kind))
    other.import_(Layer(other.add_image(project.path(image)), layer.as_layer_data_tuple()))
    ours = Counter({key: n for key, n in objects(project).items() if key[0] == image.key})
    assert Counter(labels(other)) == Counter(key[3] for key in ours.elements())
    if kind == "shapes":
        assert objects(other) == ours
    assert project.import_(Layer(image, layer.as_layer_data_tuple())).new_instances == 0
    assert not ours - objects(project)


def test_crops_keep_names_inside_the_folder(project, fresh, tmp_path):
    other, folder = fresh(), project.export(tmp_path / "deep" / "crops", "crops").path
    assert {len(path.relative_to(folder).parts) for path in tmp_path.glob("deep/**/*.tif")} == {3}
    other.import_(folder)
    assert Counter(labels(other)) == Counter(labels(project))


@pytest.mark.parametrize("format", [*OUTLINED, "crops"])
def test_names_suit_windows_and_macos_and_still_pair(fresh, tmp_path, format):
    folder = tmp_path / "in"
    names = ["a.png", "A.png", "b/x.png", "B/x.png", "nul.png", "12:30?.png", "5%41.png", "y.png"]
    if os.name == "nt" or picture(folder / "a.png").with_name("A.png").exists():
        pytest.skip("this system cannot hold such images")
    project, other = fresh(Taxonomy.of({"Aux": ["con.", "COM1", "Ion", "5%41"]})), fresh()
    for seed, name in enumerate([*names, "y.bmp", "y.png.tif"]):
        image = project.add_image(picture(folder / name, SHAPE, seed))
        [number] = project.add_outlines(image, [Outline.of_mask(np.eye(3), seed, 0)]).instances
        project.decide({number: project.taxonomy.class_ids[seed % 4]})
    written = project.export(tmp_path / "out", format).path
    paths = [path.relative_to(tmp_path) for path in (tmp_path / "out").rglob("*")]
    files = [str(path).casefold() for path in paths if (tmp_path / path).is_file()]
    assert len(set(files)) == len(files)
    for name in (path.name for path in paths):
        assert not re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", name)  # Windows' devices
        assert not re.search(r'[:*?"<>|]|[. ]$', name)
    other.import_(written, images=None if format == "crops" else folder)
    assert Counter(labels(other)) == Counter(labels(project))
    assert format == "crops" or objects(other) == objects(project)


def test_a_table_too_long_for_excel_goes_on_in_further_sheets(project, tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 37)
    book = openpyxl.load_workbook(project.export(tmp_path / "t.xlsx").path)
    first, second = (list(book[name].values) for name in ("instances", "instances 2"))
    assert book.sheetnames[2] == "counts" and first[0] == second[0]
    assert [row[0] for row in first[1:] + second[1:]] == list(range(1, 73))
    assert [path.name for path in tmp_path.glob("t.*")] == ["t.xlsx"]


def test_a_workbook_keeps_any_text_and_leaves_gaps_empty(tmp_path):
    texts = ["=1+1", "{=A1}", "https://example.org", "<r><t>x</t></r>", "007", "细胞"]
    excel.write(
        tmp_path / "t.xlsx", {"t": OutputTable.of_rows(texts, [[None, np.nan, "", 1.5, True, 2]])}
    )
    table = openpyxl.load_workbook(tmp_path / "t.xlsx")["t"]
    assert list(table.values) == [tuple(texts), (None, None, None, 1.5, True, 2)]
    assert {(cell.data_type, cell.hyperlink) for cell in table[1]} == {("s", None)}


def test_other_libraries_accept_what_is_written(project, tmp_path):
    chosen = [project.image("y.png")]
    masks = [o.window(0, 0, *SHAPE) for image, o, _, _ in contents(project) if image in chosen]
    rows, columns = np.indices(SHAPE) + 0.5

    theirs = COCO(project.export(tmp_path / "a.json", images=chosen).path)
    assert np.array_equal([theirs.annToMask(a) for a in theirs.anns.values()], masks)

    text = project.export(tmp_path / "a.geojson", images=chosen).path.read_text()
    areas = shapely.from_geojson(text).geoms
    assert all(area.is_valid for area in areas)
    assert np.array_equal([shapely.contains_xy(area, columns, rows) for area in areas], masks)

    rois = roifile.roiread(project.export(tmp_path / "a.zip", images=chosen).path)
    for roi, mask in zip(rois, masks, strict=True):
        rings = map(shapely.Polygon, roi.coordinates(multi=True))
        assert np.array_equal(sum(shapely.contains_xy(r, columns, rows) for r in rings) % 2, mask)

    with pytest.raises(MrhcpError, match="holds one image"):
        project.export(tmp_path / "all.geojson")


def read_with_ultralytics(folder):
    import napari_mrhcp.core.offline  # noqa: F401

    # isort: split
    from ultralytics.data import YOLODataset
    from ultralytics.utils import YAML

    settings = YAML.load(f"{folder}/data.yaml") | {"channels": 3}
    lists = sorted({Path(folder, settings[part]) for part in ("train", "val")})
    lists = [*{path.read_text("utf-8"): str(path) for path in lists}.values()]
    dataset = YOLODataset(lists, data=settings, task="segment", augment=False)
    return [settings["names"][int(c)] for each in dataset.labels for c in each["cls"].ravel()]


def test_ultralytics_accepts_what_is_written(project, tmp_path):
    folder = project.export(tmp_path / "yolo", "yolo").path
    names = worker.run("tests.formats.test_round_trips:read_with_ultralytics", str(folder))
    marked = {"": "(unclassified)", "Odd": "group:Odd"}
    assert Counter(names) == Counter(marked.get(label, label) for label in labels(project))


def test_tables_hold_text_as_text(project, tmp_path):
    project.update_images(["y.png"], subject="@SUM(1)", pixel_size_um=0.5)
    with project.export(tmp_path / "t.csv").path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert ",".join(rows[0]).startswith(
        "instance,image,source_id,x,y,area,pixel_size_um,status,label,label_set,audit,"
    )
    assert "'=1+1" in {row["label"] for row in rows}
    for row, (image, outline, _, _) in zip(rows, contents(project), strict=True):
        y, x = np.argwhere(outline.window(0, 0, *SHAPE)).mean(axis=0)
        assert (row["image"], int(row["area"])) == (image.name, outline.mask.sum())
        assert (float(row["x"]), float(row["y"])) == pytest.approx((x, y), abs=1e-3)
        assert float(row["equivalent_diameter"]) == pytest.approx(2 * (outline.area / np.pi) ** 0.5)

    book = openpyxl.load_workbook(project.export(tmp_path / "t.xlsx").path)
    cells = [cell for table in book for row in table for cell in row]
    assert {"=1+1", "@SUM(1)"} <= {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}
    header, *counts = book["counts"].values
    totals = Counter()
    for row in counts:
        totals[row[header.index("label")]] += row[header.index("total")]
    assert book["instances"].max_row - 1 == totals.total() == len(rows)
    assert totals["=1+1"] == labels(project).count("=1+1")


def test_tables_come_back(project, fresh, tmp_path):
    project.update_images(["y.png"], subject="=A1", condition="é", pixel_size_um=0.5)
    tables = [project.export(tmp_path / f"{name}.csv", name).path for name in ("points", "samples")]
    other = fresh()
    other.import_(*tables, images=project.pictures)
    assert labels(other) == labels(project)
    assert other.image("y.png")[7:12] == project.image("y.png")[7:12]
    assert project.import_(tables[0]).new_instances == 0


def test_an_export_spares_what_matters(project, tmp_path):
    for target in (workspace_of(project).db.path, project.pictures / "y.png"):
        with pytest.raises(MrhcpError, match="made from this file"):
            project.export(target, "csv")
    (tmp_path / "Y.CSV").hardlink_to(project.pictures / "y.png")
    with pytest.raises(MrhcpError, match="made from this file"):
        project.export(tmp_path / "Y.CSV")
    with pytest.raises(MrhcpError, match="name it in full"):
        project.export(write(tmp_path / "set" / "annotations.json", "{}").parent, "coco")
    with pytest.raises(MrhcpError, match="not empty"):
        project.export(project.pictures, "yolo")
    with pytest.raises(MrhcpError, match=", ".join(FORMATS)):
        project.export(tmp_path / "out")


@pytest.mark.parametrize("name", ["rbc", "nuclei"])
def test_real_outlines_come_back_identical(shared_data, fresh, tmp_path, name):
    content, project = json.loads((shared_data / name / "annotations.json").read_text()), fresh()
    content["images"] = content["images"][: 3 if name == "rbc" else 1]
    project.import_(write(tmp_path / "some.json", content), images=shared_data / name / "images")
    for format in OUTLINED:
        other = fresh()
        other.import_(
            project.export(tmp_path / format, format).path, images=shared_data / name / "images"
        )
        assert objects(other) == objects(project), format
