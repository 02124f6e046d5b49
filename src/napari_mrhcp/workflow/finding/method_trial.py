"""Trying a way of finding objects on a small part of an image, without storing anything."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.core.palette import rgb
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import counted
from napari_mrhcp.detection.proposals import segmenter
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.finding import found, proposing
from napari_mrhcp.workflow.review.coloring import FLAG
from napari_mrhcp.workflow.review.thumbnails import cut, edge
from napari_mrhcp.workflow.study import with_data_bar
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_ACROSS = 11
"""The part is this many usual diameters wide."""
_GRID = 64


class MethodTrial(NamedTuple):
    """What one method found in a part of an image."""

    box: Box
    found: int
    picture: NDArray[np.uint8]
    """RGB pixels of the part, with the outlines."""

    def __str__(self) -> str:
        return f"Found {counted(self.found, 'object')} in this part of the image."


def try_method(
    project: Workspace,
    image: ImageRef,
    method: str,
    *,
    side: int = 400,
    progress: Progress = silent,
) -> MethodTrial:
    """Show what `find_objects` would outline in a small square of an image. Nothing is stored.

    The square lies as far inside the image's regions as it can, and is the same for each method.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    method : str
        "quick" or "sam".
    side : int
        The picture's width in pixels.

    Returns
    -------
    MethodTrial
    """
    from napari_mrhcp.detection.proposals.views import Search

    finder, owner = segmenter(method), with_data_bar(project, project.image(image))
    size = proposing.search_size(project, owner)
    box = _inmost_square(owner, round(_ACROSS * size.typical))
    plane, detections = project.plane(owner), list[Detection]()
    finder.find(plane, Search(size, box, cells=owner.regions), detections.extend, progress)
    detections = found.centred_in_region(owner, detections)
    pixels = np.array(cut(plane, box).resize((side, side)))
    for detection in detections:
        pixels[edge(detection.outline, box, side)] = rgb(FLAG)
    return MethodTrial(box, len(detections), pixels)


def _inmost_square(image: Image, side: int) -> Box:
    """Where the most of it counts, and among equals the nearest to the middle."""
    from scipy.ndimage import uniform_filter

    _, _, height, width = image.specimen
    side, steps = min(side, height, width), np.divide((height, width), _GRID)
    counts = image.regions.mask(image.specimen, (_GRID, _GRID)).astype(float)
    covered = uniform_filter(counts, np.maximum(side // steps, 1).astype(int), mode="constant")
    off_centre = np.hypot(*np.mgrid[:_GRID, :_GRID] - _GRID / 2) / _GRID
    middle = (
        np.add(np.unravel_index((covered - 0.01 * off_centre).argmax(), counts.shape), 0.5)
    ) * steps
    top, left = np.clip(middle - side / 2, 0, (height - side, width - side)).astype(int).tolist()
    return top, left, top + side, left + side
