"""Model versions: listing them, going back, and passing one to another project."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import decisions, records
from napari_mrhcp.workflow.learning import forecasting
from napari_mrhcp.workflow.learning.loop import Learnt, adopt
from napari_mrhcp.workflow.learning.state import (
    OUTLINED,
    ModelRecord,
    Version,
    current_state,
    refuse_if_frozen,
    usable_model,
)
from napari_mrhcp.workflow.learning.study import Study
from napari_mrhcp.workflow.outputs import remember_inputs, writing
from napari_mrhcp.workflow.workspace import Workspace

MAX_MODEL_BYTES = 2 << 30
_MANIFEST = "mrhcp-model.json"


class ModelInfo(NamedTuple):
    """A model version, and whether it is in use and still fits the classes."""

    number: int
    time: str
    recipe: str
    labels: int
    in_use: bool
    fits: bool

    def __str__(self) -> str:
        return f"Model {self.number}: {counted(self.labels, 'label')}, {self.recipe}"


class _Manifest(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")
    format: int = 2
    taxonomy: Taxonomy
    record: ModelRecord


def models(project: Workspace) -> list[ModelInfo]:
    """Every model version, oldest first."""
    in_use, taxonomy = records.in_use(project.db, "model"), project.taxonomy
    found = []
    for number, time, body in records.every(project.db, "model"):
        record = ModelRecord.model_validate_json(body)
        recipe = (
            record.spec.recipe + ", thorough" * record.thorough + ", round" * bool(record.encoding)
        )
        fits = record.fits(taxonomy)
        found.append(ModelInfo(number, time, recipe, record.examples, number == in_use, fits))
    return found


def use_model(project: Workspace, number: int, *, progress: Progress = silent) -> Learnt:
    """Go back to a model, calibrated on today's labels.

    Parameters
    ----------
    number : int
        Its version, as `models` gives it.
    """
    refuse_if_frozen(project)
    return _use(Study(project, progress), usable_model(project, number))


def export_model(project: Workspace, target: str | Path, number: int | None = None) -> None:
    """Write a model with its classes and its forecast as one zip file. It holds no image.

    Parameters
    ----------
    target : str or Path
    number : int, optional
        Its version. Default: the one that predicts in new images.
    """
    state = current_state(project)
    model = usable_model(project, number or (state.forecaster and state.forecaster.number))
    forecast = state.record.forecast
    if model != state.forecaster and not model.record.encoding:
        state, goal = (
            state._replace(forecaster=model),
            model.record.goal(project.settings, state.taxonomy),
        )
        forecast = forecasting.forecast(
            project, forecasting.calibration_set(project, state, silent), state, goal
        )
    # What it knows of this project's detectors would be taken for the colleague's.
    objectness, outlined = (
        {n: each for n, each in by_detector.items() if n == OUTLINED}
        for by_detector in (model.record.objectness, forecast.by_detector)
    )
    kept = (
        forecast.but(by_detector=outlined, worst=None)
        if outlined and not model.record.encoding
        else None
    )
    record = model.record.but(objectness=objectness, inherited=kept)
    manifest = _Manifest(taxonomy=project.taxonomy, record=record)
    with (
        writing(project, target) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, manifest.model_dump_json())
        for path in sorted(project.version_folder("model", record.folder).iterdir()):
            archive.write(path, path.name)


def import_model(project: Workspace, source: str | Path, *, progress: Progress = silent) -> Learnt:
    """Take a colleague's model into use. A project with no labels gains the model's classes.

    Parameters
    ----------
    source : str or Path
        A file from `export_model`.
    """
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
        try:
            Model.load(folder)
        except MrhcpError as error:
            raise MrhcpError(error.problem, path=source) from error
    remember_inputs(project, [source])
    record = _translated(manifest, taxonomy).but(
        folder=folder.name, last_decision=decisions.last(project.db)
    )
    with project.entry(f"Import the model {Path(source).name}", undoable=False) as entry:
        records.set_taxonomy(entry, taxonomy)
        version = Version(records.add(project.db, "model", record.model_dump_json()), record)
    unset = (project.settings.max_error, project.settings.coverage) == (None, None)
    goal = record.inherited and record.inherited.by_detector[OUTLINED].goal
    settings = (
        goal.model_dump(include={"max_error", "confidence", "coverage", "method", "bins"})
        if goal
        else {}
    )
    return _use(Study(project, progress, **(settings if unset else {})), version)


def _use(study: Study, model: Version) -> Learnt:
    study.use(model, None if model.record.encoding else model)
    return adopt(study)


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
    return record.but(**renamed)
