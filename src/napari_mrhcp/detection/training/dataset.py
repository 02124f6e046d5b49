"""A detector's training data: annotated areas, the scale that suits them, and their pixels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import minimum_filter

from napari_mrhcp.core.arrays import grouped
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.detection.config import MIN_SCALE, STRIDE, DetectorConfig
from napari_mrhcp.detection.joining import overlap_limits
from napari_mrhcp.detection.matching import neighbours
from napari_mrhcp.detection.tiling import clipped, read_scaled, tiles
from napari_mrhcp.detection.training.augmentation import TrainingPatch

_TYPICAL_SIDE = 28
"""The median object covers as many of the network's pixels as a square of this side."""
_MAX_EXTENT, _MAX_ENLARGEMENT = 256, 4


@dataclass(frozen=True, eq=False)
class AnnotatedArea:
    """A box of an image in which every object is outlined, or every one in some regions."""

    plane: Callable[[], Plane]
    pixel_size_um: float | None
    box: Box
    regions: RegionSet | None
    """If given, only the objects centred in these are known. The rest of the box is context."""
    outlines: Sequence[Outline]
    classes: Sequence[int]
    rough: Sequence[bool] = ()
    """Which outlines say only that an object is there. If it is empty, none does."""

    def is_rough(self, row: int) -> bool:
        return bool(len(self.rough) and self.rough[row])

    @property
    def exact(self) -> list[Outline]:
        return [outline for row, outline in enumerate(self.outlines) if not self.is_rough(row)]

    def cropped(self, box: Box, rows: Iterable[int] | None = None) -> Self:
        """What lies in a box. `rows` may name the only outlines that can."""
        rows = range(len(self.outlines)) if rows is None else rows
        parts = {row: part for row in rows if (part := clipped(self.outlines[row], box))}
        classes, rough = [self.classes[row] for row in parts], list(map(self.is_rough, parts))
        return replace(self, box=box, outlines=list(parts.values()), classes=classes, rough=rough)


def plan(areas: Sequence[AnnotatedArea], classes: Sequence[str]) -> DetectorConfig:
    """The settings of a detector for objects like these."""
    known = [area.pixel_size_um for area in areas if area.pixel_size_um]
    pixel_size = float(np.median(known)) if known else None
    sides, extents = _sizes(areas, pixel_size)
    largest = np.percentile(extents, 99)
    scale = min(_TYPICAL_SIDE / np.median(sides), _MAX_EXTENT / largest, _MAX_ENLARGEMENT)
    scale = 1.0 if abs(scale - 1) < 0.1 else max(scale, MIN_SCALE)  # resampling costs sharpness
    overlap = _whole_strides(min(largest * scale, _MAX_EXTENT))
    return DetectorConfig(
        classes=tuple(classes),
        scale=scale,
        pixel_size_um=pixel_size,
        tile=max(640, 4 * overlap),
        overlap=overlap,
        refined=True,
        overlap_limits=overlap_limits([area.exact for area in areas]),
    )


def _sizes(areas: Sequence[AnnotatedArea], pixel_size_um: float | None) -> NDArray:
    """(2, objects): the root of each one's area and its longer side, in pixels of this size."""
    sizes = []
    for area in areas:
        ratio = area.pixel_size_um / pixel_size_um if area.pixel_size_um and pixel_size_um else 1
        sizes += [(ratio * o.area**0.5, ratio * max(o.mask.shape)) for o in area.exact]
    return np.transpose(sizes)


def _whole_strides(length: float) -> int:
    return ceil(length / STRIDE) * STRIDE


def read_patches(
    areas: Sequence[AnnotatedArea],
    config: DetectorConfig,
    side: int,
    pixels: int,
    progress: Progress,
) -> list[TrainingPatch]:
    """The areas in pieces of at most `side`; a random choice if they have over `pixels`."""
    pieces, sizes = [], []
    for area in areas:
        scale = config.scale_for(area.pixel_size_um)
        boxes = [tile.box for tile in tiles(area.box, scale, side, config.overlap)]
        box_of, rows = neighbours([Outline.of_box(*box) for box in boxes], area.outlines)
        held = {box_of[pairs[0]]: rows[pairs] for pairs in grouped(box_of)}
        pieces += [(area, box, held.get(n, rows[:0])) for n, box in enumerate(boxes)]
        sizes += [(box[2] - box[0]) * (box[3] - box[1]) * scale**2 for box in boxes]
    order = np.random.default_rng(0).permutation(len(pieces))
    order = order[np.argsort([not len(pieces[n][2]) for n in order], kind="stable")]
    chosen = np.sort(order[: 1 + np.count_nonzero(np.take(sizes, order).cumsum() < pixels)])
    return [
        _patch(area.cropped(box, rows), config)
        for area, box, rows in track([pieces[n] for n in chosen], "Reading images", progress)
    ]


def _patch(area: AnnotatedArea, config: DetectorConfig) -> TrainingPatch:
    scale = config.scale_for(area.pixel_size_um)
    pixels = read_scaled(area.plane(), area.box, scale)
    about = pixels, area.box, area.outlines, area.classes, area.rough
    if area.regions is None or not area.regions.digest:
        return TrainingPatch(*about)
    return TrainingPatch(*about, _known(area, area.regions, pixels.shape[:2]), area.regions)


def _known(area: AnnotatedArea, regions: RegionSet, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The objects, and the regions less a rim that unknown objects from outside may reach into."""
    top, left, bottom, right = area.box
    canvas = Image.new("1", (right - left, bottom - top))
    for outline in area.outlines:
        canvas.paste(1, (outline.left - left, outline.top - top), Image.fromarray(outline.mask))
    inner = minimum_filter(regions.mask(area.box, shape), _TYPICAL_SIDE, mode="nearest")
    return np.asarray(canvas.resize((shape[1], shape[0]))) | inner
