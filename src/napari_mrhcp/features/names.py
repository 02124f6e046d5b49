"""The names of the hand-made measurements, in the order of their columns."""

REFERENCE_NAMES = (
    "area",
    "perimeter",
    "equivalent_diameter",
    "major_axis",
    "minor_axis",
    "circularity",
    "solidity",
    "eccentricity",
    "extent",
    "intensity_q1",
    "intensity_median",
    "intensity_q3",
    "intensity_iqr",
    "intensity_mean",
    "intensity_sd",
    "intensity_skew",
    "glcm_contrast",
    "glcm_homogeneity",
    "glcm_energy",
)
LENGTH_POWERS = (2, 1, 1, 1, 1)
"""The first descriptors are in pixels to these powers."""

RINGS = (10, 25, 40, 55, 70, 85, 100, 115, 135, 170)
"""Where profiles are sampled, in percent of the distance from the centre to the outline."""
OUTLINE_WAVES = ((1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 8), (8, 12), (12, 18), (18, 33))
"""Bands of waves per turn: the first, and the one past the last."""
RING_WAVES = ((1, 2), (2, 3), (3, 6), (6, 12), (12, 33))
QUANTILES = (5, 25, 50, 75, 95)
ZONES = ("core", "rim", "surround")
CHANNEL_MEASURES = (*ZONES, "sd", "surround_sd", "contrast", "tint", "surround_tint")
SCENE_MEASURES = ("scene_mean", "scene_sd", "scene_bright")


def scene_names(channels: int) -> tuple[str, ...]:
    """What every recipe knows of an object's image and setting. The guard reads these."""
    per_channel = (f"channel{c + 1}_{name}" for name in SCENE_MEASURES for c in range(channels))
    return ("image_intensity", "sharpness_fine", "sharpness_coarse", *per_channel)


def rich_names(channels: int) -> tuple[str, ...]:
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
