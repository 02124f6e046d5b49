"""What a detector is trained to minimise. Runs in the child.

It is YOLO's task-aligned loss (Feng et al. 2021), changed for crowded objects:

- Only anchors that lie on an object's mask answer for it. Most of a slanting object's box is
  background or a neighbour, and anchors there yield pieces.
- The confidence is trained towards the IoU of the mask as well as of the box.
- The strongest class logit alone says "object", and the softmax of all says which class. So an
  object with no class still teaches, and an ambiguous one is found as surely as any.
- Background is taught only where all objects are known, and a rough outline teaches no shape.
- Masks are compared only around their own boxes, which is far quicker.
"""

import napari_mrhcp.core.offline  # noqa: F401  # isort: skip

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss
from ultralytics.utils.tal import make_anchors

from napari_mrhcp.detection.training.augmentation import (
    GRID,
    MASK_GRID,
    MASK_MARGIN,
    UNKNOWN,
    TrainingTile,
)

_BOX_GAIN, _SIDE_GAIN, _CLASS_GAIN, _MASK_GAIN = 7.5, 1.5, 0.5, 6.0
_ANCHORS_EACH = 8
_SCORE_POWER, _IOU_POWER = 0.5, 6.0
_ROUGH_IOU = 0.6
"""What an anchor on a rough outline is taken to achieve."""
_TINY = 1e-9


