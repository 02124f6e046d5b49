"""What the store records of models, audits and thresholds, and which of those are in use."""

import base64
import hashlib
import zlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, model_validator

from napari_mrhcp.classifier.objectness import Objectness
from napari_mrhcp.conformal.acceptance import FEWEST_FORECAST_EXAMPLES
from napari_mrhcp.conformal.adjustment import adjustment_for
from napari_mrhcp.conformal.calibration import Calibration, Goal
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.predictions import Scoring
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.features.spec import FeatureSpec
from napari_mrhcp.store import records
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.classifier.model import Model

OUTLINED = 0
"""In place of a detector's number: instances that no detector of ours found."""
Ids = str
"""A set of ids as text: see `pack`."""


def pack(ids: ArrayLike) -> Ids:
    """The gaps between the sorted ids, compressed. A million with few gaps take some kilobytes."""
    ordered = np.sort(ids, axis=None)  # np.unique is slower, and holds the GIL all the while
    gaps = np.diff(ordered, prepend=0).astype("<i8")
    gaps = np.concatenate([gaps[:1], gaps[1:][gaps[1:] > 0]])
    return base64.b64encode(zlib.compress(gaps.tobytes())).decode() if len(gaps) else ""


@lru_cache(maxsize=256)
def unpack(ids: Ids) -> NDArray[np.int64]:
    return np.frombuffer(zlib.decompress(base64.b64decode(ids)) if ids else b"", "<i8").cumsum()


def among(values: ArrayLike, ids: Ids) -> NDArray[np.bool_]:
    known = unpack(ids)
    return known.searchsorted(values) < known.searchsorted(values, "right")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Forecast(_Record):
    """Thresholds from other images, for a cross-fitted model."""

    by_detector: dict[int, Calibration] = {}
    """A detector's mistakes are its own, so its detections get thresholds of their own."""
    within: Calibration | None = None
    """For instances whose group is known."""
    worst: tuple[int, float] | None = None
    """The class that is most often accepted under another name, and that share of it."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        def converted(old: dict[str, Any]) -> dict[str, Any]:
            fewest = FEWEST_FORECAST_EXAMPLES if old["goal"]["max_error"] else 0
            rare = [column for column, n in enumerate(stored["support"]) if n < fewest]
            accepted = round(old["share"] * old["examples"])
            counts = {"accepted": accepted, "wrong": round(old["error"] * accepted)}
            return old | counts | {"too_rare": rare + old["blocked_by"]}

        if "support" not in stored:
            return stored
        by_detector = {n: converted(old) for n, old in stored["by_detector"].items()}
        return {
            "by_detector": by_detector,
            "within": converted(stored["within"]) | {"gated": False},
        }


class ModelRecord(_Record):
    """What is known of a model without loading it."""

    folder: str
    labels: tuple[int, ...]
    """The class of each column of its predictions, and last "not an object" if it was learnt."""
    groups: tuple[int, ...]
    spec: FeatureSpec
    scoring: Scoring
    alphas: tuple[float, float] | None = None
    class_shares: tuple[float, ...] | None = None
    by_regions: bool = False
    """Its folds are parts of images, since there were too few subjects or images."""
    objectness: dict[int, Objectness] = {}
    """By detector, where "not an object" was learnt."""
    thorough: bool = False
    encoding: str = ""
    """For a `StudyModel`, it names the preprocessing. A cross-fitted model has none."""
    measurements: tuple[str, ...] = ()
    """The user's own, which a `StudyModel` takes besides its features."""
    examples: int
    last_decision: int
    inherited: Forecast | None = None
    """A colleague's thresholds, which serve until this project has a forecast of its own."""

    @property
    def learns_in_rounds(self) -> bool:
        """Whether a `StudyModel` takes over from it, as in the default recipe."""
        return not self.thorough and self.alphas is None

    def fits(self, taxonomy: Taxonomy) -> bool:
        grouping = zip(self.labels, self.scoring.group_of, strict=True)
        known = {label: self.groups[group] for label, group in grouping if label != NOT_OBJECT}
        return known == {entry.id: entry.group for entry in taxonomy.classes}

    def goal(self, settings: records.Settings, taxonomy: Taxonomy) -> Goal:
        """A reference model follows the paper to the letter, until the user asks for something."""
        asked = settings.model_dump(include={"max_error", "confidence", "coverage"})
        published = settings.method == "mrhcp" and all(v is None for v in asked.values())
        return Goal(
            **asked,
            as_published=self.alphas if published else None,
            method=settings.method,
            bins=settings.bins,
            adjustment=adjustment_for(settings.adjustment, self.labels),
            protected=tuple(self.labels.index(c.id) for c in taxonomy.classes if c.protected),
        )


class AuditSample(_Record):
    """Some undecided instances, of which those whose random key is below `rate` are audits."""

    members: Ids
    """By first outline, so that what is detected anew is no member. Those taught have left."""
    images: Ids
    salt: int
    rate: float = 0.0
    answered: float = 0.0
    """The key at which the unbroken run of answered audits ends."""
    inclusion: float = 0.0
    """The share of the members that are in that run."""
    calibration: int | None = None
    """Its place in the record's `calibrations`."""
    fixed_model: int | None = None
    """Under a stated confidence: the one model that these audits may judge."""
    splits: int = 0
    """How many classes had been split. Another split makes the answers too coarse."""

    def keys(self, ranks: NDArray) -> NDArray[np.float64]:
        """Uniform on [0, 1), and for each salt independent of the others."""
        return ranks * (4099 * self.salt + 1) % 1


