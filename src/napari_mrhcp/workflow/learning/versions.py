"""What the store records of models and calibrations."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, ConfigDict

from napari_mrhcp.classifier.objectness import Objectness
from napari_mrhcp.conformal.calibration import Calibration
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.scores import Scoring
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.features.spec import FeatureSpec
from napari_mrhcp.store import records
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.classifier.model import Model

OUTLINED = 0
"""In place of a detector's number: instances that no detector of ours found."""


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
    by_detector: dict[int, Calibration]
    """A detector's mistakes are its own, so its detections get thresholds of their own."""
    within: Calibration
    """For instances whose group is known."""
    support: tuple[int, ...]
    """The calibration examples of each of the model's classes."""


class ModelRecord(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
    folder: str
    labels: tuple[int, ...]
    """The class of each column of the scores, and last "not an object" if it was learnt."""
    groups: tuple[int, ...]
    spec: FeatureSpec
    scoring: Scoring
    alphas: tuple[float, float] | None
    by_regions: bool
    vouches_for: tuple[str, ...] | None = None
    """With too few subjects or images to hold one out: the only ones that it knows its error on."""
    objectness: dict[int, Objectness] = {}
    """By detector, where "not an object" was learnt."""
    thorough: bool
    examples: int
    last_decision: int
    inherited: Thresholds | None = None
    """A colleague's thresholds, which serve until this project has evidence of its own."""

    def fits(self, taxonomy: Taxonomy) -> bool:
        grouping = zip(self.labels, self.scoring.group_of, strict=True)
        known = {label: self.groups[group] for label, group in grouping if label != NOT_OBJECT}
        return known == {entry.id: entry.group for entry in taxonomy.classes}


class Trial(BaseModel):
    """How the fair sample from an unfamiliar image would have fared."""

    signature: tuple[float, ...]
    accepted: int
    wrong: int


class Guard(BaseModel):
    trials: tuple[Trial, ...] = ()
    failing: dict[int, str] = {}
    """By image, why its audits stop auto-acceptance there."""
    halted: str = ""
    """Why the latest audits stop it everywhere."""


class CalibrationRecord(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
    model: int
    thresholds: Thresholds
    suggesting: Calibration
    """Accepts nothing: for the detections of a detector with no fair labels yet."""
    guard: Guard
    detector: int
    last_entry: int
    last_decision: int
    """This and the last say what the thresholds have seen."""
    last_checked: int = 0
    """The last history entry that the guard has seen, if that is a later one."""
    worst: tuple[int, float] | None = None
    """The class whose fair labels are most often accepted under another name, and that share."""

    @property
    def fingerprint(self) -> str:
        """Equal for calibrations that give every instance the same set and status."""
        deciding = self.model_dump_json(include={"model", "thresholds", "guard", "detector"})
        return hashlib.sha256(deciding.encode()).hexdigest()

    def of_detector(self, detector: int) -> Calibration:
        return self.thresholds.by_detector.get(detector, self.suggesting)

    @property
    def main(self) -> Calibration:
        """The one that the next detections will get."""
        return self.of_detector(self.detector)


class Version(NamedTuple):
    number: int
    record: ModelRecord


class Calibrated(NamedTuple):
    """The model in use, with its calibration."""

    model: Version
    number: int
    record: CalibrationRecord


def model_version(project: Workspace, number: int | None = None) -> Version | None:
    """The numbered model, or the one in use."""
    number = number or records.in_use(project.db, "model")
    body = records.get(project.db, "model", number)
    return Version(number, _model_record(body)) if number and body else None


def calibrated(project: Workspace) -> Calibrated | None:
    """None if there is no model, or if the taxonomy has outgrown it."""
    number = records.in_use(project.db, "calibration")
    body = records.get(project.db, "calibration", number)
    if not (number and body):
        return None
    record = _calibration_record(body)
    model = model_version(project, record.model)
    fits = model and model.record.fits(project.taxonomy)
    return Calibrated(model, number, record) if model and fits else None


def usable_model(project: Workspace, number: int | None = None) -> Version:
    """Like `model_version`, but says what to do if there is none that fits."""
    model = model_version(project, number)
    if model is None:
        problem = f"has no model {number}" if number else "has no model yet. Train one first"
        raise MrhcpError(f"{project.folder}: the project {problem}.")
    if not model.record.fits(project.taxonomy):
        raise MrhcpError(f"Model {model.number} no longer fits the taxonomy. Train a new one.")
    return model


def load_model(project: Workspace, model: Version) -> "Model":
    return _load(project.version_folder("model", model.record.folder))


@lru_cache(maxsize=2)
def _load(folder: Path) -> "Model":
    from napari_mrhcp.classifier.model import Model

    return Model.load(folder)


_model_record = lru_cache(maxsize=8)(ModelRecord.model_validate_json)
_calibration_record = lru_cache(maxsize=8)(CalibrationRecord.model_validate_json)
