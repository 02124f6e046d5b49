"""What a project has for a detector to learn from, and what is kept back to judge it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.detection.training.course import Example
from napari_mrhcp.detection.training.lessons import UNKNOWN
from napari_mrhcp.store import instances
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.finding.found import bounds, in_region
from napari_mrhcp.workflow.workspace import Workspace

FEWEST_OBJECTS = 10
_KEPT_SHARE, _MOST_KEPT = 0.25, 50
_FEWEST_UNITS = 3


class Material(NamedTuple):
    classes: tuple[str, ...]
    taught: list[tuple[Image, Example]]
    kept_back: list[tuple[Image, Example]]


def gather(project: Workspace, seen: Collection[str], progress: Progress) -> Material:
    """Split the complete images. Those whose keys an earlier detector has `seen` teach first."""
    taxonomy = project.taxonomy
    complete = [image for image in project.images() if image.complete]
    if not complete:
        raise MrhcpError(
            f"{project.folder}: no image is marked complete. A detector learns only where every "
            "object is outlined: import with --complete, or mark an image or a region as complete."
        )
    pairs = [
        (image, example)
        for image in track(complete, "Reading outlines", progress)
        if (example := _example(project, taxonomy, image))
    ]
    if (count := sum(len(example.outlines) for _, example in pairs)) < FEWEST_OBJECTS:
        raise MrhcpError(
            f"{project.folder}: too few outlines to train a detector. The complete images have "
            f"{count}, and it takes {FEWEST_OBJECTS}. An image with points in it does not count."
        )
    taught, kept_back = _split(pairs, seen)
    if len({group for _, example in taught for group in example.classes} - {UNKNOWN}) > 1:
        return Material(tuple(group.name for group in taxonomy.groups), taught, kept_back)
    plain = [(i, replace(e, classes=[UNKNOWN] * len(e.classes))) for i, e in taught]
    return Material(("object",), plain, kept_back)


def _example(project: Workspace, taxonomy: Taxonomy, image: Image) -> Example | None:
    stored = project.stored_instances(image)
    inside = in_region(image, np.column_stack([stored["y"], stored["x"]]))
    stored = stored[inside & (stored["label"] != NOT_OBJECT)]
    outlines = instances.outlines(project.db, stored["outline"])
    top, left, bottom, right = box = bounds(image)
    if top == bottom or left == right or any(outline.kind == "point" for outline in outlines):
        return None
    labels = stored["label"].tolist()
    columns = {label: _column(taxonomy, label) for label in set(labels)}
    plane, classes = partial(project.plane, image), [columns[label] for label in labels]
    return Example(plane, image.pixel_size_um, box, image.regions, outlines, classes).cropped(box)


def _column(taxonomy: Taxonomy, label: int) -> int:
    """The place of the label's group. Only people's labels are stored, so no guess is taught."""
    groups = {taxonomy.get(class_id).group for class_id in taxonomy.allowed(label)}
    return [g.id for g in taxonomy.groups].index(groups.pop()) if len(groups) == 1 else UNKNOWN


def _split(
    pairs: Sequence[tuple[Image, Example]], seen: Collection[str]
) -> tuple[list[tuple[Image, Example]], list[tuple[Image, Example]]]:
    """By subject, else by image, else into two strips of each image."""
    for unit_of in attrgetter("unit"), attrgetter("key"):
        units = {unit_of(image) for image, example in pairs if example.outlines}
        if len(units) >= _FEWEST_UNITS:
            used = {unit_of(image) for image, _ in pairs if image.key in seen}
            order = sorted(units, key=lambda unit: (unit in used, crc32(unit.encode())))
            kept = order[: min(round(_KEPT_SHARE * len(units)), _MOST_KEPT)]
            return (
                [pair for pair in pairs if unit_of(pair[0]) not in kept],
                [pair for pair in pairs if unit_of(pair[0]) in kept],
            )
    strips = [(image, _strips(example)) for image, example in pairs if example.outlines]
    empty = [pair for pair in pairs if not pair[1].outlines]
    return [(i, two[0]) for i, two in strips] + empty, [(i, two[1]) for i, two in strips]


def _strips(example: Example) -> tuple[Example, Example]:
    """Cut across the longer side, so that the second part has the share that is kept back."""
    top, left, bottom, right = example.box
    row, column = map(int, np.quantile([o.centre for o in example.outlines], 1 - _KEPT_SHARE, 0))
    if right - left > bottom - top:
        first, second = (top, left, bottom, column + 1), (top, column, bottom, right)
    else:
        first, second = (top, left, row + 1, right), (row, left, bottom, right)
    return example.cropped(first), example.cropped(second)
