"""What counting needs to know about each object, taken from the images' instance tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.evaluation.estimation import UNKNOWN, AuditedPredictions
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import KINDS
from napari_mrhcp.workflow.learning.standing import Standing
from napari_mrhcp.workflow.learning.table import InstanceTable


@dataclass(frozen=True, eq=False)
class Observations:
    """The objects that count, across images. Each array has a row for each."""

    images: list[Image]
    image: NDArray[np.intp]
    """The place of its image in `images`."""
    data: AuditedPredictions
    labelled: NDArray[np.bool_]
    """Decided or auto-accepted."""
    area: NDArray[np.float64]
    """In pixels. It is NaN for points and boxes."""
    on_border: NDArray[np.bool_]


def outcomes(taxonomy: Taxonomy) -> tuple[int, ...]:
    """The label of each outcome: the classes, then "not an object" and "cannot tell"."""
    return *taxonomy.class_ids, NOT_OBJECT, CANNOT_TELL


def observe(tables: Sequence[InstanceTable], taxonomy: Taxonomy) -> Observations:
    """Join one or more tables, without the objects that lie outside their image's regions."""
    stored = np.concatenate([table.stored[table.inside] for table in tables])
    image = np.arange(len(tables)).repeat([table.inside.sum() for table in tables])
    data = AuditedPredictions.join([_predictions(t, taxonomy)[t.inside] for t in tables])
    audit = data.inclusion > 0
    data.picked[:] &= audit.any() and stored["answer"] > stored["answer"][audit].min()
    images = [table.image for table in tables]
    height, width = np.array([(i.height - i.bar_rows, i.width) for i in images])[image].T
    on_border = (stored["top"] <= 0) | (stored["left"] <= 0)
    on_border |= (stored["bottom"] >= height) | (stored["right"] >= width)
    labelled = [(t.settled | (t.status == Status.AUTO))[t.inside] for t in tables]
    area = np.where(stored["kind"] == KINDS.index("mask"), stored["area"], np.nan)
    return Observations(images, image, data, np.concatenate(labelled), area, on_border)


def _predictions(table: InstanceTable, taxonomy: Taxonomy) -> AuditedPredictions:
    stored, known = table.stored, np.array(outcomes(taxonomy))
    order = known.argsort()

    def numbered(labels: NDArray) -> NDArray:
        place = order[np.searchsorted(known, labels, sorter=order).clip(max=len(known) - 1)]
        return np.where(known[place] == labels, place, UNKNOWN)

    accepted, predicted = table.accepted != NO_LABEL, table.accepted
    if len(table.columns):
        likeliest = np.take(table.columns, table.probabilities.argmax(axis=1))
        predicted = np.where(accepted, table.accepted, likeliest)
    grouped = (stored["within"] != NO_LABEL) | (~table.settled & (stored["label"] != NO_LABEL))
    inclusion, sampled = _sampling(table)
    return AuditedPredictions(
        predicted=numbered(predicted),
        kind=accepted + 2 * grouped,
        answer=np.where(table.settled, numbered(table.label), UNKNOWN),
        inclusion=inclusion,
        sampled=sampled,
        skipped=table.audit & table.skipped,
        picked=np.isin(stored["reason"], [Reason.PICKED, Reason.BULK]),
    )


def _sampling(table: InstanceTable) -> tuple[NDArray, NDArray[np.bool_]]:
    """Each answered audit's probability of being drawn, and which rows they were drawn from."""
    rules = table.rules
    audit = table.audit & table.settled
    audit &= Standing(table.stored, table.image, rules.taxonomy, rules.audit_rate).run
    if table.scores is not None:
        audit &= table.scores.held_out
    return rules.audit_rate * audit, np.full(len(table), audit.any())
