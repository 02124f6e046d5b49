"""Model versions: listing them, going back, freezing, and passing one to another project."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.store import decisions, records
from napari_mrhcp.workflow.learning.calibrating import adopt, keep_up, refuse_if_frozen
from napari_mrhcp.workflow.learning.training import TooFewLabels, retraining_due, train
from napari_mrhcp.workflow.learning.versions import (
    OUTLINED,
    CalibrationRecord,
    ModelRecord,
    Version,
    usable_model,
)
from napari_mrhcp.workflow.outputs import remember_inputs, writing
from napari_mrhcp.workflow.workspace import Workspace

MAX_MODEL_BYTES = 2 << 30
_MANIFEST = "mrhcp-model.json"


class ModelInfo(NamedTuple):
    number: int
    time: str
    recipe: str
    labels: int
    in_use: bool
    fits: bool


class _Manifest(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")
    format: int = 1
    taxonomy: Taxonomy
    record: ModelRecord


def models(project: Workspace) -> list[ModelInfo]:
    in_use, taxonomy = records.in_use(project.db, "model"), project.taxonomy
    found = []
    for number, time, body in records.every(project.db, "model"):
        record = ModelRecord.model_validate_json(body)
        recipe = record.spec.recipe + (", thorough" if record.thorough else "")
        fits = record.fits(taxonomy)
        found.append(ModelInfo(number, time, recipe, record.examples, number == in_use, fits))
    return found


def use_model(project: Workspace, number: int, *, progress: Progress = silent) -> str:
    """Go back to a model, calibrated on today's labels."""
    refuse_if_frozen(project)
    return adopt(project, usable_model(project, number), progress)


def freeze(project: Workspace, frozen: bool = True) -> None:
    """Keep the model and its thresholds as they are, so that only decisions change the counts."""
    if frozen:
        usable_model(project)
    records.update_settings(project.db, frozen=frozen)


def set_audit_rate(project: Workspace, rate: float) -> None:
    """Change the share of each image's instances that are drawn for audit."""
    if not 0 < rate <= 1:
        raise MrhcpError(f"The audit rate must be above 0 and at most 1, not {rate:g}.")
    records.update_settings(project.db, audit_rate=rate)


def learn(project: Workspace, *, progress: Progress = silent) -> str | None:
    """Retrain or recalibrate if either is due, and say what changed."""
    project.back_up()
    if retraining_due(project):
        with suppress(TooFewLabels):
            return train(project, progress=progress)
    return keep_up(project, progress)


def export_model(project: Workspace, target: str | Path, number: int | None = None) -> None:
    """Write a model with its classes and thresholds as one zip file. It holds no image."""
    model = usable_model(project, number)
    latest = records.latest_calibration(project.db, model.number)
    # What it knows of this project's detectors would be taken for the colleague's.
    objectness = {n: each for n, each in model.record.objectness.items() if n == OUTLINED}
    record = model.record.model_copy(update={"objectness": objectness})
    if body := records.get(project.db, "calibration", latest):
        thresholds = CalibrationRecord.model_validate_json(body).thresholds
        outlined = {OUTLINED: thresholds.by_detector[OUTLINED]}
        inherited = thresholds.model_copy(update={"by_detector": outlined})
        record = record.model_copy(update={"inherited": inherited})
    manifest = _Manifest(taxonomy=project.taxonomy, record=record)
    with (
        writing(project, target) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, manifest.model_dump_json())
        for path in sorted(project.version_folder("model", record.folder).iterdir()):
            archive.write(path, path.name)


def import_model(project: Workspace, source: str | Path, *, progress: Progress = silent) -> str:
    """Take a colleague's model into use. A project with no labels gains the model's classes."""
    from napari_mrhcp.classifier.model import Model
    from napari_mrhcp.formats.reading import reading

    refuse_if_frozen(project)
    with (
        project.new_version("model") as folder,
        reading(Path(source), "a model"),
        zipfile.ZipFile(source) as archive,
    ):
        if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
            raise MrhcpError(f"a model may unpack to at most {MAX_MODEL_BYTES >> 30} GB.")
        manifest = _Manifest.model_validate_json(archive.read(_MANIFEST))
        taxonomy = _adopted(project, manifest.taxonomy)
        archive.extractall(folder, set(archive.namelist()) - {_MANIFEST})
        Model.load(folder)
    remember_inputs(project, [source])
    record = _translated(manifest, taxonomy).model_copy(
        update={"folder": folder.name, "last_decision": decisions.last(project.db)}
    )
    with project.entry(f"Import the model {Path(source).name}", undoable=False) as entry:
        records.set_taxonomy(entry, taxonomy)
        version = Version(records.add(project.db, "model", record.model_dump_json()), record)
    unset = (project.settings.max_error, project.settings.coverage) == (None, None)
    goal = record.inherited and record.inherited.by_detector[OUTLINED].goal
    settings = goal.model_dump(include={"max_error", "coverage", "method", "bins"}) if goal else {}
    return adopt(project, version, progress, settings if unset else {})


def _adopted(project: Workspace, theirs: Taxonomy) -> Taxonomy:
    """The project's taxonomy if it has the model's classes, or theirs in place of an unused one."""

    def shape(taxonomy: Taxonomy) -> set[frozenset[int | None]]:
        names = ([taxonomy.name(c) for c in taxonomy.allowed(g.id)] for g in taxonomy.groups)
        return {frozenset(map(ours.find, members)) for members in names}

    ours = project.taxonomy
    if shape(ours) == shape(theirs):
        return ours
    if decisions.last(project.db):
        names = ", ".join(entry.name for entry in theirs.classes)
        raise MrhcpError(f"its classes or groups are not this project's. It has: {names}.")
    fresh = Taxonomy(next_id=ours.next_id)
    for entry in theirs.classes:
        fresh = fresh.add(entry.name, theirs.name(entry.group))
        new = fresh.label(entry.name)
        fresh = (
            fresh.recolor(new, entry.color).protect(new, entry.protected).set_risk(new, entry.risk)
        )
    return fresh


def _translated(manifest: _Manifest, ours: Taxonomy) -> ModelRecord:
    """The record with this project's ids for its classes and groups."""
    ids = {NOT_OBJECT: NOT_OBJECT}
    for entry in manifest.taxonomy.classes:
        ids[entry.id] = ours.label(entry.name)
        ids[entry.group] = ours.get(ids[entry.id]).group
    record = manifest.record
    renamed = {
        name: tuple(ids[old] for old in getattr(record, name)) for name in ("labels", "groups")
    }
    return record.model_copy(update=renamed)
