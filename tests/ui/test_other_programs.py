"""The widget and a command on one project at once."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_mrhcp import Project
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.store import instances
from napari_mrhcp.ui import toolbox
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


@pytest.fixture
def other(dock, project, settle):
    """Another connection, which the widget has not noticed yet."""
    dock.watcher.timer.stop()
    project.freeze()
    dock.session.update()
    settle(learning=True)
    with Project(project.folder) as other:
        yield other


def label(project, instance):
    return project.taxonomy.name(instances.by_id(workspace_of(project).db, [instance])["label"][0])


def test_a_change_shows_by_itself_and_replacing_it_is_said(user, dock, session, other, qtbot):
    user.press("Review next")
    [asked] = session.selection
    other.decide({asked: "Pale"})
    dock.watcher.timer.start(10)
    qtbot.waitUntil(lambda: dock.card.title.text() == "Confirmed: Pale")
    assert "Another program" in dock.message.text()
    user.key("1")
    assert dock.message.text() == "Small: saved in place of Pale."

    shown = session.table
    other.set_taxonomy(other.taxonomy.rename(other.taxonomy.label("Large"), "Big"))
    qtbot.waitUntil(lambda: session.table is not shown)
    assert "Big" in [choice.name for choice in dock.card.classes]


def test_work_on_another_image_leaves_the_table_alone(dock, session, other, qtbot):
    dock.tabs.setCurrentWidget(dock.images)
    shown = session.table
    blobs.add(other, 50)
    dock.watcher.timer.start(10)
    qtbot.waitUntil(lambda: dock.images.tree.topLevelItemCount() == 18)
    assert session.table is shown and not session.loading


def test_a_key_on_a_stale_card_saves_nothing_and_shows_why(user, dock, session, other, settle):
    user.press("Review next")
    [asked] = session.selection
    other.decide({asked: "Pale"})
    user.key("1")
    settle()
    assert label(other, asked) == "Pale" and "Pale meanwhile" in dock.message.text()
    assert session.selection == (asked,) and dock.card.title.text() == "Confirmed: Pale"
    user.key("1")
    assert label(other, asked) == "Small"


def test_no_key_undoes_the_other_program_but_a_button_does(user, dock, session, other):
    user.press("Review next")
    user.key("1")
    [theirs] = session.selection
    other.decide({theirs: "Pale"})
    for _ in range(3):
        user.key("z")
    assert label(other, theirs) == "Pale"
    assert f"another program: Label object {theirs} as Pale" in dock.message.text()
    other.decide({theirs: "Large"})
    user.press("Take it back")
    assert label(other, theirs) == "Large" and "as Large" in dock.message.text()
    user.press("Take it back")
    assert label(other, theirs) == "Pale"
    user.key("z")
    user.press("Take it back")
    user.key("z")
    assert not other.sheet(session.image).settled.any()


def test_a_stale_gallery_neither_overwrites_nor_undoes(session, other, settle):
    gallery = toolbox.gallery(session)
    settle()
    gallery.views.setCurrentRow(2)  # the auto-accepted
    rows = gallery.grid.rows[:2]
    first, second = gallery.browser.catalogue.ids[rows].tolist()
    other.decide({first: NOT_OBJECT})
    gallery.grid.select(rows)
    for key, refusal in (Qt.Key.Key_1, "meanwhile"), (Qt.Key.Key_Z, "another program"):
        QTest.keyClick(gallery.grid, key)
        settle()
        assert refusal in gallery.message.text()
    assert (label(other, first), label(other, second)) == (other.taxonomy.name(NOT_OBJECT), "")
    assert first not in gallery.browser.catalogue.ids[gallery.grid.rows]
