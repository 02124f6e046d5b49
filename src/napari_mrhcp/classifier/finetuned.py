"""The thorough option: a network for each fold, fine-tuned on its labels' pixels."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.features import Features
from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.core import worker
from napari_mrhcp.core.progress import Progress

MESSAGE = "Fine-tuning the network"
_CHILD = "napari_mrhcp.classifier.finetuning"
_VIEW_SIZE = 64


class FineTuned(Part):
    classes: int
    weights: Array
    """(members, parameters), in half precision."""

    @classmethod
    def fit(
        cls,
        features: Features,
        rows: NDArray,
        y: NDArray,
        trains: list[NDArray],
        classes: int,
        progress: Progress,
    ) -> Self:
        """`trains` marks, for each member, which of the labelled `rows` it learns from."""
        job = features.spec.network, classes, _views(features, rows, progress), y, trains
        weights = worker.run(f"{_CHILD}:train", *job, progress=progress, message=MESSAGE)
        return cls(classes=classes, weights=weights)

    def logits(
        self, features: Features, rows: NDArray, fold_weights: NDArray, progress: Progress
    ) -> NDArray:
        """(rows, classes): the members' logits, weighted."""
        views = _views(features, rows, progress)
        job = features.spec.network, self.classes, views, self.weights, fold_weights[rows]
        return worker.run(f"{_CHILD}:predict", *job, progress=progress)


def _views(features: Features, rows: NDArray, progress: Progress) -> NDArray[np.uint8]:
    """`rows` must be in order."""
    from napari_mrhcp.features.patches import ObjectPatches

    views = []
    for image in np.unique(features.image[rows]):
        progress(MESSAGE, None)
        plane, outlines = features.images[image].load()
        own = rows[features.image[rows] == image] - features.slices[image].start
        objects = ObjectPatches(features.spec, plane, [outlines[row] for row in own])
        views.append(objects.masked(features.spec.crop, _VIEW_SIZE))
    return np.concatenate(views)
