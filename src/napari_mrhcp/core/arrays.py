"""Looking rows up in arrays."""

import numpy as np
from numpy.typing import NDArray


def places(known: NDArray, wanted: NDArray, order: NDArray | None = None) -> NDArray[np.intp]:
    """Where each wanted value is among the known, or -1. `order` is `known.argsort()`."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = np.argsort(known) if order is None else order
    found = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
    return np.where(known[found] == wanted, found, -1)


def alike(keys: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For (n, k) small integers: the first of each distinct row, and which of those each row is."""
    padded = np.zeros((len(keys), keys.shape[1] + 1), np.int32)  # k may be 0
    padded[:, 1:] = keys
    _, first, which = np.unique(padded.view(f"V{4 * padded.shape[1]}").ravel(), True, True)
    return first, which


def grouped(keys: NDArray) -> list[NDArray[np.intp]]:
    """The rows that hold each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
