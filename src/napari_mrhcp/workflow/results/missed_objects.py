"""Correcting counts for the objects that have no outline, or two, with the checked windows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.evaluation.estimation import CountEstimate, crosstab
from napari_mrhcp.evaluation.missed import IntervalEstimate, estimate_marks
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.finding.window_grid import WindowGrid, centres

FEWEST_WINDOWS = 10
"""With fewer, the spread between windows is unknown, and counts stay those of the outlines."""


@dataclass(frozen=True, eq=False)
class WindowSample:
    """What the checked windows found. Marks are missed objects and then doubles, by outcome."""

    images: dict[int, int]
    """The place of each image that may have missed objects, by its id."""
    unchecked: NDArray
    """The size of each image's unchecked windows."""
    outlined: NDArray
    """(images, outcomes): the outlines in those."""
    mended: NDArray
    """(2, images, outcomes): the marks that a person has made good there all the same."""
    late: NDArray[np.bool_]
    """Which images got their outlines too late to have had their share of the sample."""
    image: NDArray
    """The place of each checked window's image."""
    sizes: NDArray
    marks: NDArray
    """(2, checked windows, outcomes)"""


def window_sample(
    grids: list[WindowGrid], outcomes: Mapping[int, tuple[NDArray, NDArray]], width: int
) -> WindowSample | None:
    """Gather the checked windows, if there are enough.

    `outcomes` has, by image, the ids of the present instances and the outcome of each. The
    last of the `width` columns is for those that have none.
    """
    if sum(grid.sample.sum() for grid in grids) < FEWEST_WINDOWS:
        return None
    reached = max(grid.keys[grid.sample].max(initial=0) for grid in grids)
    counts = [_by_window(grid, *outcomes[grid.image.id], width) for grid in grids]
    pairs = list(zip(grids, counts, strict=True))
    elsewhere = np.stack([own[:, grid.unchecked].sum(axis=1) for grid, own in pairs], axis=1)
    return WindowSample(
        images={grid.image.id: place for place, grid in enumerate(grids)},
        unchecked=np.array([grid.sizes[grid.unchecked].sum() for grid in grids]),
        outlined=elsewhere[2],
        mended=elsewhere[:2],
        late=np.array([(grid.keys[grid.unchecked] < reached).any() for grid in grids]),
        image=np.arange(len(grids)).repeat([grid.sample.sum() for grid in grids]),
        sizes=np.concatenate([grid.sizes[grid.sample] for grid in grids]),
        marks=np.concatenate([own[:2, grid.sample] for grid, own in pairs], axis=1),
    )


def with_missed(
    found: CountEstimate, sample: WindowSample, image: NDArray, weight: NDArray, domain: NDArray
) -> tuple[CountEstimate, NDArray, NDArray]:
    """Add the missed objects to counts, and take the doubles away.

    The arrays have a row for each counting area: its image's id, a weight that says how much of
    the image it is, and its domain. Returns the counts, and (domains, outcomes + 1) the missed
    objects and the doubles.
    """
    missed, doubles = _marks_left(sample, image, weight, domain)
    more, fewer = (IntervalEstimate(*np.array(each)[..., :-1]) for each in (missed, doubles))
    count = (found.count + more.value - fewer.value).clip(0)
    # The three sources of error are independent, so their margins add as squares.
    below = found.count - found.low, more.value - more.low, fewer.high - fewer.value
    above = found.high - found.count, more.high - more.value, fewer.value - fewer.low
    low = np.floor((count - np.linalg.norm(below, axis=0)).round(6)).clip(0)
    high = np.ceil((count + np.linalg.norm(above, axis=0)).round(6))
    return replace(found, count=count, low=low, high=high), missed.value, doubles.value


def _marks_left(
    sample: WindowSample, image: NDArray, weight: NDArray, domain: NDArray
) -> tuple[IntervalEstimate, IntervalEstimate]:
    place = np.array([sample.images.get(number, -1) for number in image.tolist()], int)
    shape = domain.max() + 1, 2
    weight, domain, place = weight[place >= 0], domain[place >= 0], place[place >= 0]
    share = weight / np.bincount(place, weight)[place]
    part = 2 * domain + sample.late[place]  # the others' windows do not stand for late images

    def by_part(values: NDArray) -> NDArray:
        total = np.zeros((2 * shape[0], *values.shape[1:]))
        np.add.at(total, part, (values[place].T * share).T)
        return total

    first, last = np.full((2, len(sample.images)), [[2 * shape[0]], [-1]])
    np.minimum.at(first, place, part)
    np.maximum.at(last, place, part)
    own = np.where(first == last, last, -1)[sample.image]
    exposure = by_part(sample.unchecked), by_part(sample.outlined)

    def left(marks: NDArray, mended: NDArray) -> IntervalEstimate:
        found = np.array(estimate_marks(marks, sample.sizes, own, *exposure))
        value, low, high = (found - by_part(mended)).clip(0).reshape(3, *shape, -1)
        total = value.sum(axis=1)
        below, above = (np.linalg.norm(end - value, axis=1) for end in (low, high))
        return IntervalEstimate(total, total - below, total + above)

    return left(sample.marks[0], sample.mended[0]), left(sample.marks[1], sample.mended[1])


def _by_window(grid: WindowGrid, ids: NDArray, outcome: NDArray, width: int) -> NDArray:
    """(3, windows, outcomes): the missed objects, the doubles and the present instances."""
    from scipy.spatial import KDTree

    present = (grid.stored["state"] == State.PRESENT) & np.isin(grid.stored["id"], ids)
    column = np.full(len(present), width - 1)
    column[present] = outcome[np.searchsorted(ids, grid.stored["id"][present])] % width
    if present.any() and grid.doubles.any():  # a double is of the class of the object that it is on
        nearest = KDTree(centres(grid.stored[present])).query(centres(grid.stored[grid.doubles]))
        column[grid.doubles] = column[present][nearest[1]]
    kinds = grid.missed, grid.doubles, present
    return np.array([crosstab((len(grid), width), grid.window[k], column[k]) for k in kinds])
