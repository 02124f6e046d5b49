"""Where objects probably are, and how large: the places that edges curve around."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box
from napari_mrhcp.detection.proposals.views import Search, View, contains, surroundings
from napari_mrhcp.detection.tiling import common

_STEP = 2
"""Seeds are sought at every second pixel of a view."""
_RADII = 8
_SEEDS_PER_OBJECT_AREA = 2.0
_MIN_SEEDS = 16
_WEAKEST = 0.05
_WIDEST_SPACING = 32
_DIAMETERS = np.geomspace(8, 256, 11)


def seeds(plane: Plane, view: View, search: Search) -> list[tuple[int, int]]:
    """Pixels of the image that lie in the view's core and are searched, the likeliest first."""
    size, scale = search.size, view.zoom / _STEP
    radii = np.geomspace(size.smallest, size.largest, _RADII) * scale / 2
    grey = view.grey(plane)
    strength = _enclosure(grey, radii.clip(1.5, max(grey.shape) / _STEP))
    spacing = int(np.clip(round(size.typical * scale / 6), 1, _WIDEST_SPACING))
    highest = ndimage.maximum_filter(strength, 2 * spacing + 1, mode="nearest")
    is_peak = (strength == highest) & (strength > _WEAKEST)
    peaks = np.argwhere(is_peak)[np.argsort(-strength[is_peak], kind="stable")]
    top, left, bottom, right = own = common(view.core, search.region)
    budget = _SEEDS_PER_OBJECT_AREA * (bottom - top) * (right - left) / size.typical**2
    points = view.to_image(peaks * _STEP).round().astype(int).tolist()
    best = [(r, c) for r, c in points if contains(own, r, c)][: max(round(budget), _MIN_SEEDS)]
    return list(compress(best, search.cells.contains(best)))


def guess_diameter(plane: Plane, region: Box) -> float:
    """The diameter at which the middle of a region looks most like round objects."""
    top, left, bottom, right = region
    row, column = (top + bottom) // 2, (left + right) // 2

    def roundness(diameter: float) -> float:
        box = common(surroundings(plane, (row, column, row, column), 16 * diameter), region)
        grey = View(box, box, 8 * _STEP / diameter).grey(plane)
        return float(np.quantile(_enclosure(grey, np.array([4])), 0.998))

    limit = max(min(bottom - top, right - left) / 1.5, _DIAMETERS[0])
    return float(max(_DIAMETERS[limit >= _DIAMETERS], key=roundness))


def _enclosure(grey: NDArray[np.float32], radii: NDArray) -> NDArray[np.float64]:
    """How much the edges at the best of these distances from each pixel run around it.

    Doubling an edge's angle drops its sign, so that dark objects, bright ones and those known
    only by a membrane all count, while grain cancels out.
    """
    down, across = (ndimage.gaussian_filter(grey, 1.5, order) for order in [(1, 0), (0, 1)])
    gradient = (across + 1j * down)[::_STEP, ::_STEP]
    edges = np.sqrt(np.abs(gradient)) * np.exp(2j * np.angle(gradient))
    halves = np.ceil(1.5 * radii).astype(int)
    shape = [fft.next_fast_len(side + 2 * halves.max()) for side in edges.shape]
    best, spectrum = np.zeros(edges.shape), fft.fft2(edges, shape)
    for radius, half in zip(radii, halves, strict=True):
        rows, columns = np.ogrid[-half : half + 1, -half : half + 1]
        ring = np.exp(-0.5 * ((np.hypot(rows, columns) / radius - 1) / 0.17) ** 2)
        kernel = ring / ring.sum() * np.exp(-2j * np.arctan2(rows, columns))
        whole = fft.ifft2(spectrum * fft.fft2(kernel.astype(edges.dtype), shape)).real
        best = np.maximum(best, whole[half : half + len(best), half : half + best.shape[1]])
    return best
