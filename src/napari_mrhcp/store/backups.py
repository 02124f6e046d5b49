"""Copies of the store, made by themselves."""

import time
from contextlib import suppress
from pathlib import Path

from napari_mrhcp.core.errors import DamagedStoreError, MrhcpError
from napari_mrhcp.core.files import atomic, remove_abandoned
from napari_mrhcp.store import history, lost_classes
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.migration import FORMAT_VERSION

KEPT = 5
_BYTES_PER_SECOND = 200_000  # during work, a 60 MB store is copied every five minutes
_CHEAP = 20_000_000  # copied in a tenth of a second


def open_store(path: Path) -> Database:
    """Open a store. An older format is first copied, for good, and then migrated.

    Where either cannot be written, the store is opened for reading only.
    """
    db = Database(path)
    if db.format == FORMAT_VERSION:
        return db
    try:
        try:
            name = f"{history.last_entry(db):012d}-format-{db.format}.sqlite"
            with atomic(_folder(path) / name) as draft:
                db.copy_to(draft)
            with db.transaction():
                db.migrate()
                lost_classes.bring_back(db)
        except DamagedStoreError:
            raise
        except MrhcpError:
            db.migrate_in_memory()
        else:
            with suppress(MrhcpError):
                db.write("VACUUM")  # the old tables have left half of the file empty
    except BaseException:
        db.close()
        raise
    return db


def back_up(db: Database, *, closing: bool = False) -> None:
    """Copy the store if its history has grown, and a copy of its size is due.

    On `closing`, only a brief visit to a large store goes without one.
    """
    if not db.path.parent.exists():  # the project has moved
        return
    target = _folder(db.path) / f"{history.last_entry(db):012d}.sqlite"
    if earlier := copies(db.path):
        newest = earlier[-1].stat()
        cheap = newest.st_size < _CHEAP * max(1, time.monotonic() - db.opened_at)
        due = time.time() - newest.st_mtime > newest.st_size / _BYTES_PER_SECOND
        if not ((closing and cheap) or (due and not target.exists())):
            return
    with atomic(target) as draft:
        db.copy_to(draft)
    for old in [path for path in copies(db.path) if path.stem.isdecimal()][:-KEPT]:
        old.unlink(missing_ok=True)
    remove_abandoned(target.parent)


def _folder(store: Path) -> Path:
    return store.parent / "backups"


def copies(store: Path) -> list[Path]:
    """Oldest first."""
    return sorted(_folder(store).glob("*.sqlite"))
