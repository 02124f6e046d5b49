"""How far the work has come: counts by image, status and class."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from napari_mrhcp.core.instance import STATUS_NAMES
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.evaluation.sampling import representative
from napari_mrhcp.store import records
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.promise import promise
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Tally(NamedTuple):
    """The numbers of one image's instances, by status and label."""

    image: Image
    counts: dict[tuple[int, int], int]
    """By `Status` and label."""
    to_review: int
    pending_audits: int
    stopped: str

    @property
    def instances(self) -> int:
        """How many there are in all."""
        return sum(self.counts.values())


def tallies(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    compute: bool = True,
    failures: list[str] | None = None,
    progress: Progress = silent,
) -> list[Tally]:
    """Each image's counts, cached until it or the calibration changes.

    Parameters
    ----------
    images, compute, failures
        As for `sheets`.
    """
    chosen, under = project.images(images), current_state(project)
    context = f"{under.record.fingerprint}:{records.in_use(project.db, 'taxonomy')}"
    stamps = {image.id: f"{context}:{image.revision}" for image in chosen}
    known = project.cache.get("tally", stamps)
    stale = [image for image in chosen if image.id not in known]
    fresh = []
    for table in tables(
        project, stale, compute=compute, under=under, failures=failures, progress=progress
    ):
        known[table.image.id] = arrays = _count(table)
        if table.model or not (under.model and len(table)):
            fresh.append((table.image.id, stamps[table.image.id], arrays))
    project.cache.put("tally", fresh)
    return [_tally(image, known[image.id]) for image in chosen]


def sample_of_images(found: Sequence[Tally], labels: Sequence[int], most: int) -> list[Image]:
    """Images with about `most` instances in all, among them some with each label."""
    counts = np.zeros((len(found), len(labels)))
    for row, tally in zip(counts, found, strict=True):
        for (_, label), count in tally.counts.items():
            row += count * np.equal(labels, label)
    taken = representative(counts, np.array([tally.instances for tally in found]), most)
    return [tally.image for tally in compress(found, taken)]


def status(project: Workspace, *, progress: Progress = silent) -> dict[str, Any]:
    """The project's state and its counts, as plain values that JSON can hold.

    `instances` is the total, and `status` and `classes` are the counts by status and by class. A
    class's count is its confirmed and auto-accepted instances. `to_review` and `pending_audits` are
    what waits for a person. Each of `images` has its own counts, with `image`, `id`, `to_review`
    and `stopped`, which says why nothing is auto-accepted there. `promise` has `sentence`,
    `answers_left`, and the audits' `audited`, `wrong` and `interval`. `model`, `detector` and
    `frozen` say what is in use, and `failures` names the images that could not be read.
    """
    failures: list[str] = []
    found = tallies(project, failures=failures, progress=progress)
    taxonomy, promised = project.taxonomy, promise(project, progress=progress)
    names = {label: taxonomy.name(label) for label in taxonomy.class_ids}

    def summary(counts: dict[tuple[int, int], int]) -> dict[str, Any]:
        by_status, by_class = dict.fromkeys(STATUS_NAMES, 0), dict.fromkeys(names.values(), 0)
        for (state, label), count in counts.items():
            by_status[STATUS_NAMES[state]] += count
            if label in names:
                by_class[names[label]] += count
        return {"instances": sum(counts.values()), "status": by_status, "classes": by_class}

    total: Counter[tuple[int, int]] = Counter()
    for tally in found:
        total.update(tally.counts)
    return summary(total) | {
        "to_review": sum(tally.to_review for tally in found),
        "pending_audits": sum(tally.pending_audits for tally in found),
        "model": records.in_use(project.db, "model"),
        "detector": records.in_use(project.db, "detector"),
        "frozen": project.settings.frozen,
        "promise": vars(promised) | {"measured": promised.measured, "worst": promised.worst},
        "failures": failures,
        "images": [
            {"image": t.image.name, "id": t.image.id}
            | summary(t.counts)
            | {"to_review": t.to_review, "stopped": t.stopped}
            for t in found
        ],
    }


def _count(table: InstanceTable) -> Arrays:
    statuses = len(STATUS_NAMES)
    pairs, counts = np.unique(table.label * statuses + table.status, return_counts=True)
    rows = np.column_stack([pairs % statuses, pairs // statuses, counts])
    waiting = (table.open.sum(), table.pending.sum(), 0)
    return {"rows": np.vstack([waiting, rows]), "stopped": np.array(table.stopped)}


def _tally(image: Image, arrays: Arrays) -> Tally:
    (to_review, pending, _), *rows = arrays["rows"].tolist()
    counts = {(state, label): count for state, label, count in rows}
    return Tally(image, counts, to_review, pending, arrays["stopped"].item())
