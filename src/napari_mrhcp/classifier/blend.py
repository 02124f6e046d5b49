"""From several classifiers' log probabilities to one set of probabilities."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from napari_mrhcp.classifier.storage import Array, Part

_SMOOTHING = 1e-4
_PULL = 30.0


def log_proba(logits: NDArray) -> NDArray:
    """Log probabilities that rule nothing out: a class may be missing from a fold's labels."""
    return np.log(softmax(logits, axis=1) + _SMOOTHING)


class Blend(Part):
    """A weighted sum of log probabilities. With one classifier, it is temperature scaling."""

    weights: Array

    @classmethod
    def fit(cls, logs: NDArray, y: NDArray, images: NDArray, start: Sequence[float] = (1,)) -> Self:
        """`logs`, (parts, n, classes), must be held out. Few labels leave it near `start`."""
        from scipy.optimize import minimize

        flat, rows = logs.reshape(len(logs), -1).astype(np.float64), np.arange(len(y))
        worth = np.bincount(images)[images] ** -0.5  # so that one crowded image cannot decide
        worth *= len(worth) / (worth.sum() or 1)

        def loss(weights: NDArray) -> tuple[float, NDArray]:
            blended = log_softmax((weights @ flat).reshape(logs.shape[1:]), axis=1)
            error, drift = np.exp(blended), weights - start
            error[rows, y] -= 1
            slope = flat @ (error * worth[:, None]).ravel() + 2 * _PULL * drift
            return _PULL * drift @ drift - worth @ blended[rows, y], slope

        bounds = [(weight / 10, None) for weight in start]
        return cls(weights=minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-5}).x)

    def probabilities(self, logs: NDArray) -> NDArray[np.float32]:
        return softmax(np.tensordot(self.weights, logs, 1), axis=1).astype(np.float32)
