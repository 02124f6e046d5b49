"""A perceptron with one hidden layer and a shortcut past it, trained by Adam."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.classifier.training_set import Tick, TrainingSet

_HIDDEN = 256
_BATCH = 128
_EPOCHS = 8
_FEWEST_STEPS = 150
_RATE = 4e-3
_DECAY = 0.3
_BATCH_EFFECT_SCALE = 1.5
_DROP_INPUT, _DROP_HIDDEN = 0.2, 0.3


class Perceptron(Part):
    hidden: Array
    """(inputs + 1, hidden)"""
    output: Array
    """(inputs + 1 + hidden, classes)"""

    @classmethod
    def fit(cls, train: TrainingSet, inputs: NDArray, tick: Tick) -> Self:
        """Each example gets some image's batch effect added, so that those say nothing."""
        batch_effects, targets, classes = (
            _BATCH_EFFECT_SCALE * train.batch_effects(inputs),
            train.y,
            train.classes,
        )
        random = np.random.default_rng(len(targets))
        inputs, width = _with_one(inputs), inputs.shape[1] + 1
        weights = [
            (random.standard_normal((width, _HIDDEN)) * 0.5 / width**0.5).astype(np.float32),
            np.zeros((width + _HIDDEN, classes), np.float32),
        ]
        moments = [(np.zeros_like(w), np.zeros_like(w)) for w in weights]
        # Drawing new masks at each step would take longer than the step.
        keep_input, keep_hidden = (
            (random.random((8 * _BATCH, size), np.float32) >= share) / np.float32(1 - share)
            for size, share in ((width, _DROP_INPUT), (_HIDDEN, _DROP_HIDDEN))
        )
        keep_input[:, -1] = 1
        steps = max(_EPOCHS * len(inputs) // _BATCH, _FEWEST_STEPS)
        order = np.concatenate(
            [random.permutation(len(inputs)) for _ in range(steps * _BATCH // len(inputs) + 1)]
        )
        for step, rows in enumerate(order[: steps * _BATCH].reshape(steps, _BATCH)):
            tick()
            first, second = random.integers(7 * _BATCH, size=2)
            seen, kept = (
                inputs[rows] * keep_input[first : first + _BATCH],
                keep_hidden[second : second + _BATCH],
            )
            strengths = random.standard_normal((_BATCH, 1), np.float32)
            seen[:, :-1] += (
                strengths * batch_effects[random.integers(len(batch_effects), size=_BATCH)]
            )
            active = (seen @ weights[0]).clip(0) * kept
            both = np.hstack([seen, active])
            error = softmax(both @ weights[1], axis=1)
            error[np.arange(_BATCH), targets[rows]] -= 1
            gradients = (
                seen.T @ ((error @ weights[1][width:].T) * kept * (active > 0)),
                both.T @ error,
            )
            rate = _RATE * min((step + 1) / 20, 1 - step / steps)
            for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
                mean += 0.1 * (gradient - mean)
                square += max(0.01, 1 / (step + 1)) * (gradient * gradient - square)
                weight -= rate * (mean / (np.sqrt(square) + 1e-3) + _DECAY * weight)
        return cls(hidden=weights[0], output=weights[1])

    def logits(self, inputs: NDArray) -> NDArray:
        inputs = _with_one(inputs)
        return np.hstack([inputs, (inputs @ self.hidden).clip(0)]) @ self.output


def _with_one(inputs: NDArray) -> NDArray[np.float32]:
    return np.hstack([inputs, np.ones((len(inputs), 1))], dtype=np.float32)
