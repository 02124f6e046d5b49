"""Outlines as polygons, in the coordinates of `geometry`."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Outline

Ring = NDArray[np.float64]
"""(corners, 2), as x and y. The last corner repeats the first."""
_Path = list[tuple[float, float]]


def traced(outline: Outline) -> list[list[Ring]]:
    """Each part as rings, its outside first and then its holes.

    Rings pass midway between pixel centres inside and out, so they give back the same pixels, and
    never touch each other or themselves. A box is its four corners.
    """
    if outline.kind == "box":
        top, left, bottom, right = outline.box
        corners = (left, top), (right, top), (right, bottom), (left, bottom), (left, top)
        return [[np.array(corners, float)]]
    parts: dict[int, list[Ring]] = {}
    for part, ring in _rings(outline.mask, outline.top, outline.left):
        parts.setdefault(part, []).append(ring)
    return list(parts.values())


def open_rings(outline: Outline) -> list[NDArray[np.float64]]:
    """Every ring of every part, without its last corner."""
    return [ring[:-1] for part in traced(outline) for ring in part]


def bridged(outline: Outline) -> NDArray[np.float64]:
    """One open ring for formats without holes or parts, joined to those by seams of no width."""
    path, *others = open_rings(outline)
    for ring in others:
        near = int(np.square(path - ring.mean(axis=0)).sum(axis=1).argmin())
        entry = int(np.square(ring - path[near]).sum(axis=1).argmin())
        path = np.concatenate([path[: near + 1], ring[entry:], ring[: entry + 1], path[near:]])
    return path


@njit(cache=True, nogil=True)
def _rings(mask: NDArray[np.bool_], top: int, left: int) -> list[tuple[int, Ring]]:
    """Each ring with the number of its part. A row meets a part's outside before its holes."""
    inside = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), np.bool_)
    inside[1:-1, 1:-1] = mask
    owners = np.zeros(inside.shape, np.int32)  # the part whose ring passes left of each pixel
    rings, part, parts = [], 0, 0
    for row in range(1, inside.shape[0]):
        for column in range(1, inside.shape[1]):
            entering = inside[row, column]
            if entering == inside[row, column - 1]:
                continue
            if not owners[row, column]:
                if entering:
                    part = parts = parts + 1
                x, dy = (column, -1) if entering else (column - 1, 1)
                path = _walk(inside, owners, part, (x, row, 0, dy))
                rings.append((part, _corners(path, left - 0.5, top - 0.5)))
            part = owners[row, column]
    return rings


@njit(cache=True, nogil=True)
def _walk(inside: NDArray, owners: NDArray, part: int, start: tuple[int, ...]) -> _Path:
    """Go round from a pixel (x, y) heading (dx, dy), with the outside on the left hand."""
    x, y, dx, dy = start
    path: _Path = []
    while not path or (x, y, dx, dy) != start:
        path.append((x + dy / 2, y - dx / 2))
        if dy:
            owners[y, x + (dy > 0)] = part
        if not inside[y + dy, x + dx]:
            dx, dy = -dy, dx
        elif inside[y + dy - dx, x + dx + dy]:
            x, y, dx, dy = x + dx + dy, y + dy - dx, dy, -dx
        else:
            x, y = x + dx, y + dy
    return path


@njit(cache=True, nogil=True)
def _corners(path: _Path, dx: float, dy: float) -> Ring:
    """A path moved by (dx, dy), without the points that lie on a straight stretch."""
    ring, count = np.empty((len(path) + 1, 2)), 0
    for index in range(len(path)):
        before, (x, y), after = path[index - 2], path[index - 1], path[index]
        if before[0] + after[0] != 2 * x or before[1] + after[1] != 2 * y:
            ring[count, 0], ring[count, 1] = x + dx, y + dy
            count += 1
    ring[count, 0], ring[count, 1] = ring[0, 0], ring[0, 1]
    return ring[: count + 1]
