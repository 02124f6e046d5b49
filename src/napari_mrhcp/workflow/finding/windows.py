"""Checking random windows for objects that have no outline or two, and the recall that follows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from napari_mrhcp.core.errors import ImageError, MrhcpError
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation.missed import estimate_share
from napari_mrhcp.store import decisions, images, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.history import Change
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.workflow.finding.found import check_incomplete
from napari_mrhcp.workflow.finding.window_grid import WindowGrid, centres, in_box
from napari_mrhcp.workflow.stacks import joined_and_not
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

ENOUGH_OBJECTS = 600
"""Windows that hold so many give the total count to within about a tenth."""
Missed = tuple[float, float] | tuple[float, float, str | int | None]
"""An object's row and column, and its class if that is known."""


class SampledWindow(NamedTuple):
    """A small part of an image, to be checked. It has the objects whose centres are in it."""

    image: Image
    number: int
    """Its number in the image."""
    box: Box
    """Its top, left, bottom and right, with the last two excluded."""
    instances: list[int]
    around: list[int]
    """The instances nearby, which belong to other windows."""


class Recall(NamedTuple):
    """What the checked windows say about the outlines that a machine or a file gave."""

    windows: int
    objects: int
    """In the checked windows, with the missed ones."""
    recall: float
    """The share of all objects that had an outline. NaN until a window has held an object."""
    low: float
    high: float
    doubles: float
    """The share of the outlines that were a second one on the same object."""

    def __str__(self) -> str:
        if not self.objects:
            empty = f"No object was in the {counted(self.windows, 'checked window')}."
            return empty if self.windows else "No window has been checked for missed objects."
        text = (
            f"In {counted(self.windows, 'window')} with {counted(self.objects, 'object')}, "
            f"{self.recall:.0%} had an outline (95% interval {self.low:.0%} to {self.high:.0%}), "
            f"and {self.doubles:.0%} of the outlines were doubles."
        )
        more = f" Windows with {ENOUGH_OBJECTS} objects give the total to about a tenth."
        return text + (more if self.objects < ENOUGH_OBJECTS else "")


def windows(project: Workspace, limit: int = 1) -> list[SampledWindow]:
    """Draw the next windows to check for missed objects, from all images that are not complete.

    The order is random but fixed. Check them in that order, and stop at any point.

    Windows are drawn in proportion to their outlines plus a little for their area, so that empty
    places are looked at too. Stacks whose objects are joined in 3D get none.

    Parameters
    ----------
    limit : int
        The most to return.

    Returns
    -------
    list of SampledWindow
    """
    if limit < 1:
        raise MrhcpError(f"The number of windows must be at least 1, not {limit}.")
    first = [
        (grid.keys[number], grid, number)
        for grid in grids(project)
        for unchecked in [np.flatnonzero(grid.unchecked)]
        for number in unchecked[grid.keys[unchecked].argsort()[:limit]].tolist()
    ]
    return [_window(*each[1:]) for each in sorted(first, key=lambda each: each[0])[:limit]]


def window(project: Workspace, image: ImageRef, number: int) -> SampledWindow:
    """Look up one of the windows that `windows` gave.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    number : int
        The window's number in the image.

    Returns
    -------
    SampledWindow
    """
    grid = WindowGrid.of(project, project.image(image))
    if not 0 <= number < len(grid):
        raise ImageError(f"its windows are 0 to {len(grid) - 1}.", path=grid.image.name)
    return _window(grid, number)


