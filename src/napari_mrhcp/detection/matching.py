"""Comparing outlines: which overlap, and which of two lists are the same objects."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import grouped
from napari_mrhcp.core.instance import Box, Outline

Pairs = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]
"""Rows of the first list, rows of the second, and each pair's intersection over union."""


def neighbours(a: Sequence[Outline], b: Sequence[Outline]) -> NDArray[np.intp]:
    """(2, pairs): the rows of `a` and of `b` whose boxes share a pixel."""
    return shapely.STRtree(_rectangles(b)).query(_rectangles(a))


def overlaps(a: Sequence[Outline], b: Sequence[Outline]) -> Pairs:
    """Every pair that shares a pixel."""
    rows_a, rows_b = neighbours(a, b)
    shared = np.array([a[i].overlap(b[j]) for i, j in zip(rows_a, rows_b, strict=True)], int)
    rows_a, rows_b, shared = rows_a[shared > 0], rows_b[shared > 0], shared[shared > 0]
    both = np.array([a[i].area + b[j].area for i, j in zip(rows_a, rows_b, strict=True)], int)
    return rows_a, rows_b, shared / (both - shared)


def match(a: Sequence[Outline], b: Sequence[Outline], min_iou: float = 0.5) -> Pairs:
    """The one-to-one pairs, each of at least `min_iou`, with the greatest total IoU."""
    rows_a, rows_b, iou = overlaps(a, b)
    near = iou >= min_iou
    rows_a, rows_b, iou = rows_a[near], rows_b[near], iou[near]
    chosen = (np.bincount(rows_a)[rows_a] == 1) & (np.bincount(rows_b)[rows_b] == 1)
    if (rivals := ~chosen).any():
        chosen[rivals] = _assigned(rows_a[rivals], rows_b[rivals], iou[rivals])
    return rows_a[chosen], rows_b[chosen], iou[chosen]


def lying_on(found: Sequence[Outline], objects: Sequence[Outline]) -> NDArray[np.intp]:
    """The object that each outline lies on, as a person would see it, or -1 if it is on nothing.

    An outline lies on the object that it matches best, of those that cover a third of it or of
    which it covers half. So a piece has its object, and an outline that grazes one has none.
    """
    rows, others, iou = overlaps(found, objects)
    own = np.array([found[row].area for row in rows])
    theirs = np.array([objects[row].area for row in others])
    shared = iou * (own + theirs) / (1 + iou)
    on = np.flatnonzero((3 * shared >= own) | (2 * shared >= theirs))
    on = on[iou[on].argsort()]
    result = np.full(len(found), -1)
    result[rows[on]] = others[on]  # of several, the last is kept
    return result


def union(outlines: Sequence[Outline]) -> Outline:
    """The pixels of all of these together."""
    box = around([outline.box for outline in outlines])
    return Outline(box[0], box[1], np.any([outline.window(*box) for outline in outlines], axis=0))


def around(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds all of these."""
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return min(tops), min(lefts), max(bottoms), max(rights)


def compactness(outline: Outline) -> float:
    """The area as a share of that of the ellipse with the same moments: 1 for any ellipse."""
    spread = np.cov(outline.mask.nonzero(), bias=True) + np.eye(2) / 12
    return min(outline.area / (4 * np.pi * np.linalg.det(spread) ** 0.5), 1)


def comparable(
    a: Sequence[Outline], b: Sequence[Outline]
) -> tuple[Sequence[Outline], Sequence[Outline]]:
    """The lists as they are, or both as boxes if one of them has only boxes."""
    if any(side and all(outline.kind == "box" for outline in side) for side in (a, b)):
        a, b = ([Outline.of_box(*outline.box) for outline in side] for side in (a, b))
    return a, b


def _assigned(rows_a: NDArray, rows_b: NDArray, iou: NDArray) -> NDArray[np.bool_]:
    """Which rival pairs win. The Hungarian method is cubic, so it gets one cluster at a time."""
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes_b = rows_a.max() + 1 + rows_b
    graph = coo_array((iou, (rows_a, nodes_b)), shape=(nodes_b.max() + 1,) * 2)
    won = np.zeros(len(iou), bool)
    for pairs in grouped(connected_components(graph, directed=False)[1][rows_a]):
        i, j = (np.unique(rows[pairs], return_inverse=True)[1] for rows in (rows_a, rows_b))
        gain = np.zeros((i.max() + 1, j.max() + 1))
        gain[i, j] = iou[pairs]
        assigned = np.zeros(gain.shape, bool)
        assigned[linear_sum_assignment(gain, maximize=True)] = True
        won[pairs] = assigned[i, j]
    return won


def _rectangles(outlines: Sequence[Outline]) -> NDArray:
    top, left, bottom, right = np.array([o.box for o in outlines], float).reshape(-1, 4).T
    return shapely.box(left, top, right - 0.5, bottom - 0.5)  # so that touching is not sharing
