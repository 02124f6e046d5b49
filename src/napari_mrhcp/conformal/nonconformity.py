"""Nonconformity scores: how badly each class fits each instance.

Every array here is (classes, instances): sums over a few long rows are several times quicker than
over many short ones.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.predictions import Predictions, Scoring

SOFT_CLIP = 0.5
RAPS_PENALTY = 0.05
RAPS_FREE_RANKS = 1
_TIE_BREAK = 1e-9


class ScoreInputs:
    """Predictions laid out for the nonconformity scores below.

    With `within`, (n, classes), each instance is known to be one of those classes.
    """

    def __init__(
        self, predictions: Predictions, scoring: Scoring, within: NDArray | None = None
    ) -> None:
        self.predictions, self.scoring = predictions, scoring
        self.allowed: Any = np.True_ if within is None else np.ascontiguousarray(within.T)
        self.p = np.array(predictions.probabilities.T, np.float64, order="C")
        if within is not None:
            self.p = (self.p + np.finfo(np.float32).tiny) * self.allowed
            self.p /= np.where(within.any(axis=1), self.p.sum(axis=0), 1)
        self.group_of = np.array(scoring.group_of)
        self.jitter = _TIE_BREAK * predictions.tie_breaker.astype(np.float64)
        """Added to every score, so that ties fall at random but the same way each time."""

    def __len__(self) -> int:
        return len(self.predictions)

    @cached_property
    def likeliest(self) -> NDArray[np.intp]:
        return self.p.argmax(axis=0)

    @cached_property
    def confidence(self) -> NDArray[np.float64]:
        return self.p.max(axis=0) - self.jitter

    @cached_property
    def group_p(self) -> NDArray[np.float64]:
        """(groups, instances): the sum over each group's classes."""
        groups = range(self.group_of.max() + 1)
        return np.stack([self.p[self.group_of == group].sum(axis=0) for group in groups])

    @cached_property
    def fused_p(self) -> NDArray[np.float64]:
        """`group_p`, mixed with the detector's belief where there is one."""
        eta, detector = self.scoring.eta, self.predictions.detector.T
        if not eta:
            return self.group_p
        return np.where(np.isnan(detector), self.group_p, eta * detector + (1 - eta) * self.group_p)

    @property
    def has_hierarchy(self) -> bool:
        """Whether groups say anything that classes do not. If not, a gate only wastes α."""
        groups = len(set(self.scoring.group_of))
        distinct = groups < len(self.group_of) or self.scoring.eta > 0
        return groups > 1 and distinct


def gate(rows: ScoreInputs) -> NDArray[np.float64]:
    return (1 - rows.fused_p + rows.jitter)[rows.group_of]


def lac(rows: ScoreInputs) -> NDArray[np.float64]:
    return (1 + rows.jitter) - rows.p


def additive(rows: ScoreInputs) -> NDArray[np.float64]:
    return lac(rows) + rows.scoring.lam * rows.predictions.morphology.T


def multiplicative(rows: ScoreInputs) -> NDArray[np.float64]:
    return lac(rows) * (1 + rows.scoring.lam * rows.predictions.morphology.T)


def soft_clip(rows: ScoreInputs) -> NDArray[np.float64]:
    return lac(rows) + rows.scoring.lam * np.tanh(rows.predictions.morphology.T / SOFT_CLIP)


def aps(rows: ScoreInputs, penalty: float = 0.0) -> NDArray[np.float64]:
    """The mass of the likelier classes, and a random share of the class's own."""
    order = np.argsort(-rows.p, axis=0, kind="stable")
    ranked = np.take_along_axis(rows.p, order, axis=0)
    surplus = (np.arange(1, len(order) + 1) - RAPS_FREE_RANKS).clip(0)[:, None]
    mass = ranked.cumsum(axis=0) - rows.predictions.tie_breaker * ranked + penalty * surplus
    scores = np.empty_like(mass)
    np.put_along_axis(scores, order, mass, axis=0)
    return scores + rows.jitter


def raps(rows: ScoreInputs) -> NDArray[np.float64]:
    return aps(rows, RAPS_PENALTY)
