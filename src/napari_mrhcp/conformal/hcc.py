"""Hierarchical conformal classification (den Hengst et al. 2025) on a tree of groups and classes.

A cover names every class once, by itself or through its group. Each cover has a split-conformal
predictor over its nodes, at α divided by the number of covers, and an instance takes the cheapest
of their sets that is not empty. The root, which is every class, is the last resort.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.nonconformity import ScoreInputs
from napari_mrhcp.conformal.thresholds import quantile

LEAF_COST = 0.5
"""A set costs 1 for each of its nodes, and this for each class under them."""
MAX_COVERS = 64


class Hcc:
    def __init__(self, rows: ScoreInputs) -> None:
        self.group_of = rows.group_of
        self.sizes = np.bincount(rows.group_of)
        self.by_class = 1 - rows.p + rows.jitter
        self.by_group = (1 - rows.group_p + rows.jitter)[rows.group_of]
        choices = [(False, True) if size > 1 else (False,) for size in self.sizes]
        if 2 ** int((self.sizes > 1).sum()) > MAX_COVERS:
            merged = [np.zeros(len(self.sizes), bool), self.sizes > 1]
        else:
            merged = [np.array(choice) for choice in product(*choices)]
        self.covers = [groups[rows.group_of] for groups in merged]
        """For each cover, whether each class is named through its group."""

    def fit(self, truth: NDArray, alpha: float) -> NDArray[np.float64]:
        own = truth, np.arange(len(truth))
        by_group, by_class = self.by_group[own], self.by_class[own]
        level = alpha / len(self.covers)
        table = [quantile(np.where(c[truth], by_group, by_class), level) for c in self.covers]
        return np.array([table])

    def sets(self, thresholds: NDArray) -> NDArray[np.bool_]:
        best = np.ones(self.by_class.shape, bool)
        lowest = np.full(self.by_class.shape[1], 1 + LEAF_COST * len(best))
        for cover, threshold in zip(self.covers, thresholds[0], strict=True):
            sets = np.where(cover[:, None], self.by_group, self.by_class) <= threshold
            cost = (np.where(cover, 1 / self.sizes[self.group_of], 1) + LEAF_COST) @ sets
            cheaper = (cost > 0) & (cost < lowest - 1e-9)
            best[:, cheaper], lowest[cheaper] = sets[:, cheaper], cost[cheaper]
        return best
