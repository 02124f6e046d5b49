"""The measurements that users have imported for their instances."""

import json
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.store.database import AMONG, Database, id_list
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.instances import State


def add(entry: Entry, values: Mapping[int, Mapping[str, float]]) -> None:
    """Set these measurements of instances, which keep their others. NaN takes one away."""
    db, before, pointers = entry.db, of_instances(entry.db, values), {}
    sets = {names: number for number, names in db.read("SELECT id, names FROM measurement_sets")}
    first = db.value("SELECT coalesce(max(id), 0) + 1 FROM measurements")
    rows: list[tuple[int, int, bytes]] = []
    for instance, given in values.items():
        merged = {**before.get(instance, {}), **given}
        names = json.dumps(list(merged))
        if names not in sets:
            sets[names] = db.write("INSERT INTO measurement_sets (names) VALUES (?)", names)
        pointers[instance] = first + len(rows)
        rows.append(
            (pointers[instance], sets[names], np.array([*merged.values()], "<f8").tobytes())
        )
    db.write_many("INSERT INTO measurements VALUES (?, ?, ?)", rows)
    entry.set("instances.measurements", pointers)


def of_instances(db: Database, ids: Iterable[int]) -> dict[int, dict[str, float]]:
    """The measurements of those instances that have any."""
    sets = {n: json.loads(names) for n, names in db.read("SELECT id, names FROM measurement_sets")}
    if not sets:
        return {}
    rows = db.read(
        "SELECT i.id, m.names, m.numbers FROM instances i JOIN measurements m "
        f"ON m.id = i.measurements WHERE i.id {AMONG}",
        id_list(ids),
    )
    return {
        instance: dict(zip(sets[names], np.frombuffer(numbers, "<f8").tolist(), strict=True))
        for instance, names, numbers in rows
    }


def columns(db: Database, ids: Iterable[int], names: Iterable[str]) -> NDArray[np.float64]:
    """(instances, names), with NaN for what an instance lacks."""
    ids, names = [*map(int, ids)], list(names)
    found = of_instances(db, ids) if names else {}
    rows = [[found.get(number, {}).get(name, np.nan) for name in names] for number in ids]
    return np.array(rows, float).reshape(len(ids), len(names))


def names(db: Database) -> list[str]:
    """The name of every measurement that a present instance has, the oldest first."""
    if not db.value("SELECT 1 FROM measurement_sets LIMIT 1"):
        return []
    rows = db.read(
        "SELECT names FROM measurement_sets WHERE id IN (SELECT m.names FROM instances i "
        "JOIN measurements m ON m.id = i.measurements WHERE i.state = ?) ORDER BY id",
        int(State.PRESENT),
    )
    return list(dict.fromkeys(name for (each,) in rows for name in json.loads(each)))
