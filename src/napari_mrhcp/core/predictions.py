"""What a model predicts for instances, before any threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Predictions:
    """Class probabilities and what else MR-HCP scores by, with a row for each instance."""

    probabilities: NDArray[np.float32]
    """(n, classes)"""
    morphology: NDArray[np.float32]
    """(n, classes): min(1, d²/c), the scaled Mahalanobis distance to each class."""
    detector: NDArray[np.float32]
    """(n, groups): the softmax of a detector's logits, and NaN in rows that have none."""
    intensity: NDArray[np.float32]
    """(n,): the median intensity of the instance's image."""
    tie_breaker: NDArray[np.float32]
    """(n,): uniform on [0, 1), and fixed for the instance."""
    held_out: NDArray[np.bool_]
    """(n,): the model did not learn from the instance's fold, so its label may calibrate."""

    def __len__(self) -> int:
        return len(self.tie_breaker)

    def __getitem__(self, rows: Any) -> Self:
        numbered = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"  # take is far quicker
        columns = vars(self).values()
        return type(self)(*(each.take(rows, 0) if numbered else each[rows] for each in columns))

    @classmethod
    def plain(cls, probabilities: NDArray, intensity: NDArray, tie_breaker: NDArray) -> Self:
        """Of a classifier that gives only probabilities, so that λ and η are 0."""
        nothing, held_out = np.zeros_like(probabilities), np.ones(len(probabilities), bool)
        return cls(probabilities, nothing, nothing[:, :0], intensity, tie_breaker, held_out)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Scoring:
    """The parameters of MR-HCP's nonconformity score. They are fixed before any threshold."""

    group_of: tuple[int, ...]
    """The group's column for each class's column. "Not an object" is a class and a group."""
    lam: float = 0.0
    """λ, the weight of morphology."""
    eta: float = 0.0
    """η, the weight of the detector in the gate."""