def loss(head: Any, raw: dict[str, Any], batch: Sequence[TrainingTile]) -> torch.Tensor:
    """The loss of a batch, given the training outputs of a YOLO `Segment` head."""
    logits = raw["scores"].float()
    objectness = logits.amax(dim=1)
    target = torch.zeros_like(objectness)
    counts = [len(tile.classes) for tile in batch]

    def joined(parts: Sequence[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(parts)).to(logits.device)

    # Positions are (x, y), as shares of the tile's side.
    side = len(batch[0].pixels)
    centres, strides = make_anchors([level.float() for level in raw["feats"]], head.stride)
    centres, strides = centres * strides / side, strides / side
    columns, rows = (centres * side).long().T
    known = joined([each.known[None] for each in batch])[:, rows, columns]
    if not sum(counts):
        return _object_loss(objectness, target, known)
    rough = joined([each.rough for each in batch])[:, None]
    tile = joined([np.full((count, 1), row) for row, count in enumerate(counts)])
    boxes = joined([each.boxes[:, [1, 0, 3, 2]] for each in batch])
    masks = joined([each.masks for each in batch]).flatten(1)
    sides = raw["boxes"].float()
    with torch.no_grad():
        found = _boxes(centres, head.dfl(sides).mT * strides)
        anchor, own = _assigned(tile, boxes, masks, centres, found, objectness)

    # From here on, as (objects, their anchors, ...).
    sides, origins, steps = sides[tile, :, anchor], centres[anchor], strides[anchor]
    found, true = _boxes(origins, head.dfl(sides.mT).mT * steps), boxes[:, None]
    prototypes = _around(raw["proto"].float(), tile[:, 0], boxes)
    drawn = raw["mask_coefficient"][tile, :, anchor].float() @ prototypes.mT
    with torch.no_grad():
        iou = (_box_iou(found, true) + _mask_iou(drawn > 0, found, masks, boxes)) / 2
        iou = own * torch.where(rough, _ROUGH_IOU, iou)
        fit = _alignment(objectness[tile, anchor], iou)
        weight = fit / (fit.amax(1, keepdim=True) + _TINY) * iou.amax(1, keepdim=True)
        target.index_put_((tile, anchor), weight, accumulate=True)
    reach = torch.cat([origins - true[..., :2], true[..., 2:] - origins], dim=2) / steps
    box_loss = _BOX_GAIN * complete_box_iou_loss(found * side, true.expand_as(found) * side)
    box_loss = box_loss + _SIDE_GAIN * _side_loss(sides, reach)
    class_loss = functional.cross_entropy(
        logits[tile, :, anchor].mT,
        joined([each.classes for each in batch])[:, None].expand_as(anchor),
        ignore_index=UNKNOWN,
        reduction="none",
    )
    mask_loss = functional.binary_cross_entropy_with_logits(
        drawn, masks[:, None].expand_as(drawn).float(), reduction="none"
    ).mean(dim=2)
    located = (~rough * weight * box_loss).sum() + _object_loss(objectness, target, known)
    described = (own * (_CLASS_GAIN * class_loss + ~rough * _MASK_GAIN * mask_loss)).sum()
    return located / weight.sum().clamp(min=1) + described / own.sum().clamp(min=1)


def _object_loss(logits: torch.Tensor, target: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, target.clamp(max=1), (known | (target > 0)).float(), reduction="sum"
    )


def _assigned(
    tile: torch.Tensor,
    boxes: torch.Tensor,
    masks: torch.Tensor,
    centres: torch.Tensor,
    found: torch.Tensor,
    objectness: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """(objects, anchors each): the anchors that fit each object best, and which answer for it."""
    shares = (centres - boxes[:, None, :2]) / (boxes[:, None, 2:] - boxes[:, None, :2])
    cells = ((shares + MASK_MARGIN) / (1 + 2 * MASK_MARGIN) * MASK_GRID).clamp(0, MASK_GRID - 1)
    on = masks.gather(1, cells[..., 1].long() * MASK_GRID + cells[..., 0].long())
    on &= (shares - 0.5).abs().amax(dim=2) < 0.5
    nearest = torch.cdist((boxes[:, :2] + boxes[:, 2:]) / 2, centres).argmin(dim=1)
    on[torch.arange(len(on)), nearest] |= ~on.any(dim=1)  # it may lie between the anchors
    row, anchor = on.nonzero(as_tuple=True)
    at = tile[row, 0], anchor
    iou = _box_iou(found[at], boxes[row]) + _TINY
    # An anchor on two objects answers for the one that its box fits best.
    best = iou.new_zeros(objectness.numel())
    flat = at[0] * len(centres) + anchor
    wins = iou == best.scatter_reduce(0, flat, iou, "amax")[flat]
    fits = iou.new_zeros(on.shape)
    fits[row, anchor] = wins * (_alignment(objectness[at], iou) + 1e-30)
    fit, anchor = fits.topk(_ANCHORS_EACH, dim=1)
    return anchor, fit > 0


def _alignment(objectness: torch.Tensor, iou: torch.Tensor) -> torch.Tensor:
    return objectness.sigmoid() ** _SCORE_POWER * iou**_IOU_POWER


def _boxes(centres: torch.Tensor, reach: torch.Tensor) -> torch.Tensor:
    return torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1)


def _box_iou(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Of the boxes at the same places in two arrays."""
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    both = sum((box[..., 2:] - box[..., :2]).clamp(min=0).prod(-1) for box in (a, b))
    return shared / (both - shared + _TINY)


def _mask_iou(
    drawn: torch.Tensor, found: torch.Tensor, masks: torch.Tensor, boxes: torch.Tensor
) -> torch.Tensor:
    """Of each anchor's mask, cut by the box that it found, at the grid around the true box."""
    points = _grid(boxes)[:, None]
    inside = (found[..., :2, None] <= points) & (points <= found[..., 2:, None])
    drawn = drawn & (inside[..., 1, :, None] & inside[..., 0, None, :]).flatten(2)
    return (drawn & masks[:, None]).sum(dim=2) / ((drawn | masks[:, None]).sum(dim=2) + _TINY)


def _side_loss(sides: torch.Tensor, reach: torch.Tensor) -> torch.Tensor:
    """The distribution focal loss (Li et al. 2020) of the distances to a box's four sides."""
    bins = torch.arange(sides.shape[2] // 4, device=sides.device)
    wanted = (1 - (reach.clamp(0, len(bins) - 1)[..., None] - bins).abs()).clamp(min=0)
    return -(wanted * sides.unflatten(2, (4, -1)).log_softmax(dim=3)).sum(dim=3).mean(dim=2)


def _grid(boxes: torch.Tensor) -> torch.Tensor:
    """(boxes, 2, points): the x and the y at which each one's mask is compared."""
    return boxes[:, :2, None] + boxes.new_tensor(GRID) * (boxes[:, 2:] - boxes[:, :2])[..., None]


def _around(prototypes: torch.Tensor, tile_of: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """(boxes, points, prototypes): the prototypes, interpolated at the grid around each box.

    By indexing, since not every kind of GPU has the gradient of `grid_sample`.
    """
    _, depth, side, _ = prototypes.shape

    positions = (_grid(boxes) * side - 0.5).clamp(0, side - 1.001)
    cells = positions.long()[..., None] + torch.arange(2, device=boxes.device)
    weights = 1 - (cells - positions[..., None]).abs()
    # As (boxes, rows, columns, 2, 2).
    across, down = np.s_[:, 0, None, :, None, :], np.s_[:, 1, :, None, :, None]
    index = (tile_of.view(-1, 1, 1, 1, 1) * side + cells[down]) * side + cells[across]
    corners = prototypes.permute(0, 2, 3, 1).reshape(-1, depth).index_select(0, index.flatten())
    mixed = corners.view(-1, 4, depth) * (weights[down] * weights[across]).reshape(-1, 4, 1)
    return mixed.sum(dim=1).view(len(boxes), -1, depth)
