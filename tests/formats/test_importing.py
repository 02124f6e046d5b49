import json
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
import roifile

from napari_mrhcp import Layer
from napari_mrhcp.cli import main
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.formats.annotations import NO_IMAGE
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.workflow.project import workspace_of
from tests.formats.files import coco, contents, labels, picture, snapshot, write

GROUPS = {"Red": "Warm", "Orange": "Warm", "Blue": "Cold"}
TAXONOMY = Taxonomy.of({"Warm": ["Red", "Orange"], "Cold": ["Blue"]})
OBJECTS = [("Red", [1, 1, 5, 5]), ("Blue", [10, 10, 6, 4])]
MASK = np.zeros((20, 30), np.uint16)
MASK[1:6, 1:6], MASK[10:14, 10:16] = 7, 300


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    picture(folder / "images" / "a.png")
    write(folder / "coco.json", coco(OBJECTS, r"C:\Users\someone\A.PNG", groups=GROUPS))
    write(folder / "masks" / "a.png", MASK)
    return folder


def sizes(project):
    return [(outline.kind, outline.area, label) for _, outline, label, _ in contents(project)]


def test_labels_can_come_later_and_nothing_comes_twice(data, fresh):
    project = fresh()
    project.import_(data / "coco.json", labels="none")
    assert (project.taxonomy, labels(project)) == (TAXONOMY, ["", ""])
    project.import_(data / "coco.json", labels="groups", complete=True)
    assert labels(project) == ["Warm", "Cold"]
    project.import_(data / "coco.json", data / "coco.json")
    assert contents(project)[0][2:] == ("Red", "100")
    before = snapshot(project)
    assert project.import_(data / "coco.json", labels="groups").known_instances == 2
    assert snapshot(project) == before
    assert project.image("a.png").complete


def test_a_copy_of_the_data_set_adds_nothing(data, fresh, tmp_path):
    project = fresh()
    project.import_(data / "coco.json")
    again = project.import_(shutil.copytree(data, tmp_path / "copy") / "coco.json")
    assert (again.new_images, again.new_instances) == (0, 0)


def test_a_persons_work_outranks_an_import(data, fresh):
    project = fresh(TAXONOMY)
    three = write(data / "three.json", coco([*OBJECTS, ("Red", [20, 1, 5, 5])]))
    project.import_(three, labels="none")
    project.decide({1: "Orange"})
    project.mend({2: Outline(10, 10, np.ones((2, 2), bool))})
    project.delete([3])
    done = project.import_(three)
    assert sizes(project) == [("mask", 25, "Orange"), ("mask", 4, "Blue")]
    assert list(done.left_out.values()) == [1, 1]


@pytest.mark.parametrize("order", [("masks", "points.csv"), ("points.csv", "masks")])
def test_points_label_the_outlines_that_hold_them(data, fresh, order):
    write(
        data / "points.csv",
        "image,x,y,label\na.png,3,3,red\na.png,12.4,11, BLUE \na.png,25,5,Red\n",
    )
    project = fresh(TAXONOMY)
    for source in ("images", *order, *order):
        project.import_(data / source)
    assert sizes(project) == [("mask", 25, "Red"), ("mask", 24, "Blue"), ("point", 1, "Red")]
    assert len(project.images()) == 1


def test_coco_on_label_images_gives_its_labels_and_ids(data, fresh):
    project = fresh()
    project.import_(data / "masks", images=data / "images")
    assert [c[2:] for c in contents(project)] == [("", "7"), ("", "300")]
    project.import_(data / "coco.json", picked=True)
    assert [c[2:] for c in contents(project)] == [("Red", "100"), ("Blue", "101")]
    assert workspace_of(project).db.read("SELECT DISTINCT reason FROM decisions") == [
        (Reason.IMPORTED_PICKED,)
    ]


