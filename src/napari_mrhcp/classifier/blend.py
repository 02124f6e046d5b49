"""From several opinions on each instance to one probability."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from napari_mrhcp.classifier.context import NEIGHBOURHOODS, Crowd
from napari_mrhcp.classifier.storage import Array, Part

_DOUBT = 1e-4
_PULL = 30.0
_PRIOR_NEIGHBOURS = 3


def opinion(logits: NDArray) -> NDArray:
    """Log probabilities that rule nothing out: a class may be missing from a fold's labels."""
    return np.log(softmax(logits, axis=1) + _DOUBT)


def with_neighbours(opinions: NDArray, crowd: Crowd, prior: NDArray) -> NDArray:
    """To (heads, n, classes), add how much commoner than usual each class seems nearby."""
    probabilities, extra = softmax(opinions.mean(axis=0), axis=1), _PRIOR_NEIGHBOURS
    shares = [
        (near @ probabilities + extra * prior) / (near.sum(axis=1)[:, None] + extra)
        for near in crowd.near
    ]
    return np.concatenate([opinions, np.log(np.divide(shares, prior))])


def with_doubt(probabilities: NDArray, distances: NDArray, images: int) -> NDArray:
    """Less sure of instances that are far from the prototype of their likeliest class.

    They may be of a kind that no labelled image held, the more so the fewer images those are. The
    classifier cannot learn this from its labels, and is often sure and wrong about them.
    """
    odds = np.take_along_axis(distances, probabilities.argmax(axis=1)[:, None], 1) ** 2 / images
    doubt = np.minimum(odds / (1 + odds), 0.5)
    return (1 - doubt) * probabilities + doubt / probabilities.shape[1]


class Blend(Part):
    """A weighted sum of log probabilities. With one opinion, it is a temperature."""

    weights: Array

    @classmethod
    def fit(cls, opinions: NDArray, targets: NDArray, images: NDArray) -> Self:
        """`opinions` must be out of fold. With few labels, the weights stay near their start."""
        from scipy.optimize import minimize

        count, _, classes = opinions.shape
        start = np.ones(1)
        if heads := max(count - len(NEIGHBOURHOODS), 0):
            start = np.append(np.full(heads, 1 / heads), np.full(len(NEIGHBOURHOODS), 0.1))
        flat, rows = opinions.reshape(count, -1).astype(np.float64), np.arange(len(targets))
        worth = np.bincount(images)[images] ** -0.5  # so that one crowded image cannot decide
        worth *= len(worth) / (worth.sum() or 1)

        def loss(weights: NDArray) -> tuple[float, NDArray]:
            logs = log_softmax((weights @ flat).reshape(-1, classes), axis=1)
            error, drift = np.exp(logs), weights - start
            error[rows, targets] -= 1
            slope = flat @ (error * worth[:, None]).ravel() + 2 * _PULL * drift
            return _PULL * drift @ drift - worth @ logs[rows, targets], slope

        bounds = [(weight / 10, None) for weight in start]
        return cls(weights=minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-5}).x)

    def logits(self, opinions: NDArray) -> NDArray:
        return np.tensordot(self.weights, opinions, 1)
