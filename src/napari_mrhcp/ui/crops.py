"""Enlarged pictures of single instances. They can be made in any thread."""

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling
from qtpy.QtGui import QColor, QImage, QPainter

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.lengths import length_in_words, round_length
from napari_mrhcp.core.palette import rgb
from napari_mrhcp.display import cut, edge, footprint, square_around

_SURROUND = 1.7
_LEAST_SPAN = 32
_POINT_SPAN = 96


def extent_of(outline: Outline) -> float:
    """An instance's longer side in the image's pixels, or a guess for a point."""
    return _POINT_SPAN / _SURROUND if outline.kind == "point" else max(outline.mask.shape)


def span_of(outline: Outline) -> int:
    """The side, in the image's pixels, of a square that shows an instance in its setting."""
    return max(_LEAST_SPAN, round(_SURROUND * extent_of(outline)))


def draw_scale_bar(picture: QImage, span: int, pixel_size_um: float | None) -> None:
    """Draw a round length in the corner of a picture that shows `span` of the image's pixels."""
    side, pixel = round(picture.width() / picture.devicePixelRatio()), pixel_size_um or 1
    length = round_length(0.45 * span * pixel)
    width, words = round(length / pixel / span * side), length_in_words(length, pixel_size_um)
    painter = QPainter(picture)
    font = painter.font()
    font.setPixelSize(10)
    painter.setFont(font)
    panel = max(width, painter.fontMetrics().horizontalAdvance(words)) + 8
    painter.fillRect(0, side - 20, panel, 20, QColor(0, 0, 0, 150))
    painter.fillRect(4, side - 6, width, 3, QColor("white"))
    painter.setPen(QColor("white"))
    painter.drawText(4, side - 9, words)
    painter.end()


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
