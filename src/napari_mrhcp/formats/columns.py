"""What people call the columns that we read, the best name first."""

SAMPLE_COLUMNS = "subject", "condition", "pixel_size_um", "pixel_size_nm"
ALIASES = {
    "image": ["image_name", "file_name", "file", "path", "mask", "slide"],
    "id": ["source_id", "object_id", "label_id", "instance_id", "value", "object", "instance"],
    # In a table from regionprops, `label` is the object's value, so it is not the first choice.
    "class": ["class_name", "category", "classification", "label", "type", "class_id"],
    "x": ["x_px", "centroid_x", "center_x", "centre_x", "column", "col", "centroid-1", "axis-1"],
    "y": ["y_px", "centroid_y", "center_y", "centre_y", "row", "centroid-0", "axis-0"],
    "subject": ["subject_id", "patient", "patient_id", "donor", "animal"],
    "condition": ["treatment", "diagnosis"],
    "pixel_size_um": ["pixel_size", "um_per_pixel", "um_per_px", "um/px", "microns_per_pixel"],
    "pixel_size_nm": ["nm_per_pixel", "nm_per_px", "nm/px"],
}


def names_of(*columns: str) -> list[str]:
    return [name for column in columns for name in (column, *ALIASES.get(column, ()))]
