"""The list of annotation formats. A new format is a module and an entry in `FORMATS`."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from napari_mrhcp.formats.orientation import Frame


class FileFormat(NamedTuple):
    """How a format is recognised, read and written.

    Functions are named as `module:function`, so that a module is imported only when it is used.
    """

    title: str
    reader: str = ""
    """Called with the paths of its files and an `ImportContext`."""
    writer: str = ""
    """Called with the target and a `Dataset`, or with each of its items if `per_image`."""
    suffix: str = ""
    """Of the file that an export writes, or of each image's file. "" for other folders."""
    signatures: Mapping[str, Sequence[bytes]] = {}
    """For each suffix, what a file must contain to be of this format."""
    per_image: bool = False
    """An export is a file for each image, and nothing else."""
    for_review: bool = False
    """People decide instances in it, so it hides the predictions of pending audits."""
    frame: Frame = "project"
    """How its tool sees an image with an EXIF rotation."""
    needs_frames: bool = False
    """It is one file that knows no stacks, so an export adds a picture of each plane."""


# Files are read in this order, so that a point finds the outline that it labels.
# fmt: off
FORMATS = {
    "csv": FileFormat("Table of instances", suffix=".csv"),
    "xlsx": FileFormat("Excel workbook", suffix=".xlsx"),
    "labelme": FileFormat("LabelMe", "labelme:read", "labelme:write", "",
                          {".json": [b'"shapes"', b'"imagePath"']}, for_review=True,
                          frame="upright"),
    "coco": FileFormat("COCO", "coco:read", "coco:write", ".json",
                       {".json": [b'"images"', b'"file_name"']},
                       frame="upright", needs_frames=True),
    "cvat": FileFormat("CVAT for images", "cvat:read", "cvat:write", ".xml",
                       {".xml": [b"<annotations"]}, for_review=True,
                       frame="upright", needs_frames=True),
    "voc": FileFormat("Pascal VOC", "voc:read", signatures={".xml": [b"</annotation>"]}),
    "shapes": FileFormat("napari shapes", "layers:read_saved_shapes"),
    "qupath": FileFormat("QuPath GeoJSON", "qupath:read", "qupath:write_item", ".geojson",
                         {".geojson": [], ".json": [b'"type"', b'"coordinates"']},
                         per_image=True, for_review=True, frame="stored"),
    "imagej": FileFormat("ImageJ ROI sets", "imagej:read", "imagej:write_item", ".zip",
                         {".roi": [], ".zip": []}, per_image=True, for_review=True,
                         frame="stored"),
    "yolo": FileFormat("YOLO", "yolo:read", "yolo:write", frame="upright"),
    "labels": FileFormat("Label images", "mask_reader:read", "label_images:write"),
    "cellpose": FileFormat("Cellpose", "cellpose:read", signatures={".npy": [b"masks"]}),
    "crops": FileFormat("Folders of crops", writer="crops:write"),
    "samples": FileFormat("Sample sheet", "samples:read", suffix=".csv"),
    "points": FileFormat("Table of points", "points:read", suffix=".csv"),
    "cellcounter": FileFormat("Fiji's Cell Counter", "cell_counter:read",
                              signatures={".xml": [b"<CellCounter_Marker_File"]}),
    "measurements": FileFormat("Table of measurements", "measurements:read"),
}
# fmt: on


def readable() -> dict[str, FileFormat]:
    return {name: entry for name, entry in FORMATS.items() if entry.reader}


def writable() -> dict[str, FileFormat]:
    """Those with a writer, and the tables, which the export itself writes."""
    return {name: entry for name, entry in FORMATS.items() if entry.writer or entry.suffix}


def function(name: str) -> Callable[..., Any]:
    """A reader or a writer. A module name without a dot is one of this package."""
    return pkgutil.resolve_name(name if "." in name else f"{__package__}.{name}")
