"""Standardising features, and keeping the directions in which they vary most."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.storage import Array, Part

_MOST_ROWS = 4000
_CLIP = 5


class Scaler(Part):
    """It sees no label, so one serves every fold. So does a `Projection`."""

    centre: Array
    spread: Array

    @classmethod
    def fit(cls, values: NDArray) -> Self:
        values = _thinned(values)
        centre, spread = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
        spread = np.where(spread > 1e-4, spread, np.inf)  # what never varied says nothing
        return cls(centre=centre.astype(np.float32), spread=spread.astype(np.float32))

    def __call__(self, values: NDArray) -> NDArray[np.float32]:
        standard = values - self.centre
        standard /= self.spread
        return standard.clip(-_CLIP, _CLIP, out=standard)


class Projection(Part):
    scaler: Scaler
    axes: Array

    @classmethod
    def fit(cls, values: NDArray, width: int, whiten: float = 0.0) -> Self:
        """With `whiten` at 1, every direction gets the same variance; at 0, each keeps its own."""
        from sklearn.utils.extmath import randomized_svd

        scaler = Scaler.fit(values)
        standard = scaler(_thinned(values))
        _, lengths, axes = randomized_svd(standard, width, n_iter=2, random_state=0)
        variances = lengths**2 / len(standard)
        scales = (variances + 0.05) ** (-whiten / 2) * (variances > 1e-4)
        scales /= np.sqrt(np.mean(variances * scales**2)) + 1e-6
        return cls(scaler=scaler, axes=(axes.T * scales).astype(np.float32))

    def __call__(self, values: NDArray) -> NDArray[np.float32]:
        return self.scaler(values) @ self.axes


def _thinned(values: NDArray) -> NDArray:
    return values[:: -(-len(values) // _MOST_ROWS)]
