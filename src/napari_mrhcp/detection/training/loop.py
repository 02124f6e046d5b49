"""The training loop, which runs by the clock. Runs in the child."""

import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_mrhcp.core.worker import emit, report
from napari_mrhcp.detection import network
from napari_mrhcp.detection.card import Card, Epoch
from napari_mrhcp.detection.decoding import find_objects
from napari_mrhcp.detection.training.lessons import Patch, lessons
from napari_mrhcp.detection.training.loss import Loss
from napari_mrhcp.detection.training.optimiser import Optimiser
from napari_mrhcp.detection.training.quality import FLOOR, Quality, assess
from napari_mrhcp.features.device import device, has_bfloat16

_BATCH_PIXELS = 8 * 192**2
_WARM_UP_STEPS = 30
_FULL_PACE_SHARE = 0.3
"""The learning rates hold for this share of the time, and then fall to 0."""
_EPOCHS, _EPOCH_SECONDS = 10, (5, 30)


def train(
    patches: Sequence[Patch],
    checks: Sequence[Patch],
    side: int,
    card: Card,
    base: Path | None,
    seconds: float,
    target: Path,
) -> None:
    """Train on tiles of `side` for `seconds`. Each `Epoch` is saved to `target`, and emitted.

    If the card has a curve, this goes on from its last point.
    """
    where = device()
    last = card.curve[-1] if card.curve else None
    spent, steps = (last.seconds, last.steps) if last else (0.0, 0)
    total = spent + seconds
    torch.manual_seed(steps)
    source, its_card = network.load(base) if base else (None, card)
    card = card.but(trained_on=sorted({*(card.trained_on or ()), *(its_card.trained_on or ())}))
    model = network.build(len(card.classes), source).to(where, memory_format=torch.channels_last)
    halved = has_bfloat16(where)
    loss, optimiser = Loss(model), Optimiser(model, torch.bfloat16 if halved else torch.float32)
    stream = lessons(patches, side, np.random.default_rng(steps))
    batch_size = max(4, _BATCH_PIXELS // side**2) * (1 if where.type == "cpu" else 2)

    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]

    first_step, started = steps, time.monotonic() - spent
    while spent < total:
        losses, until = [], min(total, spent + float(np.clip(total / _EPOCHS, *_EPOCH_SECONDS)))
        model.train()
        while spent < until:
            report(f"Training the detector: {_clock(total - spent)} left", spent / total)
            for norm in norms:  # their averages must keep up while the weights change fast
                norm.momentum = max(0.03, 8 / (steps + 8))
            batch = list(islice(stream, batch_size))
            pixels = torch.from_numpy(np.stack([lesson.pixels for lesson in batch])).to(where)
            with torch.autocast(where.type, torch.bfloat16, enabled=halved):
                raw = model(network.as_input(pixels))
            value = loss(raw, batch)
            value.backward()
            losses.append(value.item())
            steps += 1
            rising = (steps - first_step) / _WARM_UP_STEPS
            optimiser.step(card.pace * min(1, rising, (1 - spent / total) / (1 - _FULL_PACE_SHARE)))
            spent = time.monotonic() - started
        quality = _check(model, checks, where)
        epoch = Epoch(
            seconds=spent,
            seconds_left=max(0, total - spent),
            steps=steps,
            loss=float(np.nan_to_num(losses).mean()),
            map50=quality.map50,
        )
        card = card.but(curve=(*card.curve, epoch), confidence=quality.confidence)
        network.save(model, card, target)
        emit(epoch)


@torch.no_grad()
def _check(model: Any, checks: Sequence[Patch], where: torch.device) -> Quality:
    exported = network.Exported(model.eval())

    def forward(pixels: NDArray[np.uint8]) -> list[NDArray]:
        return [output.cpu().numpy() for output in exported(torch.from_numpy(pixels).to(where))]

    return assess((find_objects(forward, FLOOR, p.pixels, p.box), p.outlines) for p in checks)


def _clock(seconds: float) -> str:
    return "{}:{:02d}".format(*divmod(round(seconds), 60))
