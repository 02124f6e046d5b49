"""The review follows the study's rounds across images, from no labels to the end."""

import threading

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_mrhcp import Project
from napari_mrhcp.core.instance import Status
from napari_mrhcp.ui import loading, toolbox
from napari_mrhcp.ui.keys import label_keys
from tests import blobs


@pytest.fixture
def truth(blank):
    """Four images, with just enough labels for a first model that needs no network."""
    found = {}
    for seed in range(4):
        found |= blobs.add(blank, seed)[1]
    blobs.answer(blank, blank.queue(), found, learn=False)
    blank.train(embeddings=False)
    return found


@pytest.fixture
def session(dock, blank, truth, settle):
    dock.session.open(Project(blank.folder))
    settle(learning=True)
    return dock.session


@pytest.fixture
def answer(user, dock, session, truth, qtbot):
    """Wait for a card and answer it by key. Returns its instance, or None at the queue's end."""

    def once(key=None):
        qtbot.waitUntil(lambda: not dock.reviewer.advancing, timeout=120_000)
        for instance in session.selection:
            user.key(key or label_keys(blobs.TAXONOMY)[truth[instance]])
            return instance
        return None

    return once


def test_a_study_is_finished_by_key(user, dock, session, project, answer, settle, qtbot):
    assert f"About {project.promise().answers_left} answers left" in dock.guide.sentence.text()
    user.press("Review next")
    skipped, asked, titles = answer("s"), [], {}
    while True:
        if not dock.learner.upcoming.planned:  # a person is slower than the retraining
            settle(learning=True)
        qtbot.waitUntil(lambda: not dock.reviewer.advancing, timeout=120_000)
        titles[session.selection] = dock.card.title.text()
        if not (instance := answer()):
            break
        asked.append(instance)
    settle(learning=True)
    assert len(asked) == len({*asked}) < 200
    assert len({project.image_of(instance).id for instance in asked}) == 4
    assert [*titles.values()].count("Audit") >= 20
    assert "done, but for 1 skipped" in dock.guide.sentence.text()
    user.press("Review skipped")
    assert answer() == skipped
    while answer():
        pass
    settle(learning=True)
    assert not project.queue() and dock.guide.first.text() == "Show the results…"
    assert [layer.name for layer in user.viewer.layers] == [session.image.name, "Objects"]

    qtbot.waitUntil(lambda: dock.learner.totals.by_class == project.class_totals(), timeout=130_000)
    counted = project.counts().strata[0].classes
    margin = round(max(max(c.high - c.count, c.count - c.low) for c in counted))
    assert f"move by {margin} (" in dock.promise.outcome.text()
    assert "Audits found" in dock.promise.measured.text()
    session.select(session.table.ids[session.table.status == Status.AUTO][:1])
    assert dock.card.reason.text().startswith("Audited")


def test_answers_go_on_while_the_model_retrains(
    user, dock, session, project, answer, settle, monkeypatch
):
    planned = [question.instance for question in project.queue(learn=False)]
    learn, release, before = project.learn, threading.Event(), session.table.model
    monkeypatch.setattr(project, "learn", lambda *a, **k: release.wait() and learn(*a, **k))
    try:
        user.press("Review next")
        asked = [answer() for _ in range(len(planned) + 3)]
    finally:
        release.set()
    assert asked[: len(planned)] == planned and len({*asked} - {None}) == len(asked)
    settle(learning=True)
    assert session.table.model > before
    assert not {*asked} & {turn.instance for turn in dock.learner.upcoming.turns}


def test_while_the_first_model_trains_the_reserve_spans_the_images(blank):
    truth = blobs.add(blank, 0)[1] | blobs.add(blank, 1)[1]
    blobs.answer(blank, asked := blank.queue(), truth, learn=False)
    turns = blank.upcoming().turns
    assert {(turn.image.id, turn.reserve) for turn in turns} == {(1, True), (2, True)}
    assert not {turn.instance for turn in turns} & {question.instance for question in asked}


