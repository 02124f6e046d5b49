"""Outlines from SAM 2.1, for crowded objects."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.core.progress import Progress, silent, steps, track
from napari_mrhcp.detection.proposals.sam_views import Masks, ask, send
from napari_mrhcp.detection.proposals.seeds import seeds
from napari_mrhcp.detection.proposals.views import (
    LOGIT_STEP,
    OVERLAP,
    SIDE,
    DiameterRange,
    Search,
    View,
    contains,
    is_cut,
    surroundings,
    views,
)
from napari_mrhcp.detection.tiling import common

_NETWORK = "napari_mrhcp.detection.proposals.sam_network"
_WORKING_DIAMETER = 44
_FEW_ACROSS = 2
MIN_QUALITY = 0.75
MIN_STABILITY = 0.88
_MAX_SHARED = 0.4
_PROMPTS_AT_ONCE = 32
_BATCH_SECONDS = 1.0
_PATIENCE = 120
"""A view is left after this many prompts in a row have found nothing."""
_latest: WeakKeyDictionary[Plane, list[View]] = WeakKeyDictionary()
"""The views of an image that were encoded last."""


def find(
    plane: Plane,
    search: Search,
    on_found: Callable[[list[Detection]], None],
    progress: Progress = silent,
) -> None:
    """Hand over the objects about once a second, the most conspicuous of each view first.

    Meanwhile the next view is encoded, and at the end the first of the following image.
    """
    _latest[plane] = wanted = views_for(plane, search)
    queue = [(plane, view) for view in wanted]
    if search.following:
        queue += [(search.following[0], view) for view in views_for(*search.following)[:1]]
    known = _KnownOutlines(search.known)
    for number, (view, step) in enumerate(steps(wanted, progress)):
        for each in queue[number : number + 2]:
            send(_NETWORK, *each, step)
        batch, due = [], 0.0
        for found in _find_in_view(plane, view, search, known, step):
            batch.append(found)
            if time.monotonic() > due:
                on_found(batch)
                batch, due = [], time.monotonic() + _BATCH_SECONDS
        on_found(batch)


def outline(
    plane: Plane, marks: Sequence[Outline], size: DiameterRange, progress: Progress = silent
) -> list[Outline | None]:
    """The object at each point or in each box; None where there is none of that size.

    After a lone mark, which is a click, the image's other views are encoded if they are few.
    """
    click = len(marks) == 1
    lattice = _latest.get(plane, []) if click else []
    suitable = (v for v in lattice if 1 / 3 < v.zoom * size.typical / _WORKING_DIAMETER < 3)
    if not any(contains(view.core, *marks[0].centre) for view in suitable):
        best, frugal = zoom_for(plane, size), _zoom_across(plane, _FEW_ACROSS)
        _latest[plane] = lattice = views(plane, frugal if frugal < best <= 2 * frugal else best)
    alike, centres = defaultdict(list), [mark.centre for mark in marks]
    for view in lattice:
        for row, centre in enumerate(centres):
            if contains(view.core, *centre):
                alike[view, marks[row].kind == "point"].append(row)
    jobs = [(view, some) for (view, _), rows in alike.items() for some in _batches(rows)]
    outlines: list[Outline | None] = [None] * len(marks)
    for (view, rows), step in steps(jobs, progress):
        step("Outlining", 0)
        answers = _answers(plane, view, [marks[row] for row in rows], size.largest, step)
        for row, answer in zip(rows, answers, strict=True):
            outlines[row] = next((f.outline for f in _good(plane, view, answer, size, 0, 0)), None)
    for view in lattice if click and len(lattice) <= _FEW_ACROSS**2 else ():
        send(_NETWORK, plane, view, progress)
    return outlines


def views_for(plane: Plane, search: Search) -> list[View]:
    """Views that cover what is searched, each cut down to its part of that and a margin."""
    zoom, cut = zoom_for(plane, search.size), []
    margin = OVERLAP / 2 / zoom
    for view in views(plane, zoom, surroundings(plane, search.region, margin)):
        if (core := search.part_of(view.core)) == view.core:
            cut.append(view)
        elif core:
            cut.append(View(common(surroundings(plane, core, margin), view.box), core, zoom))
    return cut


def zoom_for(plane: Plane, size: DiameterRange) -> float:
    """About the zoom that suits the size, and such that whole views cover the image."""
    scaled = max(plane.specimen) * _WORKING_DIAMETER / size.typical
    return _zoom_across(plane, max(round((scaled - OVERLAP) / (SIDE - OVERLAP)), 1))


def stability(logits: NDArray[np.float32]) -> float:
    """How little a mask changes when its threshold does: 1 for a sharp edge."""
    return int(np.count_nonzero(logits > 1)) / int(np.count_nonzero(logits > -1))


def _zoom_across(plane: Plane, count: int) -> float:
    """The zoom at which this many views span the longer side."""
    return (count * (SIDE - OVERLAP) + OVERLAP - 1) / max(plane.specimen)


def _batches(rows: list[int]) -> list[list[int]]:
    return [rows[at : at + _PROMPTS_AT_ONCE] for at in range(0, len(rows), _PROMPTS_AT_ONCE)]


def _find_in_view(
    plane: Plane, view: View, search: Search, known: "_KnownOutlines", progress: Progress
) -> Iterator[Detection]:
    places = track(seeds(plane, view, search), "Finding objects", progress)
    points = (Outline.of_point(*place) for place in places)
    unclaimed, fruitless = (point for point in points if not known.shares(point)), 0
    while batch := list(islice(unclaimed, min(_PROMPTS_AT_ONCE, _PATIENCE - fruitless))):
        answers = _answers(plane, view, batch, search.size.largest, progress)
        for point, answer in zip(batch, answers, strict=True):
            if known.shares(point):  # with an object from this very batch
                continue
            fruitless += 1
            good = _good(plane, view, answer, search.size, MIN_QUALITY, MIN_STABILITY)
            if found := next((each for each in good if not known.shares(each.outline)), None):
                known.add(found.outline)
                fruitless = 0
                if contains(search.region, *found.outline.centre):
                    yield found


def _answers(
    plane: Plane, view: View, marks: Sequence[Outline], reach: float, progress: Progress
) -> list[Masks]:
    """For marks that are all points or all boxes. SAM looks `reach` pixels beyond each."""
    corners = np.reshape([mark.box for mark in marks], (-1, 2, 2)) - [[0], [1]]
    prompts = view.to_view(corners[:, :1] if marks[0].kind == "point" else corners)
    reach = max(reach * view.zoom, OVERLAP / 2)
    return ask(_NETWORK, plane, view, prompts, reach, progress=progress)


def _good(
    plane: Plane,
    view: View,
    answer: Masks,
    size: DiameterRange,
    least_quality: float,
    least_stability: float,
) -> Iterator[Detection]:
    """One prompt's masks that are whole, of the right size and good enough, the best first."""
    masks, qualities, (row, column) = answer
    pitch = LOGIT_STEP / view.zoom
    for best in np.argsort(-qualities):
        logits = masks[best]
        fits = size.holds(np.count_nonzero(logits > 0) * pitch**2)
        if fits and qualities[best] >= least_quality and stability(logits) >= least_stability:
            found = view.outline(_main_part(logits), row, column, LOGIT_STEP)
            seen = view.image_box(row, column, np.multiply(logits.shape, LOGIT_STEP))
            if found and size.holds(found.area) and not is_cut(found, seen, plane, 2 * pitch):
                yield Detection(found, float(qualities[best]))


def _main_part(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """The logits without specks apart from the object or holes in it."""
    parts, _ = ndimage.label(logits > 0)
    main = ndimage.binary_fill_holes(parts == np.bincount(parts[parts > 0]).argmax())
    return np.where(main, np.abs(logits), -np.abs(logits))


class _KnownOutlines:
    """The outlines so far, for asking whether a new one is any of them again."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        self._outlines = list(outlines)
        self._boxes = np.array([outline.box for outline in outlines], int).reshape(-1, 4)

    def add(self, outline: Outline) -> None:
        self._outlines.append(outline)
        self._boxes = np.vstack([self._boxes, outline.box])

    def shares(self, new: Outline) -> bool:
        meets = (self._boxes[:, :2] < new.box[2:]) & (self._boxes[:, 2:] > new.box[:2])
        near = (self._outlines[row] for row in np.flatnonzero(meets.all(axis=1)))
        return any(new.overlap(old) > _MAX_SHARED * min(new.area, old.area) for old in near)
