"""Arrays that can be computed again. Losing them, or failing to write them, costs only time."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray]
_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS arrays (
        kind TEXT, image INTEGER, stamp TEXT, layout TEXT, checksum INTEGER, data BLOB,
        UNIQUE (kind, image)
    )
"""


class Cache:
    """One slot for each kind and image. A slot answers only to the stamp it was filled under."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, kind: str, stamps: Mapping[int, str]) -> dict[int, Arrays]:
        """What is cached under these stamps, by image. The arrays are read-only."""
        rows = []
        with self._using() as connection:
            rows = connection.execute(
                "SELECT image, layout, checksum, data FROM json_each(?) wanted CROSS JOIN arrays "
                "ON kind = ? AND image = CAST(wanted.key AS INTEGER) AND stamp = wanted.value",
                (json.dumps(stamps), kind),
            ).fetchall()
        return {
            image: _unpack(layout, data)
            for image, layout, checksum, data in rows
            if zlib.crc32(data) == checksum  # writes are not synced, so a power cut can tear one
        }

    def put(self, kind: str, slots: Iterable[tuple[int, str, Arrays]]) -> None:
        rows = [(kind, image, stamp, *_pack(arrays)) for image, stamp, arrays in slots]
        if rows:
            with self._using() as connection, connection:
                connection.executemany("REPLACE INTO arrays VALUES (?, ?, ?, ?, ?, ?)", rows)

    def prune(self, prefix: str, keep: Iterable[str]) -> None:
        """Drop the kinds that start with `prefix`, but for those in `keep`."""
        with self._using() as connection, connection:
            connection.execute(
                "DELETE FROM arrays WHERE kind GLOB ? "
                "AND kind NOT IN (SELECT value FROM json_each(?))",
                (f"{prefix}*", json.dumps(list(keep))),
            )

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection is None:
                try:
                    self._path.parent.mkdir(exist_ok=True)
                    self._connection = _connect(self._path)
                except (OSError, sqlite3.DatabaseError):
                    self._connection = _connect(":memory:")
            try:
                yield self._connection
            except sqlite3.DatabaseError:
                # Full, read-only or damaged: go on in memory.
                self._connection.close()
                self._connection = _connect(":memory:")


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
    connection.executescript(_SCHEMA)
    return connection


def _pack(arrays: Arrays) -> tuple[str, int, bytes]:
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    data = b"".join(array.tobytes() for array in arrays.values())
    return json.dumps(layout), zlib.crc32(data), data


def _unpack(layout: str, data: bytes) -> Arrays:
    arrays, offset = {}, 0
    for name, dtype, shape in json.loads(layout):
        arrays[name] = np.ndarray(shape, np.dtype(dtype), data, offset)
        offset += arrays[name].nbytes
    return arrays
