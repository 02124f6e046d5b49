"""Planning a detector's training: its scale and tiles from the objects' size, and its material."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.detection.card import MIN_SCALE, PADDING, STRIDE, Card, Epoch
from napari_mrhcp.detection.matching import grouped, neighbours
from napari_mrhcp.detection.tiling import clipped, read_scaled, tiles
from napari_mrhcp.detection.training.lessons import Patch

_TYPICAL_SIDE = 28
"""The median object covers as many of the network's pixels as a square of this side."""
_MAX_EXTENT, _MAX_ENLARGEMENT = 256, 4
_MIN_SIDE = 192
_PATCH_SIDE, _PATCH_PIXELS = 2048, 300_000_000
_CHECK_SIDE, _CHECK_PIXELS = 384, 2_000_000


@dataclass(frozen=True, eq=False)
class Example:
    """A part of an image in which every object is outlined."""

    plane: Callable[[], Plane]
    pixel_size_um: float | None
    box: Box
    regions: RegionSet | None
    """Where the part is no box. It has the objects that are centred in these."""
    outlines: Sequence[Outline]
    classes: Sequence[int]

    def cropped(self, box: Box, rows: Iterable[int] | None = None) -> Self:
        """What lies in a box. `rows` may name the only outlines that can."""
        rows = range(len(self.outlines)) if rows is None else rows
        parts = {row: part for row in rows if (part := clipped(self.outlines[row], box))}
        classes = [self.classes[row] for row in parts]
        return replace(self, box=box, outlines=list(parts.values()), classes=classes)


def plan(examples: Sequence[Example], classes: Sequence[str]) -> Card:
    """The card of a detector for objects like these."""
    known = [example.pixel_size_um for example in examples if example.pixel_size_um]
    pixel_size = float(np.median(known)) if known else None
    sides, extents = _sizes(examples, pixel_size)
    largest = np.percentile(extents, 99)
    scale = min(_TYPICAL_SIDE / np.median(sides), _MAX_EXTENT / largest, _MAX_ENLARGEMENT)
    scale = 1.0 if abs(scale - 1) < 0.1 else max(scale, MIN_SCALE)  # resampling costs sharpness
    overlap = _whole_strides(min(largest * scale, _MAX_EXTENT))
    return Card(
        classes=tuple(classes),
        scale=scale,
        pixel_size_um=pixel_size,
        tile=max(640, 4 * overlap),
        overlap=overlap,
    )


def teach(
    taught: Sequence[Example],
    kept_back: Sequence[Example],
    card: Card,
    base: Path | None,
    seconds: float,
    target: Path,
    on_epoch: Callable[[Epoch], None] | None = None,
    progress: Progress = silent,
) -> None:
    """Train a network, from `base` or from nothing, and leave its weights at `target`."""
    reading = within(progress, 0, 0)
    patches = read_patches(taught, card, _PATCH_SIDE, _PATCH_PIXELS, reading)
    checks = read_patches(kept_back, card, _CHECK_SIDE, _CHECK_PIXELS, reading)
    side = max(_MIN_SIDE, 2 * card.overlap)
    worker.run(
        f"{__package__}.loop:train", patches, checks, side, card, base, seconds, target,
        progress=progress, message="Training the detector", on_event=on_epoch,
    )  # fmt: skip


def _sizes(examples: Sequence[Example], pixel_size_um: float | None) -> NDArray:
    """(2, objects): the root of each one's area and its longer side, in pixels of this size."""
    sizes = []
    for example in examples:
        ratio = (
            example.pixel_size_um / pixel_size_um if example.pixel_size_um and pixel_size_um else 1
        )
        sizes += [(ratio * o.area**0.5, ratio * max(o.mask.shape)) for o in example.outlines]
    return np.transpose(sizes)


def _whole_strides(length: float) -> int:
    return ceil(length / STRIDE) * STRIDE


def read_patches(
    examples: Sequence[Example], card: Card, side: int, pixels: int, progress: Progress
) -> list[Patch]:
    """The examples in pieces of at most `side`; a random choice if they have over `pixels`."""
    pieces, areas = [], []
    for example in examples:
        scale = card.scale_for(example.pixel_size_um)
        boxes = [tile.box for tile in tiles(example.box, scale, side, card.overlap)]
        box_of, rows = neighbours([Outline.of_box(*box) for box in boxes], example.outlines)
        held = {box_of[pairs[0]]: rows[pairs] for pairs in grouped(box_of)}
        pieces += [(example, box, held.get(n, rows[:0])) for n, box in enumerate(boxes)]
        areas += [(box[2] - box[0]) * (box[3] - box[1]) * scale**2 for box in boxes]
    order = np.random.default_rng(0).permutation(len(pieces))
    order = order[np.argsort([not len(pieces[n][2]) for n in order], kind="stable")]
    chosen = np.sort(order[: 1 + np.count_nonzero(np.take(areas, order).cumsum() < pixels)])
    return [
        _patch(example.cropped(box, rows), card)
        for example, box, rows in track([pieces[n] for n in chosen], "Reading images", progress)
    ]


def _patch(example: Example, card: Card) -> Patch:
    scale = card.scale_for(example.pixel_size_um)
    pixels = read_scaled(example.plane(), example.box, scale)
    if example.regions is not None and example.regions.digest:
        pixels = np.where(
            _known(example, example.regions, pixels.shape[:2])[..., None], pixels, np.uint8(PADDING)
        )
    return Patch(pixels, example.box, example.outlines, example.classes)


def _known(example: Example, regions: RegionSet, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The regions and the objects in them. Elsewhere, an object would be taught as background."""
    top, left, bottom, right = example.box
    canvas = Image.new("1", (right - left, bottom - top))
    for outline in example.outlines:
        canvas.paste(1, (outline.left - left, outline.top - top), Image.fromarray(outline.mask))
    return np.asarray(canvas.resize((shape[1], shape[0]))) | regions.mask(example.box, shape)
