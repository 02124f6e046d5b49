"""Outlines by threshold and watershed, for objects that stand apart on a plain background."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import find_boundaries, watershed
from skimage.transform import resize

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Outline, outlines_of_labels
from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.detection.matching import compactness
from napari_mrhcp.detection.proposals.views import (
    DiameterRange,
    Search,
    View,
    contains,
    surroundings,
    views,
)
from napari_mrhcp.detection.tiling import common

_WORKING_DIAMETER = 40
"""Larger objects are scaled down to this."""
_DARK, _BRIGHT = -1, 1
_NOISE_MARGIN = 2.5
_FAINT = 1.5
"""An object that is less than this many times as high as the cut gets one of its own."""
_MIN_CONFIDENCE = 0.4
_LEAKED = 2.8
"""A blob of this many diameters has run to the edge of its window."""
_MIN_SLOPE = 1.0
"""Grey levels a pixel: anything flatter is no edge."""


def find(
    plane: Plane,
    search: Search,
    on_found: Callable[[list[Detection]], None],
    progress: Progress = silent,
) -> None:
    """Hand over the objects view by view.

    They are dark or bright as the example is. Without one, they are whichever kind covers more
    of the first view that has any.
    """
    signs = [_sign(*search.example)] if search.example else [_DARK, _BRIGHT]
    wanted = [view for view in views(plane, _zoom(search.size)) if search.part_of(view.core)]
    for view in track(wanted, "Finding objects", progress):
        grey = view.grey(plane)
        with ThreadPoolExecutor(len(signs)) as pool:
            segment = partial(_segment, view=view, size=search.size)
            tried = dict(zip(signs, pool.map(segment, [s * grey for s in signs]), strict=True))
        best = max(
            signs, key=lambda sign: sum(f.outline.area * f.confidence**4 for f in tried[sign])
        )
        if tried[best]:
            signs = [best]
        own = common(view.core, search.region)
        on_found([found for found in tried[best] if contains(own, *found.outline.centre)])


def outline(
    plane: Plane, marks: Sequence[Outline], size: DiameterRange, progress: Progress = silent
) -> list[Outline | None]:
    """The object, dark or bright, at each point or in each box; None where there is none."""
    return [_outline(plane, mark, size) for mark in track(marks, "Outlining", progress)]


def _outline(plane: Plane, mark: Outline, size: DiameterRange) -> Outline | None:
    from napari_mrhcp.features import guess  # numba is slow to import, and `find` needs none

    box = surroundings(plane, mark.box, size.largest * (0.75 if mark.kind == "point" else 0.25))
    view = View(box, box, _zoom(size))
    grey = view.grey(plane)
    shapes = [each.outline for s in (_DARK, _BRIGHT) for each in _segment(s * grey, view, size)]
    # A nucleus in its cell is neither side of one threshold, so a blob of its own competes.
    [blob] = guess.masks(plane, [mark], min(size.typical, *plane.shape))
    if mark.kind == "box" or max(blob.mask.shape) < _LEAKED * size.typical:
        shapes.append(blob)
    middle = Outline.of_point(*map(round, mark.centre))
    slope = ndimage.gaussian_gradient_magnitude(grey, 1)

    def score(shape: Outline) -> float:
        if mark.kind == "box":
            shared = mark.overlap(Outline.of_box(*shape.box))
            fit = shared / (mark.area + shape.mask.size - shared)
        else:
            fit = compactness(shape) ** 4
        rim = np.argwhere(shape.mask & ~ndimage.binary_erosion(shape.mask)) + shape.box[:2]
        return fit * ndimage.map_coordinates(slope, view.to_view(rim).T, order=0).mean()

    scores = {
        shape: score(shape)
        for shape in shapes
        if middle.overlap(shape) and size.holds(shape.area) and common(shape.box, box) == shape.box
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] > _MIN_SLOPE else None


def _zoom(size: DiameterRange) -> float:
    return min(_WORKING_DIAMETER / size.typical, 1)


def _sign(plane: Plane, example: Outline) -> int:
    box = surroundings(plane, example.box, max(example.mask.shape) / 4)
    grey = plane.rgb(box).mean(axis=2)
    return _BRIGHT if grey[example.window(*box)].mean() > grey.mean() else _DARK


def _segment(grey: NDArray[np.float32], view: View, size: DiameterRange) -> list[Detection]:
    """The bright objects of a view. Those that are compact and stand free get most confidence."""
    typical = size.typical * view.zoom
    blur = max(typical / 30, 0.7)
    smooth = ndimage.gaussian_filter(grey, blur)
    contrast = smooth - _background(smooth, size.largest * view.zoom)
    # Otsu's method splits even an empty field in two, so the cut must also clear the noise.
    noise = max(1.5 * float(np.median(np.abs(grey - smooth))), 1) / blur
    cut = max(threshold_otsu(contrast.clip(0)), _NOISE_MARGIN * noise)
    mask = (contrast > cut) | _faint_blobs(contrast, cut, _NOISE_MARGIN * noise)
    labels = _split(_fill_holes(mask, typical), typical)
    free_rim = _free_rim_share(labels)
    found = []
    for label, part in outlines_of_labels(labels).items():
        if not size.holds(part.area / view.zoom**2):
            continue
        confidence = float(free_rim[label]) * compactness(part) ** 4
        field = np.pad(part.mask, 1) - np.float32(0.5)
        if confidence >= _MIN_CONFIDENCE and (
            whole := view.outline(field, part.top - 1, part.left - 1)
        ):
            found.append(Detection(whole, confidence))
    return found


def _faint_blobs(contrast: NDArray[np.float32], cut: float, noise: float) -> NDArray[np.bool_]:
    """Faint objects among strong ones, which one cut for all would lose or leave in pieces.

    Each is cut at half its own height, if that clears the noise and a quarter of the common cut.
    """
    floor = max(noise, cut / 4)
    blobs, count = ndimage.label(contrast > floor)
    heights = np.zeros(count + 1, np.float32)
    np.maximum.at(heights, blobs.ravel(), contrast.ravel())
    faint = (heights >= 2 * floor) & (heights < _FAINT * cut)
    return contrast > np.where(faint, heights / 2, np.inf)[blobs]


def _background(grey: NDArray[np.float32], largest: float) -> NDArray[np.float32]:
    """The level around each pixel that bright objects stand on, even where they cover most."""
    step = math.ceil(largest / 8)
    level = ndimage.percentile_filter(grey[::step, ::step], 20, 11)
    return resize(level, grey.shape, order=1, mode="edge")


def _free_rim_share(labels: NDArray[np.int32]) -> NDArray[np.float64]:
    """For each label, the share of its rim that faces background and not a neighbour."""
    rim, lowest = find_boundaries(labels, 2), ndimage.minimum_filter(labels, 3)
    return np.bincount(labels[rim], lowest[rim] == 0) / np.bincount(labels[rim]).clip(1)


def _fill_holes(mask: NDArray[np.bool_], typical: float) -> NDArray[np.bool_]:
    """Fill pale middles, which are small and round, but not the gaps in a ring of objects."""
    holes, _ = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)
    filled = mask.copy()
    for hole in outlines_of_labels(holes).values():
        if max(hole.mask.shape) < typical:
            filled[hole.slices] |= hole.mask
    return filled


def _split(mask: NDArray[np.bool_], typical: float) -> NDArray[np.int32]:
    """Number the parts of a mask, and cut those that have a waist."""
    depth = ndimage.distance_transform_edt(mask).astype(np.float32)
    summits = local_maxima(reconstruction(depth - max(typical / 30, 0.8), depth)) & mask
    return watershed(-depth, ndimage.label(summits, np.ones((3, 3)))[0], mask=mask)
