import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.detection.config import Epoch
from napari_mrhcp.ui.tools.detector import DetectorPanel
from napari_mrhcp.ui.tools.finding import Finding
from napari_mrhcp.ui.tools.window_check import WindowCheck
from napari_mrhcp.workflow.finding import detector_training
from tests import blobs


@pytest.fixture
def bare(session, project, settle):
    """An image on screen with 16 discs and no instance."""
    session.show(project.add_image(Plane(blobs.draw(7, 4)[0]), name="bare"))
    settle()


def test_objects_are_found_from_one_clicked_example(bare, tools, take, user, session, settle):
    panel = tools.findChild(Finding)
    take("Click to add")
    user.click((36, 36))
    user.click((60, 60))
    settle()
    assert len(session.table) == 2 and session.instance_at((36, 36))

    take("Click to add")
    panel.form.sizing.value = "example"
    assert "Click a typical object" in user.button("Find objects", panel).toolTip()
    user.click((36, 36))
    user.press("Find objects", panel)
    settle()
    assert 12 <= len(session.table) <= 16


def test_points_become_outlines(bare, take, session, project):
    session.apply(project.add_outlines(session.image, [Outline.of_point(36, 60)]))
    take("Outline points and boxes")
    assert session.table.stored["area"][0] > 20


def test_training_shows_its_curve_stops_and_offers_a_worse_detector(
    tools, take, user, settle, monkeypatch, qtbot
):
    """The training itself is replaced: the workflow's tests run the real one."""
    calls = []

    def train(project, minutes, base, *, resume, progress, on_epoch):
        calls.append((minutes, base, resume))
        on_epoch(Epoch(seconds=30 * len(calls), seconds_left=30, steps=1, loss=2, map50=0.4))
        while not resume:
            progress("Training", 0.5)
            time.sleep(0.005)
        version = SimpleNamespace(number=2, weights=Path("new"))
        return detector_training.TrainedDetector(version, "from scratch", "worse", "good", False)

    def use(project, weights, progress):
        calls.append(weights)
        return SimpleNamespace(number=2)

    monkeypatch.setattr(Project, "train_detector", train)
    monkeypatch.setattr(Project, "use_detector", use)
    panel = tools.findChild(DetectorPanel)
    assert "Every object is outlined" in user.button("Train", panel).toolTip()
    take("Every object in this image")
    panel.form.minutes.value = 1.5
    user.press("Train", panel)
    qtbot.waitUntil(lambda: len(panel.curve.epochs) == 1)
    stopped = SimpleNamespace(curve=panel.curve.epochs)
    monkeypatch.setattr(Project, "stopped_training", lambda project: stopped)
    user.press("Stop", panel)
    settle()
    take("Resume")
    assert [epoch.seconds for epoch in panel.curve.epochs] == [30, 60]
    assert "The one before stays" in panel.outcome.text() and not panel.grab().isNull()
    take("Use it anyway")
    assert calls == [(1.5, None, False), (None, None, True), Path("new")]


def test_finding_runs_on_all_images(bare, take, project):
    other = project.add_image(Plane(blobs.draw(8, 4)[0]), name="other")
    take("In all images")
    assert len(project.sheet(other)) > 10


def test_a_window_is_checked_by_clicks_and_keys(take, session, project, settle):
    take("Check for missed objects…")
    window = session.windows[WindowCheck]
    shown, canvas = window.canvas.answer, window.canvas
    double, false = shown.window.instances[:2]
    top, left, _, _ = shown.window.box

    def click(row, column):
        QTest.mouseClick(
            canvas, Qt.MouseButton.LeftButton, pos=shown.on_screen(row, column).toPoint()
        )

    for instance in double, false, false:
        click(*shown.outlines[instance].centre)
    click(top, left)
    click(top - 5, left)  # outside the window
    QTest.keyClick(canvas, "3")
    assert not window.grab().isNull()
    QTest.keyClick(canvas, Qt.Key.Key_Return)
    settle()
    table = project.sheet(shown.window.image)
    assert double not in table.ids and table.label[table.rows([false])] == NOT_OBJECT
    last = table.stored[-1]
    assert (last["top"], last["left"], project.taxonomy.name(last["label"])) == (top, left, "Pale")
    assert "In 1 window" in window.recall.text() and canvas.answer is not shown
    QTest.keyClick(canvas, "z")
    settle()
    assert canvas.answer.window[1:] == shown.window[1:]
