"""Shapes to outlines.

Coordinates here are (x, y) from the image's top left corner, so the first pixel's centre is at
(0.5, 0.5). A pixel belongs to a shape that holds its centre. Outlines are cut to the image, and
None is a shape with nothing left.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_mask

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.formats import rle
from napari_mrhcp.formats.annotations import Shape

_MAX_PERIMETER = 2_000_000  # pycocotools takes 80 bytes for each pixel of it
_SMALL_IMAGE = 1000
_ELLIPSE_ROWS = 256
_PARTS_OVER_WHOLE = 2  # how much more than one object its parts and holes may span


def point(x: float, y: float, shape: Shape) -> Outline | None:
    """A point up to a pixel past the image's edge is taken to be on it."""
    x, y, (height, width) = float(x), float(y), shape
    if not (-1 < x < width + 1 and -1 < y < height + 1):
        return None
    return Outline.of_point(min(max(int(y), 0), height - 1), min(max(int(x), 0), width - 1))


def box(x0: float, y0: float, x1: float, y1: float, shape: Shape) -> Outline | None:
    if x0 == x1 or y0 == y1:
        return None
    top, bottom = _span(y0, y1, shape[0])
    left, right = _span(x0, x1, shape[1])
    if top >= bottom or left >= right:
        return None
    rle.check_box(bottom - top, right - left)
    return Outline.of_box(top, left, bottom, right)


def ellipse(
    x: float, y: float, rx: float, ry: float, degrees: float, shape: Shape
) -> Outline | None:
    """An ellipse about (x, y), turned clockwise on the screen."""
    if not (rx > 0 and ry > 0):
        return None
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    wide, tall = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    top, left, bottom, right = _window(x - wide, y - tall, x + wide, y + tall, shape)
    mask = np.zeros((bottom - top, right - left), bool)
    dx = np.arange(left, right) + 0.5 - x
    for start in range(top, bottom, _ELLIPSE_ROWS):
        dy = np.arange(start, min(start + _ELLIPSE_ROWS, bottom))[:, None] + 0.5 - y
        distance = ((dx * cos + dy * sin) / rx) ** 2 + ((dy * cos - dx * sin) / ry) ** 2
        mask[start - top : start - top + len(dy)] = distance <= 1
    return Outline.of_mask(mask, top, left) or _speck(x, y, shape)


def polygon(corners: ArrayLike, shape: Shape) -> Outline | None:
    """The pixels that pycocotools gives a polygon of (n, 2) corners, or of x, y, x, y, ..."""
    flat = np.ascontiguousarray(corners, float).ravel()
    if len(flat) < 6:
        return None
    x0, y0, x1, y1, perimeter = _extent(flat)
    if not perimeter < _MAX_PERIMETER:  # also true of NaN
        raise MrhcpError(
            f"a polygon's corners must be numbers, and its edge under {_MAX_PERIMETER:,} pixels."
        )
    if x1 <= 0 or y1 <= 0 or x0 >= shape[1] or y0 >= shape[0]:
        return None
    if max(x1 - x0, y1 - y0) > max(*shape, _SMALL_IMAGE) * 3:
        raise MrhcpError("a polygon is many times the size of its image.")
    top, left, size = 0, 0, shape
    if shape[0] * shape[1] > rle.MAX_COCO_PIXELS:
        top, left, bottom, right = _window(x0, y0, x1, y1, shape)
        flat, size = (flat.reshape(-1, 2) - (left, top)).ravel(), (bottom - top, right - left)
    outline = rle.decode(coco_mask.frPyObjects([flat], *size)[0]["counts"], *size)
    if outline and (top or left):
        return Outline(top + outline.top, left + outline.left, outline.mask)
    if outline is None and max(x1 - x0, y1 - y0) < 2:
        return _speck((x0 + x1) / 2, (y0 + y1) / 2, shape)
    return outline


def is_rectangle(corners: Sequence[Any] | NDArray) -> bool:
    """Whether a polygon is four corners with upright sides. No traced mask is."""
    if len(corners) > 10 or np.size(corners) not in (8, 10):
        return False
    xy = np.asarray(corners, float).reshape(-1, 2)
    sides = np.roll(xy[:4], -1, axis=0) - xy[:4]
    return bool((np.count_nonzero(sides, axis=1) == 1).all() and (xy[4:] == xy[0]).all())


def box_around(corners: ArrayLike, shape: Shape) -> Outline | None:
    xy = np.asarray(corners, float).reshape(-1, 2)
    (x0, y0), (x1, y1) = xy.min(axis=0), xy.max(axis=0)
    return box(x0, y0, x1, y1, shape)


def placed(mask: NDArray, top: int, left: int, shape: Shape) -> Outline | None:
    """A mask whose first pixel is at (top, left)."""
    rows = slice(max(-top, 0), max(shape[0] - top, 0))
    columns = slice(max(-left, 0), max(shape[1] - left, 0))
    return Outline.of_mask(mask[rows, columns], max(top, 0), max(left, 0))


def clipped(outline: Outline, shape: Shape) -> Outline | None:
    top, left, bottom, right = outline.box
    inside = top >= 0 and left >= 0 and bottom <= shape[0] and right <= shape[1]
    return outline if inside else placed(outline.mask, top, left, shape)


def joined(parts: Iterable[Outline | None], *, even_odd: bool = False) -> Outline | None:
    """The union of parts. With `even_odd`, a part inside another is a hole in it."""
    present, pixels = [], 0
    for part in filter(None, parts):
        present.append(part)
        pixels += part.mask.size
        rle.check_box(pixels // _PARTS_OVER_WHOLE, 1)
    if len(present) < 2:
        return present[0] if present else None
    boxes = np.array([part.box for part in present])
    (top, left), (bottom, right) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    rle.check_box(bottom - top, right - left)
    mask = np.zeros((bottom - top, right - left), bool)
    combine = np.logical_xor if even_odd else np.logical_or
    for part, (r0, c0, r1, c1) in zip(present, boxes - (top, left, top, left), strict=True):
        combine(mask[r0:r1, c0:c1], part.mask, out=mask[r0:r1, c0:c1])
    return Outline.of_mask(mask, top, left)


@njit(cache=True, nogil=True)
def _extent(flat: NDArray[np.float64]) -> tuple[float, float, float, float, float]:
    """The least and greatest x and y, and the length of the edge along the axes."""
    perimeter = 0.0
    for index in range(len(flat)):
        perimeter += abs(flat[index] - flat[index - 2])
    return flat[::2].min(), flat[1::2].min(), flat[::2].max(), flat[1::2].max(), perimeter


def _span(a: float, b: float, size: int) -> tuple[int, int]:
    """The pixels whose centres lie between two coordinates, and at least one."""
    start, stop = math.floor(min(a, b) + 0.5), math.floor(max(a, b) + 0.5)
    if start == stop:
        start = math.floor((a + b) / 2)
        stop = start + 1
    return max(start, 0), min(stop, size)


def _window(x0: float, y0: float, x1: float, y1: float, shape: Shape) -> Box:
    height, width = shape
    top, left = min(max(math.floor(y0), 0), height), min(max(math.floor(x0), 0), width)
    bottom, right = max(min(math.ceil(y1), height), top), max(min(math.ceil(x1), width), left)
    rle.check_box(bottom - top, right - left)
    return top, left, bottom, right


def _speck(x: float, y: float, shape: Shape) -> Outline | None:
    """A shape that is too small to hold a pixel's centre still is an object."""
    return placed(np.ones((1, 1), bool), math.floor(y), math.floor(x), shape)
