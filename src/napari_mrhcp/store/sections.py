"""The other slices of objects in 3D.

Such an object is one instance, on the plane of its main section. Its `body` names its outlines on
the other planes, so everything that works on instances counts it once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from napari_mrhcp.core.instance import Packed
from napari_mrhcp.store.database import AMONG, Database, id_list
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.instances import (
    Origin,
    State,
    StoredInstances,
    add_outlines,
    by_id,
    packed_outlines,
)

_SELECT = (
    "SELECT i.id, s.image, s.outline, o.area FROM sections s "
    "JOIN instances i ON i.body = s.body JOIN outlines o ON o.id = s.outline"
)


class StoredSection(NamedTuple):
    """An instance's outline on another plane than its own."""

    instance: int
    image: int
    outline: int
    area: int


def attach(entry: Entry, bodies: Mapping[int, Sequence[tuple[int, Packed]]]) -> None:
    """Give instances these outlines on other images, in place of any that they had."""
    db = entry.db
    first = db.value("SELECT coalesce(max(body), 0) + 1 FROM sections")
    numbers = {instance: first + place for place, instance in enumerate(bodies)}
    parts = [(numbers[number], *part) for number, body in bodies.items() for part in body]
    outlines = add_outlines(db, [outline for _, _, outline in parts])
    db.write_many(
        "INSERT INTO sections (body, image, outline) VALUES (?, ?, ?)",
        ((body, image, outline) for (body, image, _), outline in zip(parts, outlines, strict=True)),
    )
    entry.set("instances.body", {n: numbers[n] if body else None for n, body in bodies.items()})
    entry.change.images.update(image for _, image, _ in parts)


def of_instances(db: Database, ids: Iterable[int]) -> dict[int, list[StoredSection]]:
    """The sections of those instances that have any."""
    found = defaultdict(list)
    if db.value("SELECT 1 FROM sections LIMIT 1"):
        sql = f"{_SELECT} WHERE i.id {AMONG} ORDER BY s.id"
        for section in map(StoredSection._make, db.read(sql, id_list(ids))):
            found[section.instance].append(section)
    return dict(found)


def on_image(db: Database, image: int, *states: State) -> list[StoredSection]:
    """The sections that instances of other planes have on this one; by default, present ones."""
    wanted = id_list(states or [State.PRESENT])
    sql = f"{_SELECT} WHERE s.image = ? AND i.state {AMONG} ORDER BY i.id"
    return list(map(StoredSection._make, db.read(sql, image, wanted)))


def as_instances(db: Database, image: int, *states: State) -> StoredInstances:
    """`on_image` as rows like a plane's own: each has its object's label and its own outline."""
    parts = on_image(db, image, *states)
    rows = by_id(db, [part.instance for part in parts])
    rows["outline"] = rows["first_outline"] = [part.outline for part in parts]
    rows["origin"], rows["poor_outline"] = Origin.IMPORTED, False
    shapes = packed_outlines(db, rows["outline"])
    geometry = ["top", "left", "bottom", "right", "y", "x", "area"]
    rows[geometry] = [(*shape.box, *shape.centre, shape.area) for shape in shapes] or 0
    return rows
