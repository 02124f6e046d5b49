"""Which outlines of two lists are the same objects."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Outline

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


def like_for_like(
    a: Sequence[Outline], b: Sequence[Outline]
) -> tuple[Sequence[Outline], Sequence[Outline]]:
    """The lists as they are, or both as boxes if one of them has only boxes."""
    if any(side and all(outline.kind == "box" for outline in side) for side in (a, b)):
        a, b = ([Outline.of_box(*outline.box) for outline in side] for side in (a, b))
    return a, b


def _assigned(rows_a: NDArray, rows_b: NDArray, iou: NDArray) -> NDArray[np.bool_]:
    """Which rival pairs win. The Hungarian method is cubic, so it gets one knot at a time."""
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


def grouped(keys: NDArray) -> list[NDArray[np.intp]]:
    """The rows that hold each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _rectangles(outlines: Sequence[Outline]) -> NDArray:
    top, left, bottom, right = np.array([o.box for o in outlines], float).reshape(-1, 4).T
    return shapely.box(left, top, right - 0.5, bottom - 0.5)  # so that touching is not sharing
