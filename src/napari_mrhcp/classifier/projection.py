"""Standardising features, and keeping the directions in which they vary most."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.storage import Array, Part

_MOST_ROWS = 4000
_CLIP = 5


class Projection(Part):
    """It sees no label, so one serves every fold."""

    centre: Array
    spread: Array
    axes: Array

    @classmethod
    def fit(cls, values: NDArray, width: int, whiten: float = 0.0) -> Self:
        """With `whiten` at 1, every direction gets the same variance; at 0, each keeps its own."""
        values = values[:: -(-len(values) // _MOST_ROWS)]
        centre, spread = values.mean(axis=0), values.std(axis=0)
        spread = np.where(spread > 1e-4, spread, np.inf).astype(np.float32)
        standard = ((values - centre) / spread).clip(-_CLIP, _CLIP)
        variances, axes = np.linalg.eigh(standard.T @ standard / len(values))
        variances, axes = variances[::-1][:width].clip(0), axes[:, ::-1][:, :width]
        scales = (variances + 0.05) ** (-whiten / 2)
        scales /= np.sqrt(np.sum(variances * scales**2) / max(len(scales), 1)) + 1e-6
        return cls(
            centre=centre,
            spread=spread,
            axes=(axes * scales * (variances > 1e-4)).astype(np.float32),
        )

    def __call__(self, values: NDArray) -> NDArray[np.float32]:
        return ((values - self.centre) / self.spread).clip(-_CLIP, _CLIP) @ self.axes
