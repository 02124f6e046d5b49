"""The way from nothing to a model, and the panels."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QLabel

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Status
from napari_mrhcp.demo.project import WEIGHTS
from napari_mrhcp.demo.synthetic import PIXEL_SIZE_UM, micrograph
from napari_mrhcp.ui.keys import label_keys
from napari_mrhcp.ui.starting import NewProject
from napari_mrhcp.workflow.learning import training
from tests import blobs


def open_tab(dock, title):
    bar = dock.tabs.tabBar()
    [index] = (n for n in range(bar.count()) if bar.tabText(n) == title)
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(index).center())


def endless(started):
    def work(progress):
        started.set()
        while True:
            progress("Counting sheep", 0.5)
            time.sleep(0.01)

    return work


def test_from_a_plain_image_to_suggestions(user, viewer, dock, settle, tmp_path, monkeypatch):
    choose = training.choose_spec  # so that no network is downloaded
    monkeypatch.setattr(
        training, "choose_spec", lambda *a, **k: choose(*a, **k | {"embeddings": False})
    )
    pixels, outlines, names = blobs.draw(3)
    viewer.add_image(pixels, name="mine")
    labels = viewer.add_labels(np.zeros((5, 5), int))
    user.press("New project")
    dialog = dock.findChild(NewProject)
    dialog.folder.setText(str(tmp_path / "new"))
    dialog.classes.setPlainText("Dark: Small\nDark: small")
    user.press("Create", dialog)
    assert "used twice" in dialog.problem.text() and not (tmp_path / "new").exists()
    dialog.classes.setPlainText("Dark: Small\nDark: Large\n\nPale")
    user.press("Create", dialog)
    settle()
    session, project = dock.session, dock.session.project
    assert project.taxonomy == blobs.TAXONOMY

    user.press("Use the layer")
    assert "5 × 5" in dock.message.text() and not project.images()
    labels.data = sum(n * s.window(0, 0, *pixels.shape) for n, s in enumerate(outlines, 1))
    user.press("Use the layer")
    settle(learning=True)
    expected = [question.instance for question in project.queue(learn=False)]
    classes = {shape.box: name for shape, name in zip(outlines, names, strict=True)}
    user.press("Review next")
    for instance in expected:
        assert session.selection == (instance,)
        name = classes[project.outlines([instance])[0].box]
        QTest.keyClick(user.canvas, label_keys(project.taxonomy)[project.taxonomy.label(name)])
    settle(learning=True)
    assert session.selection
    assert (session.table.status == Status.FLAGGED).sum() == 64 - len(expected)


def test_one_button_detects_and_colours_the_next_image(user, dock, settle, tmp_path):
    pixels, outlines, _ = micrograph(0)
    project = Project.create(tmp_path / "detecting", "neutrophil-tem")
    for name, half in ("left", pixels[:, :512]), ("right", pixels[:, 512:]):
        project.add_image(Plane(half, PIXEL_SIZE_UM), name=name)
    project.use_detector(WEIGHTS)
    dock.session.open(project)
    found = []
    for words in ("Detect objects", "Detect in next image"):
        settle()
        user.press(words)
        settle()
        found.append(sum(dock.overlay.coloring.counts().values()))
    assert dock.chooser.currentText() == "right.tif"
    assert min(found) > 50 and sum(found) == pytest.approx(len(outlines), rel=0.15)


def test_reopening_brings_everything_back(user, viewer, dock, session, project, settle):
    project.freeze()
    user.press("Review next")
    user.key("2")
    user.key("x")
    before, folder = dock.overlay.coloring.counts(), project.folder
    viewer.window.remove_dock_widget(dock.parent())
    assert "Objects" not in viewer.layers
    assert len(viewer.mouse_move_callbacks) == 0

    # The image's layer is still there, and it names its project.
    frame, again = viewer.window.add_plugin_dock_widget("napari-mrhcp", "Label objects")
    while not again.session.jobs.idle:
        QTest.qWait(10)
    assert again.session.project.folder == folder
    assert again.overlay.coloring.counts() == before
    again.reviewer.revert("undo")
    assert again.session.table.settled.sum() == 1
    viewer.window.remove_dock_widget(frame)


def test_another_project_replaces_the_image_and_the_card(user, viewer, session, blank, settle):
    user.press("Review next")
    image, _ = blobs.add(blank, 7, side=3)
    session.open(Project(blank.folder))
    settle()
    assert [layer.name for layer in viewer.layers] == [image.name, "Objects"]
    assert len(session.table) == 9 and not session.selection


def test_the_slider_previews_a_limit_and_apply_gives_just_that(user, dock, session, settle):
    panel = dock.promise
    assert "at most 5% of the auto-accepted" in panel.sentence.text()
    assert not panel.apply.isEnabled()
    before = ((session.table.status == Status.FLAGGED) & ~session.table.audit).sum()
    for _ in range(3):
        QTest.keyClick(panel.slider, Qt.Key.Key_Left)
    settle()
    foretold = panel.outcome.text()
    user.press("Apply")
    settle()
    after = ((session.table.status == Status.FLAGGED) & ~session.table.audit).sum()
    assert after > before
    assert foretold.startswith(f"At most 2% wrong: {after} ")
    assert "at most 2% of the auto-accepted" in panel.sentence.text()
    for confidence in 0.95, None:
        panel.sure.click()
        user.press("Apply")
        settle(learning=True)
        assert session.project.settings.confidence == confidence
        assert not panel.apply.isEnabled()


def test_retrain_go_back_and_freeze(user, dock, session, project, settle):
    open_tab(dock, "Model")
    user.press("Retrain")
    assert "wait for it" in dock.model.recalibrate.toolTip()
    settle(learning=True)
    assert dock.message.text().startswith("Trained on 1,024 labels")
    assert session.table.model == 2
    dock.model.versions.setFocus()
    user.key(Qt.Key.Key_End)
    user.press("Use")
    settle(learning=True)
    assert session.table.model == 1
    user.press("Recalibrate")
    settle()
    assert "Model 1 is in use" in dock.message.text()
    dock.model.frozen.click()
    settle()
    assert project.settings.frozen
    assert not dock.model.retrain.isEnabled() and "frozen" in dock.model.retrain.toolTip()


def test_the_image_list_shows_progress_and_opens_images(dock, session, project, settle):
    open_tab(dock, "Images")
    settle()
    tree = dock.images.tree
    states = [tree.topLevelItem(n).text(2) for n in range(tree.topLevelItemCount())]
    assert states == ["done"] * 16 + [str(session.table.open.sum())]
    project.path(blobs.add(project, 50)[0]).unlink()
    session.update()
    settle()
    for place in (1, 17):
        tree.scrollToItem(tree.topLevelItem(place))
        spot = tree.visualItemRect(tree.topLevelItem(place)).center()
        QTest.mouseClick(tree.viewport(), Qt.MouseButton.LeftButton, pos=spot)
        settle()
    assert session.image.name == "blobs-1.tif"
    assert "blobs-50.tif: the image is missing" in dock.message.text()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_tab_fits_a_small_screen_and_explains_itself(viewer, dock, session, settle, theme):
    viewer.theme = theme
    dock.reviewer.advance()
    for title in ("Overview", "Review", "Images", "Model", "Tools"):
        open_tab(dock, title)
        settle()
        least = dock.window().minimumSizeHint()
        assert least.width() <= 1366 and least.height() <= 700
        for button in dock.findChildren(QAbstractButton):
            assert button.isEnabled() or not button.isVisible() or button.toolTip(), button.text()
    for label in (*dock.card.findChildren(QLabel), dock.message.label, dock.guide.sentence):
        assert label.textFormat() == Qt.TextFormat.PlainText or not label.text()


def test_long_work_shows_progress_and_is_cancelled(user, dock, session, settle, qtbot):
    activity = dock.guide.activity
    session.run("Sleeping", endless(threading.Event()))
    qtbot.waitUntil(lambda: activity.sentence.text() == "Counting sheep…")
    assert activity.bar.value() == activity.bar.maximum() / 2 and not dock.guide.first.isVisible()
    user.press("Cancel")
    settle()
    assert dock.message.text() == "Cancelled."
    assert dock.guide.first.isVisible()


def test_a_stale_answer_is_dropped(dock, settle):
    answers, release = [], threading.Event()
    dock.session.jobs.start("key", lambda progress: release.wait() and "old", answers.append)
    dock.session.jobs.start("key", lambda progress: "new", answers.append)
    release.set()
    settle()
    assert answers == ["new"]


def test_closing_the_widget_ends_its_job(viewer, dock, session, project, qtbot):
    started, threads = threading.Event(), threading.active_count()
    session.run("Sleeping", endless(started))
    started.wait()
    viewer.window.remove_dock_widget(dock.parent())
    qtbot.waitUntil(lambda: threading.active_count() <= threads)
    QApplication.processEvents()
    with Project(project.folder) as reopened:
        assert len(reopened.images()) == 17


def test_opening_the_widget_imports_no_heavy_library():
    heavy = "torch", "ultralytics", "lightgbm", "sklearn", "matplotlib", "cv2"
    code = "import sys, napari_mrhcp.ui.dock; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {*heavy} & {*loaded}
