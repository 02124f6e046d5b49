"""The linear head: a discriminant that distrusts the directions in which whole images differ."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.classifier.training_set import TrainingSet

_BATCH_EFFECT_WEIGHT = 5
_RIDGE = 0.2
_SOFTEN = 0.35
"""The features are not Gaussian, and a discriminant that believes so is far too sure."""


class Linear(Part):
    weights: Array
    bias: Array

    @classmethod
    def fit(cls, train: TrainingSet, values: NDArray, products: NDArray) -> Self:
        """`values` are standardised, and `products` is `values.T @ values`, which is used up."""
        count, width = values.shape
        means, batch_effects = train.class_means(values), train.batch_effects(values)
        counts = train.counts.astype(np.float32)
        products -= (means.T * counts) @ means
        products += (
            batch_effects.T * (_BATCH_EFFECT_WEIGHT * count / len(batch_effects))
        ) @ batch_effects
        products[np.diag_indices(width)] += _RIDGE * count + width
        factor = cho_factor(products.T, overwrite_a=True, check_finite=False)
        weights = count * cho_solve(factor, means.T, check_finite=False)
        bias = np.log(counts.clip(1)) - (means.T * weights).sum(axis=0) / 2
        return cls(weights=_SOFTEN * weights, bias=np.where(counts > 0, _SOFTEN * bias, -np.inf))

    def logits(self, values: NDArray) -> NDArray:
        return values @ self.weights + self.bias
