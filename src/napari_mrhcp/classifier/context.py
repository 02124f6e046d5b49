"""An instance among the others of its image: ranks, neighbours, and physical units."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from napari_mrhcp.classifier.field import Field
from napari_mrhcp.features.names import LENGTH_POWERS, REFERENCE_NAMES
from napari_mrhcp.features.spec import FeatureSpec

NEIGHBOURHOODS = (5, 20, 80)
_COMPARED = (
    *("area", "major_axis", "minor_axis", "circularity", "solidity", "eccentricity"),
    *("intensity_q1", "intensity_mean", "intensity_sd", "intensity_skew", "glcm_homogeneity"),
    *("profile25", "profile25_relative", "profile70", "contrast_q5", "edge_step"),
)


def handmade(spec: FeatureSpec, field: Field) -> NDArray[np.float32]:
    """The columns of `spec.names`, with lengths in the spec's common pixels."""
    values = field.features[:, : len(spec.names)].astype(np.float32)
    values[:, : len(LENGTH_POWERS)] *= spec.zoom(field.pixel_size_um) ** np.array(LENGTH_POWERS)
    return values


class Crowd:
    """The instances of some images, a row each, with what every model wants to know of them."""

    def __init__(self, spec: FeatureSpec, fields: Sequence[Field]) -> None:
        self.spec, self.fields = spec, fields
        self.starts = np.cumsum([0, *map(len, fields)])
        self.images = np.arange(len(fields)).repeat(np.diff(self.starts))
        self.handmade = np.concatenate([handmade(spec, field) for field in fields])
        self.descriptors = self.handmade[:, : len(REFERENCE_NAMES)].copy()
        if spec.recipe == "default":
            for sizes in self.handmade, self.descriptors:
                sizes[:, : len(LENGTH_POWERS)] = np.log1p(sizes[:, : len(LENGTH_POWERS)])
            self._find_neighbours()

    def __len__(self) -> int:
        return len(self.handmade)

    def column(self, name: str) -> NDArray:
        return np.concatenate([getattr(field, name) for field in self.fields])

    @cached_property
    def embeddings(self) -> NDArray[np.float32]:
        return np.concatenate([field.features[:, len(self.spec.names) :] for field in self.fields])

    @cached_property
    def table(self) -> NDArray[np.float32]:
        """What the trees see."""
        if self.spec.recipe == "reference":
            return self.descriptors
        compared = self.handmade[:, [self.spec.names.index(name) for name in _COMPARED]]
        ranks, usual = np.full_like(compared, 0.5), compared.copy()
        for start, stop in zip(self.starts, self.starts[1:], strict=False):
            if stop - start > 1:
                own = compared[start:stop]
                usual[start:stop] = np.median(own, axis=0)
                for column, ordered in enumerate(np.sort(own, axis=0).T):
                    places = sum(ordered.searchsorted(own[:, column], s) for s in ("left", "right"))
                    ranks[start:stop, column] = places / (2 * len(own))
        nearby = [
            (near @ compared + compared) / (near.sum(axis=1)[:, None] + 1) for near in self.near[:2]
        ]
        return np.hstack(
            [self.handmade, ranks, compared - usual, *nearby, self.spacing], dtype=np.float32
        )

    def _find_neighbours(self) -> None:
        most = NEIGHBOURHOODS[-1]
        index = np.full((len(self), most), -1, np.int32)
        distance = np.full((len(self), most), np.inf, np.float32)
        for start, field in zip(self.starts, self.fields, strict=False):
            if (count := min(most, len(field) - 1)) > 0:
                far, which = KDTree(field.centres).query(field.centres, range(2, count + 2))
                rows = slice(start, start + len(field))
                index[rows, :count] = start + which
                distance[rows, :count] = far * self.spec.zoom(field.pixel_size_um)
        self.near = []
        """For each of `NEIGHBOURHOODS`, (n, n): 1 where a column is among a row's nearest."""
        for size in NEIGHBOURHOODS:
            found = index[:, :size] >= 0
            entries = (
                np.ones(found.sum(), np.float32),
                index[:, :size][found],
                np.append(0, found.sum(axis=1).cumsum()),
            )
            self.near.append(sparse.csr_array(entries, shape=(len(self), len(self))))
        self.spacing = np.log((distance[:, [0, 2, 9]] / self.spec.diameter).clip(0.1, 20))
