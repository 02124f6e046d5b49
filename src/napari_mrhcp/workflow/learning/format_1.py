"""Taking over the thresholds, audits and frozen labels of a project from format 1."""

import json
import math

import numpy as np

from napari_mrhcp.conformal.acceptance import FEWEST_FORECAST_UNITS, Flag
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL
from napari_mrhcp.store import decisions, records
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.learning import audits, measuring
from napari_mrhcp.workflow.learning.state import (
    OUTLINED,
    AuditSample,
    CalibrationRecord,
    Forecast,
    LearningState,
    ModelRecord,
    load_model,
    pack,
    state_under,
    store_record,
)
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.learning.training import table_of
from napari_mrhcp.workflow.workspace import Workspace

_AUDIT_RATE = 0.1


def converted(project: Workspace) -> LearningState | None:
    """The state that the calibration record in use means, if that is of format 1."""
    db = project.db
    number = records.in_use(db, "calibration")
    if not (body := records.get(db, "calibration", number)) or body.startswith('{"format"'):
        return None
    old, settings = json.loads(body), project.settings
    forecast = Forecast.model_validate(old["thresholds"])
    record = CalibrationRecord(model=old["model"], forecaster=old["model"], forecast=forecast)
    record = record.but(last_of_format_1=decisions.last(db))
    if settings.frozen:
        record = record.but(frozen_as=number, format_1=number, refuted=old["guard"]["halted"])
    else:
        model = json.loads(records.get(db, "model", old["model"]) or "")
        enough = rests_on_enough(project, ModelRecord.model_validate(model))
        record = (
            record if enough and not old["guard"]["halted"] else record.but(forecast=Forecast())
        )
    state = LearningState(project.taxonomy, None, record, None, None)
    parts = list(measuring.read_parts(project, project.images()))
    table = table_of(parts, state)
    samples = _samples(table, settings.audit_rate or _AUDIT_RATE, settings.frozen)
    claimed = table.stored["accepted"]  # what would have been accepted when the answer was given
    checked = (table.stored["reason"] == Reason.AUDIT) | (table.audit & table.skipped)
    checked &= (claimed != NO_LABEL) & (table.given != CANNOT_TELL)
    audited = int(checked.sum()), int((checked & (claimed != table.given)).sum())
    return state_under(project, number, record.but(samples=samples, audited=audited))


def adopt(project: Workspace, state: LearningState) -> None:
    """Put a `converted` state in the place of the record that it came from."""
    db = project.db
    with db.transaction():
        if records.in_use(db, "calibration") == state.number:
            if project.settings.audit_rate == _AUDIT_RATE:  # stored even where it was not chosen
                records.update_settings(db, audit_rate=None)
            store_record(project, state.record)


def rests_on_enough(project: Workspace, model: ModelRecord) -> bool:
    """Whether a model of format 1 learnt from enough images for its thresholds to be a forecast."""
    header = project.version_folder("model", model.folder) / "model.json"
    folds = (
        json.loads(header.read_bytes()).get("ensemble", {}).get("folds")
        if header.exists()
        else None
    )
    return not folds or (
        folds["level"] == "unit" and len(folds["fold_of"]) >= FEWEST_FORECAST_UNITS
    )


def as_frozen(project: Workspace, table: InstanceTable) -> InstanceTable:
    """One image's table under the stop rules that were in force when it was frozen."""
    old = json.loads(records.get(project.db, "calibration", table.state.record.format_1) or "")
    table = InstanceTable(
        table.images, table.stored, table.state.but(refuted=""), table.predictions
    )
    if _was_stopped(project, old, table):
        table.flags[:] = Flag.UNFAMILIAR_IMAGE
    support = table.allowed(table.within) @ old["thresholds"]["support"]
    level = table.state.record.forecast.within.goal.level  # type: ignore[union-attr]
    table.flags[(table.within != 0) & (support < 1 / level)] = Flag.RARE_CLASS
    return table


def _was_stopped(project: Workspace, old: dict, table: InstanceTable) -> bool:
    from napari_mrhcp.classifier.guard import measure_traits

    assert table.version
    guard, image, by_detector = old["guard"], table.image, table.state.record.forecast.by_detector
    finders = set(table.stored["detector"][table.stored["label"] == 0].tolist())
    accepting = any(by_detector[n].accepted for n in finders & by_detector.keys())
    outdated = finders - {OUTLINED, old["detector"]} and not accepting
    if guard["halted"] or str(image.id) in guard["failing"] or outdated:
        return True
    model, part = load_model(project, table.version), measuring.read_part(project, image)
    features = measuring.features_of(project, model.spec, [measuring.with_first_outlines(part)])
    known = json.loads(records.get(project.db, "model", table.model) or "")["vouches_for"]
    if model.why_unfamiliar(features) == [""] and (known is None or image.unit in known):
        return False
    medians = np.median(measure_traits(features, model.guard.scaler), axis=0)
    signature = medians / (model.guard.high - model.guard.low)
    alike = [each for each in guard["trials"] if math.dist(each["signature"], signature) <= 1]
    accepted, wrong = (sum(each[name] for each in alike) for name in ("accepted", "wrong"))
    return (wrong + 1) / (accepted + 1) > by_detector[OUTLINED].goal.level


def _samples(table: InstanceTable, rate: float, everywhere: bool) -> tuple[AuditSample, ...]:
    """Audits went image by image. The images where all were answered are one sample."""
    stored, image = table.stored, table.stored["image"]
    imported = np.isin(stored["reason"], [Reason.IMPORTED, Reason.IMPORTED_PICKED]) & table.settled
    members = table.inside & ~imported & (stored["origin"] != Origin.DRAWN)
    waiting = members & (stored["rank"] < rate) & ~table.settled & ~table.skipped
    begun = np.isin(image, image[stored["reason"] == Reason.AUDIT])
    done = begun & ~np.isin(image, image[waiting])
    empty = AuditSample(members="", images="", salt=0, splits=audits.count_splits(table.taxonomy))
    samples = tuple(
        empty.but(members=pack(stored["first_outline"][rows]), images=pack(image[rows]), rate=rate)
        for rows in (members & done, members & ~done & (begun | everywhere))
        if rows.any()
    )
    table.follow(table.state.but(samples=samples))
    return audits.with_runs(table)