def test_the_kinds_of_label_image(data, fresh):
    table = write(data / "t.csv", "Image;Label;Class\na.png;7;Red\na.png;300;Blue\na.png;9;Red\n")
    project = fresh()
    assert project.import_(data / "masks", classes=table).left_out.total() == 1
    assert labels(project) == ["Red", "Blue"]

    colours = np.stack([MASK == 7, MASK == 300, MASK < 0], axis=-1).astype(np.uint8) * 200
    for name, pixels in {
        "a_mask.png": (MASK > 0).astype(np.uint8) * 255,
        "a-labels.png": colours,
    }.items():
        project = fresh()
        project.import_(write(data / "other" / name, pixels))
        assert sorted(sizes(project)) == [("mask", 24, ""), ("mask", 25, "")]

    semantic, project = write(data / "kinds" / "a.png", (MASK > 0).astype(np.uint8) * 2), fresh()
    names = write(data / "names.txt", "background\nRed\nBlue\n")
    project.import_(semantic, classes=semantic, class_names=names)
    assert labels(project) == ["Blue", "Blue"]

    write(data / "masks" / "a_classes.png", (MASK % 5 + (MASK == 300)).astype(np.uint8))
    project = fresh()
    project.import_(data / "masks", class_names=names)
    assert labels(project) == ["Blue", "Red"]


def test_namesakes_are_images_and_find_their_own_annotations(fresh, tmp_path):
    project = fresh()
    for seed, name in enumerate(["control", "treated"]):
        project.import_(picture(tmp_path / "d" / name / "a.png", seed=seed))
    assert len(fresh().import_(tmp_path / "d").images) == len(project.images()) == 2
    project.import_(write(tmp_path / "far" / "a.json", coco(OBJECTS, "/mnt/lab/treated/a.png")))
    assert {project.path(c[0]).parent.name for c in contents(project)} == {"treated"}
    with pytest.raises(MrhcpError, match="could be"):
        project.import_(write(tmp_path / "far" / "a.json", coco(OBJECTS, "a.png")))


def test_names_are_previewed_and_mapped(data, fresh):
    found = [
        (" red", [1, 1, 2, 2]),
        ("navy", [5, 5, 2, 2]),
        ("dust", [9, 9, 2, 2]),
        ("red", [99, 0, 2, 2]),
    ]
    path, project = write(data / "a.json", coco(found)), fresh(TAXONOMY)
    before = snapshot(project)
    preview = project.preview_import(path)
    assert (preview.unknown, preview.new_instances, preview.left_out.total()) == (
        ["navy", "dust"],
        3,
        1,
    )
    assert snapshot(project) == before
    project.import_(path, mapping={"Navy": "blue", "dust": None})
    assert labels(project) == ["Red", "Blue", ""]
    assert project.import_(path, mapping={"navy": "Blue"}, add_classes=True).new_classes == ["dust"]


def test_numbered_classes_are_named_not_guessed(data, fresh):
    points = write(data / "points" / "a.txt", "3 3 0\n\n12 11 1\n").parent
    numbered, named = fresh(), fresh(TAXONOMY)
    numbered.import_(points)
    assert labels(numbered) == ["0", "1"]
    with pytest.raises(MrhcpError, match="--class-names"):
        named.import_(points, add_classes=True)
    named.import_(points, class_names=data / "coco.json")
    assert labels(named) == ["Red", "Orange"]


def test_cvat_shapes_with_rotation(data, fresh):
    shapes = """<ellipse label="a" cx="15" cy="10" rx="9" ry="2" rotation="45"/>
        <ellipse label="a" cx="5" cy="5" rx="3" ry="2"/>
        <box label="b" xtl="10" ytl="8" xbr="20" ybr="12" rotation="90"/>"""
    text = f'<annotations><image name="a.png" width="30" height="20">{shapes}</image></annotations>'
    project = fresh()
    project.import_(write(data / "a.xml", text))
    slanted, plain, upright = (outline for _, outline, _, _ in contents(project))
    assert slanted.window(0, 0, 20, 30)[[14, 14], [19, 10]].tolist() == [True, False]
    assert (slanted.centre, plain.box, upright.box) == ((9.5, 14.5), (3, 2, 7, 8), (5, 13, 15, 17))


