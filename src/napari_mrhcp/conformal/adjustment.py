"""A small map from a model's probabilities to others, applied before any threshold.

A prior correction is one layer and a hinge-loss head is several. Either reads only probabilities,
so it still fits after the model is retrained on the same classes.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

LEAST_PROBABILITY = 1e-6


class DenseLayer(BaseModel):
    model_config = ConfigDict(frozen=True)
    weights: tuple[tuple[float, ...], ...]
    """(outputs, inputs)."""
    bias: tuple[float, ...]


class Adjustment(BaseModel):
    model_config = ConfigDict(frozen=True)
    name: str
    classes: tuple[int, ...]
    """The label of each column."""
    layers: tuple[DenseLayer, ...]
    """From log-probabilities to logits, with a ReLU between layers."""

    @classmethod
    def of(
        cls, name: str, classes: Sequence[int], layers: Sequence[tuple[NDArray, NDArray]]
    ) -> Self:
        listed = tuple(
            DenseLayer(weights=w.round(6).tolist(), bias=bias.tolist()) for w, bias in layers
        )
        return cls(name=name, classes=tuple(classes), layers=listed)

    def __call__(self, probabilities: NDArray) -> NDArray[np.float32]:
        values = logarithm(probabilities)
        for depth, layer in enumerate(self.layers):
            values = (values.clip(0) if depth else values) @ np.array(layer.weights).T + layer.bias
        odds = np.exp(values - values.max(axis=1, keepdims=True))
        return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)


def logarithm(probabilities: NDArray) -> NDArray[np.float64]:
    return np.log(probabilities.astype(np.float64) + LEAST_PROBABILITY)


def adjustment_for(stored: str | None, classes: Sequence[int]) -> Adjustment | None:
    """The adjustment with this JSON, unless it was made for other classes."""
    adjustment = Adjustment.model_validate_json(stored) if stored else None
    return adjustment if adjustment and adjustment.classes == tuple(classes) else None
