"""Regions and left-out parts from a box or a click, with SAM."""

import math
from collections.abc import Sequence

from napari_mrhcp.core.errors import ImageError, MrhcpError, require_extra
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.workflow.regions import set_regions, with_regions
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_LARGEST_PART = 0.8
"""A mask that covers more of its cell is the cell itself, and no part of it."""


def outline_region(
    project: Workspace,
    image: ImageRef,
    *,
    box: Sequence[float] | None = None,
    inside: Sequence[tuple[float, float]] = (),
    outside: Sequence[tuple[float, float]] = (),
    excluded: bool = False,
    instead_of: int | None = None,
    progress: Progress = silent,
) -> int:
    """Let SAM outline a region, such as a cell, or a part to leave out, as one undoable step.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    box : (top, left, bottom, right), optional
        Around the thing.
    inside, outside : sequence of (row, column)
        Places that belong to it, and places that do not.
    excluded : bool
        Whether it is a part to leave out.
    instead_of : int, optional
        What an earlier call returned, to correct that outline with further places.

    Returns
    -------
    int
        Its index in the image's `regions`, or in their `excluded`.
    """
    require_extra("transformers", "sam", "Outlining a region with SAM")
    from napari_mrhcp.detection import region_prompts

    if not (box or inside):
        raise MrhcpError("Give a box around the region, or a place inside it.")
    owner = project.image(image)
    largest = math.inf
    if excluded and inside and (cell := owner.regions.around(inside[0])):
        largest = _LARGEST_PART * cell.outline.area
    plane = project.plane(owner)
    shape = region_prompts.outline_region(plane, box, inside, outside, progress, largest)
    if shape is None:
        raise ImageError("nothing stands out there. Draw its outline instead.", path=owner.name)
    with project.entry("Leave out a part" if excluded else "Outline a region") as entry:
        owner = project.image(owner)
        regions, parts = list(owner.regions), owner.regions.excluded
        if instead_of is None or instead_of >= len(parts if excluded else regions):
            after = (
                with_regions(owner, excluded=[shape]) if excluded else with_regions(owner, [shape])
            )
        else:
            if excluded:
                parts[instead_of] = shape
            else:
                regions[instead_of] = regions[instead_of]._replace(outline=shape)
            after = RegionSet.of(regions, parts, owner.regions.last_id)
        set_regions(entry, owner, after)
    shapes = after.excluded if excluded else [region.outline for region in after]
    return min(range(len(shapes)), key=lambda n: shapes[n].centroid.distance(shape.centroid))


def prepare_regions(project: Workspace, image: ImageRef, *, progress: Progress = silent) -> None:
    """Have SAM begin to read an image, so that `outline_region` need not wait for all of that.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    """
    require_extra("transformers", "sam", "Outlining a region with SAM")
    from napari_mrhcp.detection import region_prompts

    region_prompts.prepare(project.plane(project.image(image)), progress)
