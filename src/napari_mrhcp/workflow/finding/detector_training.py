"""Training the project's own detector."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.detection.card import OWN_SUFFIX, Card, Epoch
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.finding.detectors import (
    DetectorVersion,
    add_detector,
    checked,
    detector,
    runnable,
)
from napari_mrhcp.workflow.finding.found import centred_in_region
from napari_mrhcp.workflow.finding.probing import use_detector
from napari_mrhcp.workflow.learning.training import train
from napari_mrhcp.workflow.learning.versions import calibrated
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.training.course import Example
    from napari_mrhcp.detection.training.quality import Quality

SCRATCH = "scratch"
DEFAULT_MINUTES = 10.0
_FINE_TUNING_PACE = 0.5


class TrainedDetector(NamedTuple):
    version: DetectorVersion
    start: str
    """What it started from, in words."""
    quality: "Quality"
    previous: "Quality | None"
    """That of the detector that was in use, on the same images."""
    in_use: bool

    def __str__(self) -> str:
        lines = [
            f"Trained detector {self.version.number} {self.start}.",
            f"On what was kept back: {self.quality}.",
        ]
        if self.previous:
            lines.append(f"The one before: {self.previous}.")
        refusal = (
            "The one before stays." if self.previous else "It finds nothing yet: train longer."
        )
        return "\n".join([*lines, "It is now in use." if self.in_use else refusal])


def train_detector(
    project: Workspace,
    minutes: float | None = None,
    base: str | Path | None = None,
    *,
    resume: bool = False,
    force: bool = False,
    on_epoch: Callable[[Epoch], None] | None = None,
    progress: Progress = silent,
) -> TrainedDetector:
    """Train a detector on the complete images, and use it if it beats the last, or with `force`.

    `base` is a weights file or "scratch". By default it is the detector in use if that was trained
    by this program, else the published YOLO11n-seg, else (offline) nothing. `resume` goes on with
    a training that was stopped, for `minutes` or else for the time that it had left.
    """
    from napari_mrhcp.detection.training import course
    from napari_mrhcp.workflow.finding.detector_examples import gather

    if minutes is not None and not 0 < minutes < math.inf:
        raise MrhcpError(f"Training needs more than 0 minutes, not {minutes}.")
    old, draft = detector(project), _draft(project)
    stopped = stopped_training(project) if resume else None
    if resume and not stopped:
        raise MrhcpError(f"{project.folder}: there is no stopped training to resume.")
    material = gather(project, old.record.trained_on if old else (), within(progress, 0, 0))
    taught, kept_back = ([example for _, example in side] for side in material[1:])
    weights: Path | None
    if stopped:
        if stopped.classes != material.classes:
            raise MrhcpError("The groups have changed since this training began. Start it anew.")
        weights, start, card = draft, "from where it had stopped", stopped
        seconds = 60 * minutes if minutes else stopped.curve[-1].seconds_left
    else:
        weights, start = _base(base, old)
        card = course.plan(taught, material.classes).but(pace=_FINE_TUNING_PACE if weights else 1)
        seconds = 60 * (minutes or DEFAULT_MINUTES)
    card = card.but(trained_on=[image.key for image, _ in material.taught])
    learning = within(progress, 0, 0.9)
    course.teach(taught, kept_back, card, weights, seconds, draft, on_epoch, learning)

    new = add_detector(project, draft, {}, within(progress, 0.9, 0.9))
    quality, previous = _compare(project, new, old, material.kept_back, within(progress, 0.9, 0.9))
    better = force or (quality.recall > 0 and (not previous or quality.merit > previous.merit))
    if better:
        use_detector(project, new.weights, progress=within(progress, 0.9, 0.93))
        _learn_its_mistakes(project, within(progress, 0.93, 1))
    draft.unlink(missing_ok=True)
    return TrainedDetector(new, start, quality, previous, better)


def stopped_training(project: Workspace) -> Card | None:
    """The card, with its curve so far, of a training that was stopped and can be resumed."""
    return Card.of(_draft(project)) if _draft(project).exists() else None


def _learn_its_mistakes(project: Workspace, progress: Progress) -> None:
    """Retrain the classifier, which learns "not an object" from the new probes.

    A model that a quick one could not replace only has new thresholds.
    """
    current = calibrated(project)
    if current and not project.settings.frozen:
        model = current.model.record
        if not (model.thorough or model.inherited):
            train(project, progress=progress)


def _draft(project: Workspace) -> Path:
    return project.folder / "cache" / f"training{OWN_SUFFIX}"


def _base(base: str | Path | None, old: DetectorVersion | None) -> tuple[Path | None, str]:
    from napari_mrhcp.detection.training import pretrained

    if base == SCRATCH:
        return None, "from scratch"
    if base is None and old and old.record.card.trained_on is not None:
        return old.weights, f"from detector {old.number}"
    if base is None or (base == pretrained.NAME and not Path(base).exists()):
        if published := pretrained.fetch():
            return published, f"from {pretrained.NAME}"
        return None, f"from scratch, since {pretrained.NAME} could not be downloaded"
    return checked(Path(base)), f"from {Path(base).name}"


def _compare(
    project: Workspace,
    new: DetectorVersion,
    old: DetectorVersion | None,
    examples: Sequence[tuple[Image, "Example"]],
    progress: Progress,
) -> tuple["Quality", "Quality | None"]:
    from napari_mrhcp.detection.training.quality import FLOOR, assess

    def quality_of(version: DetectorVersion) -> "Quality":
        card = version.record.card
        keen = replace(runnable(project, version, progress), card=card.but(confidence=FLOOR))
        pairs = (
            (centred_in_region(image, keen.detect(e.plane(), e.box, progress)), e.outlines)
            for image, e in examples
        )
        return assess(pairs, card.confidence)

    quality = quality_of(new)
    try:
        return quality, old and quality_of(old)
    except Cancelled:
        raise
    except MrhcpError:  # its file is lost, or it is for a quite different pixel size
        return quality, None
