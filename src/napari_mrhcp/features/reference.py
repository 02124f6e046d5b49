"""The paper's 19 descriptors, with the values of scikit-image, in one compiled pass.

Grey is the mean of the channels, rounded down in 8-bit data. Texture counts neighbouring pixels
that are both in the mask, at 32 grey levels, and is averaged over four directions.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.features.windows import Pixels, windows

GLCM_LEVELS = 32
_OUTSIDE = GLCM_LEVELS
_INTENSITY = slice(9, 16)

# The length that a border pixel adds, by 1 + 2·(border pixels beside) + 10·(those diagonal).
_STEP_LENGTHS = np.zeros(50)
_STEP_LENGTHS[[5, 7, 15, 17, 25, 27]] = 1
_STEP_LENGTHS[[21, 33]] = np.sqrt(2)
_STEP_LENGTHS[[13, 23]] = (1 + np.sqrt(2)) / 2


def describe(plane: Plane, outlines: Sequence[Outline]) -> NDArray[np.float64]:
    """(n, 19), in the order of `REFERENCE_NAMES`: lengths in pixels, intensities as in the file.

    Data that is not 8-bit has no range to divide into grey levels, so its texture is measured
    between each object's own lowest and highest value. Pixels that are not finite are left out of
    intensities.
    """
    if plane.data.dtype == np.uint8:
        return describe_8_bit(plane, outlines)
    values = np.empty((len(outlines), len(REFERENCE_NAMES)))
    for index, pixels in windows(plane.read, [outline.box for outline in outlines]):
        _describe_raw(pixels.mean(axis=2, dtype=np.float64), outlines[index].mask, values[index])
    return values


def describe_8_bit(plane: Plane, outlines: Sequence[Outline]) -> NDArray[np.float64]:
    """Like `describe`, but on the grey levels of `Plane.read8`."""
    values = np.empty((len(outlines), len(REFERENCE_NAMES)))
    for index, pixels in windows(plane.read8, [outline.box for outline in outlines]):
        _describe(pixels, outlines[index].mask.copy(), values[index])
    return values


def _describe_raw(grey: NDArray, mask: NDArray[np.bool_], out: NDArray) -> None:
    inside = grey[mask & np.isfinite(grey)]
    low, high = (inside.min(), inside.max()) if len(inside) else (0, 0)
    levels = np.nan_to_num((grey - low) * (256 / (high - low or 1))).clip(0, 255)
    _describe(levels.astype(np.uint8, order="C")[..., None], mask.copy(), out)
    if not len(inside):
        out[_INTENSITY.start :] = np.nan
        return
    q1, median, q3 = np.percentile(inside, [25, 50, 75])
    mean, sd = inside.mean(), inside.std()
    skew = np.mean((inside - mean) ** 3) / sd**3 if high > low else 0.0
    out[_INTENSITY] = q1, median, q3, q3 - q1, mean, sd, skew


@njit(cache=True, nogil=True)
def _describe(pixels: Pixels, mask: NDArray[np.bool_], out: NDArray) -> None:
    height, width, depth = pixels.shape
    levels = np.full((height + 2, width + 2), _OUTSIDE, np.uint8)
    histogram = np.zeros(256, np.int64)
    area = sum_r = sum_c = sum_rr = sum_cc = sum_rc = 0.0
    for r in range(height):
        count = row_c = row_cc = 0
        for c in range(width):
            if mask[r, c]:
                total = 0
                for channel in range(depth):
                    total += pixels[r, c, channel]
                grey = np.uint32(total) // np.uint32(depth)
                histogram[grey] += 1
                levels[r + 1, c + 1] = grey // (256 // GLCM_LEVELS)
                count, row_c, row_cc = count + 1, row_c + c, row_cc + c * c
        area, sum_r, sum_rr = area + count, sum_r + count * r, sum_rr + count * r * r
        sum_c, sum_cc, sum_rc = sum_c + row_c, sum_cc + row_cc, sum_rc + row_c * r

    var_r = sum_rr / area - (sum_r / area) ** 2
    var_c = sum_cc / area - (sum_c / area) ** 2
    spread = np.hypot((var_r - var_c) / 2, sum_rc / area - sum_r * sum_c / area**2)
    major, minor = (var_r + var_c) / 2 + spread, max((var_r + var_c) / 2 - spread, 0.0)
    perimeter = _perimeter(levels)
    out[0], out[1], out[2] = area, perimeter, np.sqrt(4 * area / np.pi)
    out[3], out[4] = 4 * np.sqrt(major), 4 * np.sqrt(minor)
    out[5] = 4 * np.pi * area / perimeter**2 if perimeter else 0.0
    out[6] = area / _hull_area(mask)
    out[7] = np.sqrt(1 - minor / major) if major else 0.0
    out[8] = area / (height * width)
    _intensity(histogram, area, out[9:16])
    _texture(levels, out[16:])


@njit(cache=True, nogil=True)
def _perimeter(levels: Pixels) -> float:
    height, width = levels.shape
    border = np.zeros((height, width), np.uint8)
    for r in range(1, height - 1):
        for c in range(1, width - 1):
            beside = max(levels[r - 1, c], levels[r + 1, c], levels[r, c - 1], levels[r, c + 1])
            border[r, c] = (levels[r, c] != _OUTSIDE) & (beside == _OUTSIDE)
    length = 0.0
    for r in range(1, height - 1):
        above, here, below = border[r - 1], border[r], border[r + 1]
        for c in range(1, width - 1):
            if here[c]:
                beside = above[c] + below[c] + here[c - 1] + here[c + 1]
                diagonal = above[c - 1] + above[c + 1] + below[c - 1] + below[c + 1]
                length += _STEP_LENGTHS[np.int64(1 + 2 * beside + 10 * diagonal)]
    return length


@njit(cache=True, nogil=True)
def _hull_area(mask: NDArray[np.bool_]) -> int:
    """The pixels whose centres lie in the convex hull of the midpoints of the pixels' edges."""
    height, width = mask.shape
    area = height - height * width
    for mirrored in range(2):
        # In half pixels, so that all is exact: the outermost midpoint at each height.
        reach = np.full(2 * height + 1, -1, np.int64)
        for r in range(height):
            for c in range(width - 1, -1, -1):
                if mask[r, width - 1 - c if mirrored else c]:
                    reach[2 * r] = max(reach[2 * r], 2 * c + 1)
                    reach[2 * r + 1], reach[2 * r + 2] = 2 * c + 2, 2 * c + 1
                    break
        hull, size = np.empty(len(reach), np.int64), 0
        for y in range(len(reach)):
            if reach[y] >= 0:
                while size >= 2:
                    a, b = hull[size - 2], hull[size - 1]
                    if (reach[b] - reach[a]) * (y - a) > (reach[y] - reach[a]) * (b - a):
                        break
                    size -= 1
                hull[size], size = y, size + 1
        for corner in range(size - 1):
            a, b = hull[corner], hull[corner + 1]
            for y in range(a | 1, b, 2):
                area += ((reach[a] - 1) * (b - a) + (reach[b] - reach[a]) * (y - a)) // (
                    2 * (b - a)
                )
    return area + height


