"""Putting a backup in a damaged store's place, with whatever later work can still be read."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from napari_mrhcp.core.errors import DamagedStoreError, MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.store import backups, history
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.migration import FORMAT_VERSION

# Rows are never deleted, and few ever change, so later work is at the ends of its tables.
_CATCH_UP = [
    "REPLACE INTO instances SELECT * FROM later.instances WHERE id IN "
    "(SELECT target FROM later.changes WHERE entry > :entry AND field GLOB 'instances.*')",
    "INSERT INTO changes SELECT * FROM later.changes WHERE entry > :entry",
    *(
        f"INSERT INTO {table} SELECT * FROM later.{table} "
        f"WHERE id > (SELECT coalesce(max(id), 0) FROM main.{table})"
        for table in ("history", "decisions", "outlines")
    ),
    "REPLACE INTO instances SELECT * FROM later.instances WHERE id > :instance",
    "INSERT OR IGNORE INTO records SELECT * FROM later.records",
    "REPLACE INTO records SELECT * FROM later.records WHERE kind GLOB 'frozen *'",  # these grow
]
_LARGE = {"instances", "changes", "history", "decisions", "outlines", "records"}
"""The other tables are copied whole."""


class Restored(NamedTuple):
    """What restoring a backup recovered."""

    last: history.Logged
    """The last step that the project now holds."""
    whole: bool
    """It is known that no step was lost."""
    aside: Path | None
    """Where the replaced store was put."""

    def __str__(self) -> str:
        lost = "Nothing was lost." if self.whole else "Anything done after that is lost."
        aside = f" The replaced file is now {self.aside.name}." if self.aside else ""
        when = f"{datetime.fromisoformat(self.last.time).astimezone():%d %B %Y, %H:%M}"
        return f"Restored up to “{self.last.summary}” ({when}). {lost}{aside}"


def restore(store: Path) -> Restored:
    with suppress(DamagedStoreError):
        if store.exists():
            Database(store).close()  # one from a newer version must stay
    aside = store.with_name(f"replaced-{time.time_ns()}.sqlite") if store.exists() else None
    with atomic(store) as draft:
        backup = _newest_sound(store)
        shutil.copyfile(backup, draft)
        if not (whole := bool(aside) and _catch_up(draft, store)):
            shutil.copyfile(backup, draft)
        with closing(Database(draft)) as restored:
            if restored.format < FORMAT_VERSION:  # the file is migrated when it is next opened
                restored.migrate_in_memory()
            [last] = history.log(restored, 1)
        # A journal left beside the store would be played into the backup.
        for suffix in ("", "-journal"):
            if (path := Path(f"{store}{suffix}")).exists():
                path.replace(f"{aside or draft.with_name('stray')}{suffix}")
    return Restored(last, whole, aside)


def _newest_sound(store: Path) -> Path:
    for path in reversed(backups.copies(store)):
        with suppress(DamagedStoreError), closing(Database(path)) as backup:
            backup.check()
            return path
    raise MrhcpError(f"{store.parent}: there is no sound backup to restore.")


def _catch_up(draft: Path, later: Path) -> bool:
    """Add what a later state of the same store holds. If that fails, the draft is spoilt."""
    with suppress(DamagedStoreError, sqlite3.DatabaseError), closing(Database(draft)) as db:
        entry = history.last_entry(db)
        with closing(Database(later)) as other:
            if history.mark(other, entry) != history.mark(db, entry):
                return False
            if db.format < other.format:
                db.migrate()
            if db.format != other.format:
                return False
        since = {"entry": entry, "instance": db.value("SELECT max(id) FROM instances") or 0}
        db.write("ATTACH ? AS later", str(later))
        with db.transaction():
            for statement in _CATCH_UP:
                db.write_many(statement, [since])
            for table in set(db.tables) - _LARGE:
                db.write(f"DELETE FROM main.{table}")
                # With no WHERE, SQLite would copy the indexes too, which may be what is damaged.
                db.write(f"INSERT INTO main.{table} SELECT * FROM later.{table} WHERE 1")
        db.write("DETACH later")
        db.check()
        return True
    return False
