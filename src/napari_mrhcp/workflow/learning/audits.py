"""Drawing audits among a study's undecided instances, and cutting by their answers."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import MOST_OF_A_CLASS_MISSED
from napari_mrhcp.conformal.calibration import SET_ASIDE, UNLABELLED, Calibration, Goal, calibrate
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, Taxonomy
from napari_mrhcp.workflow.learning.state import AuditSample, among, pack, unpack
from napari_mrhcp.workflow.learning.table import InstanceTable, Mask

Samples = tuple[AuditSample, ...]
_FEWEST_MEMBERS = 10
"""Fewer new instances than this are simply asked about."""
_TOP_UP_BELOW = 0.75
"""A sample gets more audits once it has less than this part of its share."""


def count_splits(taxonomy: Taxonomy) -> int:
    return sum(len(successors) > 1 for successors in taxonomy.retired.values())


def draw(table: InstanceTable, new: Mask, scope: Mask, rate: float, sample: AuditSample) -> Samples:
    """The samples, with the `new` rows as the members of `sample`, and each audited at `rate`.

    Only audits in `scope` will be asked, so a sample that reaches beyond it is divided.
    """
    samples, found = table.state.record.samples, []
    for index, old in enumerate(samples):
        own = table.sample == index
        waits = table.pending[own].any()
        if not (own & scope).any() or not (waits or table.audit[own].mean() < _TOP_UP_BELOW * rate):
            found.append(old)
            continue
        if (own & ~scope).any():
            found.append(old.but(members=pack(table.stored["first_outline"][own & ~scope])))
        found.append(_audited(old, table, own & scope, rate))
    if new.sum() >= _FEWEST_MEMBERS:
        found.append(
            _audited(sample.but(images=pack(table.stored["image"][scope])), table, new, rate)
        )
    return tuple(found)


def with_runs(table: InstanceTable) -> Samples:
    """The samples, each with the unbroken run of its answered audits as it now is."""
    found = []
    for index, sample in enumerate(table.state.record.samples):
        own = table.sample == index
        keys, pending = table.key[own & table.audit], table.pending[own & table.audit]
        answered = keys[pending].min(initial=sample.rate)
        # An audit left blank while later ones were answered was most likely hard. Ending the run
        # just before it would keep only easy ones, so it counts, as wrong.
        if (keys[~pending] > answered).any() and (keys < answered).any():
            answered = np.nextafter(answered, 1)
        inclusion = np.count_nonzero(keys < answered) / max(own.sum(), 1)
        found.append(sample.but(answered=float(answered), inclusion=float(inclusion)))
    return tuple(found)


def cut(table: InstanceTable, goal: Goal) -> tuple[Samples, tuple[Calibration, ...]]:
    """Thresholds for the samples in a table. Those whose audits are all answered share theirs."""
    assert table.version and table.predictions
    model, record = table.version.record, table.state.record
    present = np.unique(table.sample[table.in_run]).tolist()
    whole = [n for n in present if n in record.whole_samples]
    pools = [[n] for n in present if n not in whole or goal.confidence]
    pools += [whole] * bool(whole and not goal.confidence)
    if goal.confidence:  # all of them must hold at once
        goal = goal.model_copy(
            update={"confidence": 1 - (1 - goal.confidence) / max(len(pools), 1)}
        )
    spent, weights = among(table.ids, record.spent_audits) & table.in_run, _weights(table)
    # What a person confirms still counts among the accepted. What they label by hand does not,
    # though the audits stand for it too, so that choosing easy ones cannot raise the error.
    undecided = ~table.settled & ~table.skipped
    y = np.where(undecided | (table.stored["accepted"] != NO_LABEL), UNLABELLED, SET_ASIDE)
    judged = table.in_run & ~spent & (table.given != CANNOT_TELL)
    y[table.in_run] = np.where(judged, table.columns_of(table.given), SET_ASIDE)[table.in_run]
    calibrations = []
    for pool in pools:
        rows = np.flatnonzero(np.isin(table.sample, pool))
        within = table.allowed(table.within[rows]) if table.within[rows].any() else None
        found = calibrate(
            table.predictions[rows], y[rows], model.scoring, goal, within, weights=weights[rows],
            class_shares=model.class_shares, known_errors=float(weights[rows] @ spent[rows]),
        )  # fmt: skip
        calibrations.append(found)
    place = {index: number for number, pool in enumerate(pools) for index in pool}
    samples = (each.but(calibration=place.get(index)) for index, each in enumerate(record.samples))
    return tuple(samples), tuple(calibrations)


def without(samples: Samples, outlines: NDArray) -> Samples:
    """With these instances taken out, whether or not they were audits."""
    return tuple(s.but(members=pack(np.setdiff1d(unpack(s.members), outlines))) for s in samples)


def outcome(table: InstanceTable) -> tuple[Mask, Mask]:
    """The answered audits whose labels would be accepted, and those of them that are wrong."""
    spent = among(table.ids, table.state.record.spent_audits)
    checked = table.in_run & ((table.accepted != NO_LABEL) | spent) & (table.given != CANNOT_TELL)
    return checked, checked & ((table.accepted != table.given) | spent)


def of_lost_classes(table: InstanceTable, labels: InstanceTable, limit: float) -> NDArray[np.int64]:
    """The wrong audits of each class that they show to be much accepted under other names.

    Once spent they count as wrong under any cutoff, so they may take up only half of the limit.
    """
    spent = among(table.ids, table.state.record.spent_audits) & table.in_run
    wrong = outcome(table)[1] & table.settled & ~spent
    room = int(limit * table.in_run.sum() / 2) - 1 - spent.sum()
    weights, found = _weights(table), []
    for label in np.unique(table.given[wrong]).tolist():
        own = wrong & (table.given == label)
        named = (labels.given == label).sum() + ((table.accepted == label) & ~table.settled).sum()
        if (lost := weights[own].sum()) > MOST_OF_A_CLASS_MISSED * (lost + named):
            found += table.ids[own].tolist()
    return np.array(found[: max(room, 0)], np.int64)


def _weights(table: InstanceTable) -> NDArray[np.float64]:
    """For each row of a sample: how many of its other members one answered audit stands for."""
    count = len(table.state.record.samples) + 1
    others, audits = (
        np.bincount(table.sample + 1, m, count) for m in (~table.in_run, table.in_run)
    )
    return (others / audits.clip(1))[table.sample + 1]


def _audited(sample: AuditSample, table: InstanceTable, rows: Mask, rate: float) -> AuditSample:
    keys = np.append(np.sort(sample.keys(table.stored["rank"][rows])), 1)
    limit = max(float(keys[max(round(rate * rows.sum()), 1)]), sample.answered)
    return sample.but(members=pack(table.stored["first_outline"][rows]), rate=limit)
