"""Outlines without a detector: for a whole image, for a click, and for imported marks."""

import json
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_mrhcp.core.errors import ImageError, MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Detection, Outline
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.core.words import counted
from napari_mrhcp.detection.proposals import SEGMENTERS, segmenter
from napari_mrhcp.store import instances, records, sections
from napari_mrhcp.store.history import Change, Step
from napari_mrhcp.store.images import Image, update
from napari_mrhcp.store.instances import KINDS, Origin, State, StoredInstances
from napari_mrhcp.workflow.batches import map_images, on_cluster
from napari_mrhcp.workflow.finding import found
from napari_mrhcp.workflow.finding.window_grid import in_checked_window
from napari_mrhcp.workflow.regions import mark_searched
from napari_mrhcp.workflow.review import editing, painting, reviewing
from napari_mrhcp.workflow.study import with_data_bar
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.proposals.views import DiameterRange, ExampleObject, Search

Diameters = tuple[float, float]
"""The smallest and the largest, in pixels."""
OnFound = Callable[[list[Detection]], None]

_MASK = KINDS.index("mask")
_POINTS_FOR_SIZE = 200
# How many times larger or smaller than the usual one an object may be.
_FIND_SPREAD, _MARK_SPREAD, _CLICK_SPREAD = 2.5, 3, 5


class Outlined(NamedTuple):
    """The result of turning points and boxes into outlines."""

    done: int
    left: int
    """The marks at which nothing stood out."""

    def __str__(self) -> str:
        left = f" Nothing stood out at {counted(self.left, 'other')}." if self.left else ""
        return f"Outlined {counted(self.done, 'mark')}.{left}"


class FindOptions(NamedTuple):
    """The arguments of `find_objects` that say what to find."""

    method: str
    example: int | None = None
    diameter: Diameters | None = None
    region: Box | None = None

    def check(self, project: Workspace) -> None:
        """Fail now on what would fail for every image."""
        segmenter(self.method)
        _size(self.diameter, lambda: 1, _FIND_SPREAD)
        if self.example is not None:
            _example(project, self.example)


class PlannedSearch(NamedTuple):
    """What a segmenter needs for one image."""

    image: Image
    """With its data bar, which the store may lack."""
    plane: Plane
    search: "Search"

    def find(self, method: str, progress: Progress, on_found: OnFound) -> None:
        segmenter(method).find(self.plane, self.search, on_found, progress)


def find_objects(
    project: Workspace,
    image: ImageRef,
    *,
    example: int | None = None,
    diameter: Diameters | None = None,
    method: str | None = None,
    region: Box | None = None,
    on_found: Callable[[list[int]], None] | None = None,
    progress: Progress = silent,
) -> list[int]:
    """Add the objects that an image does not have yet, as one undoable step.

    Cancelling keeps what was found so far.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    example : int, optional
        An instance, of any image, that the objects are like.
    diameter : (float, float), optional
        The smallest and the largest, in pixels. By default it is about that of the example, else
        that of the image's outlines, else a guess.
    method : str, optional
        The segmenter: "quick" or "sam". By default it is the one that the project remembers, else
        "quick".
    region : (top, left, bottom, right), optional
        Look only in this box.
    on_found : callable, optional
        Called with the new ids as they are stored.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    list of int
        The new instances.
    """
    options = FindOptions(method or default_method(project), example, diameter, region)
    options.check(project)
    plan = plan_search(options, project, project.image(image))
    step = Step(project.db, f"Find objects in {plan.image.name}")
    find = partial(plan.find, options.method, progress)
    whole = plan.search.region == found.bounds(plan.image)
    return store_proposals(project, step, plan.image, options.method, find, on_found, whole)


