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
    """(n, channels, rings, RAYS): the values at `radii`, which are (n, rings, RAYS)."""
    boxes = [around(c, reach) for c, reach in zip(centres, radii.max(axis=(1, 2)), strict=True)]
    directions, values = angles[:, None, None] + _TURN, {}
    rows, columns = radii * np.sin(directions), radii * np.cos(directions)
    for index, pixels, origin in blocks(read, boxes):
        row, column = centres[index] - origin
        values[index] = np.zeros((pixels.shape[2], *radii.shape[1:]), np.float32)
        _add_samples(pixels, row + rows[index], column + columns[index], values[index])
    return np.stack([values[index] for index in range(len(boxes))])


def crops(read: Reader, centres: NDArray, angles: NDArray, side: float, size: int) -> Pixels:
    """(n, channels, size, size): squares of `side` pixels, turned so that `angles` point right."""
    boxes = [around(centre, side * 0.71) for centre in centres]
    squares = {}
    for index, pixels, origin in blocks(read, boxes):
        row, column = centres[index] - origin
        squares[index] = _crop(pixels, row, column, angles[index], side / size, size)
    return np.stack([squares[index] for index in range(len(boxes))])


def mask_crops(
    outlines: Sequence[Outline], centres: NDArray, angles: NDArray, side: float, size: int
) -> Pixels:
    """(n, 1, size, size): how much of each pixel of such `crops` the mask covers, out of 255."""
    squares = np.empty((len(outlines), 1, size, size), np.uint8)
    for square, outline, centre, angle in zip(squares, outlines, centres, angles, strict=True):
        box = around(centre, side * 0.71)
        pixels = outline.window(*box)[..., None] * np.uint8(255)
        row, column = centre - box[:2]
        square[:] = _crop(pixels, row, column, angle, side / size, size)
    return squares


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
    reach = np.hypot(max(row, height - row), max(column, width - column)) + 2
    distances = np.arange(0, reach + step, step)
    rows, columns = np.empty((RAYS, len(distances))), np.empty((RAYS, len(distances)))
    for ray in range(RAYS):
        down, right = np.sin(angle + _TURN[ray]), np.cos(angle + _TURN[ray])
        for at, distance in enumerate(distances):
            rows[ray, at] = min(max(row + 2 + distance * down, 0), height + 2)
            columns[ray, at] = min(max(column + 2 + distance * right, 0), width + 2)
    covers = np.zeros((1, RAYS, len(distances)), np.float32)
    _add_samples(padded, rows, columns, covers)
    for ray, cover in enumerate(covers[0]):
        out[3 + ray] = 0.5
        for at in range(len(cover) - 1, 0, -1):
            if cover[at - 1] >= 0.5 > cover[at]:
                back = (0.5 - cover[at]) / (cover[at - 1] - cover[at])
                out[3 + ray] = max(0.5, distances[at] - step * back)
                break


@njit(cache=True, nogil=True)
def _crop(
    pixels: Pixels, row: float, column: float, angle: float, step: float, size: int
) -> Pixels:
    fine = min(max(round(step), 1), _MOST_SUBSAMPLES)  # averaged, against aliasing
    sin, cos = np.sin(angle) * step / fine, np.cos(angle) * step / fine
    middle = (size * fine - 1) / 2
    rows, columns = np.empty((size, size)), np.empty((size, size))
    total = np.zeros((pixels.shape[2], size, size), np.float32)
    for part in range(fine * fine):
        for r in range(size):
            for c in range(size):
                y, x = r * fine + part // fine - middle, c * fine + part % fine - middle
                rows[r, c], columns[r, c] = row + x * sin + y * cos, column + x * cos - y * sin
        _add_samples(pixels, rows, columns, total)
    return (total / np.float32(fine * fine) + np.float32(0.5)).astype(np.uint8)


@njit(cache=True, nogil=True)
def _add_samples(pixels: Pixels, rows: NDArray, columns: NDArray, total: NDArray) -> None:
    """Add to `total`, (channels, m, n), the values at (m, n) points with a pixel on every side.

    Only the loop that fetches pixels jumps about in memory, so the others become vector code.
    """
    (_, width, depth), count = pixels.shape, rows.shape[1]
    flat = pixels.ravel()
    beside, below, across = flat[depth:], flat[width * depth :], flat[(width + 1) * depth :]
    first, near = np.empty(count, np.uint64), np.empty((4, count), np.uint8)
    shares = np.empty((2, count), np.float32)
    for i in range(len(rows)):
        for j in range(count):
            r, c = np.int32(rows[i, j]), np.int32(columns[i, j])
            first[j] = (r * width + c) * depth
            shares[0, j], shares[1, j] = rows[i, j] - r, columns[i, j] - c
        for channel in range(depth):
            for j in range(count):
                at = first[j] + np.uint64(channel)
                near[0, j], near[1, j] = flat[at], beside[at]
                near[2, j], near[3, j] = below[at], across[at]
            for j in range(count):
                a, b = np.float32(near[0, j]), np.float32(near[1, j])
                d, e = np.float32(near[2, j]), np.float32(near[3, j])
                upper, lower = a + shares[1, j] * (b - a), d + shares[1, j] * (e - d)
                total[channel, i, j] += upper + shares[0, j] * (lower - upper)
