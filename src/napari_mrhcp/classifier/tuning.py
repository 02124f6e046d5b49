"""Choosing λ, η and the reference's two α, on rows that the classifier did not learn from."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import accept
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.core.predictions import Predictions, Scoring

PUBLISHED_ALPHAS = (0.10, 0.05)

_LAMBDAS = (0.0, 0.02, 0.05, 0.15)
_ETAS = (0.0, 0.25, 0.5, 0.75)
_ALPHAS = (0.02, 0.05, 0.10)
_COVERAGE = 0.90
_FEWEST_ROWS = 20


def tune_published(
    predictions: Predictions, y: NDArray, group_of: tuple[int, ...]
) -> tuple[Scoring, tuple[float, float]]:
    """The setting with the smallest sets among those that cover 90% of these rows."""
    if len(y) < _FEWEST_ROWS:
        return Scoring(group_of), PUBLISHED_ALPHAS

    def cost(setting: tuple[Scoring, tuple[float, float]]) -> tuple[float, float]:
        scoring, alphas = setting
        sets = accept(
            calibrate(predictions, y, scoring, Goal(as_published=alphas)), predictions
        ).sets
        return max(_COVERAGE - sets[np.arange(len(y)), y].mean(), 0), sets.sum()

    return min(product(_scorings(predictions, group_of), product(_ALPHAS, _ALPHAS)), key=cost)


def tune(predictions: Predictions, y: NDArray, group_of: tuple[int, ...]) -> Scoring:
    """The λ and η that accept most.

    These rows will also give the thresholds, so both stay 0 unless the gain is beyond chance.
    """
    if len(y) < _FEWEST_ROWS:
        return Scoring(group_of)
    chance = 0.01 + 1.5 / np.sqrt(len(y))

    def merit(scoring: Scoring) -> float:
        share = calibrate(predictions, y, scoring, Goal()).accepted / len(y)
        return share - chance * bool(scoring.lam or scoring.eta)

    return max(_scorings(predictions, group_of), key=merit)


def _scorings(predictions: Predictions, group_of: tuple[int, ...]) -> Iterator[Scoring]:
    etas = (0.0,) if np.isnan(predictions.detector).all() else _ETAS
    return (Scoring(group_of, lam, eta) for eta in etas for lam in _LAMBDAS)
