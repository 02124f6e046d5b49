"""The history, against a model that simply keeps whole snapshots."""

import tempfile

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT
from napari_mrhcp.store import decisions, history
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

SPOTS, PITCH = 5, 20
LABELS = [*blobs.TAXONOMY.class_ids, NOT_OBJECT, CANNOT_TELL]


def square(spot, side):
    return Outline(2, spot * PITCH + 2, np.ones((side, side), bool))


class History(RuleBasedStateMachine):
    """Objects lie on fixed spots. The model maps each spot to its id, side and label."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.project = Project.create(self.folder.name, blobs.TAXONOMY)
        self.image = self.project.add_image(Plane(np.zeros((PITCH, SPOTS * PITCH), np.uint8)))
        self.now, self.past, self.future = {}, [], []
        self.used_ids, self.entries = set(), 0

    def teardown(self):
        self.project.close()
        self.folder.cleanup()

    def gesture(self, spot, value):
        self.past.append(self.now)
        self.now, self.future = self.now | {spot: value}, []

    def pick(self, data):
        spot = data.draw(st.sampled_from([spot for spot, held in self.now.items() if held]))
        return spot, *self.now[spot]

    any_present = precondition(lambda self: any(self.now.values()))

    @any_present
    @rule(data=st.data(), label=st.sampled_from(LABELS))
    def decide(self, data, label):
        spot, number, side, _ = self.pick(data)
        self.project.decide({number: label})
        self.gesture(spot, (number, side, label))

    @any_present
    @rule(data=st.data(), side=st.sampled_from([11, 12]))
    def mend(self, data, side):
        spot, number, _, label = self.pick(data)
        self.project.mend({number: square(spot, side)})
        self.gesture(spot, (number, side, label))

    @any_present
    @rule(data=st.data())
    def delete(self, data):
        spot, number, *_ = self.pick(data)
        self.project.delete([number])
        self.gesture(spot, None)

    @rule(spots=st.sets(st.integers(0, SPOTS - 1), min_size=1))
    def detect_again(self, spots):
        labels = sum((square(n, 10).window(0, 0, *self.image.shape) * (n + 1) for n in spots), 0)
        self.project.add_segmentation(self.image, np.zeros(self.image.shape, int) + labels)
        stored = self.project.sheet(self.image).stored
        ids = dict(zip(stored["left"] // PITCH, stored["id"], strict=True))
        changes = {}
        for spot in range(SPOTS):
            held = self.now.get(spot, ())
            if held is None or (held and held[1:] != (10, NO_LABEL)):
                continue  # a person's work, deletions included, is never touched
            if spot in spots and not held:
                assert ids[spot] not in self.used_ids
                changes[spot] = (ids[spot], 10, NO_LABEL)
            elif spot not in spots and held:
                changes[spot] = ()
        self.used_ids.update(ids.values())
        self.past.append(self.now)
        self.now = {spot: held for spot, held in (self.now | changes).items() if held != ()}
        self.future = []

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        assert self.project.undo()
        self.future.append(self.now)
        self.now = self.past.pop()

    @rule()
    def redo(self):
        assert bool(self.project.redo()) == bool(self.future)
        if self.future:
            self.past.append(self.now)
            self.now = self.future.pop()

    @rule()
    def reopen(self):
        self.project.close()
        self.project = Project(self.folder.name)

    @invariant()
    def agrees(self):
        table = self.project.sheet(self.image)
        found = {
            outline.left // PITCH: (number, len(outline.mask), label)
            for number, outline, label in zip(
                table.ids, self.project.outlines(table.ids), table.label, strict=True
            )
        }
        assert len(found) == len(table)
        assert found == {spot: held for spot, held in self.now.items() if held}

    @invariant()
    def only_appends(self):
        entries = len(self.project.log(10_000))
        assert entries == history.last_entry(workspace_of(self.project).db) >= self.entries
        self.entries = entries


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=25, stateful_step_count=25, derandomize=True, deadline=None, database=None
)


def test_undo_never_takes_back_what_an_import_built_on(blank):
    _, truth = blobs.add(blank, 0)
    number = next(iter(truth))
    blank.decide({number: "Dark"})
    with workspace_of(blank).entry("Import", undoable=False) as entry:
        decisions.add(entry, [Decision(number, blank.taxonomy.label("Small"), Reason.IMPORTED)])
    assert blank.undo() is None
    assert blank.status()["classes"]["Small"] == 1


def test_an_undone_class_does_not_pass_on_its_id(blank):
    blank.set_taxonomy(blank.taxonomy.add("First", "Dark"))
    first = blank.taxonomy.label("First")
    blank.undo()
    blank.set_taxonomy(blank.taxonomy.add("Second", "Dark"))
    assert blank.taxonomy.label("Second") != first
