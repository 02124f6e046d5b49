"""Any mix of a study's steps, on a project with a model: undo takes back exactly the last one,
and labels that are frozen stay.
"""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from napari_mrhcp import MrhcpError, Project, Status
from napari_mrhcp.core.taxonomy import NO_LABEL
from tests import blobs

SIDE = 3


def label_image(seed, keep=range(SIDE * SIDE)):
    pixels, outlines, _ = blobs.draw(seed, SIDE)
    labels = np.zeros(pixels.shape, np.uint8)
    for place in keep:
        labels[outlines[place].slices][outlines[place].mask] = place + 1
    return pixels, labels


class Study(RuleBasedStateMachine):
    """The oracle keeps a snapshot of all that the project shows after each step."""

    def __init__(self, template, kept):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.project = Project(shutil.copytree(template, self.folder / "project"))
        self.taught = {image.id for image in self.project.images()}
        self.names = (f"Class {number}" for number in range(1000))
        self.now, self.past, self.future = self.snapshot(), [], []
        self.frozen, self.kept = {}, kept

    def teardown(self):
        self.project.close()
        self.scratch.cleanup()

    def fields(self):
        return [image for image in self.project.images() if image.id not in self.taught]

    def tables(self):
        return list(self.project.sheets(self.fields()))

    def snapshot(self):
        taxonomy, columns = self.project.taxonomy, ["id", "outline", "origin", "label"]
        rows = {table.image.id: table.stored[columns].tolist() for table in self.tables()}
        return taxonomy.classes, taxonomy.retired, rows

    def step(self, work):
        last = self.project.log(1)
        work()
        if self.project.log(1) != last:
            assert self.project.log(2)[1:] == last
            self.past.append(self.now)
            self.now, self.future = self.snapshot(), []

    any_field = precondition(lambda self: self.now[2])
    any_object = precondition(lambda self: any(self.now[2].values()))

    @initialize(frozen=st.booleans())
    def begin(self, frozen):
        self.import_(50, False)
        if frozen:
            self.project.freeze()

    @rule(seed=st.integers(50, 51), new_class=st.booleans())
    def import_(self, seed, new_class):
        pixels, labels = label_image(seed, range(4))
        for kind, array in ("images", pixels), ("masks", labels):
            (self.folder / kind).mkdir(exist_ok=True)
            tifffile.imwrite(self.folder / kind / f"{seed}.tif", array)
        name = next(self.names) if new_class else self.project.taxonomy.classes[-1].name
        (points := self.folder / "points.csv").write_text(
            f"image,x,y,label\n{seed}.tif,12,12,{name}"
        )
        sources = self.folder / "masks" / f"{seed}.tif", points
        options = {"images": self.folder / "images", "add_classes": True}
        self.step(lambda: self.project.import_(*sources, **options))

    @any_field
    @rule(data=st.data(), keep=st.sets(st.integers(0, SIDE * SIDE - 1), min_size=1))
    def detect(self, data, keep):
        image = data.draw(st.sampled_from(self.fields()))
        labels = label_image(int(Path(image.name).stem), keep)[1]
        decided = {row for row in self.now[2][image.id] if row[-1] != NO_LABEL}
        frozen = self.project.settings.frozen
        stay = set(self.now[2][image.id]) if frozen else decided
        replace = None if frozen else True
        self.step(lambda: self.project.add_segmentation(image, labels, replace=replace))
        assert stay <= set(self.now[2][image.id])

    @any_object
    @rule(data=st.data())
    def decide(self, data):
        number = data.draw(st.sampled_from([r[0] for rows in self.now[2].values() for r in rows]))
        label = data.draw(st.sampled_from(self.project.taxonomy.class_ids))
        self.step(lambda: self.project.decide({number: label}))

    @rule(data=st.data(), edit=st.sampled_from(["add", "rename", "move", "merge"]))
    def edit_classes(self, data, edit):
        taxonomy, name = self.project.taxonomy, next(self.names)
        first, *others = data.draw(st.permutations(taxonomy.class_ids))
        if edit == "merge" and len(others) > 1:
            edited = taxonomy.merge(first, others[0])
        elif edit in ("rename", "move"):
            edited = getattr(taxonomy, edit)(first, name)
        else:
            edited = taxonomy.add(name)
        self.step(lambda: self.project.set_taxonomy(edited))

    @any_field
    @rule(data=st.data())
    def remove(self, data):
        image = data.draw(st.sampled_from(self.fields()))
        self.step(lambda: self.project.remove_images([image]))
        assert image.id not in self.now[2]

    @rule()
    def freeze(self):
        with suppress(MrhcpError):  # the model may no longer fit the classes
            self.project.freeze()

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        assert self.project.undo()
        self.future.append(self.now)
        self.now = self.past.pop()

    @precondition(lambda self: self.future)
    @rule()
    def redo(self):
        assert self.project.redo()
        self.past.append(self.now)
        self.now = self.future.pop()

    @rule()
    def reopen_and_export(self):
        self.project.close()
        self.project = Project(self.project.folder)
        exported = self.project.export(self.folder / "table.csv", images=self.fields())
        assert exported.instances == sum(map(len, self.now[2].values()))

    @invariant()
    def agrees(self):
        assert self.snapshot() == self.now

    @invariant()
    def frozen_labels_stay(self):
        """The label of a class that was merged since is that of the class that it joined."""
        taxonomy = self.project.taxonomy
        for table in self.tables() if self.project.settings.frozen else ():
            rows = zip(table.ids, table.status, table.label, table.stored["label"], strict=True)
            for number, status, label, given in rows:
                if given == NO_LABEL and (status != Status.UNCLASSIFIED or number in self.frozen):
                    first, named, classes = self.frozen.setdefault(
                        number, (status, label, taxonomy)
                    )
                    assert (status, label) == (first, taxonomy.resolve(named))
                    self.kept.append(status == Status.AUTO and classes != taxonomy)

    @invariant()
    def labels_have_classes_and_objects_their_own_places(self):
        taxonomy = self.project.taxonomy
        for table in self.tables():
            assert all(taxonomy.allowed(label) for label in table.label[table.label > NO_LABEL])
            places = table.stored[["y", "x"]].tolist()
            assert len({(y // blobs.CELL, x // blobs.CELL) for y, x in places}) == len(table)


def test_every_step_of_a_study_is_undone_exactly(_taught_once):
    kept = []
    run_state_machine_as_test(
        lambda: Study(_taught_once, kept),
        settings=settings(
            max_examples=8, stateful_step_count=20, derandomize=True, deadline=None, database=None,
            phases=[Phase.generate],
        ),
    )  # fmt: skip
    assert any(kept), "no auto-accepted label was frozen through an edit of the classes"
