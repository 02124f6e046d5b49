"""Each fault gives a message, and a way on that needs no terminal."""

import sys
from contextlib import closing
from sqlite3 import connect

import pytest
from qtpy.QtWidgets import QFileDialog

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats.images import save_image
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

moves_open_files = pytest.mark.skipif(sys.platform == "win32", reason="open files stay put")


@pytest.fixture
def way_on(user, dock, settle, monkeypatch):
    """Check the failure, press a button, and answer its question for a folder."""

    def take(cause, button, folder=""):
        settle()
        assert cause in dock.message.text() and "'mrhcp" not in dock.message.text()
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        user.press(button, dock.message)
        settle()

    return take


@pytest.fixture
def pick(user, monkeypatch):
    def open_project(folder):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        user.press("Open project")

    return open_project


def test_a_missing_image_is_found(dock, taught, pick, way_on, tmp_path):
    image, _ = blobs.add(taught, 100)
    for name in "empty", "moved":
        (tmp_path / name).mkdir()
    taught.path(image).rename(tmp_path / "moved" / "renamed.tif")
    pick(taught.folder)
    way_on("the image is missing", "Find the images", tmp_path / "empty")
    way_on("no match for 1 image", "Find the images", tmp_path / "moved")
    assert dock.session.image.id == image.id and not dock.message.failure


def test_an_altered_image_is_accepted(dock, taught, pick, way_on):
    image, _ = blobs.add(taught, 100)
    save_image(taught.path(image), Plane(255 - blobs.draw(100)[0]))
    pick(taught.folder)
    way_on("the image has changed", "Use this folder's changed images")
    assert dock.session.plane.read().mean() < 100


def test_the_queue_stops_at_a_missing_image(user, dock, session, project, settle):
    image, _ = blobs.add(project, 101)
    with Project(project.folder) as other:
        other.classify()
    project.path(image).unlink()
    session.decide(dict.fromkeys(session.table.ids.tolist(), 2), "bulk")
    settle(learning=True)
    user.press("Review next")
    settle()
    assert "missing" in dock.message.text() and not dock.reviewer.advancing


def test_a_damaged_store_is_restored(dock, taught, pick, way_on):
    taught.close()
    workspace_of(taught).db.path.write_bytes(b"rubbish" * 1000)
    pick(taught.folder)
    way_on("the store is damaged", "Restore the backup")
    assert dock.session.table.settled.all() and "Restored up to" in dock.message.text()


def test_a_newer_store_is_left_alone(dock, taught, pick):
    with closing(connect(workspace_of(taught).db.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    pick(taught.folder)
    assert "saved by a newer" in dock.message.text() and dock.session.project is None


def test_a_read_only_project_is_copied(user, session, project, way_on, settle, tmp_path):
    workspace_of(project).db.read("PRAGMA query_only = ON")
    user.press("Review next")
    user.key("1")
    way_on("the store cannot be written", "Work on a copy", tmp_path / "mine")
    settle(learning=True)  # the copy's first question is not known before that
    user.press("Review next")
    settle()
    user.key("1")
    settle()
    assert session.project.folder == tmp_path / "mine" / "taught"
    assert session.table.model and session.table.settled.sum() == 1


def test_a_full_disk_keeps_the_question(user, dock, session, project, settle):
    workspace_of(project).db.read("PRAGMA max_page_count = 1")  # no more than it has
    session.select(chosen := tuple(session.table.ids.tolist()))
    for _ in range(500):
        session.select(chosen)
        saved = len(project.log(1000))
        user.key("1")
        if dock.message.failure:
            break
    settle(learning=True)
    assert "the disk is full" in dock.message.text()
    assert session.selection == chosen and len(project.log(1000)) == saved
    workspace_of(project).db.read("PRAGMA max_page_count = 100000")
    user.key("1")
    assert len(project.log(1000)) == saved + 1


@moves_open_files
def test_a_project_that_moves_while_open_is_opened_again(dock, session, way_on, qtbot, tmp_path):
    name, moved = session.image.name, session.project.folder.rename(tmp_path / "elsewhere")
    dock.watcher.timer.start(10)
    qtbot.waitUntil(lambda: session.project is None)
    way_on("it has moved", "Open project", moved)
    assert session.image.name == name and session.plane is not None


@moves_open_files
def test_a_restore_by_a_command_is_followed(dock, session, project, qtbot, settle):
    Project.restore(project.folder)
    dock.watcher.timer.start(10)
    qtbot.waitUntil(lambda: session.project is not project)
    settle()
    assert "restored" in dock.message.text() and session.image in session.project.images()
