"""The thorough option: a network for each fold, fine-tuned on its labels' pixels."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.context import Crowd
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
        cls, crowd: Crowd, rows: NDArray, lessons: list[NDArray], classes: int, progress: Progress
    ) -> Self:
        """`lessons` marks, for each member, which of the labelled `rows` it learns from."""
        views, targets = _views(crowd, rows, progress), crowd.column("targets")[rows]
        job = crowd.spec.network, classes, views, targets, lessons
        weights = worker.run(f"{_CHILD}:train", *job, progress=progress, message=MESSAGE)
        return cls(classes=classes, weights=weights)

    def logits(self, crowd: Crowd, rows: NDArray, says: NDArray, progress: Progress) -> NDArray:
        """(rows, classes): the members' logits, weighted by `says`."""
        job = crowd.spec.network, self.classes, _views(crowd, rows, progress), self.weights, says
        return worker.run(f"{_CHILD}:predict", *job, progress=progress)


def _views(crowd: Crowd, rows: NDArray, progress: Progress) -> NDArray[np.uint8]:
    """`rows` must be in order."""
    from napari_mrhcp.features.patches import ObjectPatches

    views = []
    for image in np.unique(crowd.images[rows]):
        progress(MESSAGE, None)
        plane, outlines = crowd.fields[image].load()
        own = rows[crowd.images[rows] == image] - crowd.starts[image]
        objects = ObjectPatches(crowd.spec, plane, [outlines[row] for row in own])
        views.append(objects.masked(crowd.spec.crop, _VIEW_SIZE))
    return np.concatenate(views)
