"""The one append-only log. One gesture is one entry and one undo, and undo appends too."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple, get_args

from napari_mrhcp.core.errors import UndoConflictError
from napari_mrhcp.store.database import AMONG, Database, id_list

Side = Literal["undo", "redo"]
REVERSIBLE = {
    "project": {"taxonomy"},
    "instances": {
        "decision", "answers", "disputed", "skip", "state", "outline", "first_outline", "origin",
        "detector", "confidence", "logits", "source_id", "poor_outline", "body", "measurements",
    },
    "images": {
        "pixel_size_um", "channels", "bar_rows", "subject", "condition", "complete", "regions",
        "detected_by", "searched", "regions_searched", "windows", "removed", "slice_um",
    },
}  # fmt: skip
_CUT_STACK = """
    DELETE FROM stacks WHERE side = ?1 AND entry <= (
        SELECT s.entry FROM stacks s
        WHERE s.side = ?1 AND EXISTS (SELECT 1 FROM changes WHERE entry = ?2) AND EXISTS (
            SELECT 1 FROM history part CROSS JOIN changes new CROSS JOIN changes old
            WHERE (part.id = s.entry OR part.continues = s.entry) AND new.entry = ?2
            AND old.entry = part.id AND old.field = new.field AND old.target = new.target
        ) ORDER BY s.entry DESC LIMIT 1
    )
"""


@dataclass
class Change:
    """What an entry touched, so that a view can update only that."""

    summary: str
    entry: int
    images: set[int] = field(default_factory=set)
    instances: set[int] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)
    disputed: bool = False
    """It gave an answer that differs from another reader's, and so did not replace that."""

    def __str__(self) -> str:
        return self.summary

    @property
    def only_decisions(self) -> bool:
        return self.fields <= {
            f"instances.{n}" for n in ("decision", "answers", "disputed", "skip", "poor_outline")
        }


class Logged(NamedTuple):
    """One step in the history."""

    id: int
    time: str
    author: str
    summary: str


class Entry:
    """An entry being written. Everything done through it lands together or not at all."""

    def __init__(
        self,
        db: Database,
        summary: str,
        undoable: bool,
        reverts: int | None = None,
        continues: int | None = None,
        author: str | None = None,
    ) -> None:
        self.db = db
        self.undoable = undoable
        self.author = author or db.reader
        self._continues = continues
        self.id = db.write(
            "INSERT INTO history (author, summary, reverts, continues, blind) "
            "VALUES (?, ?, ?, ?, ?)",
            self.author, summary, reverts, continues, db.names_hidden,
        )  # fmt: skip
        self.change = Change(summary, self.id)

    def set(self, name: str, values: Mapping[int, Any]) -> None:
        """Give the column `table.column` new values, by row id, and log the old ones."""
        table, column = name.split(".")
        if column not in REVERSIBLE.get(table, ()):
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
            owners = f"SELECT DISTINCT image FROM instances WHERE id {AMONG}"
            self.change.images.update(row[0] for row in self.db.read(owners, id_list(targets)))

    def added(self, name: str, ids: range, absent: Any) -> None:
        """Log rows that were just inserted, so that undo sets their `table.column` to `absent`."""
        table, column = name.split(".")
        if self.undoable:
            self.db.write(
                f"INSERT INTO changes SELECT {self.id}, '{name}', id, ?, {column} FROM {table} "
                "WHERE id >= ? AND id < ?",
                absent, ids.start, ids.stop,
            )  # fmt: skip
        self.change.fields.add(name)

    def _finish(self, side: Side, gesture: str) -> None:
        touched = [(self.id, image) for image in self.change.images]
        self.db.write_many("UPDATE images SET revision = ? WHERE id = ?", touched)
        if self.undoable and not self._continues:
            self.db.write("INSERT INTO stacks VALUES (?, ?, ?)", self.id, side, gesture)
        elif not self.undoable and self.change.fields:
            # No step is taken back that this entry built on, and so none beneath it either.
            for each in get_args(Side):
                self.db.write(_CUT_STACK, each, self.id)


@contextmanager
def entry(
    db: Database,
    summary: str,
    *,
    undoable: bool = True,
    continues: int | None = None,
    author: str | None = None,
) -> Iterator[Entry]:
    """Open an entry. Undo passes over one that is not `undoable`, such as a change of detector."""
    with db.transaction():
        if undoable:
            db.write("DELETE FROM stacks WHERE side = 'redo'")
        opened = Entry(db, summary, undoable, continues=continues, author=author)
        yield opened
        opened._finish("undo", summary)
    db.own_entries.add(opened.id)


class Step:
    """Long work that is saved part by part, and is still one line of the log and one undo.

    If another gesture comes between two parts, the later parts are a step of their own.
    """

    def __init__(self, db: Database, summary: str, first: int | None = None) -> None:
        self._db, self._summary, self._first = db, summary, first

    @contextmanager
    def entry(self) -> Iterator[Entry]:
        with self._db.transaction():
            top = _top(self._db, "undo")
            first = self._first if top and top[0] == self._first else None
            with entry(self._db, self._summary, continues=first) as opened:
                yield opened
        self._first = first or opened.id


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
        # Of several parts that changed one value, the first comes last and so has its way.
        rows = db.read(
            "SELECT field, target, before FROM changes WHERE entry IN "
            "(SELECT id FROM history WHERE id = ?1 OR continues = ?1) ORDER BY field, entry DESC",
            reverted,
        )
        for name, changes in groupby(rows, key=lambda row: row[0]):
            opened.set(name, {target: before for _, target, before in changes})
        opened._finish("redo" if side == "undo" else "undo", gesture)
    db.own_entries.add(opened.id)
    return opened.change


def last_entry(db: Database) -> int:
    return db.value("SELECT max(id) FROM history") or 0


def mark(db: Database, entry: int) -> str | None:
    """Tells an entry from one with the same id in another history."""
    return db.value("SELECT time || author || summary FROM history WHERE id = ?", entry)


def log(db: Database, limit: int) -> list[Logged]:
    """The latest entries, newest first."""
    rows = db.read(
        "SELECT id, time, author, summary FROM history WHERE continues IS NULL "
        "ORDER BY id DESC LIMIT ?",
        limit,
    )
    return [Logged(*row) for row in rows]


def _top(db: Database, side: Side) -> Any:
    rows = db.read(
        "SELECT entry, gesture FROM stacks WHERE side = ? ORDER BY entry DESC LIMIT 1", side
    )
    return rows[0] if rows else None
