"""The default recipe's further descriptors: outline, radial profile, surround and colour."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.features.names import OUTLINE_WAVES, QUANTILES, RING_WAVES, RINGS
from napari_mrhcp.features.windows import Pixels

_CORE, _RIM, _INSIDE, _SURROUND = slice(0, 3), slice(3, 6), slice(0, 6), slice(7, None)
_NOISE = 2.0
"""In grey levels. It keeps ratios steady where there is no contrast."""


def ring_radii(radii: NDArray) -> NDArray:
    """(n, rings, rays): where to sample objects whose outlines are at `radii`."""
    return radii[:, None, :] * np.array(RINGS)[:, None] / 100


def describe_rich(radii: NDArray, rings: NDArray, edge_distance: NDArray) -> NDArray:
    """The columns of `rich_names`, from the values (n, channels, rings, rays) at `ring_radii`."""
    radius = radii.mean(axis=1, keepdims=True)
    shape = radii / radius
    grey = rings.mean(axis=1)
    inside = grey[:, _INSIDE].reshape(len(grey), -1)
    background = np.median(grey[:, _SURROUND].reshape(len(grey), -1), axis=1, keepdims=True)
    profile = grey.mean(axis=2) - background
    contrast = np.abs(profile[:, _INSIDE]).max(axis=1, keepdims=True) + _NOISE
    step = grey[:, _SURROUND.start] - grey[:, _RIM.stop - 1]
    return np.column_stack(
        [
            np.clip(edge_distance / radius[:, 0], 0, 2),
            shape.std(axis=1),
            shape.min(axis=1),
            shape.max(axis=1),
            np.log(_waves(shape, OUTLINE_WAVES) + 1e-3),
            profile,
            profile / contrast,
            np.log(grey.std(axis=2) / contrast + 0.01),
            *(
                np.log(_waves(grey[:, zone], RING_WAVES).mean(axis=1) / contrast + 1e-3)
                for zone in (_CORE, _RIM, _SURROUND)
            ),
            np.percentile(inside, QUANTILES, axis=1).T - background,
            step.mean(axis=1) / contrast[:, 0],
            step.std(axis=1) / contrast[:, 0],
            *_colour(rings),
        ]
    )


def describe_scenes(scenes: Pixels, image_intensity: NDArray) -> NDArray:
    """The columns of `scene_names`, from crops (n, channels, size, size) of one physical size."""
    values = scenes.astype(np.float32)
    grey = values.mean(axis=1)
    values = values[:, :, ::2, ::2].reshape(*values.shape[:2], -1)
    return np.column_stack(
        [
            image_intensity,
            _sharpness(grey, 1),
            _sharpness(grey, 2),
            values.mean(axis=2),
            values.std(axis=2),
            np.sort(values, axis=2)[..., values.shape[2] * 9 // 10],
        ]
    )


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


def _waves(values: NDArray, bands: tuple[tuple[int, int], ...]) -> NDArray:
    """The amplitude in each band of waves round the last axis."""
    power = np.abs(np.fft.rfft(values, norm="forward")) ** 2
    return np.sqrt(np.stack([power[..., first:stop].sum(axis=-1) for first, stop in bands], -1))


def _colour(rings: NDArray) -> list[NDArray]:
    core, rim, inside, outside = (
        rings[:, :, zone].reshape(*rings.shape[:2], -1)
        for zone in (_CORE, _RIM, _INSIDE, _SURROUND)
    )
    surround = np.median(outside, axis=2)
    own, around = np.log(inside.mean(axis=2) + _NOISE), np.log(surround + _NOISE)
    return [
        core.mean(axis=2),
        rim.mean(axis=2),
        surround,
        inside.std(axis=2),
        outside.std(axis=2),
        own - around,
        own - own.mean(axis=1, keepdims=True),
        around - around.mean(axis=1, keepdims=True),
    ]
