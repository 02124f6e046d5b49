"""Cutting training tiles from annotated pixels, with random zooms, flips and colours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.detection.config import PADDING
from napari_mrhcp.detection.tiling import clipped

UNKNOWN = -1
"""The class of an object that has none: it teaches only where objects are."""
MASK_GRID = 14
MASK_MARGIN = 0.2
"""A mask is taught at a grid of points over its box, widened by this share on each side."""
GRID = (np.arange(MASK_GRID) + 0.5) / MASK_GRID * (1 + 2 * MASK_MARGIN) - MASK_MARGIN
_SLIVER = 3
_MAX_ZOOM = 1.25
_OVERHANG = 12


@dataclass(frozen=True, eq=False)
class TrainingPatch:
    """Pixels that have been read for training or validation, and the objects in them."""

    pixels: NDArray[np.uint8]
    """At the network's scale. The rest is in the image's own pixels."""
    box: Box
    outlines: Sequence[Outline]
    classes: Sequence[int]
    rough: Sequence[bool]
    """Which outlines say only that an object is there, and not what shape it has."""
    known: NDArray[np.bool_] | None = None
    """The pixels in which nothing is left unoutlined, unless that is all of them."""
    regions: RegionSet | None = None
    """Those in which every object that is centred there has an outline."""

    @cached_property
    def boxes(self) -> NDArray[np.int64]:
        return np.array([outline.box for outline in self.outlines], np.int64).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class TrainingTile:
    """One tile, and a row for each object in it."""

    pixels: NDArray[np.uint8]
    boxes: NDArray[np.float32]
    """Top, left, bottom and right, as shares of the tile's side."""
    masks: NDArray[np.bool_]
    classes: NDArray[np.int64]
    rough: NDArray[np.bool_]
    known: NDArray[np.bool_]


def random_tiles(
    patches: Sequence[TrainingPatch], side: int, rng: np.random.Generator
) -> Iterator[TrainingTile]:
    """Endless random tiles. Half lie anywhere and half at an object, since those may be rare."""
    areas = np.array(
        [p.pixels[..., 0].size if p.known is None else p.known.sum() for p in patches], float
    )
    counts = np.array([len(patch.outlines) for patch in patches], float)
    while True:
        at_object = rng.random() < 0.5
        weights = counts if at_object else areas
        patch = patches[rng.choice(len(patches), p=weights / weights.sum())]
        focus = patch.boxes[rng.integers(len(patch.boxes))] if at_object else patch.box
        yield _flipped(_cut(patch, rng.uniform(focus[:2], focus[2:]), side, rng), rng)


def _cut(patch: TrainingPatch, near: NDArray, side: int, rng: np.random.Generator) -> TrainingTile:
    corner, shape = np.array(patch.box[:2]), np.array(patch.pixels.shape[:2])
    scale = shape / (patch.box[2:] - corner)
    zoom = _MAX_ZOOM ** (rng.uniform(-1, 1) + rng.uniform(-0.3, 0.3, 2))
    size = np.round(side * zoom).astype(int)
    start = (near - corner) * scale - size * rng.uniform(0.1, 0.9, 2)
    start = start.clip(0, (shape - size + rng.integers(_OVERHANG, size=2)).clip(0)).astype(int)
    window = np.s_[start[0] : start[0] + size[0], start[1] : start[1] + size[1]]
    seen = patch.pixels[window]
    canvas, known = np.full((*size, 3), PADDING, np.uint8), np.ones(size, bool)
    canvas[: seen.shape[0], : seen.shape[1]] = _recoloured(seen, rng)
    if patch.known is not None:
        known[: seen.shape[0], : seen.shape[1]] = patch.known[window]
    pixels = np.asarray(Image.fromarray(canvas).resize((side, side), Image.Resampling.BILINEAR))

    origin, span = corner + start / scale, size / scale
    low, high = origin.round(), np.minimum(origin + span, patch.box[2:]).round()
    visible = np.hstack([np.maximum(patch.boxes[:, :2], low), np.minimum(patch.boxes[:, 2:], high)])
    boxes, masks, rows = [], [], []
    for row in np.flatnonzero((visible[:, 2:] > visible[:, :2]).all(axis=1)).tolist():
        outline = patch.outlines[row]
        part = clipped(outline, tuple(visible[row].astype(int).tolist()))
        if part is None or (part is not outline and (part.mask.shape * scale).min() < _SLIVER):
            continue
        boxes.append(part.box)
        masks.append(_sampled(outline, part))
        rows.append(row)
    shares = (np.reshape(boxes, (-1, 2, 2)) - origin) / span
    return TrainingTile(
        pixels,
        shares.reshape(-1, 4).astype(np.float32),
        np.array(masks, bool).reshape(-1, MASK_GRID, MASK_GRID),
        np.array([patch.classes[row] for row in rows], np.int64),
        np.array([patch.rough[row] for row in rows], bool),
        np.asarray(Image.fromarray(known).resize((side, side))),
    )


def _sampled(outline: Outline, part: Outline) -> NDArray[np.bool_]:
    """The outline's mask at the grid of points around its visible part."""
    top, left, bottom, right = part.box
    rim = ceil(MASK_MARGIN * max(part.mask.shape))
    mask = outline.window(top - rim, left - rim, bottom + rim, right + rim)
    rows, columns = ((rim + GRID * length).astype(int) for length in part.mask.shape)
    return mask[rows][:, columns]


def _recoloured(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """As another stain or lamp might show it. Grey stays grey."""
    tinted = (pixels[::8, ::8, 0] != pixels[::8, ::8, 1]).any()
    gain = rng.uniform(0.8, 1.2) + tinted * rng.uniform(-0.05, 0.05, 3)
    offset = rng.uniform(-20, 20) + tinted * rng.uniform(-8, 8, 3)
    table = ((np.arange(256) - 128) * gain[:, None] + 128 + offset[:, None]).clip(0, 255)
    return np.asarray(Image.fromarray(pixels).point(table.astype(int).ravel().tolist()))


def _flipped(tile: TrainingTile, rng: np.random.Generator) -> TrainingTile:
    pixels, known, boxes, masks = tile.pixels, tile.known, tile.boxes, tile.masks
    for axis in np.flatnonzero(rng.random(2) < 0.5).tolist():
        pixels, known, masks = np.flip(pixels, axis), np.flip(known, axis), np.flip(masks, axis + 1)
        boxes[:, [axis, axis + 2]] = 1 - boxes[:, [axis + 2, axis]]
    if rng.random() < 0.5:
        pixels, known = pixels.swapaxes(0, 1), known.T
        masks, boxes = masks.swapaxes(1, 2), boxes[:, [1, 0, 3, 2]]
    return replace(tile, pixels=pixels, known=known, boxes=boxes, masks=masks)
