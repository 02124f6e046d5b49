"""Instances and their outlines."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import groupby
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import DamagedStoreError
from napari_mrhcp.core.instance import Box, Detection, Kind, Outline, Packed
from napari_mrhcp.store.database import AMONG, SOUND_OUTLINE, Database, id_list
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image

KINDS: tuple[Kind, ...] = get_args(Kind)


class State(IntEnum):
    """Whether a stored instance counts as an object of its image."""

    PRESENT = 0
    DELETED = 1
    """Removed by a person. It keeps a detector from finding the same thing again."""
    GONE = 2
    """Replaced by a later detection, removed with its image, or never added after all."""
    PROBE = 3
    """A hidden detection on a labelled image, kept to train and calibrate on detections."""
    IN_DATA_BAR = 4
    """Never stored: it is how a present instance reads while the data bar covers its centre."""


class Origin(IntEnum):
    """Where an instance's outline came from."""

    IMPORTED = 0
    DETECTOR = 1
    SEGMENTER = 2
    """A Labels layer, or "Find objects"."""
    DRAWN = 3
    """Chosen by a person, with a click or a brush."""


_STATE = (
    f"iif(i.state = {State.PRESENT} AND o.y >= m.height - m.bar_rows, {State.IN_DATA_BAR}, i.state)"
)
_FROM = "FROM instances i JOIN outlines o ON o.id = i.outline JOIN images m ON m.id = i.image"
# Column, type and the expression that gives it. 0 stands for "none" throughout.
_COLUMNS = [
    ("id", "i8", "i.id"),
    ("image", "i8", "i.image"),
    ("state", "i1", _STATE),
    ("origin", "i1", "i.origin"),
    ("rank", "f8", "i.rank"),
    ("outline", "i8", "i.outline"),
    ("first_outline", "i8", "i.first_outline"),
    ("detector", "i4", "coalesce(i.detector, 0)"),
    ("twin", "i8", "coalesce(i.twin, 0)"),
    ("kind", "i1", "o.kind"),
    *((side, "i4", f'o."{side}"') for side in ("top", "left", "bottom", "right")),
    ("y", "f8", "o.y"),
    ("x", "f8", "o.x"),
    ("area", "i8", "o.area"),
    ("poor_outline", "?", "i.poor_outline IS i.outline"),
    ("in_3d", "?", "i.body IS NOT NULL"),
    ("label", "i4", "coalesce(d.label, 0)"),
    ("disputed", "?", "i.disputed"),  # readers differ, and nobody has settled it
    ("skipped", "?", "i.skip IS NOT NULL"),
    # These describe the first answer, since a change of mind does not change how it was sampled.
    ("answer", "i8", "coalesce(f.id, i.skip, 0)"),
    ("reason", "i1", "coalesce(f.reason, 0)"),
    ("within", "i4", "coalesce(f.within, 0)"),
    ("accepted", "i4", "coalesce(nullif(f.accepted, 0), s.accepted, 0)"),
]
INSTANCE_DTYPE = np.dtype([(name, kind) for name, kind, _ in _COLUMNS])
StoredInstances = NDArray[np.void]
"""Instances without their masks: a structured array of `INSTANCE_DTYPE`, in order of id."""

_SELECT = f"""
    SELECT {", ".join(expression for _, _, expression in _COLUMNS)}
    {_FROM}
    LEFT JOIN decisions d ON d.id = i.decision
    LEFT JOIN decisions f ON f.id = coalesce(d.corrects, d.id)
    LEFT JOIN decisions s ON s.id = i.skip
"""


def of_image(db: Database, image: int, *states: State) -> StoredInstances:
    """An image's instances in the given states; the present ones if none is given."""
    return of_images(db, [image], *states)[0]


