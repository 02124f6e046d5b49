import csv
import json
import zipfile

import mrcfile
import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_mrhcp.ui import toolbox
from napari_mrhcp.ui.launch import PLUGIN
from napari_mrhcp.ui.reader import get_reader
from napari_mrhcp.ui.tools.exporter import Exporter
from napari_mrhcp.ui.tools.importer import Importer
from napari_mrhcp.workflow.exchange.exporting import FORMATS


@pytest.fixture
def coco(tmp_path):
    """Three boxes between the discs of the image on screen, under names that need mapping."""
    names = " pale ", "<b>Big</b>", "junk"
    content = {
        "images": [{"id": 1, "file_name": "C:\\lab\\blobs-100.tif", "width": 192, "height": 192}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names)],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": n, "bbox": [22 + 24 * n, 22, 4, 4]}
            for n in range(3)
        ],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    return tmp_path / "boxes.json"


def pick(dropdown, value):
    dropdown.choose(value)
    dropdown.activated.emit(dropdown.currentIndex())


def last(session, count):
    table = session.table
    names = [table.taxonomy.name(label) for label in table.stored["label"][-count:].tolist()]
    return names, table.stored[["y", "x"]][-count:].tolist()


def test_a_dropped_file_is_previewed_mapped_and_imported(coco, viewer, session, user, settle):
    viewer.open(coco, plugin=PLUGIN)
    settle()
    window = session.windows[Importer]
    assert "3 new objects" in window.report.toPlainText() and len(session.table) == 64
    assert window.names.item(1, 0).text() == "<b>Big</b>" and not window.go.isEnabled()
    for line, target in (1, "Large"), (2, None):
        pick(window.names.cellWidget(line, 2), target)
        settle()
    user.press("Import", window)
    settle()
    assert last(session, 3)[0] == ["Pale", "Large", ""] and not window.isVisible()


def test_a_bad_source_says_why_and_cannot_be_imported(coco, session, settle):
    coco.write_text(coco.read_text().replace("blobs-100", "elsewhere"))
    window = toolbox.import_(session, [coco])
    settle()
    assert "“Images are in”" in window.report.toPlainText() and not window.go.isEnabled()


@pytest.mark.parametrize("kind", ["points", "shapes", "labels"])
def test_a_layer_lands_where_it_shows(kind, viewer, session, user, settle):
    session.slice.layer.scale, session.slice.layer.translate = (2, 2), (100, 0)
    place = {"scale": (4, 4), "translate": (100, 48)}  # its (12, 12) is the image's (24, 48)
    named = {"features": {"class": ["Pale"]}}
    if kind == "points":
        layer = viewer.add_points([(12, 12)], **place, **named)
    elif kind == "shapes":
        layer = viewer.add_shapes([[(11, 11), (13, 13)]], shape_type="rectangle", **place, **named)
    else:
        values = np.pad(np.full((3, 3), 7), 11)
        layer = viewer.add_labels(values, **place, features={"index": [7], "class": ["Pale"]})
    window = toolbox.import_(session)
    window.layer.value = layer
    settle()
    user.press("Import", window)
    settle()
    names, centres = last(session, 1)
    assert names == ["Pale"] and len(session.table) == 65
    np.testing.assert_allclose(centres, [(24, 48)], atol=0.6)


def test_exported_layers_lie_on_the_image_and_come_back_as_nothing_new(
    viewer, session, user, settle
):
    session.slice.layer.scale, session.slice.layer.rotate = (2, 2), 20
    user.press("Export")
    for kind in ("Points", "Shapes", "Labels"):
        user.press(kind, session.windows[Exporter])
        settle()
        layer = viewer.layers[f"blobs-100 {kind.lower()}"]
        np.testing.assert_allclose(layer.data_to_world((36, 60)), session.to_world(36, 60))
        window = toolbox.import_(session)
        window.layer.value = layer
        settle()
        assert "0 new objects, 0 new labels" in window.report.toPlainText()
        window.close()


def test_every_format_can_be_exported(session, user, settle, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, title, offered, kinds: (offered,))
    window = toolbox.export(session)
    window.form.only_this.value = True
    for name, known in FORMATS.items():
        window.form.format.value = name
        user.press("Export", window)
        settle()
        assert (tmp_path / f"blobs-100-{name}{known.suffix}").exists(), window.message.text()
    assert window.message.label.textFormat() == Qt.TextFormat.PlainText


def test_saving_the_objects_layer_exports_its_image(viewer, session, tmp_path):
    viewer.layers["Objects"].save(str(tmp_path / "objects.csv"), plugin=PLUGIN)
    with (tmp_path / "objects.csv").open(encoding="utf-8-sig") as file:
        assert [int(row["instance"]) for row in csv.DictReader(file)] == session.table.ids.tolist()


@pytest.mark.parametrize("part", ["", "project.mrhcp"])
def test_a_dropped_project_opens_on_its_image(part, viewer, dock, taught, settle):
    viewer.add_image(np.zeros((9, 9)))
    QApplication.processEvents()
    viewer.open(taught.folder / part, plugin=PLUGIN)
    settle()
    assert dock.session.project.folder == taught.folder and len(dock.session.table) == 64


def test_a_vendor_stack_opens_and_joins_a_project_by_its_file(viewer, session, tmp_path, settle):
    stack = np.arange(3 * 20 * 30, dtype="i2").reshape(3, 20, 30)
    mrcfile.write(tmp_path / "tilt.mrc", stack, voxel_size=20)
    viewer.layers.clear()
    [layer] = viewer.open(tmp_path / "tilt.mrc", plugin=PLUGIN)
    settle()
    np.testing.assert_array_equal(layer.data, stack)
    np.testing.assert_allclose(layer.scale, (1, 0.002, 0.002))
    toolbox.image_settings(session)
    settle()
    assert session.project.path(session.image) == tmp_path / "tilt.mrc"
    assert (session.image.plane, session.image.pixel_size_um) == (1, pytest.approx(0.002))


def test_other_programs_files_are_left_to_them(tmp_path, coco):
    (tmp_path / "settings.json").write_text('{"theme": "dark"}')
    (tmp_path / "feed.xml").write_text("<rss/>")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("a.png", "")
    others = [tmp_path, tmp_path / "absent.mrc", *set(tmp_path.iterdir()) - {coco}]
    assert [get_reader(str(path)) for path in others] == [None] * 6
    assert get_reader(str(coco)) and not get_reader([str(coco), str(tmp_path / "feed.xml")])
