"""Detecting in an image of any size: overlapping tiles, and one whole object from each seam."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise, product
from math import ceil

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Detection, Outline
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.detection.config import STRIDE, DetectorConfig
from napari_mrhcp.detection.matching import around, neighbours, union

ScaledTile = tuple[NDArray[np.uint8], Box]
"""Scaled pixels, grey or RGB, and the box of the image that they show."""
Finder = Callable[[Sequence[ScaledTile], Progress], list[list[Detection]]]
"""The objects in each cut."""

_MAX_READ = 8192
"""The longest side, in the image's pixels, that is read at once."""
_TILES_AT_ONCE = 8
_WIDER = 1.5
"""Networks trained here are tied to no input size, and wider tiles waste less on their overlap."""
_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Tile:
    """A part of an image that the network sees at once."""

    box: Box
    core: Box
    """The part that is nearer to this tile's middle than to another's. Cores do not overlap."""


def detect_tiled(
    plane: Plane,
    config: DetectorConfig,
    find: Finder,
    region: Box | None = None,
    progress: Progress = silent,
) -> list[Detection]:
    """The objects in a region, by default the whole specimen."""
    scale = config.scale_for(plane.pixel_size_um)
    region = region or plane.specimen
    step = round(config.tile * (_WIDER if config.refined else 1))
    plan = tiles(region, scale, step + config.overlap, config.overlap)

    def in_tiles(some: Sequence[Tile], report: Progress) -> list[list[Detection]]:
        report("Detecting objects", 0)
        with ThreadPoolExecutor(2) as pool:
            cuts = list(pool.map(lambda tile: (scaled(plane, tile.box, scale), tile.box), some))
        return find(cuts, report)

    starts = range(0, len(plan), _TILES_AT_ONCE)
    jobs = [partial(in_tiles, plan[start : start + _TILES_AT_ONCE]) for start in starts]
    by_tile = zip(plan, chain.from_iterable(run_all(jobs, progress)), strict=True)
    return merge([(tile, each) for tile, found in by_tile for each in found], region)


def scaled(plane: Plane, box: Box, scale: float) -> NDArray[np.uint8]:
    """What the network sees of a box, in training and in detection alike: grey or RGB."""
    picture = Image.fromarray(plane.read8(box)[..., 0] if plane.depth == 1 else plane.rgb(box))
    size = [max(1, round(side * scale)) for side in picture.size]
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR))


def read_scaled(plane: Plane, box: Box, scale: float) -> NDArray[np.uint8]:
    """(rows, columns, 3)"""
    return np.asarray(Image.fromarray(scaled(plane, box, scale)).convert("RGB"))


def tiles(region: Box, scale: float, side: int, overlap: int) -> list[Tile]:
    """The fewest tiles of one size that cover a region. `side` and `overlap` are after scaling."""
    top, left, bottom, right = region
    side = min(side, round(_MAX_READ * scale))
    overlap = min(overlap, side // 2)
    rows, columns = (_spans(*ends, scale, side, overlap) for ends in [(top, bottom), (left, right)])
    return [
        Tile((r[0], c[0], r[1], c[1]), (r[2], c[2], r[3], c[3])) for r, c in product(rows, columns)
    ]


def _spans(start: int, stop: int, scale: float, side: int, overlap: int) -> list[tuple[int, ...]]:
    """Along one axis: each tile's start and stop, then its core's."""
    length = (stop - start) * scale
    count = max(1, ceil((length - overlap) / (side - overlap)))
    needed = ceil((overlap + (length - overlap) / count) / STRIDE) * STRIDE
    size = min(stop - start, int(needed / scale))
    starts = np.linspace(start, stop - size, count).round().astype(int).tolist()
    cuts = [start, *((a + size + b) // 2 for a, b in pairwise(starts)), stop]
    return [(at, at + size, *core) for at, core in zip(starts, pairwise(cuts), strict=True)]


def merge(found: Sequence[tuple[Tile, Detection]], region: Box) -> list[Detection]:
    """One detection an object, from those of all tiles.

    Two are the same object if they agree where both tiles can see. One that no other tile
    confirms counts only in its own tile's core, where that tile has the best view.
    """
    outlines = [detection.outline for _, detection in found]
    links = [
        (iou, i, j)
        for i, j in neighbours(outlines, outlines).T.tolist()
        if i < j
        and found[i][0] is not found[j][0]
        and (iou := _agreement(*found[i], *found[j])) > _SAME_OBJECT_IOU
    ]
    objects = [[row] for row in range(len(found))]
    for _, i, j in sorted(links, reverse=True):
        joined = objects[i] + objects[j]
        if len({found[row][0] for row in joined}) == len(joined):  # a tile sees an object once
            for row in joined:
                objects[row] = joined
    return [
        _stitch([found[row] for row in rows], region) if len(rows) > 1 else found[first][1]
        for first, rows in enumerate(objects)
        if first == rows[0] and (len(rows) > 1 or _in_core(*found[first]))
    ]


def _in_core(tile: Tile, detection: Detection) -> bool:
    top, left, bottom, right = detection.outline.box
    r0, c0, r1, c1 = tile.core
    return r0 <= (top + bottom - 1) / 2 < r1 and c0 <= (left + right - 1) / 2 < c1


def _agreement(tile_a: Tile, a: Detection, tile_b: Tile, b: Detection) -> float:
    both = common(common(tile_a.box, tile_b.box), around([a.outline.box, b.outline.box]))
    mask_a, mask_b = a.outline.window(*both), b.outline.window(*both)
    return float(np.count_nonzero(mask_a & mask_b) / (np.count_nonzero(mask_a | mask_b) or 1))


def _stitch(views: Sequence[tuple[Tile, Detection]], region: Box) -> Detection:
    """The view furthest from a seam, completed by what the others saw outside its tile."""

    def clearance(view: tuple[Tile, Detection]) -> tuple[int, float]:
        sides = zip(view[0].box, view[1].outline.box, region, strict=True)
        gaps = (abs(edge - own) for edge, own, border in sides if edge != border)
        return min(gaps, default=0), view[1].confidence

    tile, best = max(views, key=clearance)
    whole = around([detection.outline.box for _, detection in views])
    if common(whole, tile.box) == whole:
        return best
    mask = union([detection.outline for _, detection in views]).mask
    mask = (mask & ~Outline.of_box(*tile.box).window(*whole)) | best.outline.window(*whole)
    outline = Outline.of_mask(mask, *whole[:2]) or best.outline
    return replace(
        best, outline=Outline.of_box(*outline.box) if best.outline.kind == "box" else outline
    )


def common(a: Box, b: Box) -> Box:
    """The intersection of two boxes, which is empty if they are apart."""
    top, left = max(a[0], b[0]), max(a[1], b[1])
    return top, left, max(top, min(a[2], b[2])), max(left, min(a[3], b[3]))


def clipped(outline: Outline, box: Box) -> Outline | None:
    """The part of an outline that lies in a box."""
    part = common(outline.box, box)
    return outline if part == outline.box else Outline.of_mask(outline.window(*part), *part[:2])