def test_the_next_image_is_read_before_it_is_needed(
    user, dock, session, answer, settle, monkeypatch
):
    read, new_slice = [], loading.new_slice
    monkeypatch.setattr(loading, "new_slice", lambda p, i: read.append(i.id) or new_slice(p, i))
    user.press("Review next")
    settle()
    first = session.image.id
    while session.image.id == first:
        ready = [*read]
        answer()
        settle()
    assert read.count(session.image.id) == ready.count(session.image.id) == 1
    assert (session.slice.pixels[:] == blobs.draw(session.image.id - 1)[0]).all()


def test_suggestions_show_before_the_final_sets_and_start_no_review(
    dock, session, project, qtbot, settle, monkeypatch
):
    sheet, release, arrived = project.sheet, threading.Event(), []

    def slow_sheet(image, provisional=False, **options):
        table = sheet(image, **options)
        table.provisional = provisional
        return table if provisional or release.wait(30) else None

    monkeypatch.setattr(project, "sheet", slow_sheet)
    other = project.image(session.image.id % 4 + 1)
    dock.learner.keep_to([other.id])
    session.show(other, lambda: arrived.append(session.table.provisional))
    qtbot.waitUntil(lambda: session.image == other)
    dock.reviewer.advance()
    assert dock.overlay.coloring.provisional and not (session.selection or arrived)
    release.set()
    settle(learning=True)
    assert arrived == [False] and session.selection


def test_the_review_is_kept_to_the_open_image_or_to_ticked_ones(
    user, dock, session, project, answer, settle
):
    def images_asked():
        settle(learning=True)
        return {turn.image.id for turn in dock.learner.upcoming.turns}

    here, other = session.image.id, session.image.id % 4 + 1
    dock.tabs.setCurrentWidget(dock.images)
    dock.images.scope.setCurrentText("Review the ticked")
    ticks = [dock.images.tree.topLevelItem(number - 1) for number in (here, other)]
    ticks[1].setCheckState(0, Qt.CheckState.Checked)
    ticks[0].setCheckState(0, Qt.CheckState.Unchecked)
    assert images_asked() == {other}
    dock.images.scope.setCurrentText("Review the open one")
    assert images_asked() == {here}
    user.press("Review next")
    while answer():
        assert session.image.id == here
    settle(learning=True)
    assert not project.sheet(here).open.any()
    user.press("Review all images")
    assert images_asked() - {here} and dock.images.scope.currentText() == "Review all"


def test_the_gallery_serves_rounds_and_hides_audits_once_they_are_drawn(
    dock, session, project, truth, settle
):
    gallery = toolbox.gallery(session)
    settle()
    while not (questions := project.queue(learn=False))[0].audit:
        shown = gallery.browser.catalogue.ids[gallery.grid.rows].tolist()
        assert {*shown} == {question.instance for question in project.queue()}
        for label in {truth[instance] for instance in shown}:
            gallery.grid.select(
                gallery.browser.catalogue.rows([n for n in shown if truth[n] == label])
            )
            QTest.keyClick(gallery.grid, label_keys(blobs.TAXONOMY)[label])
        settle(learning=True)
        settle(learning=True)
    assert not len(gallery.grid.rows)
    assert not len(gallery.browser.catalogue.rows(question.instance for question in questions))


def test_an_open_gallery_hides_new_audits_at_once(session, project, truth, settle):
    gallery = toolbox.gallery(session)
    settle()
    gallery.views.setCurrentRow(5)
    catalogue, everything = gallery.browser.catalogue, len(gallery.grid.rows)
    while not (questions := project.queue())[0].audit:
        blobs.answer(project, questions, truth, learn=False)
    session.announce()
    settle(learning=True)
    assert gallery.browser.catalogue is catalogue
    assert len(gallery.grid.rows) == everything - len(questions)
