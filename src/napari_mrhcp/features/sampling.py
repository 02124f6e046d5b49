"""Pixels around objects, on grids that do not depend on the image's magnification."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.windows import Pixels, Reader, around, blocks

RAYS = 64
_TURN = np.arange(RAYS) * 2 * np.pi / RAYS
_MOST_SUBSAMPLES = 4


@dataclass(frozen=True, eq=False)
class Poses:
    """Where masks are and how they lie."""

    centres: NDArray
    """(n, 2)"""
    angles: NDArray
    """(n,): the direction of the long axis, towards the more pointed end."""
    radii: NDArray
    """(n, RAYS): the distance to the outline, starting along that direction."""

    @classmethod
    def of(cls, outlines: Sequence[Outline]) -> Self:
        found = np.empty((len(outlines), 3 + RAYS))
        for outline, row in zip(outlines, found, strict=True):
            _pose(outline.mask.copy(), row)
            row[:2] += outline.top, outline.left
        return cls(found[:, :2], found[:, 2], found[:, 3:])


def polar(read: Reader, centres: NDArray, angles: NDArray, radii: NDArray) -> NDArray:
    """(n, rings, RAYS, channels): the values at `radii`, which are (n, rings, RAYS)."""
    boxes = [around(c, reach) for c, reach in zip(centres, radii.max(axis=(1, 2)), strict=True)]
    values = {}
    for index, pixels, origin in blocks(read, boxes):
        row, column = centres[index] - origin
        values[index] = _polar(pixels, row, column, angles[index], radii[index])
    return np.stack([values[index] for index in range(len(boxes))])


def crops(read: Reader, centres: NDArray, angles: NDArray, side: float, size: int) -> Pixels:
    """(n, size, size, channels): squares of `side` pixels, turned so that `angles` point right."""
    boxes = [around(centre, side * 0.71) for centre in centres]
    squares = {}
    for index, pixels, origin in blocks(read, boxes):
        row, column = centres[index] - origin
        squares[index] = _crop(pixels, row, column, angles[index], side / size, size)
    return np.stack([squares[index] for index in range(len(boxes))])


def mask_crops(
    outlines: Sequence[Outline], centres: NDArray, angles: NDArray, side: float, size: int
) -> Pixels:
    """(n, size, size): how much of each pixel of such `crops` the mask covers, out of 255."""
    squares = np.empty((len(outlines), size, size, 1), np.uint8)
    for square, outline, centre, angle in zip(squares, outlines, centres, angles, strict=True):
        box = around(centre, side * 0.71)
        pixels = outline.window(*box)[..., None] * np.uint8(255)
        row, column = centre - box[:2]
        square[:] = _crop(pixels, row, column, angle, side / size, size)
    return squares[..., 0]


@njit(cache=True, nogil=True)
def _pose(mask: NDArray[np.bool_], out: NDArray) -> None:
    height, width = mask.shape
    padded = np.zeros((height + 4, width + 4, 1), np.uint8)
    area = row = column = 0.0
    for r in range(height):
        for c in range(width):
            if mask[r, c]:
                padded[r + 2, c + 2, 0] = 1
                area, row, column = area + 1, row + r, column + c
    row, column = row / area, column / area
    second = lopsided = 0j
    for r in range(height):
        for c in range(width):
            if mask[r, c]:
                z = complex(c - column, r - row)
                second += z * z
                lopsided += z * (z.real**2 + z.imag**2)
    angle = np.arctan2(second.imag, second.real) / 2
    if lopsided.real * np.cos(angle) + lopsided.imag * np.sin(angle) < 0:
        angle += np.pi
    out[0], out[1], out[2] = row, column, angle
    step = max(0.5, max(height, width) / 200)
    cover = np.zeros(1, np.float32)
    for ray in range(RAYS):
        down, right = np.sin(angle + _TURN[ray]), np.cos(angle + _TURN[ray])
        radius, distance, before = 0.5, 0.0, 0.0
        y, x = row + 2, column + 2
        while 0 <= y < height + 3 and 0 <= x < width + 3:
            cover[0] = 0
            _add_sample(padded, y, x, cover)
            if before >= 0.5 > cover[0]:
                radius = max(radius, distance - step * (0.5 - cover[0]) / (before - cover[0]))
            before, distance, y, x = cover[0], distance + step, y + step * down, x + step * right
        out[3 + ray] = radius


@njit(cache=True, nogil=True)
def _polar(pixels: Pixels, row: float, column: float, angle: float, radii: NDArray) -> NDArray:
    out = np.zeros((len(radii), RAYS, pixels.shape[2]), np.float32)
    for ray in range(RAYS):
        down, right = np.sin(angle + _TURN[ray]), np.cos(angle + _TURN[ray])
        for ring in range(len(radii)):
            radius = radii[ring, ray]
            _add_sample(pixels, row + radius * down, column + radius * right, out[ring, ray])
    return out


@njit(cache=True, nogil=True)
def _crop(
    pixels: Pixels, row: float, column: float, angle: float, step: float, size: int
) -> Pixels:
    depth = pixels.shape[2]
    out = np.empty((size, size, depth), np.uint8)
    fine = min(max(round(step), 1), _MOST_SUBSAMPLES)  # averaged, against aliasing
    sin, cos = np.sin(angle) * step / fine, np.cos(angle) * step / fine
    middle = (size * fine - 1) / 2
    total = np.empty(depth, np.float32)
    for r in range(size):
        for c in range(size):
            total[:] = 0
            for i in range(r * fine, (r + 1) * fine):
                for j in range(c * fine, (c + 1) * fine):
                    y, x = i - middle, j - middle
                    _add_sample(pixels, row + x * sin + y * cos, column + x * cos - y * sin, total)
            for channel in range(depth):
                out[r, c, channel] = total[channel] / fine**2 + 0.5
    return out


@njit(cache=True, nogil=True, inline="always")
def _add_sample(pixels: Pixels, row: float, column: float, total: NDArray) -> None:
    """Add the channels, interpolated at a point that has a pixel on every side, to `total`."""
    r, c = np.uint32(row), np.uint32(column)
    down, right = np.float32(row - r), np.float32(column - c)
    for k in range(len(total)):
        a, b = np.float32(pixels[r, c, k]), np.float32(pixels[r, c + 1, k])
        d, e = np.float32(pixels[r + 1, c, k]), np.float32(pixels[r + 1, c + 1, k])
        upper, lower = a + right * (b - a), d + right * (e - d)
        total[k] += upper + down * (lower - upper)