def test_qupath_derived_classes(data, fresh):
    kinds = [
        {"names": ["Tumor", "Mitotic"]},
        {"name": "Tumor: Positive"},
        {"name": "Positive", "parentClass": {"name": "Stroma"}},
    ]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [n, n]},
            "properties": {"classification": kind},
        }
        for n, kind in enumerate(kinds)
    ]
    project = fresh()
    project.import_(write(data / "a.png.geojson", features))
    groups = {"Tumor": ["Mitotic", "Tumor: Positive"], "Stroma": ["Stroma: Positive"]}
    assert project.taxonomy == Taxonomy.of(groups)
    assert labels(project) == ["Mitotic", "Tumor: Positive", "Stroma: Positive"]


def test_imagej_names_as_classes_and_curved_composites(data, fresh):
    names = ["red-1", "red-2", "blue", "0001-0007"]
    rois = [
        roifile.ImagejRoi.frompoints([[n, 0], [n + 4, 0], [n, 9]], name=name, position=n)
        for n, name in enumerate(names)
    ]
    steps = np.array([0, 10, 19, 3, 10, 3, 28, 3, 28, 19, 4], np.float32)
    arch = roifile.ImagejRoi(
        roitype=roifile.ROI_TYPE.RECT, multi_coordinates=steps, shape_roi_size=len(steps)
    )
    roifile.roiwrite(data / "a_RoiSet.zip", [*rois, arch])
    project = fresh()
    project.import_(data / "a_RoiSet.zip")
    assert sorted(labels(project)) == ["", "", "blue", "red", "red"]
    assert max(outline.area for _, outline, _, _ in contents(project)) == pytest.approx(
        0.6 * 18 * 16, rel=0.03
    )


def test_a_models_yolo_output_gives_outlines_but_no_labels(data, fresh):
    write(data / "labels" / "a.txt", "0 0.5 0.5 0.2 0.2 0.93\n1 0.1 0.1 0.2 0.2\n")
    write(data / "data.yaml", "names: [no, 1]\ndownload: exit 1\n")
    project = fresh()
    project.import_(data / "labels")
    assert sizes(project) == [("box", 24, ""), ("box", 24, "1")]


def test_napari_shapes_from_a_layer_and_from_its_file(data, fresh):
    from napari.layers import Shapes
    from napari_builtins.io import napari_write_shapes

    corners = [[[2, 2], [2, 22], [10, 22], [10, 2]], [[11.5, 1.5], [15.5, 9.5]], [[0, 0], [9, 9]]]
    layer = Shapes(
        corners, shape_type=["ellipse", "rectangle", "line"], features={"class": ["a", "b", "c"]}
    )
    one, other = fresh(), fresh()
    one.import_(Layer(one.add_image(data / "images" / "a.png"), layer.as_layer_data_tuple()))
    napari_write_shapes(str(data / "a.csv"), *layer.as_layer_data_tuple()[:2])
    other.import_(data / "a.csv")
    assert labels(one) == ["a", "b"]
    for project in (one, other):
        ellipse, box = (outline for _, outline, _, _ in contents(project))
        assert (ellipse.centre, box.kind, box.box) == ((6, 12), "box", (12, 2, 16, 10))
        assert ellipse.area == pytest.approx(np.pi * 10 * 4, rel=0.05)


def test_sample_sheet(data, fresh):
    project = fresh()
    project.import_(data / "images")
    text = "Day 1\nFile name;Patient;Condition;Pixel size (nm)\nA;P 1;NA;2,5\nb.png;P2;x;1\n"
    done = project.import_(write(data / "sheet.csv", text), complete=True)
    image = project.image("a.png")
    assert (image.subject, image.condition, image.pixel_size_um) == ("P 1", None, 0.0025)
    assert (image.complete, done.left_out.total()) == (False, 1)


