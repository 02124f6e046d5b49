"""What each exported table and each queue said, so that one that comes back is recognised.

A table that has lost its spare columns no longer says which of its labels the model gave. Only
what the project wrote can tell a row that nobody touched from a person's answer.
"""

import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import DamagedStoreError, MrhcpError
from napari_mrhcp.core.taxonomy import NO_LABEL, Taxonomy
from napari_mrhcp.store.database import Database

ROW_DTYPE = np.dtype([("id", "<i8"), ("label", "<i4"), ("decided", "<i4"), ("mark", "?")])
"""`label` is what the row showed, and `decided` the label that a person had given by then.
`mark` is set for an auto-accepted row of an export, for an audit in a queue, and throughout a
second reading in which a reader repeats their own."""


class ExportMatch(NamedTuple):
    """How a table relates to the export that it was made from."""

    automatic: set[int]
    """The instances whose rows still hold the label that was auto-accepted."""
    unchanged: set[int]
    """Those whose rows still hold a person's label."""
    decided: dict[int, int]
    """The label that a person had given each instance when it was exported."""


def remember_export(db: Database, parts: Sequence[NDArray[np.void]]) -> None:
    _remember(db, "export", np.concatenate([np.empty(0, ROW_DTYPE), *parts]))


def remember_queue(db: Database, ids: Sequence[int], audits: Sequence[bool]) -> None:
    rows = np.zeros(len(ids), ROW_DTYPE)
    rows["id"], rows["mark"] = ids, audits
    _remember(db, "queue", rows)


def remember_reading(db: Database, ids: Sequence[int], repeat: bool) -> None:
    rows = np.zeros(len(ids), ROW_DTYPE)
    rows["id"], rows["mark"] = ids, repeat
    _remember(db, "reading", rows)


class WrittenTables:
    """The tables that a project has written. They are read when they are first needed."""

    def __init__(self, db: Database, taxonomy: Taxonomy) -> None:
        self._db, self._taxonomy = db, taxonomy

    def match(self, labels: Mapping[int, int], automatic: Mapping[int, bool]) -> ExportMatch | None:
        """The export that shares most rows with a table, or None if the table is no export.

        `labels` has the table's filled rows, and `automatic` their status where the table gives it.
        Rows that a queue asked about are no sign of an export: a real answer may well agree.
        """
        ids = np.fromiter(labels, np.int64, len(labels))
        given = self._meanings(np.fromiter(labels.values(), np.int32, len(ids)))
        status = np.array([automatic.get(number, -1) for number in labels], np.int8)
        asked = np.zeros(len(ids), bool)
        for kind, rows in self._newest_first:
            asked |= np.isin(ids, rows["id"][rows["mark"]]) if kind == "queue" else False
        best, most = None, 0
        for kind, rows in self._newest_first:
            if kind == "reading":
                continue
            own = rows[np.searchsorted(rows["id"], ids).clip(max=len(rows) - 1)]
            if kind == "queue":
                asked |= own["id"] == ids  # since every export that is still to come in this loop
                continue
            same = (own["id"] == ids) & (self._meanings(own["label"]) == given)
            same &= (status < 0) | (status == own["mark"])
            if (own["id"] == ids).all() and (same & ~asked).any() and same.sum() > most:
                most = int(same.sum())
                best = ExportMatch(
                    set(ids[same & own["mark"]].tolist()),
                    set(ids[same & ~own["mark"]].tolist()),
                    dict(own[["id", "decided"]].tolist()),
                )
        return best

    def reading_of(self, ids: Collection[int]) -> Literal["second", "repeat"] | None:
        """Whether a table with these rows, filled or not, is most of a second reading."""
        for kind, rows in self._newest_first:
            if (
                kind == "reading"
                and 2 * len(ids) >= len(rows)
                and np.isin([*ids], rows["id"]).all()
            ):
                return "repeat" if rows["mark"][0] else "second"
        return None

    @cached_property
    def _newest_first(self) -> list[tuple[str, NDArray[np.void]]]:
        stored = self._db.read("SELECT kind, rows FROM written_tables ORDER BY id DESC")
        return [(kind, np.frombuffer(zlib.decompress(rows), ROW_DTYPE)) for kind, rows in stored]

    def _meanings(self, labels: NDArray) -> NDArray:
        distinct, which = np.unique(labels, return_inverse=True)
        return np.array([*map(self._taxonomy.resolve, distinct.tolist()), NO_LABEL])[which]


def _remember(db: Database, kind: str, rows: NDArray[np.void]) -> None:
    if not len(rows):
        return
    data = zlib.compress(rows.take(np.argsort(rows["id"])).tobytes(), 1)
    try:
        with db.transaction():
            db.write("DELETE FROM written_tables WHERE kind = ? AND rows = ?", kind, data)
            db.write("INSERT INTO written_tables (kind, rows) VALUES (?, ?)", kind, data)
    except DamagedStoreError:
        raise
    except MrhcpError:  # a project that cannot be written can still be exported
        return
