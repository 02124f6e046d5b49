"""What people said about instances."""

import json
from collections.abc import Sequence
from enum import IntEnum
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.taxonomy import NO_LABEL, SKIPPED
from napari_mrhcp.store import answers
from napari_mrhcp.store.answers import Answer, Role
from napari_mrhcp.store.database import AMONG, Database, id_list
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
    """A label that a person gave to an instance."""

    instance: int
    label: int
    reason: Reason
    within: int = NO_LABEL
    """The group-only label that this one refines."""
    corrects: int | None = None
    calibration: int | None = None
    predicted: list[int] | None = None
    accepted: int = NO_LABEL
    role: Role = Role.INDEPENDENT
    reading: int = 1


def add(entry: Entry, decisions: Sequence[Decision]) -> None:
    """Record decisions by the entry's author, beside any other reader's: see `answers`.

    A skip is kept beside the instance's label, and never replaces it.
    """
    db = entry.db
    numbered = list(enumerate(decisions, last(db) + 1))
    labels = {int(d.instance): number for number, d in numbered if d.label != SKIPPED}
    before = answers.standing(db, labels)

    def row(number: int, d: Decision) -> tuple[Any, ...]:
        role, follows = Role.INDEPENDENT, None
        if d.label != SKIPPED and (standing := before.get(d.instance)):
            role = _role(d, standing, entry.author)
            follows = json.dumps(sorted({n for each in standing for n in (each.id, *each.follows)}))
        return (
            number, entry.id, int(d.instance), int(d.label), int(d.reason), int(d.within),
            d.corrects, d.calibration, None if d.predicted is None else json.dumps(d.predicted),
            int(d.accepted), d.reading, int(role), follows,
        )  # fmt: skip

    db.write_many(
        "INSERT INTO decisions (id, entry, instance, label, reason, within, corrects, calibration, "
        "predicted, accepted, reading, role, follows) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        starmap(row, numbered),
    )
    entry.set("instances.decision", {i: number for i, number in labels.items() if i not in before})
    if before:
        new = answers.by_id(db, map(labels.__getitem__, before))
        answers.put(entry, {i: [*standing, new[labels[i]]] for i, standing in before.items()})
    entry.set("instances.skip", {d.instance: n for n, d in numbered if d.label == SKIPPED})


def copy(
    entry: Entry,
    other: Database,
    owners: dict[int, int],
    known: dict[int, int],
    labels: dict[int, int],
) -> dict[int, int]:
    """Copy another store's decisions, with their readers and times. Returns our id for each.

    `owners` has our instance for each decision to copy, `known` our id for those that we have, and
    `labels` our id for each of their classes and groups. No instance points to the copies yet.
    """
    ids = known | {number: ours for ours, number in enumerate(sorted(owners), last(entry.db) + 1)}
    given = answers.by_id(other, owners)
    rows = other.read(
        "SELECT d.id, reason, within, corrects, predicted, accepted, coalesce(d.blind, h.blind) "
        "FROM decisions d JOIN history h ON h.id = d.entry "
        f"WHERE d.id {AMONG}",
        id_list(owners),
    )

    def ours(label: int) -> int:
        return labels.get(label, label)

    def translated(row: tuple[Any, ...]) -> tuple[Any, ...]:
        number, reason, within, corrects, predicted, accepted, blind = row
        a = given[number]
        follows = json.dumps(sorted(ids[n] for n in a.follows)) if a.follows else None
        predicted = predicted and json.dumps([*map(ours, json.loads(predicted))])
        return (
            ids[number], entry.id, owners[number], ours(a.label), reason, ours(within),
            ids.get(corrects), predicted, ours(accepted), a.reading, a.role, follows,
            a.reader, a.time, a.origin, blind,
        )  # fmt: skip

    entry.db.write_many(
        "INSERT INTO decisions (id, entry, instance, label, reason, within, corrects, predicted, "
        "accepted, reading, role, follows, reader, time, origin, blind) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        map(translated, rows),
    )
    return ids


def _role(decision: Decision, standing: Sequence[Answer], reader: str) -> Role:
    """A reader who has the last word on an instance changes its label, and starts no dispute."""
    own = [answer for answer in standing if answer.reader == reader]
    alone = len(own) == len(standing)
    if decision.reading == 1 and (any(a.settles for a in own) or (alone and len(own) > 1)):
        return Role.SETTLES
    return Role.INDEPENDENT if alone else decision.role


def last(db: Database) -> int:
    return db.value("SELECT max(id) FROM decisions") or 0


def labels_in_use(db: Database) -> list[int]:
    """The classes and groups that instances have now."""
    rows = db.read(
        "SELECT DISTINCT label FROM instances i JOIN decisions d ON d.id = i.decision "
        f"WHERE label > {NO_LABEL}"
    )
    return [label for (label,) in rows]


def since(db: Database, decision: int) -> NDArray[np.int64]:
    """(n, 2) for the later decisions: the instance, and whether it corrects an earlier one."""
    rows = db.read("SELECT instance, corrects IS NOT NULL FROM decisions WHERE id > ?", decision)
    return np.array(rows, np.int64).reshape(-1, 2)


def only_since(db: Database, entry: int, decision: int) -> bool:
    """Whether every history entry after this one holds a decision after that one."""
    later = "SELECT entry FROM decisions WHERE id > ?"
    sql = f"SELECT 1 FROM history WHERE id > ? AND id NOT IN ({later}) LIMIT 1"
    return not db.value(sql, entry, decision)


def images_with_any(db: Database) -> list[Image]:
    """The images in which somebody has labelled or skipped an instance."""
    return select(
        db,
        "EXISTS (SELECT 1 FROM instances "
        "WHERE image = images.id AND (decision IS NOT NULL OR skip IS NOT NULL))",
    )
