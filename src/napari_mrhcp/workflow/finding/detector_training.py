"""Training the project's own detector."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.detection.config import OWN_SUFFIX, DetectorConfig, Epoch
from napari_mrhcp.workflow.finding.detectors import (
    DetectorVersion,
    add_detector,
    checked,
    detector,
    prepared,
    runnable,
)
from napari_mrhcp.workflow.finding.probing import use_detector
from napari_mrhcp.workflow.learning.loop import train
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.detector import Detector
    from napari_mrhcp.detection.training.quality import Quality
    from napari_mrhcp.workflow.finding.detector_dataset import Areas, TrainingSplit

SCRATCH = "scratch"
DEFAULT_MINUTES = 10.0
_FINE_TUNING_RATE = 0.5
_SHORTEST = 0.1
_REFIT_SHARE = 0.3
"""The last share of the time, in which a detector that was judged good learns from everything."""


class TrainedDetector(NamedTuple):
    """The result of training a detector."""

    version: DetectorVersion
    start: str
    """What it started from, in words."""
    quality: "Quality"
    """On what was kept back, before it learnt from that too."""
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
        return "\n".join(
            [*lines, "It learnt from that too, and is now in use." if self.in_use else refusal]
        )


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
    """Train a detector, and use it if it is better than the one in use.

    It learns from the complete images, the checked windows, and the outlines that were drawn or
    mended. A part of those is kept back to judge it, and it learns from that part last.

    Its classes are the project's groups. A point or a poor outline teaches that an object is there,
    but not its shape. The part that is kept back is a quarter of the subjects, else of the images,
    else a strip of each image. The new detector is better if it finds something, and its mAP50 plus
    mAP50-95 there is higher. Those figures are too good if `base` was trained elsewhere on these
    images. The learning rate follows the clock, so any budget ends in a finished network.

    Parameters
    ----------
    minutes : float, optional
        The time budget, 10 by default.
    base : str or Path, optional
        Weights to start from, or "scratch". By default they are the detector in use if this
        program trained it, else the published YOLO11n-seg, else (offline) none.
    resume : bool
        Go on with a training that was stopped, for `minutes` or for the time that it had left.
    force : bool
        Use the new detector even if it is no better.
    on_epoch : callable, optional
        Called with each point of the training curve.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    TrainedDetector
    """
    from napari_mrhcp.detection.training.dataset import plan
    from napari_mrhcp.detection.training.fitting import fit
    from napari_mrhcp.workflow.finding.detector_dataset import training_split

    if minutes is not None and not 0 < minutes < math.inf:
        raise MrhcpError(f"Training needs more than 0 minutes, not {minutes}.")
    old, (judged, final) = detector(project), _drafts(project)
    stopped = stopped_training(project) if resume else None
    if resume and not stopped:
        raise MrhcpError("there is no stopped training to resume.", path=project.folder)
    split = training_split(project, old.record.trained_on if old else (), within(progress, 0, 0))
    old = old and old.without(image.key for image, _ in split.validation)
    training, validation, withheld = ([area for _, area in part] for part in split[1:4])
    weights: Path | None
    if stopped:
        if stopped.classes != split.classes:
            raise MrhcpError("The groups have changed since this training began. Start it anew.")
        weights, start, config = judged, "from where it had stopped", stopped
        spent, seconds = stopped.curve[-1].seconds, stopped.curve[-1].seconds_left
    else:
        weights, start = _base(base, old)
        config = plan(training, split.classes)
        config = config.updated(learning_rate_scale=_FINE_TUNING_RATE if weights else 1)
        spent, seconds = 0, 60 * DEFAULT_MINUTES
        judged.unlink(missing_ok=True)
        final.unlink(missing_ok=True)
    seconds = 60 * minutes if minutes else seconds
    later = seconds if final.exists() else min(seconds, _REFIT_SHARE * (spent + seconds))
    if seconds > later:
        fit(
            training, validation, _learning(config, split.training), weights, seconds - later,
            judged, seconds_after=later, on_epoch=on_epoch, progress=within(progress, 0, 0.63),
        )  # fmt: skip

    quality, previous = _compare(project, judged, old, split, within(progress, 0.63, 0.63))
    better = force or (quality.recall > 0 and (not previous or quality.fitness > previous.fitness))
    if better:
        latest = final if final.exists() else judged
        config = DetectorConfig.of(latest).updated(confidence=quality.confidence)
        config = _learning(config, [*split.training, *split.validation, *split.withheld])
        if later or latest == judged:
            fit(
                training + validation + withheld, [], config, latest, max(later, _SHORTEST), final,
                on_epoch=on_epoch, progress=within(progress, 0.63, 0.9),
            )  # fmt: skip
        new = add_detector(project, final, {}, within(progress, 0.9, 0.9), held_out=judged)
        use_detector(project, new.weights, progress=within(progress, 0.9, 0.93))
        _learn_its_mistakes(project, within(progress, 0.93, 1))
    else:
        new = add_detector(project, judged, {"confidence": quality.confidence}, silent)
    final.unlink(missing_ok=True)
    judged.unlink(missing_ok=True)
    return TrainedDetector(new, start, quality, previous, better)


def stopped_training(project: Workspace) -> DetectorConfig | None:
    """Look for a training that was stopped and can be resumed.

    Returns
    -------
    DetectorConfig or None
        Its settings, with its curve so far.
    """
    drafts = [draft for draft in _drafts(project) if draft.exists()]
    return DetectorConfig.of(drafts[-1]) if drafts else None


def _learning(config: DetectorConfig, areas: "Areas") -> DetectorConfig:
    return config.updated(trained_on=sorted({image.key for image, _ in areas}))


def _learn_its_mistakes(project: Workspace, progress: Progress) -> None:
    """Retrain the classifier, which learns "not an object" from the new probes.

    A model that a quick one could not replace only has new thresholds.
    """
    current = current_state(project).model
    if current and not project.settings.frozen:
        model = current.record
        if not (model.thorough or model.inherited):
            train(project, progress=progress)


def _drafts(project: Workspace) -> tuple[Path, Path]:
    """The checkpoints before and after the judging."""
    cache = project.folder / "cache"
    return cache / f"training{OWN_SUFFIX}", cache / f"training-on-all{OWN_SUFFIX}"


def _base(base: str | Path | None, old: DetectorVersion | None) -> tuple[Path | None, str]:
    from napari_mrhcp.detection.training import pretrained

    if base == SCRATCH:
        return None, "from scratch"
    if base is None and old and old.record.config.trained_here:
        return old.weights, f"from detector {old.number}"
    if base is None or (base == pretrained.NAME and not Path(base).exists()):
        if published := pretrained.fetch():
            return published, f"from {pretrained.NAME}"
        return None, f"from scratch, since {pretrained.NAME} could not be downloaded"
    return checked(Path(base)), f"from {Path(base).name}"


def _compare(
    project: Workspace,
    new: Path,
    old: DetectorVersion | None,
    split: "TrainingSplit",
    progress: Progress,
) -> tuple["Quality", "Quality | None"]:
    """The new weights at their best confidence, and the old detector at its own."""
    from napari_mrhcp.detection.training.quality import FLOOR, assess, centred_in

    def quality_of(network: "Detector", confidence: float | None) -> "Quality":
        keen = replace(network, config=network.config.updated(confidence=FLOOR))
        pairs = (
            (centred_in(area.regions, keen.detect(area.plane(), area.box, progress)), area.outlines)
            for _, area in split.validation
        )
        return assess(pairs, confidence, by_location=split.by_location)

    quality = quality_of(prepared(project, new, progress), None)
    if not old:
        return quality, None
    try:
        return quality, quality_of(runnable(project, old, progress), old.record.config.confidence)
    except Cancelled:
        raise
    except MrhcpError:  # its file is lost, or it is for a quite different pixel size
        return quality, None
