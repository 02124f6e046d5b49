"""Reading many small boxes of a large image, a neighbourhood at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Box

Pixels = NDArray[np.uint8]
_BLOCK = 1024


def windows(read: Callable[[Box], Pixels], boxes: Sequence[Box]) -> Iterator[tuple[int, Pixels]]:
    """Yield each box's index and pixels, in any order. Boxes that lie close share one read."""
    blocks = defaultdict(list)
    for index, (top, left, _, _) in enumerate(boxes):
        blocks[max(top, 0) // _BLOCK, max(left, 0) // _BLOCK].append(index)
    for members in blocks.values():
        tops, lefts, bottoms, rights = zip(*(boxes[index] for index in members), strict=True)
        row, column = min(tops), min(lefts)
        block = read((row, column, max(bottoms), max(rights)))
        for index in members:
            top, left, bottom, right = boxes[index]
            window = block[top - row : bottom - row, left - column : right - column]
            yield index, window.copy()  # one memory layout, so one compilation


def around(row: float, column: float, reach: float) -> Box:
    """The box that holds everything within `reach` of a point, with room to interpolate."""
    r, c, half = round(row), round(column), int(reach) + 3
    return r - half, c - half, r + half + 1, c + half + 1
