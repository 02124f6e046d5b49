"""From labelled fields to a model."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from loky import cpu_count
from numpy.typing import NDArray

from napari_mrhcp.classifier import tuning
from napari_mrhcp.classifier.blend import Blend
from napari_mrhcp.classifier.context import Crowd
from napari_mrhcp.classifier.ensemble import Ensemble, Inputs, Member
from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.finetuned import FineTuned
from napari_mrhcp.classifier.folds import Folds
from napari_mrhcp.classifier.guard import Guard
from napari_mrhcp.classifier.lesson import Lesson, Tick
from napari_mrhcp.classifier.linear import Linear
from napari_mrhcp.classifier.model import Model, one_blas_thread
from napari_mrhcp.classifier.perceptron import Perceptron
from napari_mrhcp.classifier.projection import Projection
from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.classifier.trees import fit_trees
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.scores import Scoring
from napari_mrhcp.features.spec import FeatureSpec

T = TypeVar("T")

_FEWEST_EXAMPLES = 2
_COMPACT_AXES = 32
_MESSAGE = "Training the classifier"


def fit(
    fields: Sequence[Field],
    group_of: tuple[int, ...],
    spec: FeatureSpec,
    *,
    thorough: bool = False,
    progress: Progress = silent,
) -> Model:
    """`group_of` has the group's column for each class. `thorough` also fine-tunes the network."""
    classes = len(group_of)
    labelled = [field for field in fields if (field.targets >= 0).any()]
    _require_labels(labelled, classes)
    if thorough and not spec.network:
        raise MrhcpError("The thorough option needs the default recipe, with embeddings.")
    progress(_MESSAGE, 0)
    with one_blas_thread():
        crowd, folds = Crowd(spec, labelled), Folds.of(labelled, classes)
        targets = crowd.column("targets")
        rows = np.flatnonzero(targets >= 0)
        fold = np.concatenate([folds.assign(field) for field in labelled])[rows]
        learns, tunes, spent = _roles(spec, folds.count, fold)
        quick = 0.05 if thorough else 0.9
        ensemble = _fit_ensemble(crowd, folds, learns, classes, within(progress, 0, quick))
        if thorough:
            networks = FineTuned.fit(crowd, rows, learns, classes, within(progress, quick, 0.9))
            ensemble = ensemble.model_copy(update={"networks": networks})

        def report(*_: object) -> None:
            progress(_MESSAGE, 0.9)

        tuned = rows[tunes]
        opinions = ensemble.opinions(crowd, tuned, report)
        report()
        looks = np.concatenate([ensemble.looks(spec, field) for field in labelled])
        model = Model(
            spec=spec,
            scoring=Scoring(group_of),
            ensemble=ensemble,
            blend=Blend.fit(opinions, targets[tuned], crowd.images[tuned]),
            spent=spent,
            compact=Projection.fit(looks, _COMPACT_AXES, whiten=0.5),
            guard=Guard.fit(spec, [f for f in fields if f.familiar and len(f)] or labelled),
        )
        fair = crowd.column("calibrates")[tuned] | (spec.recipe == "reference")
        return _tune(model, crowd, tuned[fair], opinions[:, fair])


def _require_labels(fields: Sequence[Field], classes: int) -> None:
    counts = sum(
        (np.bincount(f.targets[f.targets >= 0], minlength=classes) for f in fields),
        np.zeros(classes, int),
    )
    if np.count_nonzero(counts >= _FEWEST_EXAMPLES) < 2:
        raise MrhcpError(
            f"Too few labels to train: there are {counts.sum()}. "
            f"Label at least {_FEWEST_EXAMPLES} objects of each of two classes."
        )


def _roles(
    spec: FeatureSpec, count: int, fold: NDArray
) -> tuple[list[NDArray], NDArray, tuple[int, ...]]:
    """The labels that each member learns from, those that tune the rest, and `Model.spent`."""
    if count == 1:
        return [fold == 0], fold != 0, (0,)
    if spec.recipe == "reference":  # the last fold is left for the thresholds
        return [fold < count - 2], fold == count - 2, tuple(range(count - 1))
    return [fold != index for index in range(count)], fold >= 0, ()


def _fit_ensemble(
    crowd: Crowd, folds: Folds, lessons: Sequence[NDArray], classes: int, progress: Progress
) -> Ensemble:
    inputs, targets = Inputs.fit(crowd), crowd.column("targets")
    rows = np.flatnonzero(targets >= 0)
    seen, published = inputs(crowd, rows), crowd.spec.recipe == "reference"
    products = seen.wide.T @ seen.wide

    def learn(own: NDArray, tick: Tick) -> Member:
        lesson = Lesson(targets[rows[own]], crowd.images[rows[own]], classes)
        heads = None
        if not published:
            others = seen.wide[~own]  # taking these out is quicker than adding up the rest
            linear = Linear.fit(lesson, seen.wide[own], products - others.T @ others)
            heads = linear, Perceptron.fit(lesson, seen.narrow[own], tick)
        return Member(
            prototypes=Prototypes.fit(crowd.descriptors[rows[own]], lesson.targets, classes),
            trees=fit_trees(lesson, seen.table[own], tick, published),
            heads=heads,
        )

    members = _side_by_side([partial(learn, own) for own in lessons], progress)
    prior = (np.bincount(targets[rows], minlength=classes) + 1) / (len(rows) + classes)
    return Ensemble(prior=prior, folds=folds, inputs=inputs, members=tuple(members))


def _side_by_side(jobs: Sequence[Callable[[Tick], T]], progress: Progress) -> list[T]:
    """Run jobs in threads. `progress` is called from this one, and cancelling reaches them all."""
    stopped = threading.Event()

    def tick() -> None:
        if stopped.is_set():
            raise Cancelled

    with ThreadPoolExecutor(len(jobs) if cpu_count() > 1 else 1) as pool:
        futures = [pool.submit(job, tick) for job in jobs]
        try:
            while waiting := wait(futures, timeout=0.1).not_done:
                progress(_MESSAGE, 1 - len(waiting) / len(jobs))
        finally:
            stopped.set()
    return [future.result() for future in futures]


def _tune(model: Model, crowd: Crowd, rows: NDArray, opinions: NDArray) -> Model:
    scores = replace(model.conclude(crowd, rows, opinions), held_out=np.ones(len(rows), bool))
    units = np.unique([field.unit for field in crowd.fields], return_inverse=True)[1]
    evidence = scores, crowd.column("targets")[rows], units[crowd.images[rows]]
    if model.spec.recipe == "default":
        return model.model_copy(update={"scoring": tuning.tune(*evidence, model.scoring.group_of)})
    scoring, alphas = tuning.tune_published(*evidence, model.scoring.group_of)
    return model.model_copy(update={"scoring": scoring, "alphas": alphas})