def test_a_sample_sheet_never_splits_a_condition_by_its_spelling(data, fresh):
    project = fresh()
    project.import_(data / "images", picture(data / "b.png", seed=1))
    text = "image,condition\na.png,sp\u00e4t  morning\nb.png,{}\n"
    project.import_(write(data / "sheet.csv", text.format("spa\u0308t morning")))
    assert {image.condition for image in project.images()} == {"sp\u00e4t morning"}
    with pytest.raises(MrhcpError, match=r"line 3: .* only in letter case"):
        project.import_(write(data / "sheet.csv", text.format("Sp\u00e4t morning")))


def test_folders_of_crops(fresh, tmp_path):
    for seed, name in enumerate(["Warm/Red/1.png", "Warm/Orange/1.png", "Cold/Blue/2.png"]):
        picture(tmp_path / "crops" / name, seed=seed)
    project, plain = fresh(), fresh()
    project.import_(tmp_path / "crops")
    assert sizes(project) == [("box", 600, name) for name in ("Blue", "Orange", "Red")]
    assert {group.name for group in project.taxonomy.groups} == {"Warm", "Cold"}
    assert project.import_(tmp_path / "crops").new_instances == 0
    assert plain.import_(tmp_path / "crops", format="images").new_instances == 0


def test_crops_are_stored_alike_in_any_batches_and_undone_as_one(fresh, tmp_path, monkeypatch):
    names = [f"Warm/{('Red', 'Orange')[n % 2]}/{n // 2}.jpg" for n in range(7)]
    paths = [picture(tmp_path / "crops" / name, (20 + n, 30), n) for n, name in enumerate(names)]
    paths.append(tmp_path / "crops/Warm/Red/link.jpg")
    paths[-1].symlink_to(picture(tmp_path / "elsewhere/real.jpg"))
    whole, parted, inspect = fresh(), fresh(), workspace_of(fresh()).inspect
    whole.import_(tmp_path / "crops")
    monkeypatch.setattr("napari_mrhcp.workflow.exchange.saving._BATCH_ROWS", 5)
    assert parted.import_(tmp_path / "crops").images == parted.images() == whole.images()
    tables = [[table.stored.tolist() for table in each.sheets()] for each in (whole, parted)]
    assert tables[0] == tables[1]
    # One file at a time, the project describes each in the same way.
    expected = [inspect(path)._replace(searched=True) for path in sorted(paths)]
    assert [image._replace(id=0, revision=0) for image in parted.images()] == expected
    assert labels(parted) == [path.parent.name for path in sorted(paths)]
    assert parted.import_(tmp_path / "crops").new_images == 0
    parted.undo()
    assert not parted.images()


def test_a_crop_with_a_file_for_each_channel_is_one_object(fresh, tmp_path):
    for seed, name in enumerate(["Red/a_ch1", "Red/a_ch2", "Orange/b_ch1", "Orange/b_ch2"]):
        picture(tmp_path / "crops" / "Warm" / f"{name}.png", seed=seed)
    project = fresh()
    project.import_(tmp_path / "crops")
    assert labels(project) == ["Orange", "Red"]
    assert [i.reading.channel_files for i in project.images()] == [("b_ch2.png",), ("a_ch2.png",)]


def test_objects_on_missing_images_are_counted(data, fresh):
    content = coco(OBJECTS)
    content["images"].append({"id": 2, "file_name": "gone.png"})
    content["annotations"][1]["image_id"] = 2
    assert fresh().import_(write(data / "a.json", content)).left_out == {NO_IMAGE: 1}


