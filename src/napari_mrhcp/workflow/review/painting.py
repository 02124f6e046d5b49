"""Strokes of a brush or an eraser as changes to outlines. Each is one undoable step."""

import numpy as np

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import instances
from napari_mrhcp.store.history import Change
from napari_mrhcp.workflow.review import editing
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


def paint(project: Workspace, image: ImageRef, stroke: Outline, instance: int | None) -> Change:
    """Add a stroke, and whatever it closes in, to an instance. Neighbours stay as they are.

    Away from it, it makes a new one, or becomes the outline of the one point within it.

    Parameters
    ----------
    image : str, Path, int or Image
        The image's name, path or id.
    stroke : Outline
        The pixels that were drawn over.
    instance : int or None
        The instance in which the stroke began.
    """
    from scipy.ndimage import binary_fill_holes

    drawn = Outline(stroke.top, stroke.left, binary_fill_holes(stroke.mask))
    near = under(project, image, drawn)
    if instance is None or instance not in near:
        points = [number for number, outline in near.items() if outline.kind == "point"]
        if len(points) == 1:
            return editing.mend(project, {points[0]: drawn})
        return editing.add_outlines(project, image, [drawn])
    old = near[instance]
    top, left = np.minimum(old.box[:2], stroke.box[:2]).tolist()
    box = top, left, *np.maximum(old.box[2:], stroke.box[2:]).tolist()
    before, added = old.window(*box), stroke.window(*box)
    old_holes = binary_fill_holes(before) & ~before & ~added
    grown = binary_fill_holes(before | added) & ~old_holes
    return editing.mend(project, {instance: Outline(top, left, grown)})


def erase(project: Workspace, image: ImageRef, stroke: Outline) -> Change | None:
    """Take a stroke from every instance under it. One with nothing left is deleted.

    Parameters
    ----------
    image : str, Path, int or Image
        The image's name, path or id.
    stroke : Outline
        The pixels that were drawn over.
    """
    left_over = {
        number: Outline.of_mask(old.mask & ~stroke.window(*old.box), old.top, old.left)
        for number, old in under(project, image, stroke).items()
    }
    return editing.mend(project, left_over) if left_over else None


def under(project: Workspace, image: ImageRef, stroke: Outline) -> dict[int, Outline]:
    """The instances that share a pixel with a stroke."""
    near = instances.near_box(project.db, project.image(image).id, stroke.box)
    found = zip(near["id"].tolist(), instances.outlines(project.db, near["outline"]), strict=True)
    return {number: outline for number, outline in found if outline.overlap(stroke)}
