"""What a project has for a detector to learn from, and what is kept back to judge it.

That is the complete images, the checked windows, and the outlines that a person drew or mended.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.core.regions import Region, RegionSet
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.detection.matching import around
from napari_mrhcp.detection.tiling import common
from napari_mrhcp.detection.training.augmentation import UNKNOWN
from napari_mrhcp.detection.training.dataset import AnnotatedArea
from napari_mrhcp.store import instances, sections
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import KINDS, Origin, StoredInstances
from napari_mrhcp.workflow.finding.found import bounds, in_region
from napari_mrhcp.workflow.finding.window_grid import centres, in_box, in_checked_window
from napari_mrhcp.workflow.workspace import Workspace

FEWEST_OBJECTS = 10
_KEPT_SHARE, _MOST_KEPT = 0.25, 50
_FEWEST_UNITS = 3
_CONTEXT = 3
"""A window or a single outline is shown with a margin of this many objects' sides."""
_POINT_RADIUS = 0.4
"""A point is taught as a disc, with a radius of this share of an object's side."""
_POINT, _MASK = KINDS.index("point"), KINDS.index("mask")

Areas = list[tuple[Image, AnnotatedArea]]


class TrainingSplit(NamedTuple):
    """A detector's classes, and its data in three parts."""

    classes: tuple[str, ...]
    training: Areas
    validation: Areas
    withheld: Areas
    """Windows and single outlines of the subjects that are kept back for validation."""
    by_location: bool
    """The validation areas are windows, whose outlines are mostly an earlier detector's."""


def training_split(project: Workspace, seen: Collection[str], progress: Progress) -> TrainingSplit:
    """Split the project's data. Images whose keys an earlier detector has `seen` train first."""
    complete: Areas = []
    windows: Areas = []
    single: Areas = []
    for image in track(project.images(), "Reading outlines", progress):
        spanning = sections.as_instances(project.db, image.id)
        stored = np.concatenate([project.stored_instances(image), spanning])
        stored = stored[in_region(image, centres(stored)) & (stored["label"] != NOT_OBJECT)]
        if not image.complete:
            windows += [(image, area) for area in _windows(project, image, stored)]
            single += [(image, area) for area in _single_outlines(project, image, stored)]
        elif 2 * np.count_nonzero(stored["kind"] == _POINT) <= len(stored):
            top, left, bottom, right = box = bounds(image)
            if top < bottom and left < right:
                complete.append((image, _area(project, image, stored, _side(stored), box)))
    if (count := max(map(_count, (complete, windows)))) < FEWEST_OBJECTS:
        problem = (
            f"too few outlines to train a detector. The complete images or checked windows have "
            f"{count}, and it takes {FEWEST_OBJECTS}. An image of points does not count."
            if windows or any(image.complete for image in project.images())
            else "no image is marked complete, and no window is checked. A detector learns where "
            "every object is outlined: check some windows, or mark an image as complete."
        )
        raise MrhcpError(problem, path=project.folder)
    by_location = _count(complete) < FEWEST_OBJECTS
    training, validation = _split(windows if by_location else complete, seen, by_location)
    kept = {image.unit for image, _ in validation} - {image.unit for image, _ in training}
    others = (complete if by_location else windows) + single
    training += [pair for pair in others if pair[0].unit not in kept]
    parts = [training, validation, [pair for pair in others if pair[0].unit in kept]]
    classes = tuple(group.name for group in project.taxonomy.groups)
    if len({group for _, area in training for group in area.classes} - {UNKNOWN}) < 2:
        classes = ("object",)
        parts = [[(i, replace(a, classes=[UNKNOWN] * len(a.classes))) for i, a in p] for p in parts]
    return TrainingSplit(classes, parts[0], parts[1], parts[2], by_location)


def _count(areas: Areas) -> int:
    return sum(len(area.exact) for _, area in areas)


def _side(stored: StoredInstances) -> float:
    """The side of a square as large as the median outline, or 0 if there is none."""
    areas = stored["area"][stored["kind"] != _POINT]
    return float(np.median(areas) ** 0.5) if len(areas) else 0


def _windows(project: Workspace, image: Image, stored: StoredInstances) -> Iterator[AnnotatedArea]:
    for checked in image.windows:
        own = stored[in_box(checked.box, centres(stored))]
        shapes = [s for s in image.regions.shapes_in(checked.box) if not s.is_empty]
        if shapes and (not len(own) or _side(stored)):
            yield _in_context(project, image, own, _side(stored), checked.box, shapes)


