"""What to look at next."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import instances
from napari_mrhcp.store.written_tables import remember_queue
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.review.variety import SAMPLE, varied_sample
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Question(NamedTuple):
    instance: int
    image: str
    source_id: str | None
    x: float
    y: float
    audit: bool
    label_set: tuple[str, ...]
    """Likeliest first. Empty for an audit, which is answered blind."""


_WAITING = np.dtype(
    [("id", "i8"), ("image", "O"), ("x", "f8"), ("y", "f8"), ("audit", "?"), ("label_set", "O"),
     ("place", "f8")]
)  # fmt: skip


def queue(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    limit: int | None = None,
    failures: list[str] | None = None,
    progress: Progress = silent,
) -> list[Question]:
    """Audits in their random order, then the flagged image by image, then what was skipped.

    Until there is a model, a varied sample comes first, so that every kind of object is seen soon.
    With a list of `failures`, an image that cannot be classified is added to it and left out.
    """
    parts, unscored = [np.empty(0, _WAITING)], []
    for table in tables(project, images, failures=failures, progress=progress):
        if table.calibrated == table.rules.calibrated:
            parts.append(_waiting(table))
        if table.rules.calibrated is None:
            unscored.append(table)
    waiting = np.concatenate(parts)
    for place, number in enumerate(varied_sample(project, unscored), -SAMPLE):
        waiting["place"][waiting["id"] == number] = place
    waiting = waiting[np.argsort(waiting["place"], kind="stable")[:limit]]
    ids, names, *others = (waiting[name].tolist() for name in (_WAITING.names or ())[:-1])
    remember_queue(project.db, ids, waiting["audit"].tolist())
    return list(map(Question, ids, names, instances.source_ids(project.db, ids), *others))


def _waiting(table: InstanceTable) -> NDArray[np.void]:
    rows = table.queue()
    stored, waiting = table.stored.take(rows), np.empty(len(rows), _WAITING)
    for name in "id", "x", "y":
        waiting[name] = stored[name]
    waiting["image"], waiting["audit"] = table.image.name, table.audit[rows]
    distinct, which = table.label_sets(rows)
    named = (tuple(map(table.rules.taxonomy.name, labels)) for labels in [*distinct, []])
    waiting["label_set"] = np.fromiter(named, object)[np.where(waiting["audit"], -1, which)]
    waiting["place"] = np.where(table.pending[rows], stored["rank"], 1 + table.skipped[rows])
    return waiting
