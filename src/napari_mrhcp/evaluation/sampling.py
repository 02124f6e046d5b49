"""Class-balanced training sets."""

import numpy as np
from numpy.typing import NDArray


def capped(labels: NDArray, corrected: NDArray, cap: int | None) -> NDArray[np.bool_]:
    """Which rows to train on: at most `cap` of each label, those that a person corrected first.

    The rest of a class's share is drawn at random. No class is dropped for being small.
    """
    if not cap:
        return np.ones(len(labels), bool)
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), ~corrected, labels))
    place = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    kept = np.empty(len(labels), bool)
    kept[order] = place < cap
    return kept
