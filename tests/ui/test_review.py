"""Review by real keys and clicks."""

import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_mrhcp import Project
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT
from napari_mrhcp.store import instances
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.ui.keys import label_keys
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

CONTROL = Qt.KeyboardModifier.ControlModifier


def on_disk(project, instance, column="label"):
    """What another program would read."""
    with Project(project.folder) as other:
        return instances.by_id(workspace_of(other).db, [instance])[column][0]


def centre(session, instance):
    [row] = session.table.stored[session.table.rows([instance])]
    return session.to_world(row["y"], row["x"])


def auto_accepted(session):
    table = session.table
    return table.ids[(table.status == Status.AUTO) & ~table.audit].tolist()


def answer(user, session, truth):
    [instance] = session.selection
    user.key(label_keys(session.project.taxonomy)[truth[instance]])
    return instance


def test_one_key_saves_the_answer_and_brings_the_next_card(user, session, project, truth):
    first, second = (question.instance for question in project.queue(learn=False)[:2])
    user.press("Review next")
    assert answer(user, session, truth) == first
    assert on_disk(project, first) == truth[first]
    assert on_disk(project, first, "reason") == Reason.AUDIT
    assert session.selection == (second,)
    assert user.dock.card.isVisible()
    assert user.viewer.scene.camera.center[-2:] == pytest.approx(centre(session, second), abs=1)


def test_skip_back_undo_redo_and_the_two_verdicts(user, session, project):
    user.press("Review next")
    seen = []
    for key in "xcs":
        seen += session.selection
        user.key(key)
    assert [on_disk(project, n) for n in seen] == [NOT_OBJECT, CANNOT_TELL, 0]
    assert on_disk(project, seen[2], "skipped")
    user.key("b")
    user.key("b")
    assert session.selection == (seen[1],)
    user.press("Pale", user.dock.card)
    assert on_disk(project, seen[1]) == project.taxonomy.label("Pale")
    user.key(Qt.Key.Key_Z, CONTROL)
    assert (on_disk(project, seen[1]), session.selection) == (CANNOT_TELL, (seen[1],))
    user.key(Qt.Key.Key_Y, CONTROL)
    assert on_disk(project, seen[1]) == project.taxonomy.label("Pale")


def test_a_pending_audit_shows_no_prediction(user, dock, session, project):
    table, coloring = session.table, dock.overlay.coloring
    rows = np.flatnonzero(table.pending)
    assert len({*table.probabilities[rows].argmax(axis=1)}) > 1
    assert len({*coloring.codes[rows + 1]}) == 1
    assert {coloring.describe(row) for row in rows} == {"Needs review: audit"}
    assert dock.overlay.layer.metadata.keys() == {"mrhcp", "mrhcp helper"}
    for row in rows:
        session.go_to(int(table.ids[row]))
        offered = [(c.label, c.probability) for c in dock.card.candidates if c.isVisible()]
        assert offered == [(label, None) for label in project.taxonomy.class_ids]
        assert not dock.card.unusual.text()
        user.key(Qt.Key.Key_Return)
    assert table.pending[rows].all()


def test_a_click_opens_any_card_and_enter_confirms_it(user, dock, session, project):
    instance = auto_accepted(session)[0]
    [row] = session.table.rows([instance])
    accepted = session.table.label[row]
    user.click(centre(session, instance))
    first = dock.card.candidates[0]
    assert dock.card.isVisible() and dock.card.title.text().startswith("Auto-accepted")
    assert dock.card.reason.text().startswith("Forecast")
    assert (first.label, first.probability) == (accepted, session.table.probabilities[row].max())
    assert len(first.examples) == 3
    user.key(Qt.Key.Key_Return)
    assert on_disk(project, instance) == accepted
    assert on_disk(project, instance, "reason") == Reason.PICKED
    assert session.selection == (instance,)


def test_shift_click_selects_several_for_one_answer_and_a_drag_selects_none(user, session, project):
    one, other = auto_accepted(session)[:2]
    y, x = centre(session, one)
    user.drag((y, x), (y + 4, x + 4), (y, x))
    assert session.selection == ()
    user.click(centre(session, one))
    user.click(centre(session, other), Qt.KeyboardModifier.ShiftModifier)
    user.key("x")
    assert [on_disk(project, n) for n in (one, other)] == [NOT_OBJECT] * 2
    user.key("z")
    assert [on_disk(project, n) for n in (one, other)] == [0, 0]