@njit(cache=True, nogil=True)
def _intensity(histogram: NDArray[np.int64], area: float, out: NDArray) -> None:
    for quartile in range(3):
        position = (area - 1) * (quartile + 1) / 4
        seen, grey = histogram[0], 0
        while seen <= int(position):
            grey += 1
            seen += histogram[grey]
        lower = grey
        while seen <= np.ceil(position):
            grey += 1
            seen += histogram[grey]
        out[quartile] = lower + (grey - lower) * (position % 1)
    mean = second = third = 0.0
    for grey in range(256):
        mean += grey * histogram[grey]
    mean /= area
    for grey in range(256):
        second += (grey - mean) ** 2 * histogram[grey] / area
        third += (grey - mean) ** 3 * histogram[grey] / area
    out[3], out[4], out[5] = out[2] - out[0], mean, np.sqrt(second)
    out[6] = third / second**1.5 if second else 0.0


@njit(cache=True, nogil=True)
def _texture(levels: Pixels, out: NDArray) -> None:
    pairs = np.zeros((4, GLCM_LEVELS + 1, GLCM_LEVELS + 1), np.int32)
    for r in range(1, levels.shape[0] - 1):
        here, below = levels[r], levels[r + 1]
        for c in range(1, levels.shape[1] - 1):
            level = here[c]
            if level != _OUTSIDE:
                pairs[0, level, here[c + 1]] += 1
                pairs[1, level, below[c + 1]] += 1
                pairs[2, level, below[c]] += 1
                pairs[3, level, below[c - 1]] += 1
    out[0] = out[1] = out[2] = 0
    for counts in pairs:
        total = contrast = homogeneity = squares = 0.0
        for i in range(GLCM_LEVELS):
            for j in range(GLCM_LEVELS):
                count = np.float64(counts[i, j] + counts[j, i])
                if count:
                    total += count
                    contrast += count * (i - j) ** 2
                    homogeneity += count / (1 + (i - j) ** 2)
                    squares += count**2
        if total:
            out[0] += contrast / total / 4
            out[1] += homogeneity / total / 4
            out[2] += np.sqrt(squares) / total / 4