def of_images(db: Database, images: Sequence[int], *states: State) -> list[StoredInstances]:
    """`of_image` for each of several, in one query."""
    sql = f"{_SELECT} WHERE i.image {AMONG} AND {_STATE} {AMONG} ORDER BY i.image, i.id"
    found = db.read(sql, id_list(images), id_list(states or [State.PRESENT]))
    rows = np.array(found, INSTANCE_DTYPE)
    starts, stops = (rows["image"].searchsorted(images, side) for side in ("left", "right"))
    return [rows[start:stop] for start, stop in zip(starts, stops, strict=True)]


def concatenated(parts: Iterable[StoredInstances]) -> StoredInstances:
    """As bytes, since NumPy would compare the fields of every part."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), INSTANCE_DTYPE)


def last_outline(db: Database) -> int:
    return db.value("SELECT max(id) FROM outlines") or 0


def count_present(db: Database, image: int) -> int:
    sql = f"SELECT count(*) {_FROM} WHERE i.image = ? AND {_STATE} = ?"
    return db.value(sql, image, int(State.PRESENT))


def near_box(db: Database, image: int, box: Box) -> StoredInstances:
    """An image's present instances whose boxes meet a box."""
    sql = (
        f"{_SELECT} WHERE i.image = ? AND {_STATE} = {State.PRESENT} "
        'AND o.bottom > ? AND o."right" > ? AND o.top < ? AND o."left" < ? ORDER BY i.id'
    )
    return np.array(db.read(sql, image, *map(int, box)), INSTANCE_DTYPE)


def by_id(db: Database, ids: Iterable[int]) -> StoredInstances:
    return np.array(
        db.read(f"{_SELECT} WHERE i.id {AMONG} ORDER BY i.id", id_list(ids)), INSTANCE_DTYPE
    )


def outlines(db: Database, outline_ids: Iterable[int]) -> list[Outline]:
    """The outlines that the `outline` or `first_outline` column names, in that order."""
    return [outline.unpack() for outline in packed_outlines(db, outline_ids)]


def packed_outlines(db: Database, outline_ids: Iterable[int]) -> list[Packed]:
    rows = db.read(
        'SELECT kind, top, "left", bottom, "right", y, x, area, bits '
        f"FROM json_each(?) wanted LEFT JOIN outlines o ON o.id = wanted.value AND {SOUND_OUTLINE} "
        "ORDER BY wanted.key",
        id_list(outline_ids),
    )
    if any(row[0] is None for row in rows):
        raise DamagedStoreError(path=db.path)
    return [Packed(KINDS[row[0]], row[1:5], row[5:7], *row[7:]) for row in rows]


def source_ids(db: Database, ids: Iterable[int]) -> list[str | None]:
    return column(db, "source_id", ids)


def confidences(db: Database, ids: Iterable[int]) -> list[float | None]:
    return column(db, "confidence", ids)


def logits(db: Database, ids: Iterable[int]) -> list[NDArray[np.float32] | None]:
    return [blob and np.frombuffer(blob, "<f4") for blob in column(db, "logits", ids)]


def add(
    entry: Entry,
    image: Image | Sequence[Image],
    found: Sequence[Outline | Packed | Detection],
    origin: Origin,
    *,
    source_ids: Sequence[str | None] | None = None,
    detector: int | None = None,
    twins: Sequence[int | None] | None = None,
    ranks: Sequence[float] | None = None,
) -> list[int]:
    """Add instances to one image, or each to its own, and return their ids.

    With `twins` they are probes: each names the labelled instance that it matches, or None if it
    is a false detection.
    """
    db, count = entry.db, len(found)
    outline_ids = add_outlines(db, [f.outline if isinstance(f, Detection) else f for f in found])
    first = db.value("SELECT coalesce(max(id), 0) + 1 FROM instances")
    ids = list(range(first, first + count))
    owners = [image] * count if isinstance(image, Image) else image
    ranks = ranks or _random_ranks(owners, first)
    state = State.PRESENT if twins is None else State.PROBE
    fixed = (int(state), int(origin), detector)
    nothing = [None] * count
    db.write_many(
        "INSERT INTO instances (state, origin, detector, image, id, rank, outline, first_outline, "
        "source_id, twin, confidence, logits) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (*fixed, owner.id, number, rank, outline, outline, source, twin and int(twin),
             *_scores(each))
            for owner, number, rank, outline, source, twin, each in zip(
                owners, ids, ranks, outline_ids, source_ids or nothing, twins or nothing, found,
                strict=True,
            )
        ),
    )  # fmt: skip
    entry.added("instances.state", range(first, first + count), int(State.GONE))
    entry.change.images.update([image.id] if isinstance(image, Image) else (i.id for i in image))
    entry.change.instances.update(ids)
    return ids


