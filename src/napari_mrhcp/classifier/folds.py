"""Which labels are kept apart from which: by subject, else by image, else by region."""

import hashlib
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.storage import Part

UNSEEN = -1
Level = Literal["unit", "image", "region"]

_MOST_FOLDS = 5
_FEWEST_FOLDS = 3
_LARGEST_SHARE = 0.7
_GRID = 4


class Folds(Part):
    level: Level
    count: int
    fold_of: dict[str, int]
    """By digest, so that a model that is given away names no subject."""

    @classmethod
    def of(cls, fields: Sequence[Field], classes: int) -> Self:
        """The coarsest folds that leave each enough to learn from; else one that holds all."""
        fields = [field for field in fields if (field.targets >= 0).any()]
        targets = np.concatenate([field.targets for field in fields])
        level: Level
        for level in ("unit", "image", "region"):
            own = np.concatenate([_blocks(field, level) for field in fields])
            names, block = np.unique(own[targets >= 0], return_inverse=True)
            counts = np.zeros((len(names), classes))
            np.add.at(counts, (block, targets[targets >= 0]), 1)
            fold = _deal(counts)
            if _usable(counts, fold):
                break
        else:
            fold[:] = 0
        fold_of = dict(zip(names.tolist(), fold.tolist(), strict=True))
        if level == "unit":  # an image keeps its fold when it is given another subject
            fold_of |= {_digest(field.key): fold_of[_digest(field.unit)] for field in fields}
        return cls(level=level, count=int(fold.max()) + 1, fold_of=fold_of)

    def assign(self, field: Field) -> NDArray[np.intp]:
        """Each instance's fold, or `UNSEEN` if no label near it was learnt from."""
        if self.level == "region":
            return np.array([self.fold_of.get(b, UNSEEN) for b in _blocks(field, "region")], int)
        by_unit = self.fold_of.get(_digest(field.unit), UNSEEN)
        return np.full(len(field), self.fold_of.get(_digest(field.key), by_unit))


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _blocks(field: Field, level: Level) -> NDArray[np.str_]:
    if level != "region":
        return np.full(len(field), _digest(field.unit if level == "unit" else field.key))
    cells = (field.centres * _GRID / field.shape).astype(int).clip(0, _GRID - 1) @ (_GRID, 1)
    return np.array([_digest(f"{field.key}/{cell}") for cell in range(_GRID**2)])[cells]


def _deal(counts: NDArray) -> NDArray[np.intp]:
    """Deal blocks (blocks, classes) out, largest first, each to the fold with least of its like."""
    shares = np.column_stack(
        [counts / counts.sum(axis=0).clip(1), counts.sum(axis=1) / counts.sum()]
    )
    held = np.zeros((min(_MOST_FOLDS, len(counts)), shares.shape[1]))
    fold = np.empty(len(counts), int)
    for block in np.argsort(-shares.sum(axis=1), kind="stable"):
        fold[block] = np.argmin(held @ shares[block])
        held[fold[block]] += shares[block]
    return fold


def _usable(counts: NDArray, fold: NDArray) -> bool:
    rests = [counts[fold != index].sum(axis=0) for index in range(fold.max() + 1)]
    return len(rests) >= _FEWEST_FOLDS and all(
        np.count_nonzero(rest) > 1 and rest.sum() >= (1 - _LARGEST_SHARE) * counts.sum()
        for rest in rests
    )
