"""The dock leads through a study: images, cells, outlines, review and results."""

import re

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QLabel

from napari_mrhcp import Outline, Project
from napari_mrhcp.core.regions import as_polygon
from napari_mrhcp.ui import reader
from napari_mrhcp.ui.tools.importer import Importer
from napari_mrhcp.ui.tools.method_choice import MethodChoice
from napari_mrhcp.ui.tools.study import StudyWindow
from tests import blobs
from tests.detection.test_scale_bars import micrograph


@pytest.fixture
def prompts(monkeypatch):
    """What SAM is asked. It answers with the box, or with a square around each click."""
    asked = []

    def outline(plane, box, inside, outside, progress, largest):
        asked.append((bool(box), len(inside), len(outside)))
        points = np.array(inside or [(0, 0)])
        around = *(points.min(axis=0) - 24), *(points.max(axis=0) + 24)
        return as_polygon(Outline.of_box(*map(round, box or around)))

    monkeypatch.setattr("napari_mrhcp.detection.region_prompts.outline_region", outline)
    monkeypatch.setattr("napari_mrhcp.detection.region_prompts.prepare", lambda *_: None)
    monkeypatch.setattr("napari_mrhcp.detection.proposals.sam.find", lambda *_: None)
    return asked


@pytest.fixture
def study(dock, blank, tmp_path, user, settle):
    """The session, after a folder of two micrographs with one kind of scale bar was dropped."""
    (folder := tmp_path / "micrographs").mkdir()
    for seed, name in enumerate(["ctrl1_a.png", "ko2_a.png"]):
        pixels = blobs.draw(seed, side=12)[0]
        Image.fromarray(np.vstack([pixels, micrograph()[-40:, 345:633]])).save(folder / name)
    dock.session.open(Project(blank.folder))
    reader.get_reader(str(folder))(str(folder))
    settle()
    user.press("Import", dock.session.windows[Importer])
    settle()
    return dock.session


def stage(dock):
    return next(button.text() for button in dock.guide.stages.values() if button.isChecked())


def test_a_study_is_set_up_once_and_the_next_image_takes_few_actions(
    dock, study, user, settle, prompts
):
    project, tabs_at = study.project, {dock.tabs.y()}

    def act(action, *arguments):
        action(*arguments)
        settle()
        tabs_at.add(dock.tabs.y())

    assert stage(dock) == "Images"
    assert "0 new objects" in dock.message.text()
    act(user.press, "Set up the study")
    window = study.windows[StudyWindow]
    [length] = window.lengths
    QTest.keyClicks(length, "3 um")
    act(QTest.keyClick, length, Qt.Key.Key_Return)
    act(user.press, "Use these names", window)
    about = [(i.pixel_size_um, i.bar_rows, i.subject, i.condition) for i in project.images()]
    assert about == [(0.02, 40, "ctrl1", "ctrl"), (0.02, 40, "ko2", "ko")]
    rows = window.table.model
    window.table.view.selectColumn(2)
    act(rows.setData, rows.index(0, 2), "same")
    assert [image.subject for image in project.images()] == ["same", "same"]
    assert rows.index(1, 7).data() == "outlines"
    act(user.press, "Done", window)

    assert stage(dock) == "Cells"
    act(user.press, "Outline the cells")
    act(user.drag, *(study.to_world(at, at) for at in (0, 100, 192)))
    assert dock.overlay.layer.data[2][:, :][..., 3].any()  # the cell shows before any object does
    act(user.click, study.to_world(48, 48))
    act(user.click, study.to_world(48, 72), Qt.KeyboardModifier.ShiftModifier)
    assert prompts == [(True, 0, 0), (False, 1, 0), (False, 2, 0)]
    act(user.click, study.to_world(48, 60))  # in what is left out already, which makes no cell
    assert (len(study.image.regions), len(study.image.regions.excluded)) == (1, 1)
    act(user.press, "Find objects")
    choice = study.windows[MethodChoice]
    assert choice.captions["sam"].text() == "0 outlines"
    assert study.blinding.on
    act(user.press, "Use Quick", choice)
    assert stage(dock) == "Review"
    assert len(study.table) == 8 * 8 - 4  # the last click's square took the place of the first

    act(user.press, "Open next image")
    act(user.drag, *(study.to_world(at, at) for at in (0, 100, 144)))
    act(user.click, study.to_world(48, 48))
    act(user.press, "Find objects")
    assert (study.image.name, stage(dock)) == ("ko2_a.png", "Review")
    assert 30 <= len(study.table) <= 6 * 6 - 4  # one disc is hardly darker than the background
    assert len(tabs_at) == 1


