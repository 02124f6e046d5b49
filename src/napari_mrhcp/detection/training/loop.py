"""The training loop, which runs by the clock. Runs in the child."""

import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Detection
from napari_mrhcp.core.worker import emit, report
from napari_mrhcp.detection import network
from napari_mrhcp.detection.config import DetectorConfig, Epoch
from napari_mrhcp.detection.decoding import find_objects
from napari_mrhcp.detection.joining import join_pieces
from napari_mrhcp.detection.training.augmentation import TrainingPatch, random_tiles
from napari_mrhcp.detection.training.loss import loss
from napari_mrhcp.detection.training.optimiser import Optimiser
from napari_mrhcp.detection.training.quality import FLOOR, Quality, assess, centred_in
from napari_mrhcp.features.device import device, has_bfloat16

_BATCH_PIXELS = 8 * 192**2
_WARM_UP_STEPS = 30
_FULL_RATE_SHARE = 0.3
"""The learning rates hold for this share of the time, and then fall to 0."""
_EPOCHS, _EPOCH_SECONDS = 10, (5, 30)


def train(
    patches: Sequence[TrainingPatch],
    checks: Sequence[TrainingPatch],
    side: int,
    config: DetectorConfig,
    base: Path | None,
    seconds: float,
    seconds_after: float,
    target: Path,
) -> None:
    """Train on tiles of `side` for `seconds`. Each `Epoch` is saved to `target`, and emitted.

    If the config has a curve, this goes on from its last point.
    """
    where = device()
    last = config.curve[-1] if config.curve else None
    spent, steps = (last.seconds, last.steps) if last else (0.0, 0)
    total = spent + seconds
    torch.manual_seed(steps)
    source, its_config = network.load(base) if base else (None, config)
    config = config.updated(
        trained_on=sorted({*(config.trained_on or ()), *(its_config.trained_on or ())})
    )
    model = network.build(config, source).to(where, memory_format=torch.channels_last)
    halved = has_bfloat16(where)
    optimiser = Optimiser(model, torch.bfloat16 if halved else torch.float32)
    stream = random_tiles(patches, side, np.random.default_rng(steps))
    batch_size = max(4, _BATCH_PIXELS // side**2) * (1 if where.type == "cpu" else 2)

    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]

    first_step, started = steps, time.monotonic() - spent
    while spent < total:
        losses, until = [], min(total, spent + float(np.clip(total / _EPOCHS, *_EPOCH_SECONDS)))
        model.train()
        while spent < until:
            left = _clock(total - spent + seconds_after)
            report(f"Training the detector: {left} left", 1 - (total - spent) / seconds)
            for norm in norms:  # their averages must keep up while the weights change fast
                norm.momentum = max(0.03, 8 / (steps + 8))
            batch = list(islice(stream, batch_size))
            pixels = torch.from_numpy(np.stack([tile.pixels for tile in batch])).to(where)
            with torch.autocast(where.type, torch.bfloat16, enabled=halved):
                raw = model(network.as_input(pixels))
            value = loss(model.model[-1], raw, batch)
            value.backward()
            losses.append(value.item())
            steps += 1
            rising = (steps - first_step) / _WARM_UP_STEPS
            optimiser.step(
                config.learning_rate_scale
                * min(1, rising, (1 - spent / total) / (1 - _FULL_RATE_SHARE))
            )
            spent = time.monotonic() - started
        quality = _validate(model, config, checks, where) if checks else None
        epoch = Epoch(
            seconds=spent,
            seconds_left=max(0, total - spent) + seconds_after,
            steps=steps,
            loss=float(np.nan_to_num(losses).mean()),
            map50=quality.map50 if quality else None,
        )
        config = config.updated(curve=(*config.curve, epoch))
        network.save(model, config, target)
        emit(epoch)


@torch.no_grad()
def _validate(
    model: Any, config: DetectorConfig, checks: Sequence[TrainingPatch], where: torch.device
) -> Quality:
    exported = network.InferenceNetwork(model.eval())

    def forward(pixels: NDArray[np.uint8]) -> list[NDArray]:
        return [output.cpu().numpy() for output in exported(torch.from_numpy(pixels).to(where))]

    def detect(patch: TrainingPatch) -> list[Detection]:
        found = find_objects(forward, FLOOR, patch.pixels, patch.box, config.refined)
        return centred_in(patch.regions, join_pieces(found, config.overlap_limits))

    return assess((detect(patch), patch.outlines) for patch in checks)


def _clock(seconds: float) -> str:
    return "{}:{:02d}".format(*divmod(round(seconds), 60))
