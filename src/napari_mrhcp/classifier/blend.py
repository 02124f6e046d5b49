"""From several opinions on each instance to one probability."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from napari_mrhcp.classifier.context import Crowd
from napari_mrhcp.classifier.storage import Array, Part

_DOUBT = 1e-4
_PULL = 10.0


def opinion(logits: NDArray) -> NDArray:
    """Log probabilities that rule nothing out: a class may be missing from a fold's labels."""
    return np.log(softmax(logits, axis=1) + _DOUBT)


def with_neighbours(opinions: NDArray, crowd: Crowd) -> NDArray:
    """To (heads, n, classes), add what the heads think of each instance's neighbourhoods."""
    probabilities = softmax(opinions.mean(axis=0), axis=1)
    around = [np.log(near @ probabilities + 0.5) for near in crowd.near]
    return np.concatenate([opinions, around])


class Blend(Part):
    """A weighted sum of log probabilities. With one opinion and no bias, it is a temperature."""

    weights: Array
    """(opinions,)"""
    bias: Array
    """(classes,)"""

    @classmethod
    def fit(cls, opinions: NDArray, targets: NDArray, start: NDArray, biased: bool) -> Self:
        """`opinions` must be out of fold. With few labels, the weights stay near `start`."""
        count, _, classes = opinions.shape
        flat, rows = opinions.reshape(count, -1).astype(np.float64), np.arange(len(targets))
        prior = np.append(start, np.zeros(classes))

        def loss(values: NDArray) -> tuple[float, NDArray]:
            logs = log_softmax(
                (values[:count] @ flat).reshape(-1, classes) + values[count:], axis=1
            )
            error = np.exp(logs)
            error[rows, targets] -= 1
            slope = np.append(flat @ error.ravel(), error.sum(axis=0) * biased)
            drift = values - prior
            return _PULL * drift @ drift - logs[rows, targets].sum(), slope + 2 * _PULL * drift

        bounds = [(weight / 10 if weight else None, None) for weight in prior]
        best = minimize(loss, prior, jac=True, bounds=bounds, options={"ftol": 1e-5}).x
        return cls(weights=best[:count], bias=best[count:])

    def logits(self, opinions: NDArray) -> NDArray:
        return np.tensordot(self.weights, opinions, 1) + self.bias
