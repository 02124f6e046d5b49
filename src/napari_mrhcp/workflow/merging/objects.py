"""Joining two copies' objects in one image: their outlines, their deletions and their answers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from napari_mrhcp.core.instance import Packed
from napari_mrhcp.formats.provenance import fingerprint
from napari_mrhcp.store import answers, instances
from napari_mrhcp.store.answers import Answer
from napari_mrhcp.store.database import AMONG, Database, id_list
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.store.lineage import Lineage, Versioned, newer

AnswerKey = tuple[object, ...]


@dataclass(eq=False)
class ObjectHistory:
    """One copy's instance, with all that it has been."""

    id: int
    rank: float
    state: State
    outline: Packed
    replaced: set[Packed]
    """Its earlier outlines."""
    by_hand: bool
    revived: bool
    """It was deleted, until a merge brought work on it."""
    poor: bool
    """A person has called its outline poor."""
    skip: int | None
    standing: list[Answer] = field(default_factory=list)
    answers: dict[AnswerKey, Answer] = field(default_factory=dict)
    """The standing ones and all that went before them, by what names them in any copy."""

    @property
    def outlines(self) -> set[Packed]:
        return {self.outline, *self.replaced}

    def has_work_unknown_to(self, other: "ObjectHistory") -> bool:
        return (
            bool(self.answers.keys() - other.answers.keys()) or self.outline not in other.outlines
        )


class ObjectReader:
    """Reads a copy's instances. `labels` translates its labels into those of the merged project."""

    def __init__(self, db: Database, lineage: Lineage, labels: dict[int, int]) -> None:
        self._db, self._labels = db, labels
        self._states = lineage.earlier("instances.state", but=[State.GONE, State.PROBE])
        self._outlines = lineage.earlier("instances.outline")

    def signatures(self, image: int) -> dict[tuple[object, ...], int]:
        """The present instances with at most one answer and no marks, by all that they hold.

        Two with the same signature are one object, to which neither copy has anything to add.
        """
        rows = self._db.read(
            'SELECT i.id, d.label, i.rank, kind, top, "left", bottom, "right", bits, '
            "coalesce(d.origin, d.id), coalesce(d.reader, h.author), coalesce(d.time, h.time), "
            "d.reading, d.role FROM instances i JOIN outlines o ON o.id = i.outline "
            "LEFT JOIN decisions d ON d.id = i.decision LEFT JOIN history h ON h.id = d.entry "
            f"WHERE image = ? AND state = {State.PRESENT} "
            "AND coalesce(answers, follows, skip, poor_outline, measurements) IS NULL",
            image,
        )
        return {(self._labels.get(row[1], row[1]), row[2:]): row[0] for row in rows}

    def of_image(self, image: int, but: Collection[int]) -> list[ObjectHistory]:
        """Those that are or have been present. One whose adding was undone never was."""
        db = self._db
        rows = db.read(
            "SELECT id, rank, state, origin, outline, first_outline, skip, "
            "poor_outline IS outline FROM instances "
            f"WHERE image = ? AND state != {State.PROBE} "
            f"AND id NOT {AMONG} ORDER BY id",
            image,
            id_list(but),
        )
        rows = [row for row in rows if row[2] != State.GONE or row[0] in self._states]
        earlier = {row[0]: {row[5], *self._outlines.get(row[0], ())} - {row[4]} for row in rows}
        wanted = list({row[4] for row in rows}.union(*earlier.values()))
        shapes = dict(zip(wanted, instances.packed_outlines(db, wanted), strict=True))
        standing = answers.standing(db, earlier)
        before = answers.by_id(db, {n for own in standing.values() for a in own for n in a.follows})
        found = []
        for number, rank, state, origin, outline, first, skip, poor in rows:
            own = standing.get(number, [])
            given = {*own, *(before[n] for answer in own for n in answer.follows)}
            found.append(
                ObjectHistory(
                    number, rank, State(state), shapes[outline],
                    replaced={shapes[n] for n in earlier[number]},
                    by_hand=outline != first or origin in (Origin.DRAWN, Origin.IMPORTED),
                    revived=State.DELETED in self._states.get(number, ()),
                    poor=bool(poor), skip=skip,
                    standing=own, answers={self._key(a, before): a for a in given},
                )
            )  # fmt: skip
        return found

    def _key(self, answer: Answer, earlier: dict[int, Answer]) -> AnswerKey:
        def facts(a: Answer) -> AnswerKey:
            return a.origin, a.reader, a.time, a.reading, a.role, self._labels.get(a.label, a.label)

        return facts(answer), frozenset(facts(earlier[number]) for number in answer.follows)


def same_objects(
    ours: Sequence[ObjectHistory], theirs: Sequence[ObjectHistory]
) -> dict[ObjectHistory, ObjectHistory]:
    """Our object for each of theirs that we have, by the surest sign first."""
    from napari_mrhcp.detection.matching import match

    pairs: dict[ObjectHistory, ObjectHistory] = {}

    def free(objects: Iterable[ObjectHistory], gone_too: bool) -> list[ObjectHistory]:
        taken = {*pairs, *pairs.values()}
        return [o for o in objects if o not in taken and (gone_too or o.state != State.GONE)]

    # An instance keeps its random rank in every copy. Two that were found apart share an outline.
    for by_rank in True, False:
        waiting = defaultdict(list)
        for own in free(ours, by_rank):
            for outline in own.outlines:
                waiting[outline, by_rank and own.rank].append(own)
        taken: set[ObjectHistory] = set()
        for other in free(theirs, by_rank):
            keys = ((outline, by_rank and other.rank) for outline in other.outlines)
            if found := [own for key in keys for own in waiting[key] if own not in taken]:
                pairs[other] = min(found, key=lambda own: own.id)
                taken.add(pairs[other])
    left = free(ours, False), free(theirs, False)
    if all(left):
        own_shapes, other_shapes = ([each.outline.unpack() for each in side] for side in left)
        rows, others, _ = match(own_shapes, other_shapes)
        pairs |= {left[1][other]: left[0][row] for row, other in zip(rows, others, strict=True)}
    return pairs


def joined_state(ours: ObjectHistory, theirs: ObjectHistory) -> tuple[State, bool]:
    """Whether the object stays, and whether that is against one copy's deletion of it."""
    kept, dropped = sorted([ours, theirs], key=lambda each: each.state)
    if kept.state != State.PRESENT or dropped.state == State.PRESENT:
        return kept.state, False
    if kept.revived or kept.has_work_unknown_to(dropped):
        return State.PRESENT, dropped.state == State.DELETED and not kept.revived
    return dropped.state, False


def joined_outline(ours: ObjectHistory, theirs: ObjectHistory) -> tuple[ObjectHistory, bool]:
    """The side whose outline is kept, and whether each had changed it. A person's is preferred."""
    sides = {each.outline: each for each in (theirs, ours)}

    def preference(outline: Packed) -> tuple[int, bool, str]:
        return -instances.KINDS.index(outline.kind), sides[outline].by_hand, fingerprint(outline)

    a, b = (Versioned(each.outline, each.replaced) for each in (ours, theirs))
    outline, conflict = newer(a, b, preference)
    return sides[outline], conflict
