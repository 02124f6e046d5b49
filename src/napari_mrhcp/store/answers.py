"""Several readers' answers about one instance, and which of them counts.

An answer replaces only the same reader's earlier one, in the same reading. The others stand beside
it. Where standing answers differ, the first reader's stays the label and the instance is disputed,
until somebody settles it. All this follows from the set of answers alone, whatever the order in
which they arrived, which is what lets copies of a project be merged.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store import records
from napari_mrhcp.store.database import AMONG, Database, id_list
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.instances import State

_READER = "coalesce(d.reader, h.author)"
"""SQL for the reader of the decision `d` with the history entry `h`."""
_COLUMNS = f"""
    d.id, d.entry, d.instance, d.label, {_READER}, coalesce(d.time, h.time),
    coalesce(d.origin, d.id), d.reading, d.role, d.follows
"""
_FROM = """
    FROM instances i CROSS JOIN json_each(coalesce(i.answers, json_array(i.decision))) standing
    CROSS JOIN decisions d ON d.id = standing.value JOIN history h ON h.id = d.entry
"""
_STANDING = f"{_FROM} WHERE i.decision IS NOT NULL AND i.state = {State.PRESENT}"


class Role(IntEnum):
    """How an answer relates to those that other readers had given."""

    INDEPENDENT = 0
    INFORMED = 1
    """Given in sight of another answer, so it is no measure of agreement."""
    SETTLES = 2


class Answer(NamedTuple):
    """A decision, as far as it matters among several."""

    id: int
    entry: int
    instance: int
    label: int
    reader: str
    time: str
    origin: int
    """Its id in the copy of the project in which it was given."""
    reading: int
    """1, or 2 where a reader answers again to measure their own repeatability."""
    role: int
    follows: frozenset[int]
    """The ids of all the answers that the instance had had when this one was given."""

    @property
    def settles(self) -> bool:
        return self.role == Role.SETTLES

    def replaces(self, other: "Answer") -> bool:
        if other.id not in self.follows or self.settles != other.settles:
            return False
        return self.settles or (self.reader, self.reading) == (other.reader, other.reading)


def by_id(db: Database, ids: Iterable[int]) -> dict[int, Answer]:
    sql = f"SELECT {_COLUMNS} FROM decisions d JOIN history h ON h.id = d.entry WHERE d.id {AMONG}"
    return {row[0]: _answer(row) for row in db.read(sql, id_list(ids))}


def standing(db: Database, instances: Iterable[int]) -> dict[int, list[Answer]]:
    """The answers that stand, for each of these instances that has any."""
    sql = f"SELECT {_COLUMNS} {_FROM} WHERE i.decision IS NOT NULL AND i.id {AMONG}"
    rows = db.read(sql, id_list(instances))
    found = defaultdict(list)
    for row in rows:
        found[row[2]].append(_answer(row))
    return dict(found)


def with_several(db: Database) -> list[int]:
    """The instances, in any state, at which more than one answer stands."""
    return [n for (n,) in db.read("SELECT id FROM instances WHERE answers IS NOT NULL ORDER BY id")]


def readers(db: Database) -> list[str]:
    """Everyone who gave a label that stands, in the order of their first."""
    return [
        name
        for (name,) in db.read(f"SELECT {_READER} AS r {_STANDING} GROUP BY r ORDER BY min(d.id)")
    ]


def every_name(db: Database) -> list[str]:
    """All who have worked on the project or a merged copy. It is far quicker than `readers`."""
    sql = "SELECT author FROM history UNION SELECT reader FROM decisions WHERE reader IS NOT NULL"
    return [name for (name,) in db.read(sql)]


def count_blind(db: Database, but: Iterable[int]) -> tuple[int, int]:
    """How many standing answers were given blind, and of how many. `but` are reasons to omit."""
    sql = f"SELECT total(coalesce(d.blind, h.blind)), count(*) {_STANDING} AND d.reason NOT {AMONG}"
    [(blind, total)] = db.read(sql, id_list(but))
    return int(blind), total


def counting(db: Database, instances: Iterable[int]) -> dict[int, Answer]:
    """The answer that gives each of these instances its label, if it has one."""
    rows = db.read(
        f"SELECT {_COLUMNS} FROM instances i JOIN decisions d ON d.id = i.decision "
        f"JOIN history h ON h.id = d.entry WHERE i.id {AMONG}",
        id_list(instances),
    )
    return {row[2]: _answer(row) for row in rows}


def counting_readers(db: Database, image: int) -> dict[int, str]:
    """Who gave the label of each of an image's instances that has one."""
    sql = (
        f"SELECT i.id, {_READER} FROM instances i JOIN decisions d ON d.id = i.decision "
        "JOIN history h ON h.id = d.entry WHERE i.image = ?"
    )
    return dict(db.read(sql, image))


