"""Calibrating a model and putting it in use, when asked or as the labels grow."""

from napari_mrhcp.conformal.calibration import Calibration
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import decisions, history, records
from napari_mrhcp.workflow.learning.evidence import gather
from napari_mrhcp.workflow.learning.thresholds import goal_of, judged, propose, worst_class
from napari_mrhcp.workflow.learning.versions import (
    OUTLINED,
    CalibrationRecord,
    Guard,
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
    guard = judged(
        project, current.model, evidence, record.thresholds, record.main.goal, record.guard
    )
    checked = record.model_copy(update={"guard": guard, "last_checked": last_entry})
    with db.transaction():
        if records.in_use(db, "calibration") == current.number:  # else another program was quicker
            _use(project, checked)
    return None if guard == record.guard else "The audits have been weighed again."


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
    seen = {"last_entry": last_entry, "last_decision": last_decision}
    record = record.model_copy(update=seen | {"worst": worst_class(evidence, record, model.record)})
    with db.transaction():
        records.update_settings(db, **settings)
        _use(project, record)
    said = _describe(record, before and before.record)
    if (kept := record.of_detector(OUTLINED).goal.level) < goal.level:
        return f"{said} It keeps the {kept:.0%} limit that it came with until audits allow more."
    return said


def _use(project: Workspace, record: CalibrationRecord) -> None:
    db = project.db
    records.use(db, "model", record.model)
    records.use(db, "calibration", records.add(db, "calibration", record.model_dump_json()))


def _describe(record: CalibrationRecord, before: CalibrationRecord | None) -> str:
    main = max(record.main, record.of_detector(OUTLINED), key=lambda c: bool(c.examples))
    text = (
        f"Model {record.model} is calibrated on {counted(main.examples, 'fairly sampled label')}."
    )
    if not main.share:
        return f"{text} Nothing is auto-accepted: {shortfall(main)}."
    was = f" (before: {before.main.share:.0%})" if before and before.main.examples else ""
    return f"{text} It auto-accepts {main.share:.0%} of them{was}, {main.error:.1%} wrongly."
