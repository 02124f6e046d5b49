"""How far each class can be trusted, and what to do about those that cannot."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_mrhcp.evaluation import metrics
from napari_mrhcp.evaluation.sample import HeldOutSample

NEIGHBOURS = 20
ADEQUATE = 100
"""Training examples for a sample adequacy of 1."""
SEPARABILITY_CUTS = 0.15, 0.3
"""From `benchmarks/reliability.py`. Cosines differ in scale between feature spaces."""
F1_CUTS = 0.6, 0.8
"""The held-out F1 that the two upper tiers also take."""
FEWEST_TO_RATE = 5
_LARGE_BIAS = 3
_MOST_QUERIES = 300
_MOST_NEIGHBOURS = 5000

Tier = Literal["low", "medium", "high", "unrated"]
_TIERS: tuple[Tier, ...] = "low", "medium", "high"


@dataclass(frozen=True, eq=False)
class Examples:
    """The instances that train the model."""

    vectors: NDArray
    truth: NDArray
    units: NDArray


class ClassRating(BaseModel):
    """How far the predictions of one class can be trusted, and why."""

    name: str
    tier: Tier
    training: int
    held_out: int
    f1: float
    separability: float
    margin: float
    """The mean lead of the class's probability over the likeliest other, on its own instances."""
    prior_bias: float
    """Its share of the random sample over its share of the training labels, or the inverse."""
    adequacy: float
    confused_with: str
    confused_share: float
    advice: str = ""


class Reliability(BaseModel):
    """A rating for each class, and the confusion matrix. It prints as tables."""

    classes: list[ClassRating]
    confusion: list[list[int]]
    """Held-out labels by true class, then by likeliest class."""

    def __str__(self) -> str:
        from napari_mrhcp.evaluation import tables

        return str(tables.reliability(self))


def separability(examples: Examples, classes: int) -> NDArray[np.float64]:
    """Each class's cosine similarity to its own nearest examples, less that to each other class's.

    Neighbours come from other units only. NaN where a class has none there.
    """
    unit = examples.vectors / (np.linalg.norm(examples.vectors, axis=1, keepdims=True) + 1e-12)
    members = [np.flatnonzero(examples.truth == column) for column in range(classes)]
    result = np.full(classes, np.nan)
    for column, rows in enumerate(members):
        queries = _thinned(rows, _MOST_QUERIES)
        near = np.ma.column_stack(
            [_nearness(unit, examples.units, queries, others) for others in members]
        )
        gaps = near[:, column] - near[:, np.arange(classes) != column].mean(axis=1)
        if gaps.count():
            result[column] = gaps.mean()
    return result


def rate(sample: HeldOutSample, examples: Examples, training: NDArray) -> Reliability:
    """`training` has the number of each class's examples that the model learnt from."""
    p, truth, classes = sample.predictions.probabilities, sample.truth, len(sample.classes)
    matrix = metrics.confusion(truth, p.argmax(axis=1), classes)
    own = np.arange(classes) == truth[:, None]
    lead = p[own] - np.where(own, 0, p).max(axis=1)
    held_out, errors = matrix.sum(axis=1), matrix * (1 - np.eye(classes))
    separate, f1 = separability(examples, classes), metrics.f1_scores(matrix)
    ratings = []
    for column, name in enumerate(sample.classes):
        count, rival = held_out[column], errors[column].argmax()
        bias = metrics.ratio(count / len(truth), training[column] / training.sum())
        rating = ClassRating(
            name=name,
            tier=_tier(separate[column], f1[column], count),
            training=training[column],
            held_out=count,
            f1=f1[column] if count else np.nan,
            separability=separate[column],
            margin=metrics.ratio(lead[truth == column].sum(), count),
            prior_bias=max(bias, 1 / bias) if bias else np.nan,
            adequacy=training[column] / ADEQUATE,
            confused_with=sample.classes[rival] if errors[column].any() else "",
            confused_share=metrics.ratio(errors[column, rival], count),
        )
        ratings.append(rating.model_copy(update={"advice": _advice(rating)}))
    return Reliability(classes=ratings, confusion=matrix.tolist())


def _tier(separate: float, f1: float, held_out: int) -> Tier:
    """By separability, but never above what the held-out labels bear out."""
    if np.isnan(separate) or held_out < FEWEST_TO_RATE:
        return "unrated"
    return _TIERS[min(np.searchsorted(SEPARABILITY_CUTS, separate), np.searchsorted(F1_CUTS, f1))]


def _advice(rating: ClassRating) -> str:
    if rating.tier == "unrated":
        return "Too few checked labels to judge. Label more of it, in several images."
    if rating.tier == "high":
        return "Reliable. Spend your labelling on other classes."
    if rating.adequacy < 1:
        return f"Label about {ADEQUATE - rating.training} more. Find them by similarity."
    if rating.prior_bias > _LARGE_BIAS:
        return "Its share in training is far from its true share. Try a prior correction."
    if rating.f1 >= F1_CUTS[1] or not rating.confused_with:
        return "Does well, but looks much like other classes. Watch its audits."
    if rating.tier == "low":
        return f"Looks like {rating.confused_with}. Check the labels of both, or merge them."
    return f"Label more of those that could be {rating.confused_with}."


def _thinned(rows: NDArray, most: int) -> NDArray:
    return rows[:: max(1, -(-len(rows) // most))]


def _nearness(
    unit: NDArray, units: NDArray, queries: NDArray, others: NDArray
) -> np.ma.MaskedArray:
    """Each query's mean similarity to its nearest `others`; masked where it has none."""
    others = _thinned(others, _MOST_NEIGHBOURS)
    if not (len(others) and len(queries)):
        return np.ma.masked_all(len(queries))
    apart = units[queries, None] != units[others]
    distance = np.where(apart, -unit[queries] @ unit[others].T, np.inf)
    nearest = np.partition(distance, min(NEIGHBOURS, len(others)) - 1)[:, :NEIGHBOURS]
    return -np.ma.masked_invalid(nearest).mean(axis=1)
