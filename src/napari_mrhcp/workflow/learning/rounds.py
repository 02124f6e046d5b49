"""Choosing the next round's questions, and their order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import Flag
from napari_mrhcp.workflow.learning.state import Ids, Round, among
from napari_mrhcp.workflow.learning.table import InstanceTable, Mask

_GROWTH = 0.15
"""A round adds this share to the answers so far."""
_FEWEST, _MOST = 20, 1000
_AUDIT_BLOCK = 100
"""Audits are grouped by image within blocks, so that stopping early leaves a random sample."""
_SAVED_BY_RETRAINING = 0.5
"""About the share of the flagged that later models come to accept."""


def in_scope(table: InstanceTable, scope: Ids | None) -> Mask:
    return table.inside & (scope is None or among(table.stored["image"], scope))


def round_size(answers: int, undecided: int) -> int:
    return int(np.clip(_GROWTH * answers, np.clip(undecided // 15, 5, _FEWEST), _MOST))


def audit_round(labels: InstanceTable, scope: Mask) -> Round:
    """The audits that wait, if any."""
    rows = np.flatnonzero(labels.pending & scope)
    rows = rows[np.argsort(labels.key[rows])][: 2 * _MOST]
    rows = rows[np.lexsort([labels.place[rows], np.arange(len(rows)) // _AUDIT_BLOCK])]
    return Round(questions=labels.ids[rows].tolist(), size=len(rows), kind="audit")


def teaching_round(tables: Sequence[InstanceTable], scope: Ids | None, size: int) -> Round:
    """The least certain of the flagged, and as many again for while the model retrains.

    Answered audits are chosen as if they had no answer, and so stop being audits. Were they passed
    over, those left would be harder than the instances that they stand for.
    """
    parts = [np.empty((0, 5))]
    for table in tables:
        waiting = table.open & ~table.skipped
        audits = table.in_run & (table.flags != Flag.NONE) & (table.flags != Flag.SKIPPED)
        audits &= ~among(table.ids, table.state.record.spent_audits)
        rows = np.flatnonzero((waiting | audits) & in_scope(table, scope))
        pair = np.sort(np.argsort(table.probabilities[rows])[:, -2:]) @ (1000, 1)
        columns = table.ids, table.uncertainty, waiting, table.stored["image"]
        parts.append(np.column_stack([*(column[rows] for column in columns), pair]))
    found = np.concatenate(parts)
    found = found[np.argsort(-found[:, 1], kind="stable")]
    flagged = int(found[:, 2].sum())
    if flagged <= size:
        kind = "last" if flagged else "done"
        return Round(questions=_for_the_eye(found), size=len(found), kind=kind, left=flagged)
    questions = _for_the_eye(found[:size]) + _for_the_eye(found[size : 2 * size])
    left = size + round((1 - _SAVED_BY_RETRAINING) * (flagged - size))
    return Round(questions=questions, size=size, kind="teach", left=left)


def expected_flagged(table: InstanceTable, rows: Mask, limit: float) -> int:
    """How many of these rows would be flagged, if the model's probabilities are right."""
    errors = np.sort(1 - table.probabilities[rows].max(axis=1)).cumsum()
    return int(np.count_nonzero(errors > limit * np.arange(1, len(errors) + 1)))


def passed(plan: Round, labels: InstanceTable) -> NDArray[np.int64]:
    """The questions up to the first that has no answer."""
    questions = np.array(plan.questions, np.int64)
    waiting = labels.ids[labels.inside & ~labels.settled & ~labels.skipped]
    return questions[np.logical_and.accumulate(~np.isin(questions, waiting))]


def _for_the_eye(found: NDArray) -> tuple[int, ...]:
    """By image and then by pair of classes; by pair alone where images have few questions each."""
    ids, image, pair = found[:, 0].astype(np.int64), found[:, 3], found[:, 4]
    by_image = 2 * len(np.unique(image)) <= len(image)
    return tuple(ids[np.lexsort([pair, image] if by_image else [image, pair])].tolist())
