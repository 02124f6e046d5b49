"""Outlining something large, such as a cell or its nucleus, from a box and clicks, with SAM."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.regions import as_polygon
from napari_mrhcp.detection.proposals.sam_views import ask, send
from napari_mrhcp.detection.proposals.views import LOGIT_STEP, SIDE, View, surroundings

if TYPE_CHECKING:
    from shapely import Geometry

Point = tuple[float, float]
_NETWORK = "napari_mrhcp.detection.region_network"
_SMALL_BOX = 12
"""A box that fits this many times into the image is looked at in a crop, where it is sharper."""
_NEARLY_AS_GOOD = 0.15
_SMOOTHING = 1.2


def prepare(plane: Plane, progress: Progress) -> None:
    """Have SAM begin to read the whole image, shrunk to its own size."""
    send(_NETWORK, plane, _view_of(plane.specimen), progress)


def outline_region(
    plane: Plane,
    box: Sequence[float] | None,
    inside: Sequence[Point],
    outside: Sequence[Point],
    progress: Progress,
    largest: float = np.inf,
) -> "Geometry | None":
    """The polygon, without holes, of what lies in a box and at the `inside` points.

    A lone click fits a part as well as the whole. It gets the largest mask that SAM rates about as
    highly as its best, of those with at most `largest` pixels.
    """
    import shapely

    seen = plane.specimen
    if box and _SMALL_BOX * (side := max(box[2] - box[0], box[3] - box[1])) < max(seen):
        top, left, bottom, right = map(int, box)
        seen = surroundings(plane, (top, left, bottom, right), 2 * side + 1)
    view = _view_of(seen)
    prompt = [view.to_view(np.reshape(each, (-1, 2))) for each in (box or [], inside, outside)]
    zoom, (masks, quality) = view.zoom, ask(_NETWORK, plane, view, *prompt, progress=progress)
    areas = (masks > 0).sum(axis=(1, 2)) * (LOGIT_STEP / zoom) ** 2
    quality = quality - (areas > largest)
    chosen = (areas * (quality >= quality.max() - _NEARLY_AS_GOOD)).argmax()
    logits = ndimage.gaussian_filter(masks[chosen], _SMOOTHING)
    height, width = np.round(np.subtract(seen[2:], seen[:2]) * zoom).astype(int)
    fine = ndimage.zoom(logits, LOGIT_STEP, order=1, grid_mode=True, mode="nearest")
    # Threads of a pixel or two would join it to its neighbours.
    parts, count = ndimage.label(ndimage.binary_opening(fine[:height, :width] > 0, iterations=2))
    if not count:
        return None
    rows, columns = prompt[1].round().clip(0, (height - 1, width - 1)).astype(int).T
    kept = {*parts[rows, columns].tolist(), np.bincount(parts[parts > 0]).argmax()} - {0}
    outline = Outline.of_mask(ndimage.binary_fill_holes(np.isin(parts, list(kept))))
    assert outline
    polygon = as_polygon(outline).simplify(1)
    return shapely.transform(polygon, lambda xy: xy / zoom + (seen[1], seen[0]))


def _view_of(box: Box) -> View:
    return View(box, box, SIDE / max(box[2] - box[0], box[3] - box[1]))