def plan_search(
    options: FindOptions, project: Workspace, image: Image, progress: Progress = silent
) -> PlannedSearch:
    """Read an image and work out what to look for in it. Nothing is stored."""
    from napari_mrhcp.detection.proposals.views import Search
    from napari_mrhcp.detection.tiling import common

    found.check_incomplete(image)
    if not len(project.stored_instances(image)):
        image = with_data_bar(project, image)  # or its letters would be outlined
    plane = project.plane(image)
    like = None if options.example is None else _example(project, options.example)
    box = common(found.bounds(image), options.region or plane.specimen)
    if box[0] == box[2] or box[1] == box[3]:
        raise ImageError("the region lies outside the image.", path=image.name)
    size = _size(options.diameter, lambda: _usual(project, image, box, like), _FIND_SPREAD)
    # What was outlined on a far larger scale, such as the cell, hides nothing within it.
    known = [each for each in _taken(project, image) if each.area < np.pi * size.largest**2]
    return PlannedSearch(image, plane, Search(size, box, like, known, image.regions))


def store_proposals(
    project: Workspace,
    step: Step,
    image: Image,
    method: str,
    find: Callable[[OnFound], None],
    on_found: Callable[[list[int]], None] | None,
    whole: bool = True,
) -> list[int]:
    """Store what is new in each batch that `find` hands over for a `PlannedSearch.image`.

    `whole` says that all of the image is searched. Returns the new ids.
    """
    owner = project.image(image)  # a person may have worked on it since it was planned
    found.check_incomplete(owner)
    if image.bar_rows and not owner.bar_rows:
        with step.entry() as entry:
            update(entry, owner.id, bar_rows=image.bar_rows)
        owner = project.image(image)
    taken, added = _taken(project, owner), list[int]()

    def store(batch: list[Detection]) -> None:
        batch = found.centred_in_region(owner, batch)
        doubles = set(found.doubles([each.outline for each in batch], taken))
        if owner.windows:
            middles = np.array([each.outline.centre for each in batch])
            doubles.update(np.flatnonzero(in_checked_window(owner, middles)).tolist())
        if new := [each for row, each in enumerate(batch) if row not in doubles]:
            with step.entry() as entry:
                ids = instances.add(entry, owner, new, Origin.SEGMENTER)
                made = {"image": owner.id, "method": method, "first": ids[0], "last": ids[-1]}
                records.add(project.db, "finding", json.dumps(made))
            added.extend(ids)
            if on_found:
                on_found(ids)

    find(store)
    if whole:
        with step.entry() as entry:
            mark_searched(entry, owner._replace(regions=image.regions))
    return added


def default_method(project: Workspace) -> str:
    """The segmenter that the project remembers."""
    chosen = project.settings.find_method
    return chosen if chosen and chosen in SEGMENTERS else "quick"


def search_size(project: Workspace, image: Image) -> "DiameterRange":
    """The sizes that `find_objects` looks for by default."""
    return _size(None, lambda: _usual(project, image, found.bounds(image)), _FIND_SPREAD)


def outline_at(
    project: Workspace,
    image: ImageRef,
    row: float,
    column: float,
    *,
    method: str = "quick",
    diameter: Diameters | None = None,
    progress: Progress = silent,
) -> Change:
    """Add the object at a pixel. If it was only a point or a box so far, that gets the outline.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    row, column : float
        A pixel of the object.
    method, diameter, progress
        As for `find_objects`.

    Returns
    -------
    Change
    """
    from napari_mrhcp.detection.proposals.views import contains

    finder, owner = segmenter(method), project.image(image)
    plane = project.plane(owner)
    if not contains(plane.specimen, row, column):
        raise MrhcpError(f"{owner.name}: row {row:.0f}, column {column:.0f} is outside the image.")
    size = _size(diameter, lambda: _usual(project, owner, plane.specimen), _CLICK_SPREAD)
    mark = Outline.of_point(int(row + 0.5), int(column + 0.5))
    [shape] = finder.outline(plane, [mark], size, progress)
    if shape is None:
        raise MrhcpError(f"{owner.name}: no object stands out there. Draw it with the brush.")
    near = painting.under(project, owner, shape)
    same = [number for number, old in near.items() if found.doubles([shape], [old])]
    if len(same) == 1 and near[same[0]].kind != "mask":
        return editing.mend(project, {same[0]: shape})
    if same:
        raise MrhcpError(f"{owner.name}: that object is already there, as instance {same[0]}.")
    return editing.add_outlines(project, owner, [shape])