def test_keys_are_ours_only_during_review(user, viewer, session, project):
    labels = viewer.add_labels(np.zeros(session.image.shape, np.uint8))
    user.canvas.setFocus()
    user.key("2")
    assert labels.mode == "paint"
    labels.mode = "pan_zoom"

    user.press("Review next")
    [asked] = session.selection
    user.key("2")
    assert on_disk(project, asked) == project.taxonomy.class_ids[1]
    assert labels.mode == "pan_zoom"

    entries = len(project.log())
    field = QLineEdit(user.dock)
    field.show()
    field.setFocus()
    QTest.keyClicks(field, "1x")
    assert field.text() == "1x"
    user.canvas.setFocus()
    held = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_1, Qt.KeyboardModifier.NoModifier, "1", True)
    QApplication.sendEvent(user.canvas, held)
    user.key(Qt.Key.Key_Escape)
    user.key("2")
    assert labels.mode == "paint"
    assert len(project.log()) == entries


def test_holding_h_peeks_under_the_overlay(user, dock, session):
    user.press("Review next")
    QTest.keyPress(user.canvas, "h")
    assert not dock.overlay.layer.visible
    QTest.keyRelease(user.canvas, "h")
    assert dock.overlay.layer.visible


def test_thirty_classes_have_keys_and_any_is_found_by_name(user, dock, blank, settle, qtbot):
    taxonomy = blank.taxonomy
    for name in [*(f"Kind {n}" for n in range(27)), "<b>Odd & rare", "rare"]:
        taxonomy = taxonomy.add(name, "More")
    blank.set_taxonomy(taxonomy)
    blobs.add(blank, 0)
    session = dock.session
    session.open(Project(blank.folder))
    settle(learning=True)
    user.press("Review next")
    for label, choice in zip(taxonomy.class_ids[:30], dock.card.classes, strict=False):
        qtbot.waitUntil(lambda: bool(session.selection), timeout=60_000)
        [asked] = session.selection
        user.key(choice.key.lower())
        assert session.table.label[session.table.rows([asked])] == label
    for typed, name in ("rare", "rare"), ("odd", "<b>Odd & rare"), ("dark", "Dark"):
        qtbot.waitUntil(lambda: bool(session.selection), timeout=60_000)
        [asked] = session.selection
        user.key("/")
        assert dock.card.finder.hasFocus()
        QTest.keyClicks(dock.card.finder, typed)
        QTest.keyClick(QApplication.activePopupWidget(), Qt.Key.Key_Return)
        assert on_disk(blank, asked) == taxonomy.label(name)
    assert dock.minimumSizeHint().height() < 620


def test_failed_audits_stop_auto_acceptance_on_screen(user, dock, session, project, truth, settle):
    project.set_audit_rate(0.3)
    session.update()
    settle(learning=True)
    user.press("Review next")
    pale, small = map(project.taxonomy.label, ("Pale", "Small"))
    wrong = {instance: small if label == pale else pale for instance, label in truth.items()}
    for _ in range(8):
        answer(user, session, wrong)
    settle(learning=True)
    assert not auto_accepted(session)
    assert "Nothing is auto-accepted" in dock.guide.sentence.text()
    assert "audits were wrong" in project.promise().sentence
    assert session.selection


def test_one_key_says_right_class_poor_outline(user, dock, session, project):
    instance = auto_accepted(session)[0]
    accepted = session.table.label[session.table.rows([instance])[0]]
    user.click(centre(session, instance))
    user.key("-")
    assert on_disk(project, instance) == accepted and on_disk(project, instance, "poor_outline")
    user.key("z")
    assert not on_disk(project, instance) and not on_disk(project, instance, "poor_outline")

    audit = int(session.table.ids[session.table.blind][0])
    session.go_to(audit)
    user.key("-")
    assert not on_disk(project, audit) and "press its class" in dock.card.reason.text()
    user.key("1")
    assert on_disk(project, audit) and on_disk(project, audit, "poor_outline")
