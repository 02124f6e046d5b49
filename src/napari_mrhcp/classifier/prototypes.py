"""What each class usually looks like, for the morphology score."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.storage import Array, Part

_FEWEST_EXAMPLES = 3
_RIDGE = 1e-3
_FAR = 10


class Prototypes(Part):
    """Each class's mean and shrunk covariance."""

    means: Array
    """(classes, d)"""
    whiteners: Array
    """(classes, d, d), scaled so that 95% of a class lies within 1. Zero where it has too few."""

    @classmethod
    def fit(cls, descriptors: NDArray, y: NDArray, classes: int) -> Self:
        from sklearn.covariance import ledoit_wolf

        width, spread = descriptors.shape[1], descriptors.std(axis=0) + 1e-6
        means, whiteners = np.zeros((classes, width)), np.zeros((classes, width, width))
        for column in range(classes):
            own = descriptors[y == column].astype(np.float64)
            if len(own) >= _FEWEST_EXAMPLES:
                means[column] = own.mean(axis=0)
                covariance = ledoit_wolf(own / spread)[0] + _RIDGE * np.eye(width)
                whitener = np.linalg.cholesky(np.linalg.inv(covariance)) / spread[:, None]
                squares = np.square((own - means[column]) @ whitener).sum(axis=1)
                whiteners[column] = whitener / np.sqrt(np.percentile(squares, 95) + 1e-9)
        return cls(means=means, whiteners=whiteners)

    def distances(self, descriptors: NDArray) -> NDArray:
        """(n, classes): d²/c, up to a limit. A class with no prototype is far from everything."""
        squares = [
            np.square((descriptors - mean) @ whitener).sum(axis=1)
            for mean, whitener in zip(self.means, self.whiteners, strict=True)
        ]
        known = self.whiteners.any(axis=(1, 2))
        return np.where(known, np.column_stack(squares).clip(max=_FAR), _FAR)
