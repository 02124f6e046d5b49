"""Kernel ridge regression on one-hot labels, with a Gaussian kernel.

scikit-learn's gives no leave-one-out predictions, which here come from the same inverse.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.classifier.training_set import TrainingSet

_SHARPNESS = 1.5
"""The kernel between two unrelated instances is about the exponential of minus this."""
_RIDGE = 0.1
_LOGIT_SCALE = 8
_MOST_SUPPORT = 3000
"""Predicting takes time in proportion to this, and fitting to its cube."""
_ROWS_AT_ONCE = 256


class KernelRidge(Part):
    """The support instances, and their weights for each class."""

    support: Array
    gamma: float
    weights: Array
    bias: Array

    @classmethod
    def fit(
        cls, train: TrainingSet, values: NDArray, preferred: NDArray | bool = True
    ) -> tuple[Self, NDArray]:
        """The model, and the logits that each example would get if it were left out.

        Where not all examples fit in the support, the `preferred` ones go in first.
        """
        shuffled = np.random.default_rng(0).permutation(len(values))
        by_class = shuffled[np.argsort(train.y[shuffled], kind="stable")]
        turn = np.arange(len(values)) - np.searchsorted(train.y[by_class], train.y[by_class])
        turn = turn / np.sqrt(train.counts[train.y[by_class]])  # rare classes lose fewer
        later = ~np.broadcast_to(preferred, len(values))[by_class]
        own, rest = np.split(by_class[np.lexsort([turn, later])], [_MOST_SUPPORT])
        gamma = _SHARPNESS / (2 * float(values.var(axis=0).sum()) + 1e-6)
        targets = _LOGIT_SCALE * np.eye(train.classes, dtype=np.float32)[train.y[own]]
        matrix = _kernel(_lifted(values[own]), _dual(values[own], gamma))
        matrix[np.diag_indices(len(own))] += _RIDGE
        factor = lapack.spotrf(matrix.T, overwrite_a=True)[0]
        root = lapack.strtri(factor, overwrite_c=True)[0]  # the inverse is root @ root.T
        weights = root @ (root.T @ (targets - targets.mean(axis=0)))
        support = values[own].astype(np.float16)
        model = cls(support=support, gamma=gamma, weights=weights, bias=targets.mean(axis=0))
        left_out = np.empty((len(values), train.classes), np.float32)
        left_out[own] = targets - weights / np.einsum("ij,ij->i", root, root)[:, None]
        left_out[rest] = model.logits(values[rest])
        return model, left_out

    def logits(self, values: NDArray) -> NDArray[np.float32]:
        dual = _dual(self.support.astype(np.float32), self.gamma)
        parts = np.array_split(_lifted(values), len(values) // _ROWS_AT_ONCE + 1)
        return np.vstack([_kernel(part, dual) @ self.weights for part in parts]) + self.bias


def _lifted(values: NDArray) -> NDArray[np.float32]:
    """With the two columns that make −γ‖a − b‖² one matrix product."""
    squares = np.square(values).sum(axis=1, keepdims=True)
    return np.hstack([values, squares, np.ones_like(squares)])


def _dual(values: NDArray, gamma: float) -> NDArray[np.float32]:
    squares = np.square(values).sum(axis=1, keepdims=True)
    return np.float32(gamma) * np.hstack([2 * values, -np.ones_like(squares), -squares])


def _kernel(lifted: NDArray, dual: NDArray) -> NDArray[np.float32]:
    exponents = lifted @ dual.T
    return np.exp(exponents, out=exponents)