def put(entry: Entry, given: Mapping[int, Collection[Answer]]) -> None:
    """Make these the answers of instances, less those that others of them replace."""
    db, taxonomy = entry.db, records.taxonomy(entry.db)
    kept = {
        number: [a for a in set(own) if not any(other.replaces(a) for other in own)]
        for number, own in given.items()
    }
    earlier = by_id(
        db, {n for own in kept.values() if len(own) > 1 for a in own for n in a.follows}
    )
    changes: dict[str, dict[int, object]] = {"decision": {}, "answers": {}, "disputed": {}}
    sql = f"SELECT id, {', '.join(changes)} FROM instances WHERE id {AMONG}"
    for number, *before in db.read(sql, id_list(kept)):
        own = kept[number]
        counts, disputed = _outcome(own, earlier, taxonomy) if len(own) > 1 else (own[0], False)
        entry.change.disputed |= disputed
        several = json.dumps(sorted(a.id for a in own)) if len(own) > 1 else None
        for column, old, new in zip(changes, before, (counts.id, several, disputed), strict=True):
            if old != new:
                changes[column][number] = new
    for column, values in changes.items():
        entry.set(f"instances.{column}", values)


def reconsider(entry: Entry) -> None:
    """Bring disputes up to date with an edit of the classes. Merging two may end some."""
    put(entry, standing(entry.db, with_several(entry.db)))


def independent(db: Database, given: Mapping[int, Collection[Answer]]) -> dict[int, list[Answer]]:
    """Of each standing answer, its reader's last that was given without sight of another's."""
    earlier = by_id(db, {n for own in given.values() for a in own for n in a.follows})
    found = {}
    for number, own in given.items():
        chains = ([a, *filter(a.replaces, map(earlier.__getitem__, a.follows))] for a in own)
        unbiased = ([a for a in chain if a.role == Role.INDEPENDENT] for chain in chains)
        found[number] = [max(chain, key=age) for chain in unbiased if chain]
    return found


def _outcome(
    own: list[Answer], earlier: Mapping[int, Answer], taxonomy: Taxonomy
) -> tuple[Answer, bool]:
    """The answer that counts, and whether it is disputed."""

    def classes(answer: Answer) -> set[int]:
        return set(taxonomy.allowed(answer.label) or [answer.label])

    def seniority(answer: Answer) -> tuple[object, ...]:
        chain = [answer, *filter(answer.replaces, map(earlier.__getitem__, answer.follows))]
        return not answer.settles, min(map(age, chain)), age(answer), taxonomy.name(answer.label)

    settled = {number for answer in own if answer.settles for number in answer.follows}
    rivals = sorted((a for a in own if a.settles or a.id not in settled), key=seniority)
    # A group agrees with each of its classes, and the finer label counts.
    finest = [a for a in rivals if not any(classes(other) < classes(a) for other in rivals)]
    return finest[0], any(classes(a) != classes(b) for a, b in combinations(finest, 2))


def age(answer: Answer) -> tuple[int, str, str, int]:
    """Orders answers alike in every copy of a project."""
    return len(answer.follows), answer.time, answer.reader, answer.origin


def _answer(row: tuple) -> Answer:
    return Answer._make((*row[:-1], frozenset(json.loads(row[-1]) if row[-1] else ())))
