"""Reading and writing files without a project."""

from napari_mrhcp.formats.images import count_planes, is_image, open_image
from napari_mrhcp.formats.layers import LayerKind
from napari_mrhcp.formats.sniffing import format_of
from napari_mrhcp.formats.tables import write_table
from napari_mrhcp.formats.taxonomy import read_taxonomy

__all__ = [
    "LayerKind",
    "count_planes",
    "format_of",
    "is_image",
    "open_image",
    "read_taxonomy",
    "write_table",
]
