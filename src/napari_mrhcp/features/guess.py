"""Stand-in masks for instances that are only a point or a box. They serve measuring alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.sampling import RAYS, polar
from napari_mrhcp.features.windows import Pixels, around, windows

_WORKING_SIZE = 64
_LEVELS = np.linspace(0.15, 0.85, 6)
_RADII = np.geomspace(1, 256, 33)


def masks(plane: Plane, outlines: Sequence[Outline], diameter: float) -> list[Outline]:
    """The outlines, with a mask in place of each point and box. `diameter` is the usual one.

    A box is drawn tight, so its ellipse serves. A point, or a box that is the whole image, says
    only where to look.
    """
    found, searched = list(outlines), {}
    for index, outline in enumerate(outlines):
        if outline.kind == "point":
            searched[index] = around(outline.box, 1.5 * diameter)
        elif outline.kind == "box" and outline.mask.shape == plane.shape:
            searched[index] = outline.box
        elif outline.kind == "box":
            rows, columns = (np.linspace(-1, 1, 2 * n + 1)[1::2] for n in outline.mask.shape)
            found[index] = Outline(outline.top, outline.left, np.hypot(rows[:, None], columns) <= 1)
    indices, boxes = list(searched), list(searched.values())
    for at, pixels in windows(plane.read8, boxes):
        guessed = Outline.of_mask(_central_blob(pixels), *boxes[at][:2])
        found[indices[at]] = guessed or outlines[indices[at]]
    return found


def diameter_at(plane: Plane, points: Sequence[Outline]) -> float:
    """How large the things under some points are: where the image stops resembling the centres."""
    centres = np.array([point.centre for point in points])
    radii = np.tile(_RADII[:, None], (len(points), 1, RAYS))
    grey = polar(plane.read8, centres, np.zeros(len(points)), radii).mean(axis=1)
    change = np.abs(np.median(grey, axis=2) - grey[:, :1].mean(axis=2)).mean(axis=0)
    return 2 * float(_RADII[np.argmax(change >= change.max() / 2)])


def _central_blob(pixels: Pixels) -> NDArray[np.bool_]:
    """Of the blobs that thresholds leave at the centre, the one with the sharpest edge."""
    step = -(-min(pixels.shape[:2]) // _WORKING_SIZE)
    grey = ndimage.uniform_filter(pixels.mean(axis=2, dtype=np.float32), step)[::step, ::step]
    if min(grey.shape) < 4:
        return np.ones(pixels.shape[:2], bool)
    grey = ndimage.gaussian_filter(grey, 1)
    middle = tuple(slice(n // 2 - n // 10 - 1, n // 2 + n // 10 + 1) for n in grey.shape)
    grey -= np.median(grey)
    if grey[middle].mean() < 0:
        grey = -grey
    slope = np.hypot(*np.gradient(grey))
    peak = np.unravel_index(grey[middle].argmax(), grey[middle].shape)
    seed = peak[0] + middle[0].start, peak[1] + middle[1].start
    best, sharpest = np.ones(grey.shape, bool), 0.0
    for level in _LEVELS * grey[seed]:
        labels = ndimage.label(grey >= level)[0]
        blob = labels == labels[seed]
        edge = blob.copy()
        edge[1:-1, 1:-1] &= ~(blob[2:, 1:-1] & blob[:-2, 1:-1] & blob[1:-1, 2:] & blob[1:-1, :-2])
        if edge.any() and (sharpness := slope[edge].mean()) > sharpest:
            best, sharpest = blob, sharpness
    best = ndimage.binary_fill_holes(best)
    return best.repeat(step, 0).repeat(step, 1)[: pixels.shape[0], : pixels.shape[1]]
