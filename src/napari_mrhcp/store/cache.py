"""Arrays that can be computed again. Losing them, or failing to write them, costs only time."""

import json
import sqlite3
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.store import history
from napari_mrhcp.store.database import DAMAGE, Database, cause_of

Arrays = dict[str, NDArray]
Slot = tuple[int, str, Arrays]
"""Its number, which is usually an image's id, its stamp and its contents."""

_SCHEMA = """
    PRAGMA page_size = 16384;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS parts (
        kind TEXT, slot INTEGER, stamp TEXT, layout TEXT, checksum INTEGER, data BLOB
    );
    CREATE INDEX IF NOT EXISTS parts_by_slot ON parts (kind, slot, stamp);
    CREATE TABLE IF NOT EXISTS seen (id INTEGER PRIMARY KEY, entry INTEGER, mark TEXT);
"""
_ROWS_IN_A_PART = 10_000  # SQLite holds at most a gigabyte in one value


class Cache:
    """Numbered slots of several kinds. A slot answers only to the stamp it was filled under."""

    def __init__(self, path: Path, store: Database) -> None:
        self._path, self._store = path, store
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._checked = False

    def get(self, kind: str, stamps: Mapping[int, str]) -> dict[int, Arrays]:
        """What is cached under these stamps, by slot. Do not write to the arrays."""
        self._forget_another_history()
        rows = self._read(
            "SELECT slot, layout, checksum, data FROM json_each(?) wanted CROSS JOIN parts "
            "ON kind = ? AND slot = CAST(wanted.key AS INTEGER) AND stamp = wanted.value",
            json.dumps(stamps), kind,
        )  # fmt: skip
        parts = defaultdict(list)
        for slot, layout, checksum, data in rows:
            if zlib.crc32(data) == checksum:  # writes are not synced, so a power cut can tear one
                parts[slot].append(_unpack(layout, data))
        return {slot: joined(*own) for slot, own in parts.items()}

    def through(
        self,
        kind: str,
        stamps: Mapping[int, str],
        compute: Callable[[list[int]], Mapping[int, Arrays]],
    ) -> dict[int, Arrays]:
        """`get`, with the slots that are not cached computed and kept."""
        known = self.get(kind, stamps)
        if missing := [slot for slot in stamps if slot not in known]:
            known |= (fresh := compute(missing))
            self.put(kind, ((slot, stamps[slot], arrays) for slot, arrays in fresh.items()))
        return known

    def put(self, kind: str, slots: Iterable[Slot]) -> None:
        self._write(kind, list(slots), adding=False)

    def extend(self, kind: str, slots: Iterable[Slot]) -> None:
        """Add rows to the arrays of slots. `get` may return them in any order, or lose some."""
        parts = [
            (slot, stamp, {name: rows[start:][:_ROWS_IN_A_PART] for name, rows in arrays.items()})
            for slot, stamp, arrays in slots
            for start in range(0, max(map(len, arrays.values())), _ROWS_IN_A_PART)
        ]
        self._write(kind, parts, adding=True)

    def prune(self, prefix: str, keep: Iterable[str] = ()) -> None:
        """Drop the kinds that start with `prefix`, but for those in `keep`."""
        with self._using() as connection, connection:
            connection.execute(
                "DELETE FROM parts WHERE kind GLOB ? "
                "AND kind NOT IN (SELECT value FROM json_each(?))",
                (f"{prefix}*", json.dumps(list(keep))),
            )

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _forget_another_history(self) -> None:
        """A store that was put back from a copy will use the same ids for other things."""
        if self._checked:
            return
        for entry, mark in self._read("SELECT entry, mark FROM seen"):
            if history.mark(self._store, entry) != mark:
                with self._using() as connection:
                    connection.executescript("DELETE FROM parts; DELETE FROM seen")
        self._checked = True

    def _read(self, sql: str, *parameters: Any) -> list[Any]:
        with self._using() as connection:
            return connection.execute(sql, parameters).fetchall()
        return []

    def _write(self, kind: str, slots: list[Slot], *, adding: bool) -> None:
        if not slots or self._store.in_transaction:  # which may yet be rolled back
            return
        self._forget_another_history()
        entry = history.last_entry(self._store)
        seen = entry, history.mark(self._store, entry)
        with self._using() as connection, connection:
            connection.executemany(
                "DELETE FROM parts WHERE kind = ? AND slot = ? AND stamp IS NOT ?",
                [(kind, slot, stamp if adding else None) for slot, stamp, _ in slots],
            )
            connection.executemany(
                "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)",
                ((kind, slot, stamp, *_pack(arrays)) for slot, stamp, arrays in slots),
            )
            connection.execute(
                "INSERT INTO seen VALUES (1, ?1, ?2) "
                "ON CONFLICT DO UPDATE SET entry = ?1, mark = ?2 WHERE entry < ?1",
                seen,
            )

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection is None:
                try:
                    self._path.parent.mkdir(exist_ok=True)
                    self._connection = _connect(self._path)
                except (OSError, sqlite3.DatabaseError) as error:
                    self._connection = self._in_memory(error)
            try:
                yield self._connection
            except sqlite3.DatabaseError as error:
                self._connection.close()
                self._connection = self._in_memory(error)

    def _in_memory(self, error: Exception) -> sqlite3.Connection:
        """For a cache that is full, read-only or damaged. A damaged one starts anew next time."""
        if cause_of(error) in DAMAGE:
            with suppress(OSError):
                self._path.unlink()
        return _connect(":memory:")


def joined(first: Arrays, *others: Arrays) -> Arrays:
    """The rows of several sets of arrays that have the same names."""
    if not others:
        return first
    return {name: np.concatenate([each[name] for each in (first, *others)]) for name in first}


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
    try:
        connection.executescript(_SCHEMA)
    except sqlite3.DatabaseError:
        connection.close()  # Windows cannot delete an open file
        raise
    return connection


def _pack(arrays: Arrays) -> tuple[str, int, bytes]:
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    data = b"".join(array.tobytes() for array in arrays.values())
    return json.dumps(layout), zlib.crc32(data), data


def _unpack(layout: str, data: bytes) -> Arrays:
    arrays, offset = {}, 0
    for name, dtype, shape in _parsed(layout):
        arrays[name] = np.ndarray(shape, dtype, data, offset)
        offset += arrays[name].nbytes
    return arrays


_parsed = lru_cache(maxsize=256)(json.loads)
