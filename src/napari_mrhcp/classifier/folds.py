"""Which labels are kept apart from which: by subject, else by image, else by region."""

import hashlib
import warnings
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.features import Features
from napari_mrhcp.classifier.storage import Part

UNSEEN = -1
Level = Literal["unit", "image", "region"]

_MOST_FOLDS = 5
_FEWEST_FOLDS = 3
_LARGEST_SHARE = 0.7
_GRID = 4


class Folds(Part):
    """The fold of each subject, image or cell of a grid that a model learnt from."""

    level: Level
    count: int
    fold_of: dict[str, int]
    """By digest, so that a model that is given away names no subject."""

    @classmethod
    def of(cls, features: Features, y: NDArray) -> Self:
        """The coarsest folds that leave each enough to learn from; else one that holds all."""
        level: Level
        for level in ("unit", "image", "region"):
            blocks = _blocks(features, level)[y >= 0]
            if _usable(y[y >= 0], fold := _stratified(y[y >= 0], blocks)):
                break
        else:
            fold[:] = 0
        fold_of = dict(zip(blocks.tolist(), fold.tolist(), strict=True))
        if level == "unit":  # an image keeps its fold when it is given another subject
            fold_of |= zip(_blocks(features, "image")[y >= 0].tolist(), fold.tolist(), strict=True)
        return cls(level=level, count=int(fold.max()) + 1, fold_of=fold_of)

    def assign(self, features: Features) -> NDArray[np.intp]:
        """Each instance's fold, or `UNSEEN` if no label near it was learnt from."""
        known = self.fold_of.get
        if self.level == "region":
            return np.array([known(block, UNSEEN) for block in _blocks(features, "region")], int)
        by_image = [known(_digest(i.key), known(_digest(i.unit), UNSEEN)) for i in features.images]
        return np.array(by_image)[features.image]


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _blocks(features: Features, level: Level) -> NDArray[np.str_]:
    images, image = features.images, features.image
    if level != "region":
        return np.array([_digest(i.unit if level == "unit" else i.key) for i in images])[image]
    shapes = np.array([each.shape for each in images])[image]
    cells = (features.centres * _GRID / shapes).astype(int).clip(0, _GRID - 1) @ (_GRID, 1)
    names = [[_digest(f"{each.key}/{cell}") for cell in range(_GRID**2)] for each in images]
    return np.array(names)[image, cells]


def _stratified(y: NDArray, blocks: NDArray) -> NDArray[np.intp]:
    from sklearn.model_selection import StratifiedGroupKFold

    fold, count = np.zeros(len(y), int), min(_MOST_FOLDS, len(set(blocks)), np.bincount(y).max())
    if count >= _FEWEST_FOLDS:
        with warnings.catch_warnings(action="ignore"):  # of classes with fewer labels than folds
            for index, (_, rows) in enumerate(StratifiedGroupKFold(count).split(y, y, blocks)):
                fold[rows] = index
    return np.unique(fold, return_inverse=True)[1]


def _usable(y: NDArray, fold: NDArray) -> bool:
    rests = [y[fold != index] for index in range(fold.max() + 1)]
    return len(rests) >= _FEWEST_FOLDS and all(
        len(np.unique(rest)) > 1 and len(rest) >= (1 - _LARGEST_SHARE) * len(y) for rest in rests
    )
