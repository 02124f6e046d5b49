"""The connection to a store: its settings, its format version and what its errors mean."""

import getpass
import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_mrhcp.core.errors import (
    BusyStoreError,
    DamagedStoreError,
    MrhcpError,
    ReadOnlyStoreError,
)
from napari_mrhcp.core.files import atomic
from napari_mrhcp.store import migration
from napari_mrhcp.store.migration import APPLICATION_ID, FORMAT_VERSION

_WAIT_SECONDS = 60
_RETRY_SECONDS = 0.01

DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_READ_ONLY = sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full. Earlier work is safe: free some space and try again.",
    sqlite3.SQLITE_IOERR: "the disk failed or is full. Earlier work is safe: check it, try again.",
}
_BUSY = "another program is writing to the store. Try again when it has finished."


SOUND_OUTLINE = (
    'bottom > top AND "right" > "left" AND kind IN (0, 1, 2) '
    'AND (kind > 0 OR length(bits) = ((bottom - top) * ("right" - "left") + 7) / 8)'
)
"""SQLite notices damage to its pages, but not to the values in them."""


AMONG = "IN (SELECT value FROM json_each(?))"
"""SQL that takes any number of values as one parameter, which `id_list` makes."""


def id_list(numbers: Iterable[int]) -> str:
    return json.dumps(numbers.tolist() if isinstance(numbers, np.ndarray) else [*map(int, numbers)])


def cause_of(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )


class Database:
    """One connection that threads take turns on. Keep slow work out of transactions."""

    def __init__(self, path: Path) -> None:
        """Open a store as it is. `backups.open_store` also brings an older one up to date."""
        self.path = path
        self.closed = False
        self.opened_at = time.monotonic()
        self.own_entries: set[int] = set()
        """The history entries that were written through this connection."""
        self.reader = _login_name()
        """The author of the history entries that are written through this connection."""
        self.names_hidden = False
        """Whether that person is being shown no image's name, subject or condition."""
        self._in_memory = False
        self._lock = threading.RLock()
        with self.using():
            self._connection = _connect(path)
        try:
            self._check_format()
            # The default rollback journal stays: WAL needs shared memory, which network drives
            # lack. EXTRA also syncs the journal's removal, which is the moment of the commit.
            self.read("PRAGMA synchronous = EXTRA")
            self.read("PRAGMA fullfsync = ON")  # on macOS, fsync leaves data in the drive's cache
            self.entries_at_opening: int = self.value("SELECT max(id) FROM history") or 0
        except MrhcpError:
            self.close()
            raise

    @staticmethod
    def create(path: Path) -> None:
        with atomic(path) as draft, closing(sqlite3.connect(":memory:")) as connection:
            migration.create_tables(connection)
            connection.commit()
            draft.write_bytes(connection.serialize())

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            self.closed = True

    @property
    def format(self) -> int:
        return self.value("PRAGMA user_version")

    @property
    def tables(self) -> list[str]:
        with self.using():
            return migration.names(self._connection, "table")

    def migrate(self) -> None:
        """Bring the store to the current format, whole or not at all."""
        with self.transaction():
            if self.format < FORMAT_VERSION:  # another program may just have done it
                migration.migrate(self._connection)

    def migrate_in_memory(self) -> None:
        """Go on with a read-only copy in the current format, and leave the file as it is."""
        with self.using(), closing(self._connection) as file:
            self._connection = _connect(":memory:")
            file.backup(self._connection)
        self._in_memory = True
        with self.upgrading():
            self.migrate()

    @contextmanager
    def upgrading(self) -> Iterator[None]:
        """Around a part of the migration, which may write even to the read-only copy."""
        if self._in_memory:
            self.read("PRAGMA query_only = OFF")
        try:
            yield
        finally:
            if self._in_memory:
                self.read("PRAGMA query_only = ON")

    @property
    def changed(self) -> bool:
        """Whether anything was written through this connection."""
        return self._connection.total_changes > 0 and not self.value("PRAGMA query_only")

    @property
    def others_version(self) -> int:
        """Changes whenever another connection has written."""
        return self.value("PRAGMA data_version")

    @property
    def in_transaction(self) -> bool:
        """Whether the calling thread has one open."""
        with self._lock:
            return self._connection.in_transaction

    def read(self, sql: str, *parameters: Any) -> list[Any]:
        with self.using():
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.read(sql, *parameters)
        return rows[0][0] if rows else None

    def write(self, sql: str, *parameters: Any) -> int:
        """Run one statement, and return the id of the row that it inserted."""
        with self.using():
            return self._connection.execute(sql, parameters).lastrowid or 0

    def write_many(self, sql: str, rows: Iterable[Sequence[Any] | Mapping[str, Any]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    def check(self) -> None:
        """Read everything, and fail if it is not sound."""
        odd = f"SELECT 1 FROM outlines WHERE ({SOUND_OUTLINE}) IS NOT TRUE LIMIT 1"
        if self.value("PRAGMA quick_check(1)") != "ok" or self.value(odd):
            raise DamagedStoreError(path=self.path)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, and fail if it is not sound."""
        # Our own connection has the data even if the file was deleted.
        with self.using(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)
        try:
            with closing(Database(path)) as written:
                written.check()
        except DamagedStoreError:
            raise DamagedStoreError(path=self.path) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on disk when the outermost block ends.

        While it waits for another program to finish writing, our other threads can still read.
        """
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            with self.using():
                if self._connection.in_transaction:
                    yield
                    return
                if self._begin(last_try=time.monotonic() > deadline):
                    with self._connection:
                        yield
                    return
            time.sleep(_RETRY_SECONDS)

    @contextmanager
    def using(self) -> Iterator[None]:
        with self._lock, self._explaining():
            yield

    def _begin(self, *, last_try: bool) -> bool:
        """Take the file's write lock if it is free."""
        self._connection.execute("PRAGMA busy_timeout = 0")
        try:
            self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if last_try or cause_of(error) != sqlite3.SQLITE_BUSY:
                raise
        finally:
            self._connection.execute(f"PRAGMA busy_timeout = {round(1000 * _WAIT_SECONDS)}")
        return self._connection.in_transaction

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if cause_of(error) in DAMAGE:
                raise DamagedStoreError(path=self.path) from error
            if cause_of(error) in _READ_ONLY:
                raise ReadOnlyStoreError("the store cannot be written.", path=self.path) from error
            if cause_of(error) == sqlite3.SQLITE_BUSY:
                raise BusyStoreError(_BUSY, path=self.path) from error
            cause = _CAUSES.get(cause_of(error))
            if cause is None:
                raise
            raise MrhcpError(cause, path=self.path) from error

    def _check_format(self) -> None:
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise DamagedStoreError(path=self.path)
        if (version := self.format) > FORMAT_VERSION:
            raise MrhcpError(
                f"{self.path}: saved by a newer napari-mrhcp (format {version}; this one reads "
                f"{FORMAT_VERSION}). Upgrade napari-mrhcp to open it."
            )