BAD = {
    "unknown.json": (coco([("Green", [1, 1, 2, 2])]), "unknown class 'Green'"),
    "size.json": (coco(OBJECTS, shape=(30, 20)), "20 × 30 pixels, but .* 30 × 20"),
    "elsewhere.json": (coco(OBJECTS, "gone.png"), "--images"),
    "cut.json": (json.dumps(coco(OBJECTS))[:-30], "cannot be read"),
    "deep.json": ("[" * 10**5 + "]" * 10**5, "recursion limit"),
    "wide.json": ("[" + "[]," * 6_000_000 + "[]]", "more than 6,000,000"),
    "a.geojson": (
        [
            {
                "geometry": {"type": "Polygon", "coordinates": [[[0, 0], [5, None], [5, 5]]]},
                "properties": {"objectType": "annotation"},
            }
        ],
        "corners must be numbers",
    ),
    "other.json": ({"a": 1}, "no objects"),
    "cut.xml": ("<annotations><image name='a.png'>", "cannot be read"),
    "deep.xml": ("<annotations>" * 10**5, "nested more than 20"),
    "entities.xml": ('<!DOCTYPE a [<!ENTITY e "x">]><annotations>&e;</annotations>', "Entities"),
    "a.txt": ("0 0.5 0.5 0.1 0.1\n0 50 50 10 10", "line 2"),
    "points.csv": ("image,x,y\na.png,1,2\na.png,one,2", "line 3"),
    "sheet.csv": ("image,pixel_size_um\na.png,-1", "above 0"),
    "classes.csv": ("id,label\n1,Red", "need their label images"),
    "a.roi": ("Iout", "cannot be read"),
    "a.docx": ("", "known kind"),
    "b.png": ("no image", "cannot be read as an image"),
    "a_mask.png": (MASK[:15], "30 × 15 pixels"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_source_is_named_and_nothing_lands(data, fresh, name):
    project, (content, cause) = fresh(TAXONOMY), BAD[name]
    before = snapshot(project)
    with pytest.raises(MrhcpError, match=rf"^[^\n]*{name}[^\n]*{cause}[^\n]*$"):
        project.import_(data / "coco.json", write(data / name, content))
    assert snapshot(project) == before


def test_an_archive_that_unpacks_past_the_limit_is_refused(data, fresh, monkeypatch):
    with zipfile.ZipFile(data / "a.zip", "w") as archive:
        archive.writestr("a.roi", b"Iout")
        archive.filelist[0].file_size = 2**31
    with pytest.raises(MrhcpError, match="limit is 400 MB"):
        fresh().import_(data / "a.zip")


def test_a_name_that_cannot_be_a_class_is_refused_unless_mapped(data, fresh):
    path, project = write(data / "a.json", coco([("a|b", [1, 1, 2, 2])])), fresh()
    with pytest.raises(MrhcpError, match=r"a\.json.*cannot be a name.*--map"):
        project.import_(path)
    project.import_(path, mapping={"a|b": "a or b"})
    assert labels(project) == ["a or b"]


def test_cancelling_while_saving_leaves_nothing(data, fresh, monkeypatch):
    monkeypatch.setattr("napari_mrhcp.workflow.exchange.saving._BATCH_ROWS", 1)

    def cancel_at_second_image(message, share):
        if message == "Saving" and share > 0.8:
            raise Cancelled

    project = fresh()
    with pytest.raises(Cancelled):
        project.import_(
            data / "coco.json", picture(data / "b.png"), progress=cancel_at_second_image
        )
    assert (project.images(), project.taxonomy.classes) == ([], ())


def test_the_commands(data, tmp_path, capsys):
    project, source = str(tmp_path / "p"), str(data / "coco.json")
    assert main(["init", project]) == 0
    assert main(["import", project, source, "--preview"]) == 0
    assert main(["import", project, source, "--map", "Red==1+1", "--map", "Blue="]) == 0
    assert main(["export", project, str(tmp_path / "t.csv")]) == 0
    assert capsys.readouterr().out.count("2 new instances") == 2
    assert (
        (tmp_path / "t.csv")
        .read_text()
        .splitlines()[1]
        .startswith("1,a.png,100,3.0,3.0,25,,confirmed,'=1+1,,false")
    )
    assert main(["import", project, str(data / "absent.json")]) == 1
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    ("source", "images", "objects", "classes", "groups"),
    [
        ("cervix/points.csv", 171, 4127, 6, 6),
        ("leukocytes", 4192, 4192, 11, 4),
        ("rbc/points", 105, 9482, 13, 13),
    ],
)
def test_real_sets_import_with_one_command(
    shared_data, fresh, source, images, objects, classes, groups
):
    project = fresh()
    done = project.import_(shared_data / source)
    assert (done.new_images, done.labelled, done.left_out) == (images, objects, Counter())
    assert (len(project.taxonomy.classes), len(project.taxonomy.groups)) == (classes, groups)


def test_single_roi_files_are_one_set_and_each_folder_has_its_own_image(fresh, tmp_path):
    for seed, folder in enumerate("ab"):
        picture(tmp_path / "in" / folder / "image.png", seed=seed)
        roi = roifile.ImagejRoi.frompoints([[0, seed], [9, seed], [9, 9]])
        roi.tofile(tmp_path / "in" / folder / "image.roi")
    project = fresh()
    project.import_(tmp_path / "in", images=tmp_path / "in")
    found = [(project.path(i).parent.name, outline.top) for i, outline, _, _ in contents(project)]
    assert found == [("a", 0), ("b", 1)]
    for n in range(3):
        roi = roifile.ImagejRoi.frompoints([[10 + 5 * n, 0], [14 + 5 * n, 0], [14 + 5 * n, 9]])
        roi.tofile(picture(tmp_path / "single" / "c.png").with_name(f"{n}.roi"))
    for new in (3, 0):
        done = project.import_(tmp_path / "single", images=tmp_path / "single")
        assert done.new_instances == new


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "x">]><annotations>&e;</annotations>', "Entities"),
        ("<annotations>" + "<a>" * 30, "nested"),
        ("<annotations><image>" + "<a/>" * 11, "elements"),
        ("<annotations>" + "<a/>" * 31, "elements"),
        ("<annotations>" + "<a/>" * 20, "cannot be read"),
    ],
    ids=["entity", "deep", "one image", "in all", "cut short"],
)
def test_xml_past_its_limits_is_refused(fresh, tmp_path, monkeypatch, text, cause):
    if cause != "nested":
        monkeypatch.setattr("napari_mrhcp.formats.reading.MAX_XML_ELEMENTS_HELD", 10)
    monkeypatch.setattr("napari_mrhcp.formats.reading.MAX_XML_ELEMENTS", 30)
    with pytest.raises(MrhcpError, match=rf"a\.xml.*{cause}"):
        fresh().import_(write(tmp_path / "a.xml", text))


def test_names_as_people_and_spreadsheets_spell_them(fresh, tmp_path):
    images = picture(tmp_path / "images" / "a b.png").parent
    write(tmp_path / "yolo" / "labels" / "a b.txt", "0 .5 .5 .2 .2")
    project = fresh()
    project.import_(write(tmp_path / "yolo" / "DATA.YAML", "names: [Zero]"), images=images)
    points = write(tmp_path / "p.csv", "x,y,class\n1,1,0.0\n2,2,\n")
    project.import_(points, class_names=write(tmp_path / "Classes.txt", "Zero"))
    assert labels(project) == ["Zero", "Zero", ""]

    mask = write(tmp_path / "masks" / "a b.png", np.pad(np.uint8([[1, 2, 3]]), ((0, 19), (0, 27))))
    table = write(tmp_path / "c.csv", "image,id,class\na b.png,1,x\nA\xa0B.png,2,y\na b,3,z\n")
    project = fresh()
    assert not project.import_(mask, images=images, classes=table).left_out
    assert labels(project) == ["x", "y", "z"]
