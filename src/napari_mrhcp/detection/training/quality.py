"""How well detections match known outlines, by mask and whatever the class."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.core.words import counted
from napari_mrhcp.detection.matching import comparable, lying_on, overlaps

FLOOR = 0.02
"""Detections down to this confidence are needed to trace the precision-recall curve."""
_IOUS = np.linspace(0.5, 0.95, 10)
_PLATEAU = 0.005
"""F1 is flat at its top. The highest confidence this near the best is taken, since each double and
false detection costs an answer."""


class Quality(BaseModel):
    """A detector's precision, recall and mask mAP on objects that it did not learn from."""

    objects: int
    confidence: float
    precision: float
    recall: float
    """Like `precision`, at IoU 0.5 among the detections that reach `confidence`."""
    map50: float
    map50_95: float

    @property
    def fitness(self) -> float:
        """What detectors are compared by."""
        return self.map50 + self.map50_95

    def __str__(self) -> str:
        return (
            f"precision {self.precision:.2f}, recall {self.recall:.2f}, mAP50 {self.map50:.3f}, "
            f"mAP50-95 {self.map50_95:.3f} on {counted(self.objects, 'object')}"
        )


def assess(
    images: Iterable[tuple[Sequence[Detection], Sequence[Outline]]],
    confidence: float | None = None,
    *,
    by_location: bool = False,
) -> Quality:
    """COCO's measures with no cap on detections. With no `confidence`, the best for F1 is found.

    With `by_location`, the first detection that lies on an object is right, whatever its IoU. That
    is for outlines that are an earlier detector's own, which IoU would favour.
    """
    scores: list[float] = []
    hits, objects = [np.zeros((0, len(_IOUS)), bool)], 0
    for detections, truth in images:
        ranked = sorted(detections, key=lambda detection: -detection.confidence)
        scores += [detection.confidence for detection in ranked]
        shapes = comparable([detection.outline for detection in ranked], truth)
        hits.append((_located if by_location else _hits)(*shapes))
        objects += len(truth)
    order = np.argsort(-np.array(scores), kind="stable")
    ranked_scores = np.array(scores)[order]
    true = np.concatenate(hits)[order].cumsum(axis=0)
    taken = np.arange(1, len(true) + 1)
    precision, recall = true / taken[:, None], true / max(objects, 1)
    if confidence is None:
        f1 = 2 * true[:, 0] / (objects + taken)
        near_best = ranked_scores[f1 >= f1.max(initial=0) - _PLATEAU]
        confidence = float(near_best[0].clip(FLOOR, 0.5)) if f1.any() else 0.25
    last = np.count_nonzero(ranked_scores >= confidence) - 1
    averages = [_average_precision(*curve) for curve in zip(precision.T, recall.T, strict=True)]
    return Quality(
        objects=objects,
        confidence=confidence,
        precision=precision[last, 0] if last >= 0 else 0,
        recall=recall[last, 0] if last >= 0 else 0,
        map50=averages[0],
        map50_95=float(np.mean(averages)),
    )


def centred_in(regions: RegionSet | None, found: list[Detection]) -> list[Detection]:
    """The detections whose centres count. With no regions, all do."""
    if regions is None or not regions.digest:
        return found
    return list(compress(found, regions.contains([each.outline.centre for each in found])))


def _located(ranked: Sequence[Outline], truth: Sequence[Outline]) -> NDArray[np.bool_]:
    objects, first = np.unique(lying_on(ranked, truth), return_index=True)
    hits = np.zeros((len(ranked), len(_IOUS)), bool)
    hits[first[objects >= 0]] = True
    return hits


def _hits(ranked: Sequence[Outline], truth: Sequence[Outline]) -> NDArray[np.bool_]:
    """(detections, IoU thresholds): each in turn takes the best outline that is still free."""
    rows, objects, iou = overlaps(ranked, truth)
    hits, used = np.zeros((len(ranked), len(_IOUS)), bool), np.zeros((len(truth), len(_IOUS)), bool)
    for pair in np.lexsort((-iou, rows)):
        if iou[pair] >= _IOUS[0]:
            won = (iou[pair] >= _IOUS) & ~hits[rows[pair]] & ~used[objects[pair]]
            hits[rows[pair]] |= won
            used[objects[pair]] |= won
    return hits


def _average_precision(precision: NDArray, recall: NDArray) -> float:
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return float(envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())
