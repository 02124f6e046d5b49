"""One outline an object: joining the pieces in which a network found it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.detection.config import OverlapLimits
from napari_mrhcp.detection.matching import compactness, neighbours, union

_SIZE_RATIOS = 2, 5
"""Two objects are alike in size, unlike, or so unlike that one could be nested in the other."""
_LEAST_LIMIT = 0.2
"""Masks are blurry, so even neighbours that only touch share up to this."""
_BLUR = 0.15
_STRAYS = 0.002
"""This share of the training outlines may be slips, such as an object that was drawn twice."""
_ONE_SHAPE, _SURE_PIECE = 0.9, 0.5
"""A piece is added if the whole is then as compact as the first, and it has the second share of the
surest piece's confidence. Any other piece is dropped."""


def overlap_limits(images: Sequence[Sequence[Outline]]) -> OverlapLimits:
    """How much two distinct objects may overlap, to judge by each image's true outlines."""
    shares: list[list[float]] = [[], [], []]
    for outlines in images:
        for i, j in neighbours(outlines, outlines).T.tolist():
            if i < j and "point" not in (outlines[i].kind, outlines[j].kind):
                share, ratio = _overlap(outlines[i], outlines[j])
                shares[ratio].append(share)
    strays = int(_STRAYS * sum(map(len, images)))
    most = [max(sorted(own, reverse=True)[strays:], default=0) for own in shares]
    alike, unlike, nested = np.add(most, _BLUR).clip(_LEAST_LIMIT, 1).tolist()
    return alike, unlike, nested


def join_pieces(found: Sequence[Detection], limits: OverlapLimits) -> list[Detection]:
    """Join each detection to a surer one that it overlaps more than distinct objects do.

    The result keeps the order of `found`, and the scores of each object's surest piece.
    """
    shapes = [detection.outline for detection in found]
    order = np.argsort([-detection.confidence for detection in found], kind="stable")
    rank, pairs = order.argsort(), neighbours(shapes, shapes)
    surer = defaultdict(list)
    for row, other in pairs.T[rank[pairs[1]] < rank[pairs[0]]].tolist():
        surer[row].append(other)
    owner = list(range(len(found)))
    for row in order.tolist():
        if shapes[row].kind != "mask":  # the boxes of distinct objects overlap freely
            continue
        excess = {}
        for other in {owner[near] for near in surer[row]}:
            share, ratio = _overlap(shapes[row], shapes[other])
            if share > limits[ratio]:
                excess[other] = share
        if excess:
            owner[row] = whole = max(excess, key=excess.__getitem__)
            sure = found[row].confidence >= _SURE_PIECE * found[whole].confidence
            if sure and compactness(both := union([shapes[row], shapes[whole]])) >= _ONE_SHAPE:
                shapes[whole] = both
    return [
        each if each.outline is shapes[row] else replace(each, outline=shapes[row])
        for row, each in enumerate(found)
        if owner[row] == row
    ]


def _overlap(a: Outline, b: Outline) -> tuple[float, int]:
    """The share of the smaller outline that both cover, and which of the limits applies."""
    if not (shared := a.overlap(b)):
        return 0, 0
    smaller, larger = sorted([a.area, b.area])
    return shared / smaller, sum(larger >= ratio * smaller for ratio in _SIZE_RATIOS)
