"""Held-out labels with their scores, and label sets for them that were calibrated elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import accept
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.core.predictions import Predictions, Scoring
from napari_mrhcp.evaluation.metrics import Outcome

FOLDS = 5


@dataclass(frozen=True, eq=False)
class HeldOutSample:
    """Labels with predictions from models that did not learn from them."""

    predictions: Predictions
    truth: NDArray
    """Each row's class column, or -1 if it has none."""
    units: NDArray
    scoring: Scoring
    classes: tuple[str, ...]
    groups: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Any) -> Self:
        return replace(
            self, predictions=self.predictions[rows], truth=self.truth[rows], units=self.units[rows]
        )

    def at_most(self, rows: int) -> Self:
        """About so many rows, from every unit."""
        return self[np.random.default_rng(0).random(len(self)) * len(self) < rows]

    def scored_with(self, **changes: float) -> Self:
        return replace(self, scoring=replace(self.scoring, **changes))  # type: ignore[arg-type]

    def outcome(self, goal: Goal) -> Outcome:
        """Each row's set, from thresholds fitted on the other folds."""
        sets = np.zeros(self.predictions.probabilities.shape, bool)
        accepted = np.zeros(len(self), bool)
        for held in folds(self.units):
            rest = self[~held]
            calibration = calibrate(rest.predictions, rest.truth, self.scoring, goal)
            found = accept(calibration, self.predictions[held])
            sets[held], accepted[held] = found.sets, found.accepted
        return Outcome(sets, accepted, self.truth, self.units)


def folds(units: NDArray) -> Iterator[NDArray[np.bool_]]:
    """The rows of each fold. A unit is never divided."""
    names, unit = np.unique(units, return_inverse=True)
    fold = (np.random.default_rng(0).permutation(len(names)) % FOLDS)[unit]
    return (fold == index for index in np.unique(fold))
