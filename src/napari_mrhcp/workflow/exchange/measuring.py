"""Finding the instance that each row of a table of measurements is about."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.annotations import ImportContext, MeasuredRow
from napari_mrhcp.store import instances, sections
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.exchange.listing import is_own_column
from napari_mrhcp.workflow.workspace import Workspace

NO_OBJECT = "rows of measurements whose object is not in the project"
_SAME_CENTRE = 1.5  # pixels: tools differ by half of one in where they count from

_Matches = Iterator[tuple[MeasuredRow, int | None]]


def match_rows(
    project: Workspace, context: ImportContext, planes_of: Callable[[Path], list[Image]]
) -> dict[int, dict[str, float]]:
    """The measurements that the import has read, by instance."""
    groups = defaultdict(list)
    for row in context.measured:
        way = _by_instance if row.instance is not None else _by_position if row.centre else _by_id
        groups[way, row.image, row.plane].append(row)
    found: dict[int, dict[str, float]] = defaultdict(dict)
    sources: set[tuple[int, Path]] = set()
    for (way, path, plane), rows in groups.items():
        planes = [i for i in planes_of(path) if i.id and plane in (None, i.plane)] if path else None
        for row, instance in way(project, planes, rows):
            if instance is None:
                context.leave_out(NO_OBJECT)
            elif (instance, row.source) in sources:
                raise MrhcpError(f"two of its rows are about instance {instance}.", path=row.source)
            else:
                sources.add((instance, row.source))
                ours = row.instance is not None
                found[instance] |= {
                    n: v for n, v in row.values.items() if not (ours and is_own_column(n))
                }
    if 2 * context.left_out[NO_OBJECT] > len(context.measured):
        raise MrhcpError(
            f"only {len(sources):,} of its {len(context.measured):,} rows fit an object, by "
            "position or by id. Import the objects before their measurements.",
            path=context.measured[0].source,
        )
    return found


def _by_instance(
    project: Workspace, planes: list[Image] | None, rows: list[MeasuredRow]
) -> _Matches:
    stored = instances.by_id(project.db, [row.instance or 0 for row in rows])
    stored = stored[stored["state"] == instances.State.PRESENT]
    if planes is not None:
        stored = stored[np.isin(stored["image"], [image.id for image in planes])]
    known = set(stored["id"].tolist())
    return ((row, row.instance if row.instance in known else None) for row in rows)


def _by_id(project: Workspace, planes: list[Image] | None, rows: list[MeasuredRow]) -> _Matches:
    by_source = defaultdict(list)
    for image in planes or ():
        ids = project.stored_instances(image)["id"].tolist()
        for instance, source_id in zip(ids, instances.source_ids(project.db, ids), strict=True):
            by_source[source_id].append(instance)
    for row in rows:
        found = by_source[row.source_id]
        if len(found) > 1:
            problem = (
                f"{len(found)} objects have the id {row.source_id}. Add their plane, or x and y."
            )
            raise MrhcpError(problem, path=row.source)
        yield row, found[0] if found else None


def _by_position(
    project: Workspace, planes: list[Image] | None, rows: list[MeasuredRow]
) -> _Matches:
    """The object with that centre, which may lie outside a bent one, or else the smallest there."""
    from scipy.spatial import KDTree

    ids, outlines = [], []
    for image in planes or ():
        own, others = project.stored_instances(image), sections.on_image(project.db, image.id)
        ids += own["id"].tolist() + [section.instance for section in others]
        numbers = own["outline"].tolist() + [section.outline for section in others]
        outlines += instances.packed_outlines(project.db, numbers)
    if not ids:
        yield from ((row, None) for row in rows)
        return
    boxes = np.array([outline.box for outline in outlines])
    distances, nearest = KDTree([o.centre for o in outlines]).query([row.centre for row in rows])
    for row, distance, index in zip(rows, distances, nearest, strict=True):
        if distance > _SAME_CENTRE:
            y, x = np.floor(np.add(row.centre or (), 0.5)).astype(int).tolist()
            around = np.flatnonzero(
                ((boxes[:, :2] <= (y, x)) & (boxes[:, 2:] > (y, x))).all(axis=1)
            )
            holders = (n for n in around if outlines[n].unpack().window(y, x, y + 1, x + 1).any())
            index = min(holders, key=lambda n: outlines[n].area, default=None)
        yield row, None if index is None else ids[index]
