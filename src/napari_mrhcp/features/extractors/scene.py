"""The brightness, sharpness and colour around an object. The guard compares images by these."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.image import Plane

if TYPE_CHECKING:
    from napari_mrhcp.features.patches import ObjectPatches

_CHANNEL_MEASURES = ("scene_mean", "scene_sd", "scene_bright")
_CROP_SIZE = 64


def names(channels: int) -> tuple[str, ...]:
    per_channel = (f"channel{c + 1}_{name}" for name in _CHANNEL_MEASURES for c in range(channels))
    return ("image_intensity", "sharpness_fine", "sharpness_coarse", *per_channel)


def extract(objects: "ObjectPatches") -> NDArray:
    size = min(_CROP_SIZE, max(round(objects.spec.crop), 8))
    values = objects.crops(size).astype(np.float32)
    grey = values.mean(axis=1)
    values = values[:, :, ::2, ::2].reshape(*values.shape[:2], -1)
    return np.column_stack(
        [
            np.full(len(values), _median_intensity(objects.plane)),
            _sharpness(grey, 1),
            _sharpness(grey, 2),
            values.mean(axis=2),
            values.std(axis=2),
            np.sort(values, axis=2)[..., values.shape[2] * 9 // 10],
        ]
    )


def _median_intensity(plane: Plane) -> float:
    low, high = plane.limits
    return float(np.median((np.nan_to_num(plane.sample[::13]) - low) * (255 / (high - low))))


def _sharpness(grey: NDArray, lag: int) -> NDArray:
    """The log of curvature over slope. It falls with blur, whatever the contrast."""
    slope = curvature = 0.02
    for lines in grey, grey.transpose(0, 2, 1):
        steps = lines[:, lag:] - lines[:, :-lag]
        slope += _mean_square(steps)
        curvature += _mean_square(steps[:, lag:] - steps[:, :-lag])
    return np.log(curvature / slope) / 2


def _mean_square(images: NDArray) -> NDArray:
    return np.einsum("nij,nij->n", images, images) / images[0].size
