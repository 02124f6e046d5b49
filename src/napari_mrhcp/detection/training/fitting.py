"""Training a network from the calling process: reading its data, and starting the child."""

from collections.abc import Callable, Sequence
from pathlib import Path

from napari_mrhcp.core import worker
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.detection.config import DetectorConfig, Epoch
from napari_mrhcp.detection.training.dataset import AnnotatedArea, read_patches

_MIN_TILE = 192
_TRAINING_SIDE, _TRAINING_PIXELS = 2048, 300_000_000
_VALIDATION_SIDE, _VALIDATION_PIXELS = 384, 2_000_000


def fit(
    training: Sequence[AnnotatedArea],
    validation: Sequence[AnnotatedArea],
    config: DetectorConfig,
    base: Path | None,
    seconds: float,
    target: Path,
    *,
    seconds_after: float = 0,
    on_epoch: Callable[[Epoch], None] | None = None,
    progress: Progress = silent,
) -> None:
    """Train a network, from `base` or from nothing, and leave its weights at `target`.

    `seconds_after` is the length of a training that is to follow, for the time left that is shown.
    """
    reading = within(progress, 0, 0)
    patches = read_patches(training, config, _TRAINING_SIDE, _TRAINING_PIXELS, reading)
    checks = read_patches(validation, config, _VALIDATION_SIDE, _VALIDATION_PIXELS, reading)
    side = max(_MIN_TILE, 2 * config.overlap)
    worker.run(
        f"{__package__}.loop:train",
        patches, checks, side, config, base, seconds, seconds_after, target,
        progress=progress, message="Training the detector", on_event=on_epoch,
    )  # fmt: skip