class Round(_Record):
    """The questions that were planned last."""

    questions: tuple[int, ...] = ()
    """In order, with the answered audits that would have been asked. Past `size` is a reserve."""
    size: int = 0
    kind: str = ""
    """"varied", "teach", "audit", "last" or "done"; or "" where a plan is due."""
    scope: Ids | None = None
    """The images that the work is kept to."""
    left: int = 0
    """About how many answers it takes to finish."""
    entry: int = 0
    decision: int = 0
    outline: int = 0
    """The last history entry, decision and outline when it was planned."""


class CalibrationRecord(_Record):
    """All that decides which labels are accepted and what is asked, besides the labels."""

    format: int = 2
    model: int | None = None
    """It predicts in `study_images`, where labels rest on audits."""
    forecaster: int | None = None
    """The newest cross-fitted model. It predicts in the other images."""
    study_images: Ids = ""
    forecast: Forecast = Forecast()
    refuted: str = ""
    """Why the audits have ended the forecast."""
    samples: tuple[AuditSample, ...] = ()
    calibrations: tuple[Calibration, ...] = ()
    draws: int = 0
    spent_audits: Ids = ""
    """Wrong audits of a class that was being lost. They train, and go on counting as wrong."""
    asked: Ids = ""
    """The instances that rounds have passed since the model was trained."""
    round: Round = Round()
    audited: tuple[int, int] = (0, 0)
    """The answered audits whose labels would be accepted, and the wrong ones among them."""
    forecast_labels: bool = True
    """Whether any label may rest on the forecast."""
    last_decision: int = 0
    frozen_as: int | None = None
    """While frozen: the number under which the labels are stored."""
    format_1: int | None = None
    """If it was frozen in format 1: the number of that format's record."""
    last_of_format_1: int = 0
    """The last decision made in format 1, where a group was a full answer to a flagged instance."""

    @property
    def whole_samples(self) -> list[int]:
        """The places of those whose audits are all answered."""
        return [index for index, each in enumerate(self.samples) if each.answered >= each.rate]

    @property
    def fingerprint(self) -> str:
        """Equal for records that give every instance the same set and status."""
        apart = {"asked", "round", "audited", "forecast_labels", "last_decision"}
        return hashlib.sha256(self.model_dump_json(exclude=apart).encode()).hexdigest()


class Version(NamedTuple):
    """A model's number and record."""

    number: int
    record: ModelRecord


class LearningState(NamedTuple):
    """Everything besides an image's own data that its `InstanceTable` depends on."""

    taxonomy: Taxonomy
    number: int | None
    record: CalibrationRecord
    model: Version | None
    forecaster: Version | None
    """Each is None if there is none, or if the taxonomy has outgrown it."""

    @property
    def columns(self) -> tuple[int, ...]:
        """The labels that any image's table may have probabilities for."""
        known = [each.record.labels for each in (self.model, self.forecaster) if each]
        return max(known, key=len, default=self.taxonomy.class_ids * bool(self.record.frozen_as))

    def by_forecast(self, image: int) -> bool:
        return bool(self.forecaster) and not among(image, self.record.study_images)

    def model_for(self, image: int) -> Version | None:
        return self.forecaster if self.by_forecast(image) else self.model

    def but(self, **changes: Any) -> "LearningState":
        return self._replace(record=self.record.but(**changes))


def current_state(project: Workspace) -> LearningState:
    number = records.in_use(project.db, "calibration")
    record = _calibration_record(records.get(project.db, "calibration", number) or "{}")
    return state_under(project, number, record)


def state_under(project: Workspace, number: int | None, record: CalibrationRecord) -> LearningState:
    """The state that a calibration record gives, whether or not it is in use."""
    taxonomy = project.taxonomy
    found = (n and model_version(project, n) for n in (record.model, record.forecaster))
    model, forecaster = (m if m and m.record.fits(taxonomy) else None for m in found)
    return LearningState(taxonomy, number, record, model, forecaster)


def store_record(project: Workspace, record: CalibrationRecord) -> None:
    db = project.db
    with db.transaction():
        records.use(db, "model", record.model)
        records.use(db, "calibration", records.add(db, "calibration", record.model_dump_json()))


def model_version(project: Workspace, number: int | None = None) -> Version | None:
    """The numbered model, or the one in use."""
    number = number or records.in_use(project.db, "model")
    body = records.get(project.db, "model", number)
    return Version(number, _model_record(body)) if number and body else None


def usable_model(project: Workspace, number: int | None = None) -> Version:
    """Like `model_version`, but says what to do if there is none that fits."""
    model = model_version(project, number)
    if model is None:
        problem = f"has no model {number}" if number else "has no model yet. Train one first"
        raise MrhcpError(f"the project {problem}.", path=project.folder)
    if not model.record.fits(project.taxonomy):
        raise MrhcpError(f"Model {model.number} no longer fits the taxonomy. Train a new one.")
    return model


def refuse_if_frozen(project: Workspace) -> None:
    if project.settings.frozen:
        raise MrhcpError("The model is frozen, so that the counts stay put. Unfreeze it first.")


def load_model(project: Workspace, model: Version) -> Any:
    return _load(project.version_folder("model", model.record.folder))


@lru_cache(maxsize=3)
def _load(folder: Path) -> "Model":
    from napari_mrhcp.classifier.model import Model

    return Model.load(folder)


_model_record = lru_cache(maxsize=8)(ModelRecord.model_validate_json)
_calibration_record = lru_cache(maxsize=8)(CalibrationRecord.model_validate_json)
