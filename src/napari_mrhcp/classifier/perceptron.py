"""A perceptron with one hidden layer. scikit-learn fits it, and its weights are kept as arrays."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.classifier.training_set import Tick, TrainingSet

_HIDDEN, _BATCH, _EPOCHS, _FEWEST_STEPS = 256, 128, 8, 100
_BATCH_EFFECT_SCALE = 1.5


class Perceptron(Part):
    """The output layer also sees the inputs, which only models of format 1 make use of."""

    hidden: Array
    """(inputs + 1, hidden)"""
    output: Array
    """(inputs + 1 + hidden, classes)"""

    @classmethod
    def fit(cls, train: TrainingSet, inputs: NDArray, tick: Tick) -> Self:
        """Each example gets some image's batch effect added, so that those say nothing."""
        from sklearn.neural_network import MLPClassifier

        effects, rng = _BATCH_EFFECT_SCALE * train.batch_effects(inputs), np.random.default_rng(0)
        rows = np.tile(np.arange(len(inputs)), -(-_FEWEST_STEPS * _BATCH // _EPOCHS // len(inputs)))
        network = MLPClassifier(_HIDDEN, alpha=1.0, batch_size=_BATCH, random_state=0)
        columns = np.arange(max(train.classes, 3))  # for two it would have a single output
        for _ in range(_EPOCHS):
            tick()
            noise = rng.standard_normal((len(rows), 1), np.float32) * rng.choice(effects, len(rows))
            network.partial_fit(
                inputs[rows] + noise.astype(np.float32), train.y[rows], classes=columns
            )
        (first, last), (first_bias, last_bias) = network.coefs_, network.intercepts_
        output = np.vstack([np.zeros((len(first), len(columns)), np.float32), last_bias, last])
        return cls(hidden=np.vstack([first, first_bias]), output=output[:, : train.classes])

    def logits(self, inputs: NDArray) -> NDArray:
        inputs = np.hstack([inputs, np.ones((len(inputs), 1))], dtype=np.float32)
        return np.hstack([inputs, (inputs @ self.hidden).clip(0)]) @ self.output
