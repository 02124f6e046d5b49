"""How well detections match known outlines, by mask and whatever the class."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.core.words import counted
from napari_mrhcp.detection.matching import like_for_like, overlaps

FLOOR = 0.02
"""Detections down to this confidence are needed to trace the precision-recall curve."""
_IOUS = np.linspace(0.5, 0.95, 10)
_RECALL_WEIGHT = 2
"""A missed object has to be drawn, while a false one takes one key or none."""


class Quality(BaseModel):
    objects: int
    confidence: float
    precision: float
    recall: float
    """Like `precision`, at IoU 0.5 among the detections that reach `confidence`."""
    map50: float
    map50_95: float

    @property
    def merit(self) -> float:
        """What detectors are compared by."""
        return self.map50 + self.map50_95

    def __str__(self) -> str:
        return (
            f"precision {self.precision:.2f}, recall {self.recall:.2f}, mAP50 {self.map50:.3f}, "
            f"mAP50-95 {self.map50_95:.3f} on {counted(self.objects, 'object')}"
        )


def assess(
    images: Iterable[tuple[Sequence[Detection], Sequence[Outline]]], confidence: float | None = None
) -> Quality:
    """COCO's measures with no cap on detections. With no `confidence`, the best one is found."""
    scores: list[float] = []
    hits, objects = [np.zeros((0, len(_IOUS)), bool)], 0
    for detections, truth in images:
        ranked = sorted(detections, key=lambda detection: -detection.confidence)
        scores += [detection.confidence for detection in ranked]
        hits.append(_hits([detection.outline for detection in ranked], truth))
        objects += len(truth)
    order = np.argsort(-np.array(scores), kind="stable")
    ranked_scores = np.array(scores)[order]
    true = np.concatenate(hits)[order].cumsum(axis=0)
    taken = np.arange(1, len(true) + 1)
    precision, recall = true / taken[:, None], true / max(objects, 1)
    if confidence is None:
        merit = true[:, 0] / (_RECALL_WEIGHT * objects + taken)  # the F-score, up to a factor
        confidence = float(ranked_scores[merit.argmax()].clip(FLOOR, 0.5)) if merit.any() else 0.25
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


def _hits(ranked: Sequence[Outline], truth: Sequence[Outline]) -> NDArray[np.bool_]:
    """(detections, IoU thresholds): each in turn takes the best outline that is still free."""
    rows, twins, iou = overlaps(*like_for_like(ranked, truth))
    hits, used = np.zeros((len(ranked), len(_IOUS)), bool), np.zeros((len(truth), len(_IOUS)), bool)
    for pair in np.lexsort((-iou, rows)):
        if iou[pair] >= _IOUS[0]:
            won = (iou[pair] >= _IOUS) & ~hits[rows[pair]] & ~used[twins[pair]]
            hits[rows[pair]] |= won
            used[twins[pair]] |= won
    return hits


def _average_precision(precision: NDArray, recall: NDArray) -> float:
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return float(envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())
