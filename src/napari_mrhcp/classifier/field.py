"""What the classifier is told of one image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.features.spec import Sample


@dataclass(frozen=True, eq=False)
class Field:
    """All of an image's instances, labelled or not: each is judged among the others."""

    key: str
    """The hash of the image's content."""
    unit: str
    """Its subject, else its key. The instances of a unit share a fold."""
    shape: tuple[int, int]
    pixel_size_um: float | None
    centres: NDArray
    """(n, 2)"""
    features: NDArray[np.float32]
    """(n, spec.width), from `measure`."""
    detector: NDArray[np.float32]
    """(n, groups): the softmax of the detector's logits; NaN in rows that have none."""
    draw: NDArray[np.float32]
    """(n,): uniform on [0, 1) and fixed for the instance."""
    targets: NDArray
    """(n,): the class's column where there is a label that may train, else -1."""
    calibrates: NDArray[np.bool_]
    """(n,): the label is part of a fair sample."""
    familiar: bool
    """The image may define what a familiar one is like."""
    load: Callable[[], Sample]
    """The pixels and the n outlines. Only a thorough model calls it."""

    def __len__(self) -> int:
        return len(self.features)
