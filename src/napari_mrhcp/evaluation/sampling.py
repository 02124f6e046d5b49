"""Class-balanced samples of labels, and of images."""

import numpy as np
from numpy.typing import NDArray

_FEWEST_IMAGES = 5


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


def representative(counts: NDArray, costs: NDArray, budget: float) -> NDArray[np.bool_]:
    """Which images to take, from their (images, classes) counts, until a budget is spent.

    Each class draws in turn, with odds by how many of it an image holds, so rare ones are in too.
    """
    waits = np.random.default_rng(0).exponential(size=counts.shape) / np.maximum(counts, 1e-9)
    turns = np.where(counts > 0, waits.argsort(axis=0).argsort(axis=0), len(counts))
    return affordable(np.argsort(turns.min(axis=1, initial=len(counts))), costs, budget)


def affordable(order: NDArray, costs: NDArray, budget: float) -> NDArray[np.bool_]:
    """Which images to take in this order until a budget is spent. The first few always are."""
    spent = np.cumsum(costs[order]) - costs[order]
    taken = np.zeros(len(costs), bool)
    taken[order[(spent < budget) | (np.arange(len(order)) < _FEWEST_IMAGES)]] = True
    return taken