@pytest.mark.parametrize(
    "names",
    [("WT_m1_01", "WT_m2_01", "KO_m3_01"), ("m1_WT_01", "m2_WT_01", "m3_KO_01")],
)
def test_the_pattern_that_fits_the_names_is_offered(dock, blank, tmp_path, user, settle, names):
    for seed, name in enumerate(names):
        Image.fromarray(blobs.draw(seed, side=2)[0]).save(path := tmp_path / f"{name}.png")
        blank.import_(path)
    dock.session.open(Project(blank.folder))
    settle()
    user.press("Set up the study")
    settle()
    user.press("Use these names", dock.session.windows[StudyWindow])
    settle()
    about = [(image.subject, image.condition) for image in dock.session.project.images()]
    assert about == [("m1", "WT"), ("m2", "WT"), ("m3", "KO")]


def test_the_card_gives_the_diameter_descriptions_and_one_scale(dock, session, project, settle):
    project.update_images(project.images(), pixel_size_um=0.02)
    project.set_taxonomy(project.taxonomy.describe(project.taxonomy.label("Pale"), "Light grey"))
    session.update()
    settle(learning=True)
    table, yellow = session.table, []
    for row in table.stored["area"].argsort()[[5, -1]]:
        session.select([table.ids[row]])
        settle()
        diameter = 2 * np.sqrt(table.stored["area"][row] / np.pi) * 20
        assert dock.card.size_label.text() == f"Diameter {diameter:.0f} nm"
        picture = dock.card.picture.pixmap().toImage()
        line = [picture.pixelColor(x, picture.height() // 2) for x in range(picture.width())]
        yellow.append(np.ptp([x for x, c in enumerate(line) if c.name() == "#fff200"]) / diameter)
    assert yellow[0] == pytest.approx(yellow[1], rel=0.2)
    assert [choice.description for choice in dock.card.classes] == ["", "", "Light grey"]


def test_the_dock_speaks_plainly_and_no_legend_row_is_cut(dock, session, settle):
    long = session.project.taxonomy
    for entry in long.classes:
        long = long.rename(entry.id, f"Secondary granule, {entry.name}")
    session.apply(session.project.set_taxonomy(long))
    settle(learning=True)
    tree = dock.legend.tree
    rows = [item.text(0) for item in tree.findItems("or ", Qt.MatchContains | Qt.MatchRecursive)]
    assert rows
    assert all(row.count("\n") == row.count("or ") for row in rows)
    said = []
    for tab in range(dock.tabs.count()):
        dock.tabs.setCurrentIndex(tab)
        settle()
        shown = [w for kind in (QLabel, QAbstractButton) for w in dock.findChildren(kind)]
        said += [f"{widget.text()} {widget.toolTip()}" for widget in shown if widget.isVisible()]
    assert not [words for words in said if re.search("instance|fairly|vouch|mAP|Mondrian", words)]


def test_a_new_study_takes_the_images_that_are_open(viewer, dock, blank, user, settle):
    for seed in range(2):
        viewer.add_image(micrograph(seed=seed), name=f"cell{seed}")
    dock.session.open(Project(blank.folder))
    settle()
    user.press("Set up the study")
    settle()
    assert [image.bar_rows for image in dock.session.project.images()] == [40, 40]
    assert len(dock.session.windows[StudyWindow].lengths) == 1
