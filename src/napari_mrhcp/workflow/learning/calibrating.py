"""Choosing thresholds from the fair labels."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal import calibration as conformal
from napari_mrhcp.conformal.adjustment import adjustment_for
from napari_mrhcp.conformal.calibration import Calibration, Goal
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import decisions, history, records
from napari_mrhcp.store.records import Settings
from napari_mrhcp.workflow.learning import guard
from napari_mrhcp.workflow.learning.evidence import Evidence, allowed_columns, gather
from napari_mrhcp.workflow.learning.versions import (
    OUTLINED,
    CalibrationRecord,
    Guard,
    ModelRecord,
    Thresholds,
    Version,
    calibrated,
    usable_model,
)
from napari_mrhcp.workflow.workspace import Workspace

_GROWTH = 0.01
"""Recalibration follows decisions once they add this share to the evidence."""
_ROOM_FOR_ANY = 10
"""With labels enough to allow this many errors, it is not their number that falls short."""
_ROOM_FOR_ERRORS = 50
"""With labels enough to allow this many errors, it is the model that falls short."""
_FEWEST_FOR_A_CLASS = 10
_PLENTY = 100
"""The objects of one image are alike, so more of its labels than this add little."""


def calibrate(
    project: Workspace,
    *,
    max_error: float | None = None,
    coverage: float | None = None,
    method: str | None = None,
    bins: int | None = None,
    progress: Progress = silent,
) -> str:
    """Choose new thresholds, and say what changed. The goal is remembered for later ones."""
    refuse_if_frozen(project)
    changes: dict[str, object] = {"method": method, "bins": bins}
    changes = {name: value for name, value in changes.items() if value is not None}
    if max_error is not None or coverage is not None:
        changes |= {"max_error": max_error, "coverage": coverage}
    return adopt(project, usable_model(project), progress, changes)


def keep_up(project: Workspace, progress: Progress = silent) -> str | None:
    """Recalibrate if the evidence has grown, and say what changed.

    Else only the guard is brought up to date, where a stop may have begun or ended. Thresholds
    that stay leave every image's cached counts good.
    """
    current, db = calibrated(project), project.db
    if current is None or project.settings.frozen:
        return None
    record, last_entry = current.record, history.last_entry(db)
    news = max(last_entry - record.last_entry, decisions.last(db) - record.last_decision)
    if (
        news > _GROWTH * record.main.examples
        or (news > 0 and not record.main.share)
        or record.detector != (records.in_use(db, "detector") or OUTLINED)
    ):
        return calibrate(project, progress=progress)
    seen = max(record.last_entry, record.last_checked)
    stopped = record.guard.halted or record.guard.failing
    contradicted = decisions.contradicted_since(db, record.last_decision, seen)
    if not (contradicted or history.reverted_since(db, seen) or (stopped and last_entry > seen)):
        return None
    evidence = gather(project, current.model, progress)
    judged = _judged(
        project, current.model, evidence, record.thresholds, record.main.goal, record.guard
    )
    checked = record.model_copy(update={"guard": judged, "last_checked": last_entry})
    with db.transaction():
        if records.in_use(db, "calibration") == current.number:  # else another program was quicker
            _use(project, checked)
    return None if judged == record.guard else "The audits have been weighed again."


def shortfall(calibration: Calibration) -> str:
    """What it would take for a calibration that accepts nothing to accept something."""
    room = calibration.examples * calibration.goal.level
    if calibration.too_narrow and room > _ROOM_FOR_ANY:
        return (
            "that waits for evidence from more images, as the labelled ones differ much or lack "
            "some classes. Review another, audits first, and it is judged again"
        )
    if room < _ROOM_FOR_ERRORS:
        return (
            f"that waits for evidence, about {calibration.needed:,} more audits or labels in "
            "fully decided images"
        )
    return (
        "even the surest suggestions are wrong too often. Label more images and retrain, "
        "or allow more to be wrong"
    )


def refuse_if_frozen(project: Workspace) -> None:
    if project.settings.frozen:
        raise MrhcpError("The model is frozen, so that the counts stay put. Unfreeze it first.")


def adopt(
    project: Workspace,
    model: Version,
    progress: Progress,
    settings: dict[str, object] | None = None,
) -> str:
    """Calibrate a model, put it in use, and say what changed."""
    db, taxonomy, settings = project.db, project.taxonomy, settings or {}
    goal = goal_of(project.settings.model_copy(update=settings), model.record, taxonomy)
    before = calibrated(project)
    last_entry, last_decision = history.last_entry(db), decisions.last(db)
    evidence = gather(project, model, progress)
    progress("Choosing thresholds", None)
    record = propose(project, model, evidence, goal, before.record.guard if before else Guard())
    record = record.model_copy(update={"last_entry": last_entry, "last_decision": last_decision})
    with db.transaction():
        records.update_settings(db, **settings)
        _use(project, record)
    said = _describe(record, before and before.record)
    if (kept := record.of_detector(OUTLINED).goal.level) < goal.level:
        return f"{said} It keeps the {kept:.0%} limit that it came with until audits allow more."
    return said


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
    """The calibration that a goal would give. Nothing is stored."""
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

    detector = records.in_use(project.db, "detector") or OUTLINED
    suggesting = fit(np.zeros_like(usable), Goal(max_error=goal.level))
    return CalibrationRecord(
        model=model.number,
        thresholds=thresholds,
        suggesting=suggesting,
        guard=_judged(project, model, evidence, thresholds, goal, before),
        detector=detector,
        last_entry=0,
        last_decision=0,
        worst=_worst(evidence, thresholds.by_detector.get(detector, suggesting), detector, known),
    )


def _use(project: Workspace, record: CalibrationRecord) -> None:
    db = project.db
    records.use(db, "model", record.model)
    records.use(db, "calibration", records.add(db, "calibration", record.model_dump_json()))


def _judged(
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


def _worst(
    evidence: Evidence, main: Calibration, detector: int, model: ModelRecord
) -> tuple[int, float] | None:
    rows = (evidence.detector == detector) & evidence.scores.held_out & (evidence.truth >= 0)
    _, wrong = evidence.outcome(main, rows)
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


def _describe(record: CalibrationRecord, before: CalibrationRecord | None) -> str:
    main = max(record.main, record.of_detector(OUTLINED), key=lambda c: bool(c.examples))
    text = (
        f"Model {record.model} is calibrated on {counted(main.examples, 'fairly sampled label')}."
    )
    if not main.share:
        return f"{text} Nothing is auto-accepted: {shortfall(main)}."
    was = f" (before: {before.main.share:.0%})" if before and before.main.examples else ""
    return f"{text} It auto-accepts {main.share:.0%} of them{was}, {main.error:.1%} wrongly."
