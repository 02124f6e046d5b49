"""Training and running the thorough option's networks. This module runs in the child only."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from napari_mrhcp.classifier.finetuned import MESSAGE
from napari_mrhcp.core import worker
from napari_mrhcp.features import network
from napari_mrhcp.features.device import device, has_bfloat16


class _Schedule(NamedTuple):
    batch: int
    epochs: int


_ON_CPU, _ON_GPU = _Schedule(64, 8), _Schedule(256, 32)
_RATE = 2e-3
_MOST_STEPS = 1500
_FEWEST_STEPS = 20
_JITTER = 0.15


class Classifier(nn.Module):
    """The trunk, which is also shown the mask, and a linear layer on its last stage."""

    def __init__(self, trunk: nn.Module, classes: int) -> None:
        super().__init__()
        self.trunk = trunk
        first = trunk.conv1.weight.data
        trunk.conv1.weight = nn.Parameter(torch.cat([first, torch.zeros_like(first[:, :1])], 1))
        self.head = nn.Linear(2 * trunk.feature_info.channels()[-1], classes)

    def forward(self, colours: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        seen = torch.cat([network.as_photograph(colours), 2 * masks], dim=1)
        stage = self.trunk(seen.contiguous(memory_format=torch.channels_last))[-1]
        return self.head(torch.cat([stage.mean((2, 3)), network.over_mask(stage, masks)], dim=1))

    def numbers(self) -> list[torch.Tensor]:
        return [value for value in self.state_dict().values() if value.is_floating_point()]


def train(
    name: str, classes: int, views: NDArray, targets: NDArray, training_rows: list[NDArray]
) -> NDArray[np.float16]:
    """(networks, parameters): a network for each mask of rows to learn from."""
    where = device()
    size, epochs = _ON_CPU if where.type == "cpu" else _ON_GPU
    pixels, truth = torch.from_numpy(views).to(where), torch.from_numpy(targets).long().to(where)
    found = []
    for done, own in enumerate(training_rows):
        torch.manual_seed(done)
        model = Classifier(network.pretrained(name), classes)
        model.to(where, memory_format=torch.channels_last).train()
        rows = torch.from_numpy(np.flatnonzero(own)).to(where)
        steps = int(np.clip(epochs * len(rows) // size, _FEWEST_STEPS, _MOST_STEPS))
        order = torch.cat(
            [rows[torch.randperm(len(rows))] for _ in range(steps * size // len(rows) + 1)]
        )
        optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.15)
        for step, batch in enumerate(order.split(size)[:steps]):
            worker.report(MESSAGE, (done + step / steps) / len(training_rows))
            augmented = _augmented(*network.unpack(pixels[batch]))
            with torch.autocast(where.type, torch.bfloat16, enabled=has_bfloat16(where)):
                logits = model(*augmented).float()
            optimiser.zero_grad()
            functional.cross_entropy(logits, truth[batch]).backward()
            optimiser.step()
            schedule.step()
        found.append(torch.cat([value.flatten() for value in model.numbers()]).half().cpu().numpy())
    return np.stack(found)


@torch.no_grad()
def predict(
    name: str, classes: int, views: NDArray, weights: NDArray, fold_weights: NDArray
) -> NDArray[np.float32]:
    """(n, classes): the networks' weighted logits for the views and their mirror images."""
    where = device()
    model = Classifier(network.trunk(name), classes)
    model.to(where, memory_format=torch.channels_last).eval()
    logits = np.zeros((len(views), classes), np.float32)
    for flat, share in zip(torch.from_numpy(weights), fold_weights.T, strict=True):
        numbers = model.numbers()
        for value, stored in zip(numbers, flat.split([v.numel() for v in numbers]), strict=True):
            value.copy_(stored.view(value.shape))
        rows = np.flatnonzero(share)
        for start in range(0, len(rows), _ON_CPU.batch):
            batch = rows[start : start + _ON_CPU.batch]
            colours, masks = network.unpack(torch.from_numpy(views[batch]).to(where))
            both = model(colours, masks) + model(colours.flip(3), masks.flip(3))
            logits[batch] += share[batch, None] * both.cpu().numpy() / 2
    return logits


def _augmented(colours: torch.Tensor, masks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Turned, mirrored, nudged and restained at random. Sizes stay, since classes go by them."""

    def noise(*shape: int) -> torch.Tensor:
        return 2 * torch.rand(len(colours), *shape, device=colours.device) - 1

    angle, mirror = np.pi * noise(), noise(2, 1).sign()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
    both = torch.cat([colours, masks], dim=1)
    grid = functional.affine_grid(
        torch.cat([turn * mirror, 0.04 * noise(2, 1)], dim=2), list(both.shape), align_corners=False
    )
    both = functional.grid_sample(both, grid, padding_mode="reflection", align_corners=False)
    mean = both[:, :3].mean((2, 3), keepdim=True)
    contrast, level = (
        1 + _JITTER * (size * noise(1, 1, 1) + noise(3, 1, 1) / 2) for size in (2, 1)
    )
    return (both[:, :3] - mean) * contrast + mean * level, both[:, 3:]
