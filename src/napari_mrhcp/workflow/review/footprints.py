"""Which instance covers each pixel, at any magnification, without a raster of the whole image."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace

_OVERVIEW_SIDE = 4096
_POINT_RADIUS = 7
_DISC = np.hypot(*np.indices([2 * _POINT_RADIUS + 1] * 2) - _POINT_RADIUS) <= _POINT_RADIUS + 0.3


def footprint(outline: Outline) -> Outline:
    """What is drawn and clicked: the outline itself, or a disc around a point."""
    if outline.kind != "point":
        return outline
    return Outline(outline.top - _POINT_RADIUS, outline.left - _POINT_RADIUS, _DISC)


class Footprints:
    """The shapes of a table's rows. Where they overlap, the smaller lies on top."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.outlines: list[Outline] = []
        self.boxes = np.empty((4, 0), np.int32)
        """The tops, lefts, bottoms and rights."""
        self.usual_width = 0.0
        self._numbers = np.empty(0, np.int64)
        self._step = -(-max(size) // _OVERVIEW_SIDE)
        self._overview = np.zeros([-(-side // self._step) for side in size], np.int32)

    @classmethod
    def of(
        cls, project: Workspace, table: InstanceTable, earlier: "Footprints | None" = None
    ) -> "Footprints":
        """The shapes of a table's instances, for drawing them and finding the one at a pixel.

        Parameters
        ----------
        table : InstanceTable
            A result of `sheet`.
        earlier : Footprints, optional
            Those of an earlier table. Only what differs from them is read and painted.
        """
        if earlier is None or earlier.size != table.image.shape:
            earlier = cls(table.image.shape)
        return earlier.showing(table.stored["outline"], partial(instances.outlines, project.db))

    def showing(self, numbers: NDArray, read: Callable[[NDArray], list[Outline]]) -> Self:
        """A copy with these numbered outlines as its rows. `read` gives those that are new."""
        if np.array_equal(numbers, self._numbers):
            return self
        before, now = places(self._numbers, numbers), places(numbers, self._numbers)
        added = read(numbers[before < 0])
        source = np.where(before < 0, len(self.outlines) + np.cumsum(before < 0) - 1, before)
        boxes = np.array([footprint(outline).box for outline in added], np.int32).reshape(-1, 4).T
        new, both = copy(self), self.outlines + added
        new._numbers, new.outlines = numbers.copy(), [both[place] for place in source.tolist()]
        new.boxes = np.hstack([self.boxes, boxes])[:, source]
        new.usual_width = float(np.median(_areas(new.boxes))) ** 0.5 if len(numbers) else 0
        changed = np.hstack([self.boxes[:, now < 0], boxes])
        new._overview = np.append(0, now + 1).astype(np.int32).take(self._overview)
        if changed.size:
            new._repaint(changed[:2].min(axis=1), changed[2:].max(axis=1))
        return new

    def sample(self, rows: NDArray, columns: NDArray) -> NDArray[np.int32]:
        """On a grid of rising pixel positions: the table's row plus one, or 0 for background."""
        spacing = (rows[-1] - rows[0]) / max(1, len(rows) - 1)
        if self._step == 1 or spacing >= 0.7 * self._step:
            first, last = columns[0] // self._step, columns[-1] // self._step
            band = self._overview[rows // self._step, first : last + 1]
            return band.take(columns // self._step - first, axis=1)
        (ys, by_row), (xs, by_column) = (np.unique(a, return_inverse=True) for a in (rows, columns))
        return self._paint(ys, xs).take(by_column, axis=1).take(by_row, axis=0)

    def row_at(self, row: float, column: float) -> int | None:
        """The table's row whose shape lies on top at a pixel, if any does."""
        found = int(self._paint(np.array([round(row)]), np.array([round(column)]))[0, 0])
        return found - 1 if found else None

    def _repaint(self, *corners: NDArray) -> None:
        starts, stops = np.clip(-(-np.array(corners) // self._step), 0, self._overview.shape)
        if (starts < stops).all():
            grid = (np.arange(a, b) * self._step for a, b in zip(starts, stops, strict=True))
            self._overview[starts[0] : stops[0], starts[1] : stops[1]] = self._paint(*grid)

    def _paint(self, rows: NDArray, columns: NDArray) -> NDArray[np.int32]:
        painted = np.zeros((len(rows), len(columns)), np.int32)
        top, left, bottom, right = self.boxes
        near = (top <= rows[-1]) & (bottom > rows[0]) & (left <= columns[-1]) & (right > columns[0])
        seen = np.flatnonzero(near)
        seen = seen[np.argsort(-_areas(self.boxes[:, seen]), kind="stable")]
        down, across = (
            rows.searchsorted(self.boxes[::2, seen]),
            columns.searchsorted(self.boxes[1::2, seen]),
        )
        for row, r0, r1, c0, c1 in np.vstack([seen, down, across]).T.tolist():
            shape = footprint(self.outlines[row])
            mask = shape.mask.take(rows[r0:r1] - shape.top, 0).take(columns[c0:c1] - shape.left, 1)
            painted[r0:r1, c0:c1][mask] = row + 1
        return painted


def _areas(boxes: NDArray) -> NDArray:
    return np.prod(boxes[2:] - boxes[:2], axis=0)