def check_window(
    project: Workspace,
    window: SampledWindow,
    missed: Sequence[Missed] = (),
    doubles: Iterable[int] = (),
    rejected: Iterable[int] = (),
) -> Change:
    """Record what is wrong in a window, and that all else in it is outlined, as one undoable step.

    Parameters
    ----------
    window : SampledWindow
        One that `windows` gave.
    missed : sequence of (row, column) or (row, column, class)
        The centre of each object that has no outline of its own. It is added as a point.
    doubles : iterable of int
        The instances that are a second outline on an object. They are deleted.
    rejected : iterable of int
        The instances that lie on nothing. They are labelled "not an object".

    Returns
    -------
    Change
    """
    doubles, rejected = set(doubles), set(rejected)
    names = {row: each[2] for row, each in enumerate(missed) if len(each) > 2}
    labels = {row: project.taxonomy.label(name) for row, name in names.items() if name is not None}
    positions = np.array([each[:2] for each in missed], float).reshape(-1, 2)
    with project.entry("Check a window") as entry:
        grid = WindowGrid.of(project, project.image(window.image))
        _validate(grid, window, positions, doubles | rejected)
        points = [Outline.of_point(*pixel) for pixel in (positions + 0.5).astype(int).tolist()]
        added = instances.add(entry, grid.image, points, Origin.DRAWN)
        answers = {added[row]: label for row, label in labels.items()}
        answers |= dict.fromkeys(rejected - doubles, NOT_OBJECT)
        first = dict(grid.stored[["id", "answer"]][grid.stored["label"] != 0].tolist())
        decisions.add(
            entry,
            [
                Decision(n, label, Reason.PICKED, corrects=first.get(n))
                for n, label in answers.items()
            ],
        )
        instances.set_state(entry, doubles, State.DELETED)
        checked = *grid.image.windows, grid.record(window.number)
        images.update(entry, grid.image.id, windows=checked)
    return entry.change


def recall(project: Workspace) -> Recall:
    """Estimate the share of objects that have an outline, from the checked windows.

    Windows that were checked before their image last got outlines do not count.

    Returns
    -------
    Recall
    """
    columns = [np.zeros((5, 0))]
    unchecked = 0.0
    for grid in grids(project) if any(image.windows for image in project.images()) else ():
        unchecked += grid.sizes[grid.unchecked].sum()
        real, given = grid.stored["label"] != NOT_OBJECT, grid.stored["origin"] != Origin.DRAWN
        kinds = given & real & ~grid.doubles, grid.missed & real, grid.doubles, given
        columns.append(np.array([*map(grid.total, kinds), grid.sizes])[:, grid.sample])
    found, missed, doubles, given, sizes = np.hstack(columns)
    if not (objects := int((found + missed).sum())):
        return Recall(len(sizes), 0, np.nan, np.nan, np.nan, np.nan)
    share, low, high = map(float, estimate_share(found, found + missed, sizes, unchecked))
    doubled = float(estimate_share(doubles, given, sizes, unchecked).value) if given.any() else 0.0
    return Recall(len(sizes), objects, share, low, high, doubled)


def grids(project: Workspace) -> list[WindowGrid]:
    """Those of the images in which objects were looked for, and some may have been missed."""
    from napari_mrhcp.workflow.results.observations import was_searched

    every = project.images()
    # An object in 3D has its outline on one slice, and would look missed on the others.
    in_3d = {image.id for stack in joined_and_not(project, every)[0] for image in stack}
    chosen = [i for i in every if not (i.complete or i.id in in_3d) and was_searched(project, i)]
    return [WindowGrid.of(project, image) for image in chosen]


def _window(grid: WindowGrid, number: int) -> SampledWindow:
    stored, box = grid.stored, grid.box(number)
    reach = max(box[2] - box[0], box[3] - box[1]) // 2
    shown = (stored["state"] == State.PRESENT) & (stored["label"] != NOT_OBJECT)
    near = shown & in_box(tuple(np.add(box, [-reach, -reach, reach, reach])), centres(stored))
    own = grid.window == number
    ids = (stored["id"][rows].tolist() for rows in (shown & own, near & ~own))
    return SampledWindow(grid.image, number, box, *ids)


def _validate(
    grid: WindowGrid, shown: SampledWindow, positions: np.ndarray, marked: set[int]
) -> None:
    check_incomplete(grid.image)
    problem = ""
    if _window(grid, shown.number)[2:4] != shown[2:4]:
        problem = "the window's outlines have changed meanwhile, so nothing was saved."
    elif not grid.unchecked[shown.number]:
        problem = f"window {shown.number} is checked already, or nothing in it counts."
    elif strays := marked - set(shown.instances):
        problem = f"instance {min(strays)} does not have its centre in the window."
    elif not in_box(shown.box, positions).all():
        problem = f"a missed object lies outside the window, which is {shown.box}."
    if problem:
        raise ImageError(problem, path=grid.image.name)
