"""The model that is retrained round by round, on all answers in the images that it is to label.

It is one fit with no folds, since audits judge it. It works on `encode`d features, which depend on
no label, so that a round need not compute them again.
"""

import zlib
from collections.abc import Mapping
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from napari_mrhcp.classifier import trees
from napari_mrhcp.classifier.blend import Blend, log_proba
from napari_mrhcp.classifier.cross_fitting import MESSAGE
from napari_mrhcp.classifier.features import Features, local_enrichment
from napari_mrhcp.classifier.kernel import KernelRidge
from napari_mrhcp.classifier.linear import Linear
from napari_mrhcp.classifier.model import Model, Preprocessor, one_blas_thread
from napari_mrhcp.classifier.projection import Projection
from napari_mrhcp.classifier.storage import Array, Trees
from napari_mrhcp.classifier.training_set import TrainingSet
from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.predictions import Predictions, Scoring
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.features.spec import FeatureSpec

Encoded = Mapping[str, NDArray]
_KERNEL, _LINEAR, _TREES, _NEIGHBOURS = 0.56, 0.24, 0.2, 0.1
"""The weights of the log probabilities."""
_COVARIATE_WEIGHT = 3
"""A covariate counts as much as a leading principal component."""


def encode(features: Features, inputs: Preprocessor) -> dict[str, NDArray]:
    """What the model takes, as arrays with a row for each instance."""
    covariates = _covariates(features, inputs)
    reduced = inputs(features.in_context, features.embeddings)[1]
    images = np.array([zlib.crc32(image.key.encode()) for image in features.images], np.int64)
    position = (8 * features.centres).astype(np.int64) @ (1_000_003, 1)
    return {
        "table": np.hstack([features.in_context, covariates]),
        "reduced": np.hstack([reduced, covariates], dtype=np.float16),
        "neighbours": features.neighbours,
        "key": images[features.image] << 31 ^ position,  # the same instance, in any project
        "intensity": features.intensity,
        "tie_breaker": features.tie_breaker,
    }


def _covariates(features: Features, inputs: Preprocessor) -> NDArray:
    assert inputs.covariates
    return _COVARIATE_WEIGHT * np.nan_to_num(inputs.covariates(features.covariates))


class StudyModel(Model):
    """Kernel ridge regression, a linear discriminant and trees, with the classes nearby."""

    kind: str = "study"
    kernel: KernelRidge
    linear: Linear
    trees: Trees
    temperature: Blend
    keys: Array
    y: Array
    left_out: Array
    """The training instances: their keys, their classes, and their leave-one-out predictions."""

    @classmethod
    def fit(
        cls,
        labelled: Encoded,
        y: NDArray,
        sample: Encoded,
        basis: tuple[FeatureSpec, Preprocessor, Projection],
        group_of: tuple[int, ...],
        progress: Progress = silent,
        in_study: NDArray | bool = True,
    ) -> Self:
        """`sample` is a random one of all instances, and `basis` what both were encoded with.

        `in_study` marks the labels from the very images that are to be labelled. They say most,
        so thousands from other images must not crowd them out.
        """
        train = TrainingSet(y, np.zeros_like(y), len(group_of))
        reduced = labelled["reduced"].astype(np.float32)

        def boost(report: Progress) -> Trees:
            return trees.fit(train, labelled["table"], trees.QUICK, partial(report, MESSAGE, None))

        with one_blas_thread():
            jobs: list = [lambda _: KernelRidge.fit(train, reduced, in_study), boost]
            (kernel, left_out), forest = run_all(jobs, progress)
            left_out = log_proba(left_out)
            model = cls(
                spec=basis[0],
                inputs=basis[1],
                compact=basis[2],
                scoring=Scoring(group_of),
                prior=train.counts,
                kernel=kernel,
                linear=Linear.fit(train, reduced, reduced.T @ reduced),
                trees=forest,
                temperature=Blend.fit(left_out[None], y, train.images),
                keys=labelled["key"],
                y=y,
                left_out=left_out,
            )
            shares = model._by_themselves(sample)[1].sum(axis=0) + 1
        return model.model_copy(update={"prior": shares / shares.sum()})

    def predict(self, features: Features, progress: Progress = silent) -> Predictions:
        return self.predict_encoded(encode(features, self.inputs))

    def logits_without_network(self, features: Features) -> NDArray:
        covariates = _covariates(features, self.inputs)
        return self.trees.logits(np.hstack([features.in_context, covariates]))

    def predict_encoded(self, encoded: Encoded) -> Predictions:
        """A training instance gets its leave-one-out prediction, so that it can be disputed."""
        logs, probabilities = self._by_themselves(encoded)
        nearby = local_enrichment(encoded["neighbours"], probabilities, self.prior).sum(axis=0)
        found = self.temperature.probabilities((logs + _NEIGHBOURS * nearby)[None])
        return Predictions.plain(found, encoded["intensity"], encoded["tie_breaker"])

    def _by_themselves(self, encoded: Encoded) -> tuple[NDArray, NDArray]:
        """Log probabilities without the neighbours, and probabilities with the labels put in."""
        reduced = encoded["reduced"].astype(np.float32)
        logs = _KERNEL * log_proba(self.kernel.logits(reduced))
        logs += _LINEAR * log_proba(self.linear.logits(reduced))
        logs += _TREES * log_proba(self.trees.logits(encoded["table"]))
        probabilities, known = softmax(logs, axis=1), places(self.keys, encoded["key"])
        logs[known >= 0] = self.left_out[known[known >= 0]]
        probabilities[known >= 0] = np.eye(logs.shape[1])[self.y[known[known >= 0]]]
        return logs, probabilities
