"""Counts of each class, corrected by what the audits found.

Counting predicted labels is biased. Instances that nobody has seen are grouped by their predicted
class and by their kind, and each group is shared out as its audits were: a
difference estimator, post-stratified so that no count is negative and the total is kept.
"""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_mrhcp.conformal.intervals import design_effect

UNKNOWN = -1
_Z = 1.96


@dataclass(frozen=True, eq=False)
class Census:
    """One row an instance. Outcomes are numbered from 0."""

    predicted: NDArray
    """The model's outcome, or `UNKNOWN`."""
    kind: NDArray
    """Audits speak only for instances of their own kind, such as the auto-accepted."""
    answer: NDArray
    """A person's outcome, or `UNKNOWN`."""
    audit: NDArray[np.bool_]
    """Drawn at random, shown, and predicted without knowledge of the answer. It may be skipped."""
    image: NDArray

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """One value an outcome."""

    decided: NDArray
    predicted: NDArray
    """Of the instances that nobody has seen."""
    count: NDArray
    low: NDArray
    high: NDArray


class ClassCount(BaseModel):
    name: str
    labelled: int
    """Decided by a person or auto-accepted: the count with no correction."""
    count: float
    low: int
    high: int
    share: float
    share_low: float
    share_high: float
    density: float
    """Per million square units: per mm², or per megapixel."""
    median_area: float
    """Of the labelled instances that have an outline, in square units."""
    median_diameter: float


class Stratum(BaseModel):
    """One image, subject or condition, or the whole project."""

    name: str
    images: int
    unit: Literal["µm", "px"]
    """Pixels, unless every image has a pixel size."""
    objects: float
    """The denominator of the shares: all the classes together."""
    unseen: int
    """Counted by their prediction."""
    audits: int
    unclear: int
    rejected: int
    unclassified: int
    on_border: int
    """Left out for touching the image's edge."""
    classes: list[ClassCount]


class Counts(BaseModel):
    by: str
    strata: list[Stratum]
    failures: list[str] = []
    """A line for each image that could not be classified. Only its decided objects are counted."""


def estimate(census: Census, outcomes: int) -> Estimate:
    """The true count of each outcome among these instances, with its 95% interval."""
    seen = census.answer != UNKNOWN
    decided = np.bincount(census.answer[seen], minlength=outcomes)
    unseen = census.predicted[~seen & (census.predicted != UNKNOWN)]
    predicted = np.bincount(unseen, minlength=outcomes)
    count = (decided + predicted).astype(float)
    squares = np.zeros((2, outcomes))
    for kind in np.unique(census.kind):
        stratum = census[(census.kind == kind) & (census.predicted != UNKNOWN)]
        if (stratum.answer == UNKNOWN).any():
            shift, spread = _correct(stratum, outcomes)
            count += shift
            squares += spread
    below, above = np.sqrt(squares)
    low = np.maximum(np.floor(count - below), decided)
    high = np.minimum(np.ceil(count + above), decided + len(unseen))
    return Estimate(decided, predicted, count, low, high)


def wilson(events: NDArray, trials: NDArray) -> tuple[NDArray, NDArray]:
    """The 95% score interval of each rate. With no trials it is 0 to 1."""
    centre = (events + _Z**2 / 2) / (trials + _Z**2)
    variance = events * (trials - events) / np.maximum(trials, 1e-9) + _Z**2 / 4
    half = _Z * np.sqrt(variance) / (trials + _Z**2)
    return centre - half, centre + half


def _correct(stratum: Census, outcomes: int) -> tuple[NDArray, NDArray]:
    """What to add to each count, and the squares of how far below and above that it may be."""
    seen = stratum.answer != UNKNOWN
    unseen, audits, picked = (
        stratum[m] for m in (~seen, seen & stratum.audit, seen & ~stratum.audit)
    )
    skipped = np.bincount(unseen.predicted[unseen.audit], minlength=outcomes)
    waiting = np.bincount(unseen.predicted, minlength=outcomes)
    errors = np.zeros((outcomes, outcomes))
    np.add.at(errors, (audits.predicted, audits.answer), 1)
    sampled = errors.sum(axis=1)
    np.fill_diagonal(errors, 0)
    moved = errors * (waiting / np.maximum(sampled, 1))[:, None]
    shift = moved.sum(axis=0) - moved.sum(axis=1)

    # A class gains from the instances predicted otherwise, and loses from its own.
    alike = _likeness(unseen, audits, outcomes)
    own = np.stack([sampled, skipped, waiting])
    gains = _reach(errors.sum(axis=0), own.sum(axis=1, keepdims=True) - own, alike)
    losses = _reach(errors.sum(axis=1), own, alike)
    spread = gains**2 + losses[::-1] ** 2

    # Mistakes that a person hunted down are no longer among the unseen.
    rate = errors.sum() / max(sampled.sum(), 1)
    surplus = (picked.answer != picked.predicted).sum() - rate * len(picked.answer)
    undone = shift * np.clip(surplus / max(moved.sum(), 1), 0, 1)
    return shift - undone, spread + np.stack([undone.clip(max=0), undone.clip(0)]) ** 2


def _reach(events: NDArray, pool: NDArray, alike: NDArray) -> NDArray:
    """(2, outcomes): how many fewer and more events than expected the unseen may hold."""
    trials, skipped, waiting = pool
    rate = events / np.maximum(trials, 1)
    low, _ = wilson(events / alike, trials / alike)
    _, high = wilson((events + skipped) / alike, (trials + skipped) / alike)  # any might be one
    # The unseen are a finite sample too, which adds their own variance to the audits'.
    scale = np.sqrt(waiting * (waiting + trials))
    return np.stack([rate - low, high - rate]) * scale


def _likeness(unseen: Census, audits: Census, outcomes: int) -> NDArray:
    """How many audits are worth one, given that some images have none of their own."""
    unsampled = 1 - np.isin(unseen.image, audits.image).mean()
    if not unsampled or not len(audits.image):
        return np.ones(outcomes)
    image = np.unique(audits.image, return_inverse=True)[1]
    mistakes = ((audits.answer == c) != (audits.predicted == c) for c in range(outcomes))
    effects = np.array([design_effect(np.bincount(image, m), np.bincount(image)) for m in mistakes])
    return 1 + unsampled * np.maximum(effects - 1, 1)
