"""The classifiers of all folds, and which of them may speak for which instance."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier import blend
from napari_mrhcp.classifier.context import Crowd, handmade
from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.folds import UNSEEN, Folds
from napari_mrhcp.classifier.head import Head
from napari_mrhcp.classifier.projection import Projection
from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.classifier.storage import Part, Trees
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.features.spec import FeatureSpec

_STEP = 1000


class Member(Part):
    """What was learnt without one fold."""

    trees: Trees
    head: Head | None
    prototypes: Prototypes

    def opinions(self, table: NDArray, inputs: NDArray) -> NDArray:
        """(heads, n, classes)"""
        logits = self.trees.predict(table, raw_score=True, num_threads=1)
        if self.head is None:
            return logits[None]
        return np.stack([blend.opinion(logits), blend.opinion(self.head.logits(inputs))])


class Inputs(Part):
    """How features are prepared for the members."""

    table: Projection
    embeddings: Projection | None

    def __call__(self, crowd: Crowd) -> tuple[NDArray, NDArray]:
        """What the trees see, and what the head sees."""
        table = crowd.table()
        if self.embeddings is None:
            return table, self.table(table)
        return table, np.hstack([self.table(table), self.embeddings(crowd.embeddings())])


class Ensemble(Part):
    classes: int
    folds: Folds
    inputs: Inputs
    members: tuple[Member, ...]
    """One for each fold, or one for all."""

    def fold_of(self, crowd: Crowd) -> NDArray[np.intp]:
        return np.concatenate([self.folds.assign(field) for field in crowd.fields])

    def says(self, fold: NDArray) -> NDArray:
        """(n, members): how much each member's word counts for instances of these folds."""
        count = len(self.members)
        shared = (fold == UNSEEN) | (count == 1)
        return np.where(shared[:, None], 1 / count, fold[:, None] == np.arange(count))

    def opinions(self, crowd: Crowd, rows: NDArray, progress: Progress) -> NDArray:
        """(opinions, rows, classes): the heads', and in the default recipe the neighbourhoods'."""
        needed = np.zeros(len(crowd), bool)
        needed[rows] = True
        social = crowd.spec.recipe == "default"
        if social:
            needed[crowd.near[-1][rows].indices] = True
        table, inputs = self.inputs(crowd)
        opinions = np.zeros((1 + social, len(crowd), self.classes), np.float32)
        for member, say in zip(self.members, self.says(self.fold_of(crowd)).T, strict=True):
            own = np.flatnonzero(needed & (say > 0))
            for start in range(0, len(own), _STEP):
                progress("Classifying objects", None)
                part = own[start : start + _STEP]
                opinions[:, part] += say[part, None] * member.opinions(table[part], inputs[part])
        return (blend.with_neighbours(opinions, crowd) if social else opinions)[:, rows]

    def looks(self, spec: FeatureSpec, field: Field) -> NDArray:
        """What an object looks like by itself: its descriptors, and the network's main axes."""
        own = handmade(spec, field)
        if self.inputs.embeddings is None:
            return own
        return np.hstack(
            [own, self.inputs.embeddings(field.features[:, len(spec.names) :])[:, :32]]
        )
