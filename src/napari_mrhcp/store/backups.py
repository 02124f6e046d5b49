"""Copies of the store, made by themselves."""

import shutil
import time
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.store import history
from napari_mrhcp.store.database import Database

KEPT = 5
_BYTES_PER_SECOND = 200_000  # during work, a 60 MB store is copied every five minutes
_CHEAP = 20_000_000  # copied in a tenth of a second


def back_up(db: Database, *, closing: bool = False) -> None:
    """Copy the store if its history has grown, and a copy of its size is due.

    On `closing`, only a brief visit to a large store goes without one.
    """
    copies = _copies(db.path)
    target = _folder(db.path) / f"{history.last_entry(db):012d}.sqlite"
    if copies:
        newest = copies[-1].stat()
        cheap = newest.st_size < _CHEAP * max(1, time.monotonic() - db.opened_at)
        due = time.time() - newest.st_mtime > newest.st_size / _BYTES_PER_SECOND
        if not ((closing and cheap) or (due and not target.exists())):
            return
    with atomic(target) as draft:
        db.copy_to(draft)
    for old in _copies(db.path)[:-KEPT]:
        old.unlink(missing_ok=True)


def restore(store: Path) -> tuple[Path, Path]:
    """Put the newest backup in the store's place. Returns it, and where the store was moved."""
    copies = _copies(store)
    if not copies:
        raise MrhcpError(f"{_folder(store)}: there is no backup to restore.")
    aside = store.with_name(f"replaced-{time.time_ns()}.sqlite")
    with atomic(store) as draft:
        shutil.copyfile(copies[-1], draft)
        # A journal left beside the store would be played into the backup.
        for suffix in ("", "-journal"):
            if (path := Path(f"{store}{suffix}")).exists():
                path.rename(f"{aside}{suffix}")
    return copies[-1], aside


def _folder(store: Path) -> Path:
    return store.parent / "backups"


def _copies(store: Path) -> list[Path]:
    return sorted(_folder(store).glob("*.sqlite"))
