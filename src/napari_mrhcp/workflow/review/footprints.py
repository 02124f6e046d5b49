"""Which instance covers each pixel, at any magnification, without a raster of the whole image."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.learning.sheet import Sheet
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
    """The shapes of a sheet's rows. Where they overlap, the smaller lies on top."""

    def __init__(self, outlines: Mapping[int, Outline], size: tuple[int, int]) -> None:
        self._by_outline, self.size = outlines, size
        self.outlines = list(outlines.values())
        self._shapes = list(map(footprint, self.outlines))
        boxes = [shape.box for shape in self._shapes]
        self.boxes = np.array(boxes, np.int32).reshape(-1, 4).T.copy()
        """The tops, lefts, bottoms and rights."""
        self._areas = np.prod(self.boxes[2:] - self.boxes[:2], axis=0)
        self.usual_width = float(np.median(self._areas)) ** 0.5 if boxes else 0
        self._step = -(-max(size) // _OVERVIEW_SIDE)
        self._overview = self._paint(*(np.arange(0, side, self._step) for side in size))

    @classmethod
    def of(cls, project: Workspace, sheet: Sheet, earlier: Self | None) -> Self:
        wanted = sheet.roster["outline"].tolist()
        known = dict(earlier._by_outline) if earlier else {}
        if earlier and [*known] == wanted and earlier.size == sheet.image.shape:
            return earlier
        new = [number for number in wanted if number not in known]
        known.update(zip(new, instances.outlines(project.db, new), strict=True))
        return cls({number: known[number] for number in wanted}, sheet.image.shape)

    def sample(self, rows: NDArray, columns: NDArray) -> NDArray[np.int32]:
        """On a grid of rising pixel positions: the sheet's row plus one, or 0 for background."""
        spacing = (rows[-1] - rows[0]) / max(1, len(rows) - 1)
        if self._step == 1 or spacing >= 0.7 * self._step:
            first, last = columns[0] // self._step, columns[-1] // self._step
            band = self._overview[rows // self._step, first : last + 1]
            return band.take(columns // self._step - first, axis=1)
        (ys, by_row), (xs, by_column) = (np.unique(a, return_inverse=True) for a in (rows, columns))
        return self._paint(ys, xs).take(by_column, axis=1).take(by_row, axis=0)

    def row_at(self, row: float, column: float) -> int | None:
        found = int(self._paint(np.array([round(row)]), np.array([round(column)]))[0, 0])
        return found - 1 if found else None

    def _paint(self, rows: NDArray, columns: NDArray) -> NDArray[np.int32]:
        painted = np.zeros((len(rows), len(columns)), np.int32)
        top, left, bottom, right = self.boxes
        near = (top <= rows[-1]) & (bottom > rows[0]) & (left <= columns[-1]) & (right > columns[0])
        seen = np.flatnonzero(near)
        seen = seen[np.argsort(-self._areas[seen], kind="stable")]
        down, across = (
            rows.searchsorted(self.boxes[::2, seen]),
            columns.searchsorted(self.boxes[1::2, seen]),
        )
        for row, r0, r1, c0, c1 in np.vstack([seen, down, across]).T.tolist():
            shape = self._shapes[row]
            mask = shape.mask[rows[r0:r1] - shape.top][:, columns[c0:c1] - shape.left]
            painted[r0:r1, c0:c1][mask] = row + 1
        return painted
