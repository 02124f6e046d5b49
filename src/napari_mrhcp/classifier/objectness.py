"""The probability of "not an object", weighed again with the detector's confidence.

A detection that only half covers an object looks much like one to the classifier, but the detector
is less sure of it.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

_AS_IT_IS = (1.0, 0.0, 0.0)
_PULL = 2.0
_LEAST = 1e-4


class Objectness(BaseModel):
    """A logistic regression. "Not an object" is the last column of the probabilities."""

    model_config = ConfigDict(frozen=True)
    weights: tuple[float, float, float]
    """For the classifier's logit, for the detector's, and the bias."""

    @classmethod
    def fit(cls, probabilities: NDArray, confidence: NDArray, false: NDArray) -> Self:
        """`probabilities` must be out of fold. With few labels, they stay about as they are."""
        from scipy.optimize import minimize

        inputs = _inputs(probabilities, confidence)

        def loss(weights: NDArray) -> float:
            logits, drift = inputs @ weights, weights - _AS_IT_IS
            return np.logaddexp(0, logits).sum() - logits[false].sum() + _PULL * drift @ drift

        bounds = [(0, None), (None, 0), (None, None)]
        return cls(weights=minimize(loss, _AS_IT_IS, bounds=bounds).x.tolist())

    def __call__(self, probabilities: NDArray, confidence: NDArray) -> NDArray[np.float32]:
        false = 1 / (1 + np.exp(-_inputs(probabilities, confidence) @ self.weights))[:, None]
        classes = probabilities[:, :-1] + 1e-30
        classes *= (1 - false) / classes.sum(axis=1, keepdims=True)
        return np.hstack([classes, false], dtype=np.float32)


def _inputs(probabilities: NDArray, confidence: NDArray) -> NDArray:
    shares = np.column_stack([probabilities[:, -1], confidence]).clip(_LEAST, 1 - _LEAST)
    return np.column_stack([np.log(shares / (1 - shares)), np.ones(len(shares))])