def outline_marks(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    method: str = "quick",
    diameter: Diameters | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Outlined:
    """Turn points and boxes into outlines, as one undoable step. They keep their ids and labels.

    A mark at which nothing stands out stays as it is. Cancelling keeps the finished images.

    Parameters
    ----------
    images : iterable of images, optional
        By default, all.
    method, diameter, progress
        As for `find_objects`.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    Outlined
    """
    segmenter(method)  # so that a wrong name fails even with nothing to do
    project = on_cluster(project, scheduler)
    chosen = [i for i in project.images(images) if len(_marks(project, i))]
    work, total = partial(_outlines_of_marks, method, diameter), 0
    shapes: dict[int, Outline] = {}
    try:
        with closing(map_images(project, work, chosen, None, progress)) as results:
            for _, outlines in results:
                shapes |= {number: outline for number, outline in outlines.items() if outline}
                total += len(outlines)
    finally:
        if shapes:
            with project.entry(f"Outline {counted(len(shapes), 'mark')}") as entry:
                instances.reshape(entry, shapes, as_first=True)
    return Outlined(len(shapes), total - len(shapes))


def _marks(project: Workspace, image: Image) -> StoredInstances:
    stored = project.stored_instances(image)
    return stored[stored["kind"] != _MASK]


def _outlines_of_marks(
    method: str, diameter: Diameters | None, project: Workspace, image: Image, progress: Progress
) -> dict[int, Outline | None]:
    from napari_mrhcp.detection.proposals.views import assign_to_marks

    plane, stored = project.plane(image), _marks(project, image)
    marks = instances.outlines(project.db, stored["outline"])
    size = _size(diameter, partial(_usual_at, plane, marks), _MARK_SPREAD)
    outlines = assign_to_marks(segmenter(method).outline(plane, marks, size, progress), marks)
    return dict(zip(stored["id"].tolist(), outlines, strict=True))


def _taken(project: Workspace, image: Image) -> list[Outline]:
    """The outlines that are not to be proposed again, those of deleted instances too."""
    stored = project.stored_instances(image, State.PRESENT, State.DELETED)
    spanning = sections.as_instances(project.db, image.id, State.PRESENT, State.DELETED)
    return found.current_and_original(project.db, np.concatenate([stored, spanning]))


def _size(diameter: Diameters | None, usual: Callable[[], float], spread: float) -> "DiameterRange":
    from napari_mrhcp.detection.proposals.views import DiameterRange

    return DiameterRange(*diameter) if diameter else DiameterRange.around(usual(), spread)


def _usual(
    project: Workspace, image: Image, region: Box, like: "ExampleObject | None" = None
) -> float:
    """The diameter of the example, else the median of the image's outlines, else a guess."""
    from napari_mrhcp.detection.proposals.seeds import guess_diameter
    from napari_mrhcp.detection.proposals.views import diameter_of

    if like:
        return like.diameter_in(project.plane(image))
    stored = project.stored_instances(image)
    areas = stored["area"][(stored["kind"] == _MASK) & (stored["label"] != NOT_OBJECT)]
    if len(areas):
        return diameter_of(float(np.median(areas)))
    return guess_diameter(project.plane(image), region)


def _usual_at(plane: Plane, marks: list[Outline]) -> float:
    from napari_mrhcp.features.guess import diameter_at

    if areas := [mark.area for mark in marks if mark.kind == "box"]:
        return float(np.sqrt(np.median(areas)))
    return diameter_at(plane, marks[:_POINTS_FOR_SIZE])


def _example(project: Workspace, instance: int) -> "ExampleObject":
    from napari_mrhcp.detection.proposals.views import ExampleObject

    [row] = reviewing.present(project, [instance])
    [outline] = instances.outlines(project.db, [row["outline"]])
    if outline.kind == "point":
        raise MrhcpError(f"Instance {instance} is only a point, so it gives no size.")
    return ExampleObject(project.plane(row["image"]), outline)
