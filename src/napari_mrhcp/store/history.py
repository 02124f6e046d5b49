"""The one append-only log. One gesture is one entry and one undo, and undo appends too."""

import getpass
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple

from napari_mrhcp.core.errors import UndoConflictError
from napari_mrhcp.store.database import Database

Side = Literal["undo", "redo"]
_REVERSIBLE = {
    "project": {"taxonomy"},
    "instances": {"decision", "skip", "state", "outline", "first_outline"},
    "images": {
        "pixel_size_um", "channels", "bar_rows", "subject", "condition", "complete", "region",
    },
}  # fmt: skip


@dataclass
class Change:
    """What an entry touched, so that a view can update only that."""

    summary: str
    entry: int
    images: set[int] = field(default_factory=set)
    instances: set[int] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)

    @property
    def only_decisions(self) -> bool:
        return self.fields <= {"instances.decision", "instances.skip"}


class Logged(NamedTuple):
    id: int
    time: str
    author: str
    summary: str


class Entry:
    """An entry being written. Everything done through it lands together or not at all."""

    def __init__(self, db: Database, summary: str, undoable: bool, reverts: int | None) -> None:
        self.db = db
        self.undoable = undoable
        self.id = db.write(
            "INSERT INTO history (author, summary, reverts) VALUES (?, ?, ?)",
            _author(), summary, reverts,
        )  # fmt: skip
        self.change = Change(summary, self.id)

    def set(self, name: str, values: Mapping[int, Any]) -> None:
        """Give the column `table.column` new values, by row id, and log the old ones."""
        table, column = name.split(".")
        if column not in _REVERSIBLE.get(table, ()):
            raise ValueError(f"{name} is not in the history")
        if not values:
            return
        rows = [(value, int(target)) for target, value in values.items()]
        self.db.write_many(
            f"INSERT INTO changes SELECT {self.id}, '{name}', id, {column}, ? FROM {table} "
            "WHERE id = ? ON CONFLICT DO UPDATE SET after = excluded.after",
            rows,
        )
        self.db.write_many(f"UPDATE {table} SET {column} = ? WHERE id = ?", rows)
        targets = [target for _, target in rows]
        self.change.fields.add(name)
        if table == "images":
            self.change.images.update(targets)
        elif table == "instances":
            self.change.instances.update(targets)
            owners = (
                "SELECT DISTINCT image FROM instances WHERE id IN (SELECT value FROM json_each(?))"
            )
            self.change.images.update(row[0] for row in self.db.read(owners, json.dumps(targets)))

    def _finish(self, side: Side, gesture: str) -> None:
        touched = [(self.id, image) for image in self.change.images]
        self.db.write_many("UPDATE images SET revision = ? WHERE id = ?", touched)
        if self.undoable:
            self.db.write("INSERT INTO stacks VALUES (?, ?, ?)", self.id, side, gesture)
        elif self.db.value("SELECT 1 FROM changes WHERE entry = ? LIMIT 1", self.id):
            # Undoing an older gesture must not take back what this entry built on it.
            self.db.write(
                "DELETE FROM stacks WHERE EXISTS (SELECT 1 FROM changes old CROSS JOIN changes new "
                "ON new.entry = ? AND new.field = old.field AND new.target = old.target "
                "WHERE old.entry = stacks.entry)",
                self.id,
            )


@contextmanager
def entry(db: Database, summary: str, *, undoable: bool = True) -> Iterator[Entry]:
    """Open an entry. Imports and detections are not undoable: undo passes over them."""
    with db.transaction():
        db.write("DELETE FROM stacks WHERE side = 'redo'")
        opened = Entry(db, summary, undoable, None)
        yield opened
        opened._finish("undo", summary)
    db.own_entries.add(opened.id)


def revert(db: Database, side: Side, *, others: bool = True) -> Change | None:
    """Undo or redo one gesture, if there is one.

    Without `others`, one that another program made since the store was opened is refused.
    """
    with db.transaction():
        top = _top(db, side)
        if top is None:
            return None
        reverted, gesture = top
        if not (others or reverted <= db.entries_at_opening or reverted in db.own_entries):
            raise UndoConflictError(f"The last step was made by another program: {gesture}.")
        db.write("DELETE FROM stacks WHERE entry = ?", reverted)
        opened = Entry(db, f"{side.capitalize()}: {gesture}", True, reverted)
        rows = db.read(
            "SELECT field, target, before FROM changes WHERE entry = ? ORDER BY field", reverted
        )
        for name, changes in groupby(rows, key=lambda row: row[0]):
            opened.set(name, {target: before for _, target, before in changes})
        opened._finish("redo" if side == "undo" else "undo", gesture)
    db.own_entries.add(opened.id)
    return opened.change


def last_entry(db: Database) -> int:
    return db.value("SELECT max(id) FROM history") or 0


def reverted_since(db: Database, entry: int) -> bool:
    return bool(db.value("SELECT 1 FROM history WHERE id > ? AND reverts LIMIT 1", entry))


def mark(db: Database, entry: int) -> str | None:
    """Tells an entry from one with the same id in another history."""
    return db.value("SELECT time || author || summary FROM history WHERE id = ?", entry)


def log(db: Database, limit: int) -> list[Logged]:
    """The latest entries, newest first."""
    rows = db.read("SELECT id, time, author, summary FROM history ORDER BY id DESC LIMIT ?", limit)
    return [Logged(*row) for row in rows]


def _top(db: Database, side: Side) -> Any:
    rows = db.read(
        "SELECT entry, gesture FROM stacks WHERE side = ? ORDER BY entry DESC LIMIT 1", side
    )
    return rows[0] if rows else None


def _author() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
