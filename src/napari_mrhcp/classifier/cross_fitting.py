"""A model that is fitted fold by fold, so that a label can both train and calibrate."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.blend import Blend
from napari_mrhcp.classifier.features import Features
from napari_mrhcp.classifier.finetuned import FineTuned
from napari_mrhcp.classifier.folds import UNSEEN, Folds
from napari_mrhcp.classifier.guard import Guard
from napari_mrhcp.classifier.linear import Linear
from napari_mrhcp.classifier.model import Model, Preprocessor, one_blas_thread
from napari_mrhcp.classifier.perceptron import Perceptron
from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.classifier.storage import Part, Trees
from napari_mrhcp.classifier.training_set import Tick, TrainingSet
from napari_mrhcp.core.predictions import Predictions, Scoring
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.features.names import REFERENCE_NAMES

MESSAGE = "Training the classifier"


class FoldModel(Part):
    """What was learnt without one fold."""

    prototypes: Prototypes
    trees: Trees
    heads: tuple[Linear, Perceptron] | None = None


class CrossFitted(Model):
    """It predicts out of fold where it learnt from a unit, and else with the mean of its folds.

    A recipe is a subclass that gives the methods that are left open here.
    """

    weighs_confidence: ClassVar[bool] = False
    """Whether "not an object" is weighed again with a detector's confidence."""
    retrains_quickly: ClassVar[bool] = False
    """Whether a `StudyModel` stands in for it in a study's rounds."""
    folds: Folds
    members: tuple[FoldModel, ...]
    networks: FineTuned | None = None
    blend: Blend
    spent: tuple[int, ...]
    """The folds whose labels shaped their own predictions, and so cannot calibrate."""
    alphas: tuple[float, float] | None = None
    """α for groups and for classes, where the recipe tunes them."""
    guard: Guard

    @classmethod
    def fit(
        cls,
        features: Features,
        y: NDArray,
        group_of: tuple[int, ...],
        *,
        random_sample: NDArray | bool = True,
        thorough: bool = False,
        progress: Progress = silent,
    ) -> Self:
        """Fit on the rows whose `y` is a class's column, and not -1.

        `group_of` has each class's group, and `random_sample` marks the labels that may tune the
        score and say what a familiar image is. `thorough` also fine-tunes the network.
        """
        rows, classes, table = np.flatnonzero(y >= 0), len(group_of), cls._table(features)
        folds, quick = Folds.of(features, y), 0.05 if thorough else 0.9
        fold = folds.assign(features)[rows]
        whole = [fold == 0], fold != 0, (0,)
        trains, tunes, spent = cls._split(fold, folds.count) if folds.count > 1 else whole
        with one_blas_thread():
            inputs = Preprocessor.fit(features, table)
            learn = cls._learner(table[rows], inputs, features.embeddings[rows])

            def fit_fold(own: NDArray, report: Progress) -> FoldModel:
                train = TrainingSet(y[rows[own]], features.image[rows[own]], classes)
                descriptors = table[rows[own], : len(REFERENCE_NAMES)]
                parts = learn(train, own, partial(report, MESSAGE, None))
                return FoldModel(prototypes=Prototypes.fit(descriptors, train.y, classes), **parts)

            jobs = [partial(fit_fold, own) for own in trains]
            members = tuple(run_all(jobs, within(progress, 0, quick), len(jobs)))
            tuning = features, rows, y[rows], trains, classes, within(progress, quick, 0.9)
            sampled = (y >= 0) & random_sample
            model = cls(
                spec=features.spec,
                scoring=Scoring(group_of),
                inputs=inputs,
                compact=inputs.fit_compact(features),
                prior=(np.bincount(y[rows], minlength=classes) + 1) / (len(rows) + classes),
                folds=folds,
                members=members,
                networks=FineTuned.fit(*tuning) if thorough else None,
                blend=Blend(weights=np.ones(1)),
                spent=spent,
                guard=Guard.fit(
                    features, np.unique(features.image[sampled if sampled.any() else rows])
                ),
            )
            logs, tuned = model._log_proba(features, within(progress, 0.9, 0.9)), rows[tunes]
            start = model._blend_start(len(logs))
            blend = Blend.fit(logs[:, tuned], y[tuned], features.image[tuned], start)
            model = model.model_copy(update={"blend": blend})
            predictions = model._predictions(features, logs)[tuned]
            return model.model_copy(update=model._tune(predictions, y[tuned], sampled[tuned]))

    def predict(self, features: Features, progress: Progress = silent) -> Predictions:
        return self._predictions(features, self._log_proba(features, progress))

    def logits_without_network(self, features: Features) -> NDArray:
        return np.mean([each.trees.logits(self._table(features)) for each in self.members], axis=0)

    def why_unfamiliar(self, features: Features) -> list[str]:
        return self.guard.judge(features)

    def _fold_weights(self, fold: NDArray) -> NDArray:
        """(n, members): each member's weight for instances of these folds."""
        count = len(self.members)
        shared = (fold == UNSEEN) | (count == 1)
        return np.where(shared[:, None], 1 / count, fold[:, None] == np.arange(count))

    def _predictions(self, features: Features, logs: NDArray) -> Predictions:
        fold = self.folds.assign(features)
        descriptors = self._table(features)[:, : len(REFERENCE_NAMES)]
        each = [member.prototypes.distances(descriptors) for member in self.members]
        distances = (self._fold_weights(fold).T[:, :, None] * each).sum(axis=0)
        return Predictions(
            self._probabilities(logs, distances).astype(np.float32),
            distances.clip(max=1).astype(np.float32),
            features.detector,
            features.intensity,
            features.tie_breaker,
            held_out=~np.isin(fold, self.spent),
        )

    def _probabilities(self, logs: NDArray, distances: NDArray) -> NDArray:
        return self.blend.probabilities(logs)

    def _blend_start(self, parts: int) -> list[float]:
        return [1.0]

    @staticmethod
    def _table(features: Features) -> NDArray:
        """What the trees see. Its first columns are the descriptors for the morphology score."""
        raise NotImplementedError

    @staticmethod
    def _split(fold: NDArray, count: int) -> tuple[list[NDArray], NDArray, tuple[int, ...]]:
        """The labels that each member learns from, those that tune the rest, and `spent`."""
        raise NotImplementedError

    @staticmethod
    def _learner(
        table: NDArray, inputs: Preprocessor, embeddings: NDArray
    ) -> Callable[[TrainingSet, NDArray, Tick], dict[str, Any]]:
        """A function that fits the classifiers of a `FoldModel` on some of these rows."""
        raise NotImplementedError

    def _log_proba(self, features: Features, progress: Progress) -> NDArray:
        """(parts, n, classes): what the blend weighs."""
        raise NotImplementedError

    def _tune(self, predictions: Predictions, y: NDArray, sampled: NDArray) -> dict[str, Any]:
        """`scoring` and `alphas`, from held-out predictions."""
        raise NotImplementedError
