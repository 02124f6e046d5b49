"""Outlines from SAM 2.1, for crowded objects. It has the same two functions as the quick way."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.core.progress import Progress, silent, steps, track, within
from napari_mrhcp.detection.proposals.seeds import seeds
from napari_mrhcp.detection.proposals.views import (
    OVERLAP,
    SIDE,
    DiameterRange,
    Search,
    View,
    contains,
    is_cut,
    views,
)
from napari_mrhcp.detection.tiling import read_scaled

_NETWORK = "napari_mrhcp.detection.proposals.sam_network"
_WORKING_DIAMETER = 44
_LOGIT_STEP = 4
_FEW_ACROSS = 2
MIN_QUALITY = 0.75
MIN_STABILITY = 0.88
_MAX_SHARED = 0.4
_BATCH_SECONDS = 1.0
_PATIENCE = 120
"""A view is left after this many prompts in a row have found nothing."""
_keys: WeakKeyDictionary[Plane, UUID] = WeakKeyDictionary()
_zooms: WeakKeyDictionary[Plane, float] = WeakKeyDictionary()


def find(
    plane: Plane,
    search: Search,
    on_found: Callable[[list[Detection]], None],
    progress: Progress = silent,
) -> None:
    """Hand over the objects about once a second, the most conspicuous of each view first."""
    _zooms[plane] = zoom_for(plane, search.size)
    wanted = [view for view in views(plane, _zooms[plane]) if view.meets(search.region)]
    known = _Known(search.known)
    for view, step in steps(wanted, progress):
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

    Where a few views cover the image, all are encoded at once, so that no later click waits.
    """
    # The last zoom, unless it is far off, since its views are already encoded.
    if not 1 / 3 < _zooms.get(plane, 0) * size.typical / _WORKING_DIAMETER < 3:
        best, frugal = zoom_for(plane, size), _zoom_across(plane, _FEW_ACROSS)
        _zooms[plane] = frugal if frugal < best <= 2 * frugal else best
    lattice = views(plane, _zooms[plane])
    if len(lattice) <= _FEW_ACROSS**2:
        for view in lattice:
            _encode(plane, view, within(progress, 0, 0))
    centres = [mark.centre for mark in marks]
    jobs = [
        (row, view)
        for view in lattice
        for row, centre in enumerate(centres)
        if contains(view.core, *centre)
    ]
    outlines: list[Outline | None] = [None] * len(marks)
    for (row, view), step in steps(jobs, progress):
        step("Outlining", 0)
        answers = _answers(plane, view, marks[row], size, step)
        outlines[row] = next((found.outline for found, _ in answers), None)
    return outlines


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


def _find_in_view(
    plane: Plane, view: View, search: Search, known: "_Known", progress: Progress
) -> Iterator[Detection]:
    fruitless = 0
    for seed in track(seeds(plane, view, search), "Finding objects", progress):
        point = Outline.of_point(*seed)
        if known.shares(point):
            continue
        fruitless += 1
        for found, stable in _answers(plane, view, point, search.size, progress):
            good = found.confidence >= MIN_QUALITY and stable >= MIN_STABILITY
            if good and not known.shares(found.outline):
                known.add(found.outline)
                fruitless = 0
                if contains(search.region, *found.outline.centre):
                    yield found
                break
        if fruitless == _PATIENCE:
            return


def _call(function: str, plane: Plane, view: View, *args: Any, progress: Progress) -> Any:
    key = _keys.setdefault(plane, uuid4()), view
    message = "SAM is reading the image"
    return worker.run(f"{_NETWORK}:{function}", key, *args, progress=progress, message=message)


def _encode(plane: Plane, view: View, progress: Progress) -> None:
    if not _call("knows", plane, view, progress=progress):
        pixels = read_scaled(plane, view.box, view.zoom)[:SIDE, :SIDE]
        _call("encode", plane, view, pixels, progress=progress)


def _answers(
    plane: Plane, view: View, mark: Outline, size: DiameterRange, progress: Progress
) -> Iterator[tuple[Detection, float]]:
    """One prompt's masks that are whole and of the right size, best first, with their stability."""
    top, left, bottom, right = mark.box
    corners = [(top, left)] if mark.kind == "point" else [(top, left), (bottom - 1, right - 1)]
    reach = max(size.largest * view.zoom, OVERLAP / 2)
    prompt = view.to_view(corners)
    while not (answer := _call("answer", plane, view, prompt, reach, progress=progress)):
        _encode(plane, view, progress)
    masks, qualities, row, column = answer
    seen = view.image_box(row, column, len(masks[0]) * _LOGIT_STEP)
    pitch = _LOGIT_STEP / view.zoom
    for best in np.argsort(-qualities):
        logits = masks[best]
        if not size.holds(np.count_nonzero(logits > 0) * pitch**2):
            continue
        found = view.outline(_main_part(logits), row, column, _LOGIT_STEP)
        if found and size.holds(found.area) and not is_cut(found, seen, plane, 2 * pitch):
            yield Detection(found, float(qualities[best])), stability(logits)


def _main_part(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """The logits without specks apart from the object or holes in it."""
    parts, _ = ndimage.label(logits > 0)
    main = ndimage.binary_fill_holes(parts == np.bincount(parts[parts > 0]).argmax())
    return np.where(main, np.abs(logits), -np.abs(logits))


class _Known:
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
