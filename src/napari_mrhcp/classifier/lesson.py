"""The labels that one member of the ensemble learns from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Tick = Callable[[], None]
"""Called often during learning. It raises when the work is cancelled."""

_FEWEST_FOR_CAST = 5
_CAST_SHRINKAGE = 10


@dataclass(frozen=True, eq=False)
class Lesson:
    targets: NDArray
    images: NDArray
    """A number for each example's image."""
    classes: int

    @cached_property
    def counts(self) -> NDArray:
        return np.bincount(self.targets, minlength=self.classes)

    def means(self, values: NDArray) -> NDArray[np.float32]:
        """(classes, d)"""
        return (
            _members(self.targets, self.classes)
            @ values
            / self.counts.clip(1)[:, None].astype(np.float32)
        )

    def casts(self, values: NDArray) -> NDArray[np.float32]:
        """(images, d): how each image's objects differ from their classes, as by stain or focus."""
        sizes = np.bincount(self.images)
        within = _members(self.images, len(sizes))[sizes >= _FEWEST_FOR_CAST]
        if not within.shape[0]:
            return np.zeros((1, values.shape[1]), np.float32)
        expected = (within @ _members(self.targets, self.classes).T) @ self.means(values)
        return (within @ values - expected) / (within.sum(axis=1)[:, None] + _CAST_SHRINKAGE)


def _members(groups: NDArray, count: int) -> sparse.csr_array:
    """(count, n): 1 where a column is in a row's group."""
    entries = np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))
    return sparse.csr_array(entries, shape=(count, len(groups)))
