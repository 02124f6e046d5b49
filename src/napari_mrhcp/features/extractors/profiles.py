"""Descriptors in polar coordinates: the outline's harmonics, the radial profile, and colour."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from napari_mrhcp.features.patches import ObjectPatches

RINGS = (10, 25, 40, 55, 70, 85, 100, 115, 135, 170)
"""Where profiles are sampled, in percent of the distance from the centre to the outline."""
OUTLINE_WAVES = ((1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 8), (8, 12), (12, 18), (18, 33))
"""Bands of waves per turn: the first, and the one past the last."""
RING_WAVES = ((1, 2), (2, 3), (3, 6), (6, 12), (12, 33))
QUANTILES = (5, 25, 50, 75, 95)
ZONES = ("core", "rim", "surround")
CHANNEL_MEASURES = (*ZONES, "sd", "surround_sd", "contrast", "tint", "surround_tint")
_CORE, _RIM, _INSIDE, _SURROUND = slice(0, 3), slice(3, 6), slice(0, 6), slice(7, None)
_NOISE = 2.0
"""In grey levels. It keeps ratios steady where there is no contrast."""


def names(channels: int) -> tuple[str, ...]:
    return (
        "edge_distance",
        *("radius_sd", "radius_min", "radius_max"),
        *(f"outline_wave{first}" for first, _ in OUTLINE_WAVES),
        *(f"profile{ring}" for ring in RINGS),
        *(f"profile{ring}_relative" for ring in RINGS),
        *(f"profile{ring}_sd" for ring in RINGS),
        *(f"{zone}_wave{first}" for zone in ZONES for first, _ in RING_WAVES),
        *(f"contrast_q{quantile}" for quantile in QUANTILES),
        *("edge_step", "edge_step_sd"),
        *(f"channel{c + 1}_{name}" for name in CHANNEL_MEASURES for c in range(channels)),
    )


def extract(objects: "ObjectPatches") -> NDArray:
    radii, centres = objects.poses.radii, objects.poses.centres
    rings = objects.polar(radii[:, None, :] * np.array(RINGS)[:, None] / 100)
    edge_distance = np.minimum(centres, objects.plane.specimen[2:] - centres).min(axis=1)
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
