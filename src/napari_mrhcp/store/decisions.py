"""What people said about instances."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from napari_mrhcp.core.taxonomy import NO_LABEL, SKIPPED
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image, select


class Reason(IntEnum):
    """Why an instance came before a person. It settles whether the label may calibrate."""

    IMPORTED = 1
    IMPORTED_PICKED = 2
    AUDIT = 3
    FLAGGED = 4
    PICKED = 5
    BULK = 6


class Decision(NamedTuple):
    instance: int
    label: int
    reason: Reason
    within: int = NO_LABEL
    """The group-only label that this one refines."""
    corrects: int | None = None
    calibration: int | None = None
    predicted: list[int] | None = None
    accepted: int = NO_LABEL


def add(entry: Entry, decisions: Sequence[Decision]) -> None:
    """Record decisions. A skip is kept beside the instance's label, and never replaces it."""
    first = last(entry.db) + 1
    numbered = list(enumerate(decisions, first))
    entry.db.write_many(
        "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (
                number, entry.id, int(d.instance), int(d.label), int(d.reason), int(d.within),
                d.corrects, d.calibration, None if d.predicted is None else json.dumps(d.predicted),
                int(d.accepted),
            )
            for number, d in numbered
        ),
    )  # fmt: skip
    entry.set("instances.decision", {d.instance: n for n, d in numbered if d.label != SKIPPED})
    entry.set("instances.skip", {d.instance: n for n, d in numbered if d.label == SKIPPED})


def last(db: Database) -> int:
    return db.value("SELECT max(id) FROM decisions") or 0


def current(db: Database, ids: Iterable[int]) -> dict[int, tuple[int, int]]:
    """The label of each of these instances that has one, and the history entry that gave it."""
    rows = db.read(
        "SELECT i.id, label, entry FROM instances i JOIN decisions d ON d.id = i.decision "
        "WHERE i.id IN (SELECT value FROM json_each(?))",
        json.dumps([*ids]),
    )
    return {number: (label, entry) for number, label, entry in rows}


def labels_ever_given(db: Database, ids: Iterable[int]) -> dict[int, set[int]]:
    """Every label that each of these instances has had, the replaced and the undone included."""
    sql = "SELECT instance, label FROM decisions WHERE instance IN (SELECT value FROM json_each(?))"
    given = defaultdict(set)
    for number, label in db.read(sql, json.dumps([*ids])):
        given[number].add(label)
    return given


def labels_in_use(db: Database) -> list[int]:
    """The classes and groups that instances have now."""
    rows = db.read(
        "SELECT DISTINCT label FROM instances i JOIN decisions d ON d.id = i.decision "
        f"WHERE label > {NO_LABEL}"
    )
    return [label for (label,) in rows]


def contradicted_since(db: Database, decision: int, entry: int) -> bool:
    """Whether a decision after both of these went against an auto-accepted label."""
    sql = (
        "SELECT 1 FROM decisions WHERE id > ? AND entry > ? AND accepted NOT IN (0, label) LIMIT 1"
    )
    return bool(db.value(sql, decision, entry))


def images_with_any(db: Database) -> list[Image]:
    """The images in which somebody has labelled or skipped an instance."""
    return select(
        db,
        "EXISTS (SELECT 1 FROM instances "
        "WHERE image = images.id AND (decision IS NOT NULL OR skip IS NOT NULL))",
    )
