"""What a detector is trained to minimise. Runs in the child.

It is ultralytics' loss with two changes. The strongest class logit alone says "object", and the
softmax of all says which class: so an object with no class still teaches, and an ambiguous one is
found as surely as any. And masks are compared only around their own boxes, which is far quicker.
"""

import napari_mrhcp.detection.offline  # noqa: F401  # isort: skip

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from ultralytics.utils import DEFAULT_CFG
from ultralytics.utils.loss import v8DetectionLoss

from napari_mrhcp.detection.lessons import GRID, UNKNOWN, Lesson

_MASK_GAIN, _CLASS_GAIN, _OBJECT_GAIN = 4.0, 0.5, 2.0


class Loss:
    def __init__(self, model: Any) -> None:
        model.args = DEFAULT_CFG
        self._boxes = v8DetectionLoss(model)
        self._boxes.nc = self._boxes.assigner.num_classes = 1

    def __call__(self, raw: dict[str, Any], batch: Sequence[Lesson]) -> torch.Tensor:
        def joined(parts: Sequence[np.ndarray]) -> torch.Tensor:
            return torch.from_numpy(np.concatenate(parts)).to(self._boxes.device)

        counts = [len(lesson.classes) for lesson in batch]
        tile_of = joined([np.full(count, tile, np.float32) for tile, count in enumerate(counts)])
        boxes = joined([lesson.boxes[:, [1, 0, 3, 2]] for lesson in batch])
        centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        logits = raw["scores"].float()
        (positive, slot, *_), parts, _ = self._boxes.get_assigned_targets_and_loss(
            raw | {"scores": logits.amax(dim=1, keepdim=True), "boxes": raw["boxes"].float()},
            {"batch_idx": tile_of, "cls": 0 * tile_of, "bboxes": torch.cat([centres, sizes], 1)},
        )
        loss = parts[0] + _OBJECT_GAIN * parts[1] + parts[2]
        tile, anchor = positive.nonzero(as_tuple=True)
        if not len(tile):
            return loss
        row = joined([np.cumsum([0, *counts])])[tile] + slot[tile, anchor]

        classes = joined([lesson.classes for lesson in batch])[row]
        class_loss = functional.cross_entropy(
            logits[tile, :, anchor], classes, ignore_index=UNKNOWN, reduction="none"
        )
        prototypes = torch.cat(
            [
                _around(own, part)
                for own, part in zip(raw["proto"].float(), boxes.split(counts), strict=True)
            ]
        )
        coefficients = raw["mask_coefficient"][tile, :, anchor].float()
        mask_loss = functional.binary_cross_entropy_with_logits(
            (coefficients[:, None] @ prototypes.index_select(0, row))[:, 0],
            joined([lesson.masks for lesson in batch]).flatten(1)[row].float(),
        )
        return loss + _CLASS_GAIN * class_loss.mean() + _MASK_GAIN * mask_loss


def _around(prototypes: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """(boxes, prototypes, points): one tile's prototypes at the grid of points around each box."""
    grid = boxes.new_tensor(GRID)
    offsets = torch.cartesian_prod(grid, grid).flip(1)
    points = boxes[:, None, :2] + offsets * (boxes[:, None, 2:] - boxes[:, None, :2])
    sampled = functional.grid_sample(
        prototypes[None], 2 * points[None] - 1, padding_mode="border", align_corners=False
    )
    return sampled[0].transpose(0, 1)
