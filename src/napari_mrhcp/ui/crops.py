"""Enlarged pictures of single instances. They can be made in any thread."""

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling
from qtpy.QtGui import QImage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.palette import rgb
from napari_mrhcp.display import cut, edge, footprint, square_around

_SURROUND = 1.7
_LEAST_SPAN = 32
_POINT_SPAN = 96


def span_of(outline: Outline) -> int:
    """The side, in the image's pixels, of a square that shows an instance in its setting."""
    if outline.kind == "point":
        return _POINT_SPAN
    return max(_LEAST_SPAN, round(_SURROUND * max(outline.mask.shape)))


def crop(
    plane: Plane, outline: Outline, size: int, color: str | None = None, span: int | None = None
) -> QImage:
    """A square of `size` pixels that shows `span` of the image's, outlined if given a colour."""
    box = square_around(outline.box, min(span or span_of(outline), max(plane.shape)))
    pixels = np.array(cut(plane, box).resize((size, size), Resampling.BICUBIC))
    if color:
        pixels[edge(footprint(outline), box, size)] = rgb(color)
    return picture(pixels)


def picture(pixels: NDArray[np.uint8]) -> QImage:
    """From (rows, columns, 3 or 4)."""
    height, width, depth = pixels.shape
    kind = QImage.Format.Format_RGB888 if depth == 3 else QImage.Format.Format_RGBA8888
    return QImage(pixels.tobytes(), width, height, depth * width, kind).copy()
