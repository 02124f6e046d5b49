"""The names of MR-HCP's published descriptors, which are the first columns of all features."""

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