def _single_outlines(
    project: Workspace, image: Image, stored: StoredInstances
) -> Iterator[AnnotatedArea]:
    """What a person drew or mended teaches that one object, and nothing about those around it."""
    made = (stored["origin"] == Origin.DRAWN) | (stored["outline"] != stored["first_outline"])
    made &= (stored["kind"] == _MASK) & ~stored["poor_outline"]
    side = _side(stored)
    for row in np.flatnonzero(made & ~in_checked_window(image, centres(stored))).tolist():
        top, left, bottom, right = box = stored[["top", "left", "bottom", "right"]][row].tolist()
        middle = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(1, quad_segs=1)
        yield _in_context(project, image, stored[[row]], side, box, [middle])


def _in_context(
    project: Workspace,
    image: Image,
    stored: StoredInstances,
    side: float,
    box: Box,
    known: Sequence[shapely.Geometry],
) -> AnnotatedArea:
    whole = around([box, *stored[["top", "left", "bottom", "right"]].tolist()])
    wider = np.add(whole, round(_CONTEXT * side) * np.array([-1, -1, 1, 1])).tolist()
    area = _area(project, image, stored, side, common(wider, image.specimen))
    return replace(area, regions=RegionSet.of([Region(1, "known", shapely.union_all(known))]))


def _area(
    project: Workspace, image: Image, stored: StoredInstances, side: float, box: Box
) -> AnnotatedArea:
    outlines = [
        _disc(outline, _POINT_RADIUS * side) if outline.kind == "point" else outline
        for outline in instances.outlines(project.db, stored["outline"])
    ]
    labels, taxonomy = stored["label"].tolist(), project.taxonomy
    columns = {label: _column(taxonomy, label) for label in set(labels)}
    plane, classes = partial(project.plane, image), [columns[label] for label in labels]
    rough = (stored["poor_outline"] | (stored["kind"] == _POINT)).tolist()
    whole = AnnotatedArea(plane, image.pixel_size_um, box, image.regions, outlines, classes, rough)
    return whole.cropped(box)


def _disc(point: Outline, radius: float) -> Outline:
    offsets: NDArray = np.arange(-int(radius), int(radius) + 1)
    mask = np.hypot(offsets[:, None], offsets) <= radius
    return Outline(point.top - int(radius), point.left - int(radius), mask)


def _column(taxonomy: Taxonomy, label: int) -> int:
    """The place of the label's group. Only people's labels are stored, so no guess is taught."""
    groups = {taxonomy.get(class_id).group for class_id in taxonomy.allowed(label)}
    return [g.id for g in taxonomy.groups].index(groups.pop()) if len(groups) == 1 else UNKNOWN


def _split(pairs: Areas, seen: Collection[str], windows: bool) -> tuple[Areas, Areas]:
    """By subject, else by image, else by window or into two strips of each image."""
    for unit_of in attrgetter("unit"), attrgetter("key"):
        units = {unit_of(image) for image, area in pairs if area.exact}
        if len(units) >= _FEWEST_UNITS:
            used = {unit_of(image) for image, _ in pairs if image.key in seen}
            order = sorted(units, key=lambda unit: (unit in used, crc32(unit.encode())))
            kept = order[: min(round(_KEPT_SHARE * len(units)), _MOST_KEPT)]
            return (
                [pair for pair in pairs if unit_of(pair[0]) not in kept],
                [pair for pair in pairs if unit_of(pair[0]) in kept],
            )
    full, empty = ([pair for pair in pairs if bool(pair[1].exact) == has] for has in (True, False))
    if windows and len(full) > 1:
        every = round(1 / _KEPT_SHARE)
        return [pair for n, pair in enumerate(full) if n % every] + empty, full[::every]
    strips = [(image, _strips(area)) for image, area in full]
    return [(i, two[0]) for i, two in strips] + empty, [(i, two[1]) for i, two in strips]


def _strips(area: AnnotatedArea) -> tuple[AnnotatedArea, AnnotatedArea]:
    """Cut across the longer side, so that the second part has the share that is kept back."""
    top, left, bottom, right = area.box
    row, column = map(int, np.quantile([o.centre for o in area.exact], 1 - _KEPT_SHARE, 0))
    if right - left > bottom - top:
        first, second = (top, left, bottom, column + 1), (top, column, bottom, right)
    else:
        first, second = (top, left, row + 1, right), (row, left, bottom, right)
    return area.cropped(first), area.cropped(second)
