"""Conformal quantiles, and the label sets that pass one or more of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

SPARSE_BIN = 30


def quantile(scores: NDArray, alpha: float) -> float:
    """The ⌈(n+1)(1−α)⌉-th smallest score: infinite where there are too few."""
    rank = int(np.ceil((len(scores) + 1) * (1 - alpha) - 1e-9))
    return float(np.append(np.sort(scores), np.inf)[max(rank, 1) - 1])


class SetPredictor(Protocol):
    """A conformal method, bound to the instances that it is to be fitted on or applied to."""

    def fit(self, truth: NDArray, alpha: float) -> NDArray[np.float64]:
        """A table of thresholds at α."""

    def sets(self, thresholds: NDArray) -> NDArray[np.bool_]:
        """(classes, instances), from such a table."""


@dataclass(frozen=True, eq=False)
class ThresholdStage:
    """One test of a conformal method, such as MR-HCP's gate on groups."""

    scores: NDArray[np.float64]
    """(classes, instances)."""
    share: float = 1.0
    """Its part of α."""
    pools: NDArray | None = None
    """(classes,): classes with the same number share a threshold. With None, all do."""
    binned: bool = True

    def thresholds(self, truth: NDArray, among: NDArray, alpha: float) -> NDArray[np.float64]:
        """(classes,), from the instances at `among`."""
        pools = np.zeros(len(self.scores), int) if self.pools is None else self.pools
        own, pool_of = self.scores[truth[among], among], pools[truth[among]]
        pooled = [quantile(own[pool_of == p], self.share * alpha) for p in range(pools.max() + 1)]
        return np.array(pooled)[pools]


class Stages:
    """A class is in the set when it passes every stage. A table has a row a bin and stage."""

    def __init__(
        self, stages: Sequence[ThresholdStage], intensity: NDArray, edges: Sequence[float]
    ) -> None:
        self.stages, self.bins = stages, len(edges) + 1
        self.bin_of = np.searchsorted(edges, intensity, side="right")

    def fit(self, truth: NDArray, alpha: float) -> NDArray[np.float64]:
        table = []
        for stage in self.stages:
            overall = stage.thresholds(truth, np.arange(len(truth)), alpha)
            for index in range(self.bins):
                among = np.flatnonzero(self.bin_of == index)
                if stage.binned and SPARSE_BIN <= len(among) < len(truth):
                    local = stage.thresholds(truth, among, alpha)
                    table.append(np.where(np.isfinite(local), local, overall))
                else:
                    table.append(overall)
        return np.stack(table)

    def passes(self, thresholds: NDArray) -> list[NDArray[np.bool_]]:
        """(classes, instances) for each stage."""
        tables = thresholds.reshape(len(self.stages), self.bins, -1)
        return [
            stage.scores <= (table.T if self.bins == 1 else table.T.take(self.bin_of, axis=1))
            for stage, table in zip(self.stages, tables, strict=True)
        ]

    def sets(self, thresholds: NDArray) -> NDArray[np.bool_]:
        first, *others = self.passes(thresholds)
        for passed in others:
            first &= passed
        return first
