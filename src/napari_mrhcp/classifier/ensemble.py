"""The classifiers of all folds, and which of them may speak for which instance."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier import blend
from napari_mrhcp.classifier.context import Crowd, handmade
from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.finetuned import FineTuned
from napari_mrhcp.classifier.folds import UNSEEN, Folds
from napari_mrhcp.classifier.linear import Linear
from napari_mrhcp.classifier.perceptron import Perceptron
from napari_mrhcp.classifier.projection import Projection
from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.classifier.storage import Array, Part, Trees
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.features.spec import FeatureSpec

_STEP = 1000
_TABLE_AXES, _EMBEDDING_AXES = 96, 160
_LOOK_AXES = 32
_TABLE_WEIGHT = 0.7


class Seen(NamedTuple):
    """Some instances' features, as each head takes them."""

    table: NDArray
    wide: NDArray
    narrow: NDArray


class Inputs(Part):
    """How features are prepared for the default recipe's heads."""

    table: Projection
    embeddings: Projection | None

    @classmethod
    def fit(cls, crowd: Crowd) -> Self:
        embeddings = None
        if crowd.spec.network:
            embeddings = Projection.fit(crowd.embeddings, _EMBEDDING_AXES, whiten=0.3)
        return cls(table=Projection.fit(crowd.table, _TABLE_AXES), embeddings=embeddings)

    def __call__(self, crowd: Crowd, rows: NDArray) -> Seen:
        table = crowd.table[rows]
        wide = [self.table.scaler(table)]
        narrow = [_TABLE_WEIGHT * wide[0] @ self.table.axes]
        if self.embeddings:
            wide.append(self.embeddings.scaler(crowd.embeddings[rows]))
            narrow.append(wide[1] @ self.embeddings.axes)
        return Seen(table, np.hstack(wide), np.hstack(narrow))


class Member(Part):
    """What was learnt without one fold. The reference recipe has no heads beside the trees."""

    prototypes: Prototypes
    trees: Trees
    heads: tuple[Linear, Perceptron] | None

    def opinions(self, seen: Seen) -> NDArray:
        """(heads, n, classes)"""
        logits = self.trees.logits(seen.table)
        if self.heads is None:
            return logits[None]
        linear, perceptron = self.heads
        each = logits, linear.logits(seen.wide), perceptron.logits(seen.narrow)
        return np.stack([blend.opinion(logits) for logits in each])


class Ensemble(Part):
    prior: Array
    """(classes,): each class's share of the labels."""
    folds: Folds
    inputs: Inputs
    members: tuple[Member, ...]
    """One for each fold, or one for all."""
    networks: FineTuned | None = None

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
        says = self.says(self.fold_of(crowd))
        heads = (3 if social else 1) + bool(self.networks)
        opinions = np.zeros((heads, len(crowd), len(self.prior)), np.float32)
        for part in np.array_split(np.flatnonzero(needed), needed.sum() // _STEP + 1):
            seen = self.inputs(crowd, part)
            for member, say in zip(self.members, says[part].T, strict=True):
                progress("Classifying objects", None)
                if (own := say > 0).any():
                    heard = member.opinions(Seen(*(values[own] for values in seen)))
                    opinions[: len(heard), part[own]] += say[own, None] * heard
            if self.networks and len(part):
                logits = self.networks.logits(crowd, part, says[part], progress)
                opinions[-1, part] = blend.opinion(logits)
        return (blend.with_neighbours(opinions, crowd, self.prior) if social else opinions)[:, rows]

    def looks(self, spec: FeatureSpec, field: Field) -> NDArray:
        """What an object looks like by itself: its descriptors, and the network's main axes."""
        own = handmade(spec, field)
        if self.inputs.embeddings is None:
            return own
        main_axes = self.inputs.embeddings(field.features[:, len(spec.names) :])[:, :_LOOK_AXES]
        return np.hstack([own, main_axes])
