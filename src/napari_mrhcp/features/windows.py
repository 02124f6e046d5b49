"""Reading many small boxes of a large image, a neighbourhood at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Box

Pixels = NDArray[np.uint8]
Reader = Callable[[Box], Pixels]
_BLOCK = 1024


def blocks(read: Reader, boxes: Sequence[Box]) -> Iterator[tuple[int, Pixels, tuple[int, int]]]:
    """Yield, in any order, each box's index, some pixels that hold it, and where those begin."""
    nearby = defaultdict(list)
    for index, (top, left, _, _) in enumerate(boxes):
        nearby[max(top, 0) // _BLOCK, max(left, 0) // _BLOCK].append(index)
    for members in nearby.values():
        tops, lefts, bottoms, rights = zip(*(boxes[index] for index in members), strict=True)
        origin = min(tops), min(lefts)
        # Always one kind of array, so that numba compiles once.
        block = np.require(read((*origin, max(bottoms), max(rights))), requirements=["C", "W"])
        for index in members:
            yield index, block, origin


def windows(read: Reader, boxes: Sequence[Box]) -> Iterator[tuple[int, Pixels]]:
    """Yield each box's index and its own pixels, in any order."""
    for index, block, (row, column) in blocks(read, boxes):
        top, left, bottom, right = boxes[index]
        yield index, block[top - row : bottom - row, left - column : right - column].copy()


def around(point: Any, reach: float) -> Box:
    """The box that holds everything within `reach` of a point, with room to interpolate."""
    r, c, half = round(point[0]), round(point[1]), int(reach) + 3
    return r - half, c - half, r + half + 1, c + half + 1
