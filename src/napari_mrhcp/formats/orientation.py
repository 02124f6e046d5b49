"""Turning pixels and outlines between a file's stored order and its EXIF orientation.

LabelMe, CVAT, COCO, YOLO and Pascal VOC see an image turned. Fiji, QuPath, CellProfiler, Cellpose
and napari's saved shapes see it as it is stored. A mask is laid in whichever way its objects stand
out more, and a plain table sees the image as the project does.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Outline

Frame = Literal["project", "upright", "stored"]
"""How a tool sees an image with an EXIF rotation: as the project does, turned, or not turned."""
EXIF_TAG = 274
# For each orientation: swap rows and columns, then reverse the rows, then the columns.
_STEPS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def valid(orientation: object) -> int:
    return orientation if isinstance(orientation, int) and orientation in _STEPS else 1


def inverse(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


@cache
def to_project(exif: int, applied: int) -> Mapping[Frame, int]:
    """The turn from each tool's view of an image to that of a project, which applies `applied`."""
    return {"project": 1, "upright": 1 if applied == exif else inverse(exif), "stored": applied}


def turn_shape(shape: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (shape[1], shape[0]) if _STEPS[orientation][0] else shape


def turn_pixels(pixels: NDArray, orientation: int) -> NDArray:
    """A view of an array whose first two axes are rows and columns."""
    swap, rows, columns = _STEPS[orientation]
    swapped = pixels.swapaxes(0, 1) if swap else pixels
    return swapped[:: -1 if rows else 1, :: -1 if columns else 1]


def turn_outline(outline: Outline, shape: tuple[int, int], orientation: int) -> Outline:
    """Where an outline lies once its image, of this shape, is turned."""
    if orientation == 1:
        return outline
    swap, rows, columns = _STEPS[orientation]
    height, width = turn_shape(shape, orientation)
    mask = turn_pixels(outline.mask, orientation)
    top, left = (outline.left, outline.top) if swap else (outline.top, outline.left)
    return Outline(
        height - top - mask.shape[0] if rows else top,
        width - left - mask.shape[1] if columns else left,
        mask.copy(),
        outline.kind,
    )


def turn_position(x: Any, y: Any, shape: tuple[int, int], orientation: int) -> tuple[Any, Any]:
    """Where positions, measured from the image's corner, lie once the image is turned."""
    swap, rows, columns = _STEPS[orientation]
    height, width = turn_shape(shape, orientation)
    x, y = (y, x) if swap else (x, y)
    return width - x if columns else x, height - y if rows else y


def turn_polygon(polygon: Any, shape: tuple[int, int], orientation: int) -> Any:
    import shapely

    return shapely.transform(
        polygon, lambda xy: np.column_stack(turn_position(xy[:, 0], xy[:, 1], shape, orientation))
    )
