"""What people and their tools call the columns that we read, the best name first."""

from typing import Literal

SAMPLE_COLUMNS = "subject", "condition", "pixel_size_um", "pixel_size_nm"
MISSING = {"", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "inf", "-inf", "Infinity", "-Infinity"}
UNIT_NAMES: dict[str, Literal["px", "um", "nm"]] = {
    "px": "px", "pixel": "px", "pixels": "px",
    "um": "um", "micron": "um", "microns": "um", "nm": "nm",
}  # fmt: skip


def _coordinate(axis: str, *others: str) -> list[str]:
    """The names of x or y: without a unit or in pixels, and only then in other units."""
    names = axis, f"centroid_{axis}", f"center_{axis}", f"centre_{axis}", f"{axis}_centroid"
    tools = f"location_center_{axis}", f"areashape_center_{axis}", f"{axis}m"
    with_units = (f"{name}_{unit}" for unit in UNIT_NAMES for name in names)
    return [*names[1:], *others, *tools, *with_units]


ALIASES = {
    "image": ["image_name", "file_name", "file", "path", "mask", "slide"],
    "id": [
        "source_id", "object_id", "object_number", "label_id", "instance_id", "value", "object",
        "instance",
    ],
    # In a table from regionprops, `label` is the object's value, so it is not the first choice.
    "class": ["class_name", "category", "classification", "label", "type", "class_id"],
    "x": _coordinate("x", "column", "col", "centroid-1", "axis-1"),
    "y": _coordinate("y", "row", "centroid-0", "axis-0"),
    "z": ["z_pos", "z_index", "slice", "location_center_z", "areashape_center_z"],
    "t": ["t_pos", "time_index", "frame"],
    "subject": ["subject_id", "patient", "patient_id", "donor", "animal"],
    "condition": ["treatment", "diagnosis"],
    "pixel_size_um": ["pixel_size", "um_per_pixel", "um_per_px", "um/px", "microns_per_pixel"],
    "pixel_size_nm": ["nm_per_pixel", "nm_per_px", "nm/px"],
}  # fmt: skip


def names_of(*columns: str) -> list[str]:
    return [name for column in columns for name in (column, *ALIASES.get(column, ()))]
