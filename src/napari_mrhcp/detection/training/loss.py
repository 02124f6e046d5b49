"""What a detector is trained to minimise. Runs in the child.

It is ultralytics' loss with two changes. The strongest class logit alone says "object", and the
softmax of all says which class: so an object with no class still teaches, and an ambiguous one is
found as surely as any. And masks are compared only around their own boxes, which is far quicker.
"""

import napari_mrhcp.core.offline  # noqa: F401  # isort: skip

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from ultralytics.utils import DEFAULT_CFG
from ultralytics.utils.loss import v8DetectionLoss

from napari_mrhcp.detection.training.lessons import GRID, UNKNOWN, Lesson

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
        prototypes = _around(raw["proto"].float(), tile_of.long(), boxes)
        coefficients = raw["mask_coefficient"][tile, :, anchor].float()
        mask_loss = functional.binary_cross_entropy_with_logits(
            (prototypes.index_select(0, row) * coefficients[:, None]).sum(dim=2),
            joined([lesson.masks for lesson in batch]).flatten(1)[row].float(),
        )
        return loss + _CLASS_GAIN * class_loss.mean() + _MASK_GAIN * mask_loss


def _around(prototypes: torch.Tensor, tile_of: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """(boxes, points, prototypes): the prototypes, interpolated at the grid around each box.

    By indexing, since not every kind of GPU has the gradient of `grid_sample`.
    """
    _, depth, side, _ = prototypes.shape
    shares = boxes[:, :2, None] + boxes.new_tensor(GRID) * (boxes[:, 2:] - boxes[:, :2])[..., None]
    positions = (shares * side - 0.5).clamp(0, side - 1.001)
    cells = positions.long()[..., None] + torch.arange(2, device=boxes.device)
    weights = 1 - (cells - positions[..., None]).abs()
    # As (boxes, rows, columns, 2, 2).
    across, down = np.s_[:, 0, None, :, None, :], np.s_[:, 1, :, None, :, None]
    index = (tile_of.view(-1, 1, 1, 1, 1) * side + cells[down]) * side + cells[across]
    corners = prototypes.permute(0, 2, 3, 1).reshape(-1, depth).index_select(0, index.flatten())
    mixed = corners.view(-1, 4, depth) * (weights[down] * weights[across]).reshape(-1, 4, 1)
    return mixed.sum(dim=1).view(len(boxes), -1, depth)
