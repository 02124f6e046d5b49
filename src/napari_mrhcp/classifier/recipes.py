"""The two recipes: our default, and MR-HCP as published."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from napari_mrhcp.classifier import trees, tuning
from napari_mrhcp.classifier.blend import log_proba
from napari_mrhcp.classifier.cross_fitting import CrossFitted
from napari_mrhcp.classifier.features import NEIGHBOURHOODS, Features, local_enrichment
from napari_mrhcp.classifier.linear import Linear
from napari_mrhcp.classifier.model import Preprocessor
from napari_mrhcp.classifier.perceptron import Perceptron
from napari_mrhcp.classifier.training_set import Tick, TrainingSet
from napari_mrhcp.core.predictions import Predictions
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.features.names import REFERENCE_NAMES

_Learner = Callable[[TrainingSet, NDArray, Tick], dict[str, Any]]
_Split = tuple[list[NDArray], NDArray, tuple[int, ...]]
_ROWS_AT_ONCE = 1000


class DefaultModel(CrossFitted):
    """Trees, a linear discriminant and a perceptron, blended with the classes nearby."""

    kind: str = "default"
    weighs_confidence: ClassVar[bool] = True
    retrains_quickly: ClassVar[bool] = True

    @staticmethod
    def _table(features: Features) -> NDArray:
        return features.in_context

    @staticmethod
    def _split(fold: NDArray, count: int) -> _Split:
        return [fold != index for index in range(count)], fold >= 0, ()

    @staticmethod
    def _learner(table: NDArray, inputs: Preprocessor, embeddings: NDArray) -> _Learner:
        standard, reduced = inputs(table, embeddings)
        wide = np.hstack(standard)
        products = wide.T @ wide

        def learn(train: TrainingSet, own: NDArray, tick: Tick) -> dict[str, Any]:
            others = wide[~own]  # taking these out is quicker than adding up the rest
            linear = Linear.fit(train, wide[own], products - others.T @ others)
            heads = linear, Perceptron.fit(train, reduced[own], tick)
            return {"trees": trees.fit(train, table[own], trees.SMALL, tick), "heads": heads}

        return learn

    def _log_proba(self, features: Features, progress: Progress) -> NDArray:
        weights = self._fold_weights(self.folds.assign(features))
        logs = np.zeros((3 + bool(self.networks), len(features), len(self.prior)), np.float32)
        for rows in np.array_split(np.arange(len(features)), len(features) // _ROWS_AT_ONCE + 1):
            progress("Classifying objects", None)
            table = features.in_context[rows]
            standard, reduced = self.inputs(table, features.embeddings[rows])
            seen = table, np.hstack(standard), reduced
            for member, weight in zip(self.members, weights[rows].T, strict=True):
                own, heads = weight > 0, (member.trees, *(member.heads or ()))
                for part, (head, values) in enumerate(zip(heads, seen, strict=True)):
                    logs[part, rows[own]] += weight[own, None] * log_proba(head.logits(values[own]))
            if self.networks and len(rows):
                logs[-1, rows] = log_proba(self.networks.logits(features, rows, weights, progress))
        mean = softmax(logs.mean(axis=0), axis=1)
        return np.concatenate([logs, local_enrichment(features.neighbours, mean, self.prior)])

    def _blend_start(self, parts: int) -> list[float]:
        heads = parts - len(NEIGHBOURHOODS)
        return [1 / heads] * heads + [0.1] * len(NEIGHBOURHOODS)

    def _probabilities(self, logs: NDArray, distances: NDArray) -> NDArray:
        """Flattened for an instance that is far from the prototype of its likeliest class.

        It may be of a kind that no labelled image held, the more so the fewer those are.
        """
        blended = self.blend.probabilities(logs)
        far = np.take_along_axis(distances, blended.argmax(axis=1)[:, None], 1)
        flat = np.minimum(far**2 / (len(self.folds.fold_of) + far**2), 0.5)
        return (1 - flat) * blended + flat / blended.shape[1]

    def _tune(self, predictions: Predictions, y: NDArray, sampled: NDArray) -> dict[str, Any]:
        return {"scoring": tuning.tune(predictions[sampled], y[sampled], self.scoring.group_of)}


class ReferenceModel(CrossFitted):
    """One LightGBM on the paper's descriptors, with its settings and its three-way split."""

    kind: str = "reference"

    @staticmethod
    def _table(features: Features) -> NDArray:
        return features.measurements[:, : len(REFERENCE_NAMES)]

    @staticmethod
    def _split(fold: NDArray, count: int) -> _Split:
        """The last fold is left for the thresholds."""
        return [fold < count - 2], fold == count - 2, tuple(range(count - 1))

    @staticmethod
    def _learner(table: NDArray, inputs: Preprocessor, embeddings: NDArray) -> _Learner:
        return lambda train, own, tick: {
            "trees": trees.fit(train, table[own], trees.PUBLISHED, tick, balanced=True)
        }

    def _log_proba(self, features: Features, progress: Progress) -> NDArray:
        return self.members[0].trees.logits(self._table(features))[None].astype(np.float32)

    def _tune(self, predictions: Predictions, y: NDArray, sampled: NDArray) -> dict[str, Any]:
        scoring, alphas = tuning.tune_published(predictions, y, self.scoring.group_of)
        return {"scoring": scoring, "alphas": alphas}
