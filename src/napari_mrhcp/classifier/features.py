"""The features of some images' instances, and those that follow from an instance's neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from napari_mrhcp.features.names import LENGTH_POWERS
from napari_mrhcp.features.spec import FeatureSpec, Sample

NEIGHBOURHOODS = (5, 20, 80)
_PRIOR_NEIGHBOURS = 3
_COMPARED = (
    *("area", "major_axis", "minor_axis", "circularity", "solidity", "eccentricity"),
    *("intensity_q1", "intensity_mean", "intensity_sd", "intensity_skew", "glcm_homogeneity"),
    *("profile25", "profile25_relative", "profile70", "contrast_q5", "edge_step"),
)


class ImageInfo(NamedTuple):
    """What a model knows of an image."""

    key: str
    """The hash of its pixels."""
    unit: str
    """Its subject, else its key. The instances of a unit share a fold."""
    shape: tuple[int, int]
    pixel_size_um: float | None
    instances: int
    comparable: bool
    """Its intensities mean what those of training did."""
    load: Callable[[], Sample]
    """Gives the pixels and the outlines. Only a thorough model calls it."""


@dataclass(frozen=True, eq=False)
class Features:
    """A row for every instance of some images, image by image: each is judged among the others."""

    spec: FeatureSpec
    images: Sequence[ImageInfo]
    values: NDArray[np.float32]
    """(n, spec.width), from `features.measure`."""
    centres: NDArray
    detector: NDArray[np.float32]
    """(n, groups): the softmax of a detector's logits, and NaN in rows that have none."""
    covariates: NDArray[np.float32]
    """(n, k): what is known besides the pixels. The first is a detector's confidence, or 0.5."""
    tie_breaker: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def image(self) -> NDArray[np.intp]:
        """Each row's place in `images`."""
        return np.arange(len(self.images)).repeat([image.instances for image in self.images])

    @cached_property
    def slices(self) -> list[slice]:
        """Each image's rows."""
        starts = np.cumsum([0, *(image.instances for image in self.images)]).tolist()
        return [slice(*ends) for ends in pairwise(starts)]

    @cached_property
    def measurements(self) -> NDArray[np.float32]:
        """The columns of `spec.names`, with lengths in the spec's common pixels."""
        values = self.values[:, : len(self.spec.names)].copy()
        values[:, : len(LENGTH_POWERS)] *= self._zoom[:, None] ** np.array(LENGTH_POWERS)
        return values

    @cached_property
    def log_measurements(self) -> NDArray[np.float32]:
        """The same, with the logarithms of lengths and areas."""
        lengths, others = np.hsplit(self.measurements, [len(LENGTH_POWERS)])
        return np.hstack([np.log1p(lengths), others])

    @property
    def embeddings(self) -> NDArray[np.float32]:
        return self.values[:, len(self.spec.names) :]

    @property
    def intensity(self) -> NDArray[np.float32]:
        return self.values[:, self.spec.names.index("image_intensity")].copy()

    @cached_property
    def neighbours(self) -> NDArray[np.int32]:
        """(n, 80): how many rows away each of the nearest instances is, or 0 for none."""
        offsets = np.zeros((len(self), NEIGHBOURHOODS[-1]), np.int32)
        for rows in self.slices:
            centres = self.centres[rows]
            if (count := min(NEIGHBOURHOODS[-1], len(centres) - 1)) > 0:
                nearest = KDTree(centres).query(centres, range(2, count + 2))[1]
                offsets[rows, :count] = nearest - np.arange(len(centres))[:, None]
        return offsets

    @cached_property
    def in_context(self) -> NDArray[np.float32]:
        """`log_measurements`, ranks in the image, means over neighbours, and their spacing."""
        compared = self.log_measurements[:, [self.spec.names.index(name) for name in _COMPARED]]
        ranks, usual = np.full_like(compared, 0.5), compared.copy()
        for rows in self.slices:
            if len(own := compared[rows]) > 1:
                usual[rows] = np.median(own, axis=0)
                for column, ordered in enumerate(np.sort(own, axis=0).T):
                    places = sum(ordered.searchsorted(own[:, column], s) for s in ("left", "right"))
                    ranks[rows, column] = places / (2 * len(own))
        sums = (_sums(self.neighbours[:, :size], compared) for size in NEIGHBOURHOODS[:2])
        nearby = [(total + compared) / (count + 1) for total, count in sums]
        steps = self.neighbours[:, [0, 2, 9]]
        others = self.centres[np.arange(len(self))[:, None] + steps]
        far = np.linalg.norm(others - self.centres[:, None], axis=2) * self._zoom[:, None]
        spacing = np.log((np.where(steps, far, np.inf) / self.spec.diameter).clip(0.1, 20))
        parts = self.log_measurements, ranks, compared - usual, *nearby, spacing
        return np.hstack(parts, dtype=np.float32)

    @cached_property
    def _zoom(self) -> NDArray[np.float64]:
        return np.array([self.spec.zoom(image.pixel_size_um) for image in self.images])[self.image]


def local_enrichment(neighbours: NDArray, probabilities: NDArray, prior: NDArray) -> NDArray:
    """(neighbourhoods, n, classes): the log of how much commoner than usual a class is nearby."""
    sums = (_sums(neighbours[:, :size], probabilities) for size in NEIGHBOURHOODS)
    shares = [(total + _PRIOR_NEIGHBOURS * prior) / (n + _PRIOR_NEIGHBOURS) for total, n in sums]
    return np.log(np.divide(shares, prior))


def _sums(neighbours: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
    """The sum of the values over each row's neighbours, and their number."""
    present, (count, width) = (neighbours != 0).astype(np.float32), neighbours.shape
    columns = neighbours + np.arange(count, dtype=np.int32)[:, None]
    entries = present.ravel(), columns.ravel(), np.arange(count + 1, dtype=np.int32) * width
    return sparse.csr_array(entries, shape=(count, count)) @ values, present.sum(1, keepdims=True)
