"""Writing another copy's objects into this project's store."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from napari_mrhcp.core.instance import Packed
from napari_mrhcp.store import answers, decisions, instances, measurements, sections
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.store.lineage import Lineage
from napari_mrhcp.workflow.merging.objects import (
    ObjectHistory,
    ObjectReader,
    joined_outline,
    joined_state,
    same_objects,
)

_PROVENANCE = "origin", "detector", "confidence", "logits", "source_id"
"""The columns that go with an outline."""


class ObjectTransfer:
    """Joins the objects of one image after another.

    `labels`, `detectors` and `images` give ours for each of the other copy's.
    """

    def __init__(
        self,
        entry: Entry,
        other: Database,
        lineages: tuple[Lineage, Lineage],
        labels: dict[int, int],
        detectors: Mapping[int | None, int],
        images: Mapping[int, Image],
    ) -> None:
        self._entry, self._other = entry, other
        self._labels, self._detectors, self._images = labels, detectors, images
        self._ours = ObjectReader(entry.db, lineages[0], {})
        self._theirs = ObjectReader(other, lineages[1], labels)
        self.added: Counter[str] = Counter()
        self.conflicts: list[str] = []
        self.afterwards: list[Callable[[Entry], object]] = []

    def join(self, their_image: int) -> None:
        entry, image = self._entry, self._images[their_image]
        here, there = self._ours.signatures(image.id), self._theirs.signatures(their_image)
        alike = here.keys() & there.keys()
        if not (theirs := self._theirs.of_image(their_image, [there[key] for key in alike])):
            return
        pairs = same_objects(self._ours.of_image(image.id, [here[key] for key in alike]), theirs)
        new = [each for each in theirs if each not in pairs and each.state != State.GONE]
        ids = {other.id: own.id for other, own in pairs.items()}
        reshaped = {o.id: own.id for o, own in pairs.items() if self._join_pair(image, own, o)}
        if new:
            shapes, ranks = [each.outline for each in new], [each.rank for each in new]
            added = instances.add(entry, image, shapes, Origin.IMPORTED, ranks=ranks)
            ids |= (fresh := dict(zip((each.id for each in new), added, strict=True)))
            reshaped |= fresh
            deleted = [ids[each.id] for each in new if each.state == State.DELETED]
            instances.set_state(entry, deleted, State.DELETED)
            self.added["object"] += len(new) - len(deleted)
        self._take_outlines(reshaped)
        self._take_answers([(pairs.get(o), o, ids[o.id]) for o in theirs if o.id in ids])
        self._take_measurements(ids)
        if poor := {ids[o.id]: o.outline for o in theirs if o.poor and o.id in ids}:
            self._take_poor_outlines(poor)

    def _join_pair(self, image: Image, ours: ObjectHistory, theirs: ObjectHistory) -> bool:
        """Settle whether the object stays. Returns whether to take their outline."""
        entry, where = self._entry, f"{image.name}, instance {ours.id}"
        state, conflict = joined_state(ours, theirs)
        if conflict:
            self.conflicts.append(
                f"{where}: deleted in one copy, and worked on in the other. It stays."
            )
        if state != ours.state:
            instances.set_state(entry, [ours.id], state)
            self.added["object" if state == State.PRESENT else "deletion"] += 1
        if ours.outline == theirs.outline:
            return False
        winner, conflict = joined_outline(ours, theirs)
        if conflict:
            kept = "This" if winner is ours else "The other"
            self.conflicts.append(
                f"{where}: outlined differently in each copy. {kept} copy's is used."
            )
        if winner is ours and theirs.outline not in ours.replaced:
            pointer = entry.db.value("SELECT outline FROM instances WHERE id = ?", ours.id)
            instances.reshape(entry, {ours.id: theirs.outline})
            self.afterwards.append(
                partial(Entry.set, name="instances.outline", values={ours.id: pointer})
            )
        self.added["outline"] += winner is theirs
        return winner is theirs

    def _take_outlines(self, ids: dict[int, int]) -> None:
        """Give our instances their outlines, on every slice, and the record of who made them."""
        entry, other = self._entry, self._other
        stored = instances.by_id(other, ids)
        ours = instances.by_id(entry.db, ids.values())
        ours = ours[np.searchsorted(ours["id"], [ids[n] for n in stored["id"].tolist()])]
        own_first, first, last = (
            instances.packed_outlines(db, rows[column])
            for db, rows, column in [
                (entry.db, ours, "first_outline"), (other, stored, "first_outline"),
                (other, stored, "outline"),
            ]
        )  # fmt: skip
        # Audits know an instance by its first outline, so an answered one keeps it.
        rows = list(zip(ours["id"].tolist(), ours["answer"], own_first, first, last, strict=True))
        found_again = {n: new for n, answer, old, new, _ in rows if new != old and not answer}
        instances.reshape(entry, found_again, as_first=True)
        now = instances.packed_outlines(entry.db, instances.column(entry.db, "outline", ours["id"]))
        mended = {row[0]: row[-1] for row, shape in zip(rows, now, strict=True) if shape != row[-1]}
        instances.reshape(entry, mended)
        columns = {name: instances.column(other, name, ids) for name in _PROVENANCE}
        columns["detector"] = [self._detectors.get(number) for number in columns["detector"]]
        # Class scores mean nothing without their detector.
        columns["logits"] = [
            d and x for d, x in zip(columns["detector"], columns["logits"], strict=True)
        ]
        for name, values in columns.items():
            entry.set(f"instances.{name}", dict(zip(ids.values(), values, strict=True)))
        bodies = {}
        for number, body in sections.of_instances(other, ids).items():
            body = [section for section in body if section.image in self._images]
            shapes = instances.packed_outlines(other, [section.outline for section in body])
            bodies[ids[number]] = [
                (self._images[s.image].id, shape) for s, shape in zip(body, shapes, strict=True)
            ]
        if bodies:
            sections.attach(entry, bodies)

    def _take_answers(self, objects: list[tuple[ObjectHistory | None, ObjectHistory, int]]) -> None:
        entry = self._entry
        ids: dict[int, int] = {}
        owners: dict[int, int] = {}
        standing, skips = {}, {}
        for ours, theirs, number in objects:
            known = ours.answers if ours else {}
            ids |= {a.id: known[key].id for key, a in theirs.answers.items() if key in known}
            if new := [a.id for key, a in theirs.answers.items() if key not in known]:
                owners |= dict.fromkeys(new, number)
                standing[number] = ours.standing if ours else [], theirs.standing
                self.added["answer"] += sum(answer.id in new for answer in theirs.standing)
            if theirs.skip and not (ours and ours.skip):
                owners[theirs.skip] = number
                skips[number] = theirs.skip
        ids = decisions.copy(entry, self._other, owners, ids, self._labels)
        copied = answers.by_id(entry.db, ids.values())
        answers.put(
            entry,
            {
                n: [*own, *(copied[ids[a.id]] for a in other)]
                for n, (own, other) in standing.items()
            },
        )
        entry.set("instances.skip", {number: ids[skip] for number, skip in skips.items()})

    def _take_poor_outlines(self, poor: dict[int, Packed]) -> None:
        """A mark on an outline holds wherever the instance still has that outline."""
        stored = instances.by_id(self._entry.db, poor)
        stored = stored[~stored["poor_outline"]]
        shapes = instances.packed_outlines(self._entry.db, stored["outline"])
        pairs = zip(stored[["id", "outline"]].tolist(), shapes, strict=True)
        marks = {number: outline for (number, outline), shape in pairs if shape == poor[number]}
        self._entry.set("instances.poor_outline", marks)

    def _take_measurements(self, ids: dict[int, int]) -> None:
        """Those that we lack."""
        theirs = {
            ids[n]: values for n, values in measurements.of_instances(self._other, ids).items()
        }
        ours = measurements.of_instances(self._entry.db, theirs)
        new = {
            n: values | ours.get(n, {})
            for n, values in theirs.items()
            if values.keys() - ours.get(n, {}).keys()
        }
        if new:
            measurements.add(self._entry, new)
