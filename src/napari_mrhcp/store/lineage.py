"""What a store's values were before, which tells the newer of two copies' values."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, NamedTuple

from napari_mrhcp.store.database import Database


class Versioned(NamedTuple):
    """A value, and those that it has replaced."""

    value: Any
    earlier: Collection[Any] = ()


def newer(a: Versioned, b: Versioned, preference: Callable[[Any], Any] = repr) -> tuple[Any, bool]:
    """The value that replaced the other, and whether it is a conflict, since neither did.

    In a conflict the greater by `preference` is taken, whichever of the two comes first.
    """
    a_replaced, b_replaced = a.value in b.earlier, b.value in a.earlier
    if a.value == b.value or a_replaced != b_replaced:
        return b.value if a_replaced else a.value, False
    return max(a.value, b.value, key=preference), True


class Lineage:
    """Reads the earlier values from the history. What was undone does not count."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def earlier(self, field: str, but: Any = ()) -> dict[int, list[Any]]:
        """By row id, the values that `table.column` has had, oldest first, other than `but`."""
        rows = self._db.read(
            "SELECT target, before FROM json_each(?) standing CROSS JOIN changes "
            "ON entry = standing.value AND field = ? "
            "WHERE NOT EXISTS (SELECT 1 FROM json_each(?) WHERE value = before) ORDER BY entry",
            self._standing, field, json.dumps(but),
        )  # fmt: skip
        found = defaultdict(list)
        for target, before in rows:
            found[target].append(before)
        return dict(found)

    @cached_property
    def _standing(self) -> str:
        entries = self._db.read("SELECT id, reverts, continues FROM history ORDER BY id")
        step_of: dict[int, int] = {}
        undone: set[int] = set()
        for number, reverts, continues in entries:
            step_of[number] = step_of[reverts] if reverts else continues or number
            if reverts:
                undone ^= {step_of[number]}
        return json.dumps([n for n, reverts, _ in entries if not (reverts or step_of[n] in undone)])
