"""What to look at next."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.errors import MrhcpError, ReadOnlyStoreError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import instances
from napari_mrhcp.store.written_tables import remember_queue
from napari_mrhcp.workflow.batches import on_cluster
from napari_mrhcp.workflow.learning import loop, measuring
from napari_mrhcp.workflow.learning.classifying import joined_tables
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.learning.training import table_of, table_of_ids
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Question(NamedTuple):
    """An instance that waits for a person's answer."""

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
     ("skipped", "?"), ("turn", "f8")]
)  # fmt: skip


def queue(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    limit: int | None = None,
    everything: bool = False,
    learn: bool = True,
    failures: list[str] | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Question]:
    """The questions of the present round: a varied sample, the least certain, or blind audits.

    Answer them with `decide` and ask again, until there are none. What was skipped comes last.

    Parameters
    ----------
    images : list, optional
        The images to keep the study to. Default: every image.
    limit : int, optional
        The most to return.
    everything : bool
        Go on past the round, with all that is not auto-accepted yet.
    learn : bool
        If False, `learn` is not called first, so that nobody waits for retraining. The round's
        reserve then follows it.
    failures : list of str, optional
        With it, an image that cannot be read is named here and left out.
    scheduler : str, optional
        The address of a Dask cluster, whose workers measure the objects.
    """
    project = on_cluster(project, scheduler)
    chosen, problems = project.images(images), list[str]()
    if learn:
        with suppress(ReadOnlyStoreError):
            scope = None if images is None else loop.scope_of(project, chosen)
            loop.advance(project, scope, problems, progress)
    state = current_state(project)
    plan, ours = state.record.round, {image.id: image for image in chosen}
    planned = np.array(plan.questions[: plan.size if learn else None], np.int64)
    asked = table_of_ids(project, state, planned)
    waiting = asked.stored[asked.open & ~asked.skipped & np.isin(asked.stored["image"], [*ours])]
    waiting = waiting[np.argsort(places(planned, waiting["id"]))][:limit]
    whole = everything or (learn and not len(waiting))
    needed = ours if whole else np.unique(waiting["image"]).tolist()
    parts = list(measuring.read_parts(project, [ours[image] for image in needed]))
    labels = table_of(parts, state)
    parts = [parts[place] for place in np.unique(labels.place[labels.open])]
    tables = joined_tables(project, state, parts, problems, progress)
    if not (state.model or tables):
        tables = [labels]
    found = np.concatenate([np.empty(0, _WAITING), *map(_waiting, tables)])
    place = places(waiting["id"], found["id"])
    order = np.lexsort([found["turn"], found["skipped"], np.where(place < 0, len(waiting), place)])
    found = found[order[: len(order) if whole else np.count_nonzero(place >= 0)]][:limit]
    if failures is not None:
        failures += dict.fromkeys(problems)
    elif problems:
        raise MrhcpError(problems[0])
    ids, names, *others = (found[name].tolist() for name in (_WAITING.names or ())[:-2])
    remember_queue(project.db, ids, found["audit"].tolist())
    return list(map(Question, ids, names, instances.source_ids(project.db, ids), *others))


def _waiting(table: InstanceTable) -> NDArray[np.void]:
    rows = np.flatnonzero(table.open)
    stored, waiting = table.stored.take(rows), np.empty(len(rows), _WAITING)
    for name in "id", "x", "y":
        waiting[name] = stored[name]
    waiting["image"] = np.array([image.name for image in table.images], object)[table.place[rows]]
    waiting["audit"], waiting["skipped"] = table.audit[rows], table.skipped[rows]
    distinct, which = table.label_sets(rows)
    named = (tuple(map(table.taxonomy.name, labels)) for labels in [*distinct, []])
    waiting["label_set"] = np.fromiter(named, object)[np.where(waiting["audit"], -1, which)]
    waiting["turn"] = np.where(table.pending, table.key - 1e9, -table.uncertainty)[rows]
    return waiting
