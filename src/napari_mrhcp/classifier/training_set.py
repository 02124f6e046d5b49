"""The labels that one classifier learns from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Tick = Callable[[], None]
"""Called often during training. It raises when the work is cancelled."""

_FEWEST_IN_A_BATCH = 5
_BATCH_SHRINKAGE = 10


class TrainingSet(NamedTuple):
    """Each example's class column and image number, and the number of classes."""

    y: NDArray
    images: NDArray
    classes: int

    @property
    def counts(self) -> NDArray:
        return np.bincount(self.y, minlength=self.classes)

    def class_means(self, values: NDArray) -> NDArray[np.float32]:
        """(classes, d)"""
        return _one_hot(self.y, self.classes) @ values / self.counts.clip(1)[:, None].astype("f4")

    def batch_effects(self, values: NDArray) -> NDArray[np.float32]:
        """(images, d): how each image's objects differ from their classes, as by stain or focus."""
        sizes = np.bincount(self.images)
        within = _one_hot(self.images, len(sizes))[sizes >= _FEWEST_IN_A_BATCH]
        if within.shape[0] < 2:
            return np.zeros((1, values.shape[1]), np.float32)
        expected = (within @ _one_hot(self.y, self.classes).T) @ self.class_means(values)
        return (within @ values - expected) / (within.sum(axis=1)[:, None] + _BATCH_SHRINKAGE)


def _one_hot(groups: NDArray, count: int) -> sparse.csr_array:
    """(count, n): 1 where a column is in a row's group."""
    entries = np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))
    return sparse.csr_array(entries, shape=(count, len(groups)))
