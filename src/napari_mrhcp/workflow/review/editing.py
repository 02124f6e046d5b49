"""Changes to outlines, images and the taxonomy. Each is one undoable step."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.core.taxonomy import NO_LABEL, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import answers, decisions, images, instances, records, sections
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.history import Change, Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.workflow.learning.classifying import outlines
from napari_mrhcp.workflow.regions import set_regions, with_regions
from napari_mrhcp.workflow.review.reviewing import present
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_IMAGE_SETTINGS = {
    "pixel_size_um": "pixel size",
    "slice_um": "slice spacing",
    "channels": "channels",
    "bar_rows": "data bar",
    "subject": "subject",
    "condition": "condition",
    "complete": "completeness",
    "region": "region",
}


def add_outlines(project: Workspace, image: ImageRef, shapes: Sequence[Outline]) -> Change:
    """Add instances that a person drew. Their ids are in the change.

    Parameters
    ----------
    image : str, Path, int or Image
        The image's name, path or id.
    shapes : sequence of Outline
        One for each new instance.
    """
    owner = project.image(image)
    with project.entry("Add an instance" if len(shapes) == 1 else "Add instances") as entry:
        instances.add(entry, owner, [_clipped(shape, owner) for shape in shapes], Origin.DRAWN)
    return entry.change


def mend(project: Workspace, shapes: Mapping[int, Outline | None]) -> Change:
    """Give instances new outlines. They keep their ids and labels.

    Parameters
    ----------
    shapes : mapping of int to Outline or None
        For each instance, its new outline. None deletes it.
    """
    owners = dict(present(project, shapes)[["id", "image"]].tolist())
    kept = {n: _clipped(shape, project.image(owners[n])) for n, shape in shapes.items() if shape}
    with project.entry("Mend an outline" if kept else "Delete") as entry:
        instances.reshape(entry, kept)
        instances.set_state(entry, shapes.keys() - kept.keys(), State.DELETED)
    return entry.change


def delete(project: Workspace, ids: Iterable[int]) -> Change:
    """Remove instances. Detecting again does not bring them back.

    Parameters
    ----------
    ids : iterable of int
        The instances.
    """
    return mend(project, dict.fromkeys(ids))


def merge(project: Workspace, ids: Iterable[int]) -> Change:
    """Join instances. The result is the largest that has a label, or else the largest.

    Parameters
    ----------
    ids : iterable of int
        Two or more instances of one image.
    """
    stored = present(project, ids)
    if len(stored) < 2 or len(set(stored["image"])) > 1:
        raise MrhcpError("Merging takes two or more instances of one image.")
    heir = int(stored["id"][np.lexsort([stored["area"], stored["label"] > NO_LABEL])[-1]])
    by_plane = defaultdict(list)
    for parts in sections.of_instances(project.db, stored["id"]).values():
        for section in parts:
            by_plane[section.image].append(section.outline)
    body = [
        (plane, _union(instances.outlines(project.db, own)).pack())
        for plane, own in by_plane.items()
    ]
    with project.entry(f"Merge {len(stored)} instances") as entry:
        instances.reshape(entry, {heir: _union(outlines(project, stored["id"]))})
        if body:
            sections.attach(entry, {heir: body})
        instances.set_state(entry, set(stored["id"].tolist()) - {heir}, State.DELETED)
    return entry.change


def split(project: Workspace, instance: int, seeds: Sequence[tuple[float, float]]) -> Change:
    """Divide an instance among two or more (row, column) points, along its narrowest parts.

    The largest part keeps the id. The others get its label, if it has one.

    Parameters
    ----------
    instance : int
        The instance's id.
    seeds : sequence of (row, column)
        A point in each part.
    """
    from scipy.ndimage import distance_transform_edt
    from skimage.segmentation import watershed

    [row] = present(project, [instance])
    [whole] = outlines(project, [instance])
    pixels = np.argwhere(whole.mask)
    markers = np.zeros(whole.mask.shape, np.int32)
    for number, seed in enumerate(seeds, 1):
        offsets = pixels + np.subtract((whole.top, whole.left), seed)
        markers[tuple(pixels[np.square(offsets).sum(axis=1).argmin()])] = number
    if np.count_nonzero(markers) < 2:
        raise MrhcpError("Splitting takes a point in each of two or more parts of the instance.")
    depth = distance_transform_edt(np.pad(whole.mask, 1))[1:-1, 1:-1]
    regions = watershed(-depth, markers, mask=whole.mask)
    # An island with no point of its own goes to the nearest part.
    regions = regions[tuple(distance_transform_edt(regions == 0, None, False, True))] * whole.mask
    found = (Outline.of_mask(regions == n, whole.top, whole.left) for n in range(1, len(seeds) + 1))
    largest, *others = sorted(filter(None, found), key=lambda part: -part.area)
    with project.entry(f"Split instance {instance}") as entry:
        instances.reshape(entry, {instance: largest})
        added = instances.add(entry, project.image(row["image"]), others, Origin.DRAWN)
        if row["label"] > NO_LABEL:
            decisions.add(entry, [Decision(n, row["label"], Reason.PICKED) for n in added])
    return entry.change


def update_images(project: Workspace, which: Iterable[ImageRef], **values: Any) -> Change:
    """Set `pixel_size_um`, `channels`, `bar_rows`, `subject`, `condition`, `complete` or `region`.

    `slice_um` is the spacing of a stack's slices.

    Channels count from 0. `region` is a polygon's (row, column) corners, and takes the place of
    all the image's regions: `add_regions` adds more. None clears a value.

    Parameters
    ----------
    which : iterable of images
        Names, paths or ids.
    **values
        The settings to change.
    """
    if unknown := values.keys() - _IMAGE_SETTINGS:
        raise MrhcpError(f"An image has no {min(unknown)!r}. It has: {', '.join(_IMAGE_SETTINGS)}.")
    chosen = project.images(which)
    for image in chosen:
        _check_settings(project, image, values)
    with project.entry(f"Set the {', '.join(_IMAGE_SETTINGS[name] for name in values)}") as entry:
        for image in chosen:
            _update(entry, image, values)
    return entry.change


def remove_images(project: Workspace, which: Iterable[ImageRef]) -> Change:
    """Take images out of the project, with their objects and labels, as one undoable step.

    Their files are left as they are.

    Parameters
    ----------
    which : iterable of images
        Each as itself, its id, its file name or its path.

    Returns
    -------
    Change
    """
    chosen = list({image.id: image for image in project.images(which)}.values())
    if not chosen:
        raise MrhcpError("Name the images to remove.")
    title = chosen[0].name if len(chosen) == 1 else counted(len(chosen), "image")
    with project.entry(f"Remove {title}") as entry:
        for image in chosen:
            instances.remove_image(entry, image.id)
    return entry.change


def set_taxonomy(project: Workspace, edited: Taxonomy, summary: str = "Edit classes") -> Change:
    """Store an edit of `project.taxonomy`, such as `project.taxonomy.rename(...)`.

    Parameters
    ----------
    edited : Taxonomy
        It must keep every class, or have merged it into another.
    summary : str
        What the history calls this step.
    """
    with project.entry(summary) as entry:
        current = project.taxonomy
        in_use = [*current.class_ids, *(group.id for group in current.groups), *current.retired]
        if lost := [label for label in in_use if not edited.allowed(label)]:
            raise MrhcpError(
                f"This taxonomy drops {current.name(lost[0])!r}, and its labels with it. "
                "Start from the project's own, and merge the class into another."
            )
        records.set_taxonomy(entry, edited)
        answers.reconsider(entry)
    return entry.change


def _update(entry: Entry, image: Image, values: dict[str, Any]) -> None:
    if "region" in values:
        shapes = [] if values["region"] is None else [values["region"]]
        set_regions(entry, image, with_regions(image._replace(regions=RegionSet()), shapes))
    images.update(entry, image.id, **{k: v for k, v in values.items() if k != "region"})


def _check_settings(project: Workspace, image: Image, values: dict[str, Any]) -> None:
    size, channels = values.get("pixel_size_um"), values.get("channels")
    problem = ""
    if size is not None and not 0 < size < math.inf:
        problem = f"a pixel size must be above 0, not {size}"
    elif (spacing := values.get("slice_um")) is not None and not 0 < spacing < math.inf:
        problem = f"the spacing of slices must be above 0, not {spacing}"
    elif not 0 <= values.get("bar_rows", 0) < image.height:
        problem = f"the data bar must be 0 to {image.height - 1} rows high"
    elif channels is not None:
        depth = project.plane(image._replace(channels=None)).depth
        if not channels or not set(channels) <= set(range(depth)):
            problem = f"its channels are 0 to {depth - 1}, not {list(channels)}"
    if problem:
        raise MrhcpError(f"{image.name}: {problem}.")


def _union(shapes: Sequence[Outline]) -> Outline:
    boxes = np.array([shape.box for shape in shapes])
    top, left = boxes[:, :2].min(axis=0).tolist()
    bottom, right = boxes[:, 2:].max(axis=0).tolist()
    return Outline(top, left, np.any([s.window(top, left, bottom, right) for s in shapes], axis=0))


def _clipped(shape: Outline, image: Image) -> Outline:
    top, left, bottom, right = shape.box
    box = max(top, 0), max(left, 0), min(bottom, image.height), min(right, image.width)
    if box[0] < box[2] and box[1] < box[3]:
        inside = Outline.of_mask(shape.window(*box), *box[:2])
        if inside and inside.centre[0] >= image.height - image.bar_rows:
            raise MrhcpError(f"{image.name}: the outline lies in the data bar.")
        if inside:
            return Outline(inside.top, inside.left, inside.mask, shape.kind)
    raise MrhcpError(f"{image.name}: the outline lies outside the image.")
