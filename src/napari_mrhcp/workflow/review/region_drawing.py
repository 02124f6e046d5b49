"""Drawing an image's regions and left-out parts, for the canvas and for figures."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import ImageDraw, ImageFont

from napari_mrhcp.core.instance import Box
from napari_mrhcp.core.regions import RegionSet

_REGION, _LEFT_OUT = "#00e5ff", "#ff8a65"
_NAMED_FROM = 100
"""A region that is this many drawn pixels wide has its name and a heavier line."""


def draw_regions(pen: ImageDraw.ImageDraw, regions: RegionSet, box: Box, scale: NDArray) -> None:
    """Draw on a picture of a `box` of the image, after its rows and columns were scaled."""
    if not regions.digest:
        return
    import shapely

    top, left, bottom, right = box
    shapes = np.array([*(region.outline for region in regions), *regions.excluded])
    bounds = shapely.bounds(shapes) * np.tile(scale[::-1], 2) - (left, top, left, top)
    seen = (bounds[:, 2:] > 0).all(axis=1) & (bounds[:, :2] < (right - left, bottom - top)).all(1)
    large = bounds[:, 2] - bounds[:, 0] >= _NAMED_FROM
    places = np.flatnonzero(seen)
    parts, owners = shapely.get_parts(shapes[places], return_index=True)
    edges, part_of = shapely.get_rings(parts, return_index=True)
    for edge, place in zip(edges, places[owners[part_of]].tolist(), strict=True):
        line = (shapely.get_coordinates(edge) * scale[::-1] - (left, top)).ravel().tolist()
        if large[place]:
            pen.line(line, "black", 4)
        pen.line(line, _REGION if place < len(regions) else _LEFT_OUT, 2 if large[place] else 1)
    for place in np.flatnonzero((seen & large)[: len(regions)]).tolist():
        corners = shapely.get_coordinates(shapes[place])
        x, y = corners[corners[:, 1].argmin()] * scale[::-1] - (left, top)
        style = {"anchor": "mt", "stroke_width": 2, "stroke_fill": "black"}
        pen.text((x, y + 6), regions[place].name, _REGION, _font(), **style)  # type: ignore[arg-type]


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(16)