def _random_ranks(owners: Sequence[Image], first: int) -> list[float]:
    """Seeded by what the instances are not: a rank must say nothing about its object."""
    ranks: list[float] = []
    for image, run in groupby(owners):
        rng = np.random.default_rng([first + len(ranks), zlib.crc32(image.key.encode())])
        ranks += rng.random(len([*run])).tolist()
    return ranks


def set_source_ids(entry: Entry, source_ids: Mapping[int, str | None]) -> None:
    entry.set("instances.source_id", source_ids)


def remove_image(entry: Entry, image: int) -> None:
    """Take an image and its instances out of the project."""
    sql = "SELECT id FROM instances WHERE image = ? AND state = ?"
    rows = entry.db.read(sql, image, int(State.PRESENT))
    set_state(entry, (number for (number,) in rows), State.GONE)
    entry.set("images.removed", {image: True})


def set_state(entry: Entry, ids: Iterable[int], state: State) -> None:
    entry.set("instances.state", dict.fromkeys(ids, int(state)))


def reshape(
    entry: Entry, shapes: Mapping[int, Outline | Packed], *, as_first: bool = False
) -> None:
    """Give instances new outlines. With `as_first`, they also calibrate with them."""
    pointers = dict(zip(shapes, add_outlines(entry.db, list(shapes.values())), strict=True))
    entry.set("instances.outline", pointers)
    if as_first:
        entry.set("instances.first_outline", pointers)


def find_again(
    entry: Entry, found: Mapping[int, Detection], origin: Origin, detector: int | None
) -> None:
    """Give instances the outlines and the scores with which a detector has found them again."""
    reshape(entry, {number: each.outline for number, each in found.items()}, as_first=True)
    scores = {number: _scores(each) for number, each in found.items()}
    entry.set("instances.origin", dict.fromkeys(found, int(origin)))
    entry.set("instances.detector", dict.fromkeys(found, detector))
    entry.set("instances.confidence", {number: each[0] for number, each in scores.items()})
    entry.set("instances.logits", {number: each[1] for number, each in scores.items()})


def add_outlines(db: Database, shapes: Sequence[Outline | Packed]) -> range:
    """Store outlines that nothing points to yet, and return their ids."""
    first = db.value("SELECT coalesce(max(id), 0) + 1 FROM outlines")
    ids = range(first, first + len(shapes))
    rows = ((number, *_row(shape.pack())) for number, shape in zip(ids, shapes, strict=True))
    db.write_many("INSERT INTO outlines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return ids


def _row(shape: Packed) -> tuple[Any, ...]:
    return KINDS.index(shape.kind), *shape.box, *shape.centre, shape.area, shape.bits


def _scores(detection: object) -> tuple[float, bytes | None]:
    if not isinstance(detection, Detection):
        return 1.0, None
    values = detection.logits
    return float(detection.confidence), None if values is None else values.astype("<f4").tobytes()


def column(db: Database, name: str, ids: Iterable[int]) -> list[Any]:
    sql = (
        f"SELECT {name} FROM json_each(?) wanted "
        "JOIN instances i ON i.id = wanted.value ORDER BY wanted.key"
    )
    return [row[0] for row in db.read(sql, id_list(ids))]
