"""Which of a project's labels a model is trained on."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.core.taxonomy import NO_LABEL, Taxonomy
from napari_mrhcp.evaluation.sampling import affordable, capped, representative
from napari_mrhcp.store import decisions
from napari_mrhcp.workflow.learning.population import Labelled, labelled
from napari_mrhcp.workflow.workspace import Workspace

_BUDGET, _COST_OF_A_LABEL = 200_000, 3
"""In instances held in memory. A label is copied for each fold."""
_SHARE_OF_THE_LATEST = 0.25
_STAND_INS, _REPLACED_BY_A_LABEL = 40, 4


def training_labels(
    project: Workspace,
    cap: int | None = None,
    progress: Progress = silent,
    without: Collection[int] = (),
) -> list[Labelled]:
    """At most `cap` labels of a class, from as many images as a laptop can hold, `without` some."""
    decided = decisions.images_with_any(project.db)
    images = track(
        [image for image in decided if image.id not in without], "Reading labels", progress
    )
    examples = [each for image in images for each in labelled(project, image) if each.label.any()]
    return _capped(_that_fit(examples), cap) if examples else []


def _that_fit(examples: list[Labelled]) -> list[Labelled]:
    """The images worked on last, which may be of a new kind, and a sample of the others."""
    costs = np.array([len(e.population) + _COST_OF_A_LABEL * e.trains.sum() for e in examples])
    if costs.sum() <= _BUDGET:
        return examples
    given = np.unique(np.concatenate([np.unique(each.label) for each in examples]))
    given = given[given != NO_LABEL]
    counts = np.array([np.equal.outer(given, each.label).sum(axis=1) for each in examples])
    by_age = np.argsort([-each.population.image.revision for each in examples])
    kept = affordable(by_age, costs, _SHARE_OF_THE_LATEST * _BUDGET)
    kept |= representative(counts, costs, (1 - _SHARE_OF_THE_LATEST) * _BUDGET)
    return list(compress(examples, kept))


def _capped(examples: list[Labelled], cap: int | None) -> list[Labelled]:
    if not cap:
        return examples
    labels = np.concatenate([np.where(each.trains, each.label, NO_LABEL) for each in examples])
    claimed = np.concatenate([each.population.stored["accepted"] for each in examples])
    kept = capped(labels, (claimed != NO_LABEL) & (claimed != labels), cap)
    return _relabelled(examples, np.concatenate([e.label for e in examples]), kept & (labels != 0))


def with_stand_ins(examples: list[Labelled], taxonomy: Taxonomy) -> list[Labelled]:
    """Deal some group-only labels out at random among their classes, while those have few labels.

    Else a class that was just split would be unknown, and its objects called something else.
    """
    labels = np.concatenate([each.label for each in examples])
    trains = np.concatenate([each.trains for each in examples])
    rng = np.random.default_rng(0)
    for coarse in np.unique(labels[~trains]).tolist():
        if len(classes := taxonomy.allowed(coarse)) > 1:
            known = np.isin(labels[trains], classes).sum()
            wanted = max(_STAND_INS - _REPLACED_BY_A_LABEL * known, 0)
            rows = rng.permutation(np.flatnonzero(labels == coarse))[:wanted]
            labels[rows], trains[rows] = np.resize(classes, len(rows)), True
    return _relabelled(examples, labels, trains)


def _relabelled(examples: list[Labelled], labels: NDArray, trains: NDArray) -> list[Labelled]:
    stops = np.cumsum([len(each.label) for each in examples])[:-1]
    parts = zip(examples, np.split(labels, stops), np.split(trains, stops), strict=True)
    return [replace(each, label=label, trains=mask) for each, label, mask in parts]
