"""LightGBM's trees, applied without LightGBM.

This takes 11 µs an object for 13 classes where `Booster.predict` takes 31, and every round of a
study applies them to all its objects. It also spares classifying the second of importing LightGBM.
"""

import re

import numpy as np
from numba import njit
from numpy.typing import NDArray

_ROWS_AT_ONCE = 1024  # they stay in the processor's cache from tree to tree


class Forest:
    """All the splits and all the leaves in a row. A child below 0 is the complement of a leaf."""

    def __init__(self, text: str) -> None:
        """From LightGBM's text, of trees that were fitted on numbers with none missing."""

        def joined(key: str, dtype: type) -> NDArray:
            return np.array(" ".join(re.findall(f"\n{key}=(.*)", text)).split(), dtype)

        self.text = text
        [self._classes] = joined("num_class", int).tolist()
        self._sizes, self._values = joined("num_leaves", np.int64), joined("leaf_value", float)
        self._features = joined("split_feature", np.uint32)
        self._thresholds = joined("threshold", float)
        sides = [joined(f"{side}_child", np.int32) for side in ("left", "right")]
        self._children = np.column_stack(sides)
        if not self._is_sound():
            raise ValueError("these are no trees")

    def logits(self, table: NDArray) -> NDArray[np.float64]:
        """(rows, classes)"""
        if self._features.max(initial=0) >= table.shape[1]:
            raise ValueError("the trees were fitted on more features")
        logits = np.zeros((self._classes, len(table)))
        trees = self._sizes, self._features, self._thresholds, self._children, self._values
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            part = np.ascontiguousarray(table[rows], np.float64)
            logits[:, rows] = _descend(part, self._classes, *trees)
        return logits.T

    def _is_sound(self) -> bool:
        """Compiled code checks no index, and a model may come from anyone."""
        splits = self._sizes - 1
        counts = {len(self._features), len(self._thresholds), len(self._children)}
        if self._classes < 1 or splits.min() < 0 or counts != {splits.sum()}:
            return False
        place = np.arange(splits.sum()) - (splits.cumsum() - splits).repeat(splits)
        last, children = splits.repeat(splits), self._children.T
        fitting = np.where(children < 0, ~children <= last, (place < children) & (children < last))
        return bool(fitting.all()) and len(self._values) == self._sizes.sum()


@njit(cache=True, nogil=True)
def _descend(
    table: NDArray,
    classes: int,
    sizes: NDArray,
    features: NDArray,
    thresholds: NDArray,
    children: NDArray,
    values: NDArray,
) -> NDArray:
    """A tree at a time, all rows a level down at once, so that no step waits for the last."""
    count = len(table)
    logits = np.zeros((classes, count))
    node, waiting = np.empty(count, np.int32), np.empty(count, np.uint32)
    first = 0
    for tree, size in enumerate(sizes):
        node[:], left = (0, count) if size > 1 else (-1, 0)
        for row in range(count):
            waiting[row] = row
        while left:
            still = np.uint32(0)  # unsigned indices spare numba its test for negative ones
            for place in range(left):
                row = waiting[place]
                at = np.uint32(first - tree + node[row])
                child = children[at, np.uint8(table[row, features[at]] > thresholds[at])]
                node[row], waiting[still] = child, row
                still = np.uint32(still + (child >= 0))
            left = int(still)
        total = logits[tree % classes]
        for row in range(count):
            total[row] += values[np.uint32(first + ~node[row])]
        first += size
    return logits
