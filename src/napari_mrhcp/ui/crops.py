"""Small pictures of instances. They can be made in any thread."""

import numpy as np
from PIL import Image
from qtpy.QtGui import QImage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.palette import rgb
from napari_mrhcp.ui.footprints import footprint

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
    span = span or span_of(outline)
    top, left, bottom, right = outline.box
    top, left = (top + bottom - span) // 2, (left + right - span) // 2
    box = top, left, top + span, left + span
    pixels = plane.rgb(box).copy()
    # Mirrored pixels past the edge would make a cut object look whole.
    pixels[~Outline.of_box(0, 0, *plane.shape).window(*box)] = 128
    pixels = np.array(Image.fromarray(pixels).resize((size, size), Image.Resampling.BILINEAR))
    if color:
        steps = ((np.arange(size) + 0.5) * span / size).astype(int)
        mask = np.pad(footprint(outline).window(*box)[steps][:, steps], 1)
        beside = mask[:-2, 1:-1] | mask[2:, 1:-1] | mask[1:-1, :-2] | mask[1:-1, 2:]
        pixels[beside & ~mask[1:-1, 1:-1]] = rgb(color)
    return QImage(pixels.data, size, size, 3 * size, QImage.Format.Format_RGB888).copy()
