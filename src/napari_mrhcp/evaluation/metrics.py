"""Measures of label sets and of probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

RESAMPLES = 1000
ECE_BINS = 15
_MOST_CLUSTERS = 2000

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Sets of instances whose class is known, from thresholds that never saw their unit."""

    sets: NDArray[np.bool_]
    accepted: NDArray[np.bool_]
    truth: NDArray
    units: NDArray

    def __getitem__(self, rows: NDArray) -> "Outcome":
        return Outcome(self.sets[rows], self.accepted[rows], self.truth[rows], self.units[rows])

    @property
    def covered(self) -> NDArray[np.bool_]:
        return self.sets[np.arange(len(self.truth)), self.truth] & (self.truth >= 0)

    def ratios(self) -> dict[str, tuple[NDArray, NDArray]]:
        """Each instance's part in the numerator and denominator of each measure."""
        size, covered = self.sets.sum(axis=1), self.covered
        one, single = np.ones(len(size)), size == 1
        return {
            "coverage": (covered, one),
            "mean_size": (size, one),
            "singleton_share": (single, one),
            "singleton_accuracy": (single & covered, single),
            "empty_share": (size == 0, one),
        }


class Measures(BaseModel):
    """NaN, or null in JSON, where there is nothing to measure."""

    name: str
    instances: int
    coverage: float
    mean_size: float
    singleton_share: float
    singleton_accuracy: float
    empty_share: float


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def measure(name: str, outcome: Outcome) -> Measures:
    values = {key: ratio(a.sum(), b.sum()) for key, (a, b) in outcome.ratios().items()}
    return Measures(name=name, instances=len(outcome.truth), **values)


def bootstrap(outcome: Outcome) -> dict[str, Interval]:
    """A 95% interval for each measure, from resampling whole units."""
    # Single-cell crops are a unit each. Bundling them at random changes little and saves memory.
    cluster = np.unique(outcome.units, return_inverse=True)[1] % _MOST_CLUSTERS
    count = cluster.max() + 1
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    intervals = {}
    for name, parts in outcome.ratios().items():
        above, below = (weights @ np.bincount(cluster, part) for part in parts)
        values = above[below > 0] / below[below > 0]
        low, high = np.percentile(values, [2.5, 97.5]) if len(values) else (np.nan, np.nan)
        intervals[name] = float(low), float(high)
    return intervals


def coverage_gap(outcome: Outcome, target: float) -> float:
    """The mean, over the classes that occur, of the distance from their coverage to the target."""
    counts = np.bincount(outcome.truth)
    covered = np.bincount(outcome.truth, outcome.covered)
    return float(np.abs(covered[counts > 0] / counts[counts > 0] - target).mean())


def brier(probabilities: NDArray, truth: NDArray) -> float:
    return float(((probabilities - np.eye(probabilities.shape[1])[truth]) ** 2).sum(axis=1).mean())


def confidence_bins(probabilities: NDArray, truth: NDArray) -> NDArray[np.float64]:
    """(bins that are not empty, 3): mean confidence, accuracy and share of the instances."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum((confidence * ECE_BINS).astype(int), ECE_BINS - 1)
    groups = (bins == index for index in np.unique(bins))
    return np.array([(confidence[g].mean(), right[g].mean(), g.mean()) for g in groups], float)


def calibration_error(probabilities: NDArray, truth: NDArray) -> float:
    """The expected calibration error (ECE) of the likeliest class."""
    confidence, accuracy, share = confidence_bins(probabilities, truth).T
    return float(share @ np.abs(confidence - accuracy))


def confusion(truth: NDArray, predicted: NDArray, classes: int) -> NDArray[np.intp]:
    """(true class, predicted class)."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def f1_scores(matrix: NDArray) -> NDArray[np.float64]:
    return 2 * matrix.diagonal() / np.maximum(matrix.sum(axis=0) + matrix.sum(axis=1), 1)


def share_with_a_pair(sets: NDArray, pairs: Sequence[tuple[int, int]]) -> float:
    """The share of sets that hold both classes of any of these pairs."""
    if not pairs:
        return np.nan
    first, second = np.array(pairs).T
    return float((sets[:, first] & sets[:, second]).any(axis=1).mean())


def mixed_risk_pairs(risks: Sequence[int | None]) -> list[tuple[int, int]]:
    rated = [column for column, risk in enumerate(risks) if risk is not None]
    return [(a, b) for a, b in combinations(rated, 2) if risks[a] != risks[b]]
