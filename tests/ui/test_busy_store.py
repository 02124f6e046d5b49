"""Reviewing while a second connection holds the store's lock."""

import sqlite3
from contextlib import closing

import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QMessageBox

from napari_mrhcp import STORE_NAME, Project
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.store import database
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.ui import jobs, toolbox
from napari_mrhcp.ui.unsaved import CloseGuard
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

SMALL, LARGE, PALE = blobs.TAXONOMY.class_ids


@pytest.fixture
def other(user, session, settle, monkeypatch):
    """Another program's connection. The first card is on show."""
    user.press("Review next")
    settle(learning=True)
    monkeypatch.setattr(jobs, "_BRIEF_SECONDS", 0.02)
    store = session.project.folder / STORE_NAME
    with closing(sqlite3.connect(store, isolation_level=None, timeout=30)) as connection:
        yield connection


@pytest.fixture
def press(user, session):
    """Press keys, and return the instance that was on the card for each."""

    def keys(names):
        asked = []
        for name in names:
            asked += session.selection
            user.key(name)
        return asked

    return keys


def shown(session, instances):
    return session.table.given[session.table.rows(instances)].tolist()


def stored(project, instances, column="label"):
    found = dict(project.stored_rows(instances)[["id", column]].tolist())
    return [found[number] for number in instances]


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_answers_show_at_once_and_are_stored_in_order(
    dock, session, project, other, press, settle, qtbot, lock
):
    other.execute(f"BEGIN {lock}")
    first, second, third, _, again = press("123zx")
    assert again == third and len({first, second, third, *session.selection}) == 4
    assert shown(session, [first, second, third]) == [SMALL, LARGE, NOT_OBJECT]
    press("zz")
    dock.reviewer.revert("redo")
    assert shown(session, [first, second, third]) == [SMALL, LARGE, 0]
    assert session.selection == (second,)
    for tab in range(dock.tabs.count()):  # none of which may wait for the store
        dock.tabs.setCurrentIndex(tab)
    session.run("Counting", lambda _: f"{project.sheet(session.image).settled.sum()} decided")
    qtbot.waitUntil(dock.message.unsaved.waiting.isVisible)
    assert "8 changes" in dock.message.unsaved.waiting.text()

    other.rollback()
    settle()
    assert [entry.summary for entry in project.log(8)][::-1] == [
        f"Label instance {first} as Small",
        f"Label instance {second} as Large",
        f"Label instance {third} as Pale",
        f"Undo: Label instance {third} as Pale",
        f"Label instance {third} as not an object",
        f"Undo: Label instance {third} as not an object",
        f"Undo: Label instance {second} as Large",
        f"Redo: Label instance {second} as Large",
    ]
    assert stored(project, [first, second], "reason") == [Reason.AUDIT] * 2
    assert shown(session, [first, second, third]) == [SMALL, LARGE, 0]
    assert dock.message.text() == "2 decided" and not dock.message.unsaved.isVisible()


def test_waiting_answers_show_in_a_table_that_is_read_again_and_in_the_gallery(
    session, project, other, press, settle, qtbot, monkeypatch
):
    gallery = toolbox.gallery(session)
    settle(learning=True)
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0.05)  # which it outlasts
    other.execute("BEGIN IMMEDIATE")
    catalogue, table = gallery.browser.catalogue, session.table
    [picked] = table.ids[~table.audit][:1].tolist()
    gallery.browser.label(rows := catalogue.rows([picked]), PALE)
    qtbot.waitUntil(lambda: catalogue.settled[rows].all())
    session.update()
    qtbot.waitUntil(lambda: session.table is not table and session.edits.overdue)
    assert shown(session, [picked]) == [PALE] and stored(project, [picked]) == [0]
    QTest.keyClick(gallery.grid, Qt.Key.Key_Z)
    qtbot.waitUntil(lambda: not catalogue.settled[rows].any())
    gallery.browser.label(rows, LARGE)
    other.rollback()
    settle()
    assert stored(project, [picked]) == catalogue.label[rows].tolist() == [LARGE]


def test_answers_that_fail_in_the_end_are_counted_and_can_be_saved_again(
    user, dock, session, project, other, press, settle
):
    [earlier] = press("3")
    settle(learning=True)
    other.execute("BEGIN IMMEDIATE")
    *asked, undone, _ = press("123z")
    workspace_of(project).db.read("PRAGMA query_only = ON")
    other.rollback()
    settle()
    assert "Not saved: 2 answers. The store cannot be" in dock.message.unsaved.refused.text()
    assert shown(session, asked) == [0, 0]
    workspace_of(project).db.read("PRAGMA query_only = OFF")
    user.press("Save them now")
    settle()
    assert stored(project, [earlier, *asked, undone]) == [PALE, SMALL, LARGE, 0]
    assert not dock.message.unsaved.isVisible()


def test_the_undo_of_a_refused_answer_takes_back_nothing_else(
    session, project, other, press, settle
):
    [earlier] = press("3")
    settle(learning=True)
    with Project(project.folder) as colleague:
        colleague.decide({session.selection[0]: PALE}, recalibrate=False)
        session.project.decide({earlier: LARGE}, recalibrate=False)
    other.execute("BEGIN IMMEDIATE")
    theirs, _ = press("1z")
    other.rollback()
    settle()
    assert stored(project, [earlier, theirs]) == [LARGE, PALE] and not session.edits.unsaved


@pytest.mark.parametrize("freed_in_time", [True, False])
def test_answers_outlast_closing(
    user, dock, session, project, other, press, settle, monkeypatch, freed_in_time
):
    if not freed_in_time:
        monkeypatch.setattr(database, "_WAIT_SECONDS", 0.05)
    other.execute("BEGIN IMMEDIATE")
    asked, questions = press("123"), []
    stay = QMessageBox.StandardButton.Cancel
    monkeypatch.setattr(QMessageBox, "warning", lambda *words: questions.append(words[2]) or stay)
    assert dock.findChild(CloseGuard).eventFilter(dock.window(), event := QCloseEvent())
    assert not event.isAccepted() and "Not saved yet: 3 answers" in questions[0]

    session.open(None)
    if not freed_in_time:
        assert session.closed.wait(30)
    other.rollback()
    assert session.closed.wait(30)
    session.open_folder(project.folder)
    settle()
    if not freed_in_time:
        assert stored(session.project, asked) == [0, 0, 0]
        session.project.decide({asked[2]: LARGE})
        user.press("Save them now")
        settle()
    assert stored(session.project, asked) == [SMALL, LARGE, PALE if freed_in_time else LARGE]
    session.open_folder(project.folder)
    settle()
    assert not session.edits.unsaved
