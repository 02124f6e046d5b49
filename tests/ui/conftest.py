"""A real viewer with the dock, opened as a user opens it."""

import sys
import threading
import traceback
from functools import partial

import pytest
from qtpy.QtCore import QPoint, QSettings, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication

from napari_mrhcp import Project
from napari_mrhcp.store.cache import Cache
from napari_mrhcp.store.database import Database
from napari_mrhcp.ui import jobs, preferences, writers
from napari_mrhcp.ui.launch import PLUGIN, WIDGET
from tests import blobs


@pytest.fixture(scope="session")
def _shared_viewer(qapp, tmp_path_factory):
    """One window for all the tests, since making one takes over a second."""
    with pytest.MonkeyPatch.context() as patch:
        import napari

        patch.setattr(napari.settings, "_SETTINGS", napari.settings.NapariSettings(None))
        viewer = napari.Viewer()
        viewer.window.resize(1366, 740)
        yield viewer
        viewer.close()


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """The name that whoever runs the tests has saved is neither read nor replaced."""
    saved = partial(QSettings, str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
    monkeypatch.setattr(preferences, "saved_settings", saved)


@pytest.fixture(autouse=True)
def _brief_work_is_waited_for(monkeypatch):
    """So that a test does not depend on the machine's load. `test_busy_store` does without."""
    monkeypatch.setattr(jobs, "_BRIEF_SECONDS", 30)


@pytest.fixture(autouse=True)
def _the_gui_thread_keeps_off_the_store(monkeypatch):
    """In every test of the widget. Only a test's own code may wait for the store there."""
    found = set()

    def watched(using):
        def method(self):
            if threading.current_thread() is threading.main_thread():
                for frame, line in traceback.walk_stack(sys._getframe(1)):
                    module = frame.f_globals.get("__name__", "")
                    if module.startswith(("tests.", "test_")):
                        break
                    if module.startswith("napari_mrhcp.ui") and module != writers.__name__:
                        found.add(f"{module}:{line}")  # napari's writers cannot return early
                        break
            return using(self)

        return method

    monkeypatch.setattr(Database, "using", watched(Database.using))
    monkeypatch.setattr(Cache, "_using", watched(Cache._using))
    yield
    assert not found


@pytest.fixture
def viewer(_shared_viewer, qtbot):
    yield _shared_viewer
    _shared_viewer.window._qt_viewer.canvas.native.makeCurrent()  # see Session
    _shared_viewer.layers.clear()
    _shared_viewer.theme = "dark"


@pytest.fixture
def dock(viewer, qtbot):
    """The widget, with no project yet."""
    frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, WIDGET)
    frame.show()
    dock.window().activateWindow()
    yield dock
    if dock.parent():
        viewer.window.remove_dock_widget(frame)
    qtbot.waitUntil(lambda: dock.session.jobs.idle, timeout=60_000)
    dock.deleteLater()


@pytest.fixture
def settle(dock, qtbot):
    """Wait until no job runs. With `learning`, wait for the learner's next round too."""

    def settled(learning):
        QApplication.processEvents()
        return dock.session.jobs.idle and (dock.learner.idle or not learning)

    return lambda learning=False: qtbot.waitUntil(lambda: settled(learning), timeout=120_000)


@pytest.fixture
def truth(taught):
    """The classes of one more image of `taught`, which nobody has labelled."""
    return blobs.add(taught, 100)[1]


@pytest.fixture
def session(dock, taught, truth, settle):
    """The dock's session, on that image."""
    dock.session.open(Project(taught.folder))
    settle(learning=True)
    return dock.session


@pytest.fixture
def project(session):
    return session.project


@pytest.fixture
def user(viewer, dock):
    return User(viewer, dock)


class User:
    """Sends real key and mouse events."""

    def __init__(self, viewer, dock):
        self.viewer, self.dock = viewer, dock
        self.canvas = viewer.window._qt_viewer.canvas.native

    def key(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(QApplication.focusWidget() or self.canvas, key, modifier)

    def button(self, words, within=None):
        buttons = (within or self.dock).findChildren(QAbstractButton)
        return next(b for b in buttons if b.isVisible() and b.text().startswith(words))

    def press(self, words, within=None):
        QApplication.processEvents()
        QTest.mouseClick(self.button(words, within), Qt.MouseButton.LeftButton)

    def on_canvas(self, world):
        camera = self.viewer.scene.camera
        y, x = ((w - c) * camera.zoom for w, c in zip(world[-2:], camera.center[-2:], strict=True))
        return QPoint(round(self.canvas.width() / 2 + x), round(self.canvas.height() / 2 + y))

    def click(self, world, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.mouseClick(self.canvas, Qt.MouseButton.LeftButton, modifier, self.on_canvas(world))

    def drag(self, *path):
        first, *rest = map(self.on_canvas, path)
        QTest.mousePress(self.canvas, Qt.MouseButton.LeftButton, pos=first)
        for point in rest:
            QTest.mouseMove(self.canvas, point)
            QTest.qWait(20)
        QTest.mouseRelease(self.canvas, Qt.MouseButton.LeftButton, pos=rest[-1])
