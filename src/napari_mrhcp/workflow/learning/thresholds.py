"""The thresholds and the guard that some evidence and a goal give. Nothing is stored here."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal import calibration as conformal
from napari_mrhcp.conformal.adjustment import adjustment_for
from napari_mrhcp.conformal.calibration import Calibration, Goal
from napari_mrhcp.core.taxonomy import NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.store import records
from napari_mrhcp.store.records import Settings
from napari_mrhcp.workflow.learning import guard
from napari_mrhcp.workflow.learning.evidence import Evidence, allowed_columns
from napari_mrhcp.workflow.learning.versions import (
    OUTLINED,
    CalibrationRecord,
    Guard,
    ModelRecord,
    Thresholds,
    Version,
)
from napari_mrhcp.workflow.workspace import Workspace

_FEWEST_FOR_A_CLASS = 10
_PLENTY = 100
"""The objects of one image are alike, so more of its labels than this add little."""


def goal_of(settings: Settings, model: ModelRecord, taxonomy: Taxonomy) -> Goal:
    """A reference model follows the paper to the letter, until the user asks for something."""
    asked = (settings.max_error, settings.coverage, settings.method) != (None, None, "mrhcp")
    return Goal(
        max_error=settings.max_error,
        coverage=settings.coverage,
        as_published=None if asked else model.alphas,
        method=settings.method,
        bins=settings.bins,
        adjustment=adjustment_for(settings.adjustment, model.labels),
        protected=tuple(model.labels.index(c.id) for c in taxonomy.classes if c.protected),
    )


def propose(
    project: Workspace, model: Version, evidence: Evidence, goal: Goal, before: Guard
) -> CalibrationRecord:
    """The calibration that a goal would give."""
    taxonomy, known = project.taxonomy, model.record
    usable = evidence.scores.held_out & ~np.isin(evidence.image, [*evidence.unfamiliar])

    def fit(rows: NDArray, goal: Goal, allowed: NDArray | None = None) -> Calibration:
        chosen = evidence.scores[rows], evidence.truth[rows], evidence.units[rows]
        return conformal.calibrate(*chosen, known.scoring, goal, allowed)

    sources = {OUTLINED, *np.unique(evidence.detector).tolist()}
    real = usable & (evidence.probe == 0)
    allowed = allowed_columns(_known_groups(evidence, known), taxonomy, known.labels)
    distinct = (real | usable & (evidence.label == NOT_OBJECT)) & (evidence.truth >= 0)
    support = np.bincount(evidence.truth[distinct], minlength=len(known.labels))
    thresholds = _or_inherited(
        Thresholds(
            by_detector={
                n: fit(_evened(evidence, usable & (evidence.detector == n)), goal) for n in sources
            },
            within=fit(real, goal, allowed[real]),
            support=support.tolist(),
        ),
        known.inherited,
    )

    return CalibrationRecord(
        model=model.number,
        thresholds=thresholds,
        suggesting=fit(np.zeros_like(usable), Goal(max_error=goal.level)),
        guard=judged(project, model, evidence, thresholds, goal, before),
        detector=records.in_use(project.db, "detector") or OUTLINED,
        last_entry=0,
        last_decision=0,
    )


def judged(
    project: Workspace,
    model: Version,
    evidence: Evidence,
    thresholds: Thresholds,
    goal: Goal,
    before: Guard,
) -> Guard:
    """The guard, from how the fair labels fare under some thresholds."""
    accepted, wrong = np.zeros((2, len(evidence.truth)), bool)
    watched = evidence.scores.held_out & (
        (evidence.audit > 0) | np.isin(evidence.image, [*evidence.unfamiliar])
    )
    refined = watched & (evidence.within != NO_LABEL)
    for number, calibration in thresholds.by_detector.items():
        rows = watched & ~refined & (evidence.detector == number)
        accepted[rows], wrong[rows] = evidence.outcome(calibration, rows)
    allowed = allowed_columns(evidence.within[refined], project.taxonomy, model.record.labels)
    accepted[refined], wrong[refined] = evidence.outcome(thresholds.within, refined, allowed)
    # A coverage goal sets no limit on the errors, so audits are held to what calibration saw.
    budget = goal.max_error or max(goal.level, thresholds.by_detector[OUTLINED].error)
    return guard.assess(evidence, accepted, wrong, budget, before)


def worst_class(
    evidence: Evidence, record: CalibrationRecord, model: ModelRecord
) -> tuple[int, float] | None:
    rows = (evidence.detector == record.detector) & evidence.scores.held_out & (evidence.truth >= 0)
    _, wrong = evidence.outcome(record.main, rows)
    totals = np.bincount(evidence.truth[rows], minlength=len(model.labels))
    shares = np.bincount(evidence.truth[rows], wrong, len(totals)) / np.maximum(totals, 1)
    shares[totals < _FEWEST_FOR_A_CLASS] = 0
    return (model.labels[shares.argmax()], float(shares.max())) if shares.any() else None


def _evened(evidence: Evidence, rows: NDArray) -> NDArray:
    """Thin the fully labelled images as audited ones come to outnumber them.

    Sampled at ten times the rate, a few of them would set the thresholds for all the rest.
    """
    images, sizes = np.unique(evidence.image[rows], return_counts=True)
    owner = images.searchsorted(evidence.image[rows])
    whole = np.bincount(owner, evidence.audit[rows] > 0) < sizes / 2
    rate = np.where(whole, np.maximum(whole.sum() / max(len(whole), 1), _PLENTY / sizes), 1)
    kept = rows.copy()
    kept[rows] = np.random.default_rng(0).random(len(owner)) < rate[owner]
    return kept


def _known_groups(evidence: Evidence, model: ModelRecord) -> NDArray:
    """What would have been known of each row, had it been labelled by group only."""
    group = np.append(np.take(model.groups, model.scoring.group_of), NO_LABEL)[evidence.truth]
    return np.where(evidence.within != NO_LABEL, evidence.within, group)


def _or_inherited(own: Thresholds, inherited: Thresholds | None) -> Thresholds:
    if inherited is None:
        return own
    ours, theirs = own.by_detector[OUTLINED], inherited.by_detector[OUTLINED]
    if ours.share or ours.examples >= theirs.examples or not _serves(theirs.goal, ours.goal):
        return own
    return inherited.model_copy(update={"by_detector": own.by_detector | {OUTLINED: theirs}})


def _serves(kept: Goal, asked: Goal) -> bool:
    """Thresholds that keep one limit on errors keep any looser one."""
    if kept.max_error and asked.max_error and kept.max_error <= asked.max_error:
        kept = kept.model_copy(update={"max_error": asked.max_error})
    return kept == asked
