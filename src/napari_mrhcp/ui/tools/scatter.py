"""Points that can be clicked, circled and zoomed. They are stamped with numpy, to allow many."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Picture
from PIL import ImageDraw
from qtpy.QtCore import QEvent, QPoint, QPointF, QRect, Qt, Signal
from qtpy.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from qtpy.QtWidgets import QWidget

from napari_mrhcp.display import Rows
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.tools.tiles import SELECTED

_GROUND = QColor("#101114")
"""Dark in either theme, like a canvas: the palest classes would vanish on a light ground."""
_FINE = 2
"""Points are stamped this much larger and then shrunk, which smooths them."""
_REACH = 8
_MARGIN = 14
_MOST_RINGS = 50
_PEEK = 96
_DRAWING = "drawing the plot"


class _Drawing(NamedTuple):
    """The points as they are on screen."""

    picture: QImage
    top: NDArray[np.intp]
    """For each of the widget's pixels: the place in `rows` of the point on top, or -1."""
    rings: list[list[float]]
    seen: tuple[NDArray, NDArray, NDArray]
    """The places of the points in view, and the row and column of each one's pixel."""


class Scatter(QWidget):
    """Shows points, which a job draws, and tells which of them the mouse picks."""

    picked = Signal(object)
    """The rows that were clicked or circled."""
    hovered = Signal()

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(mouseTracking=True)
        self._jobs = jobs
        self.message = ""
        """Shown where there are no points."""
        self.under_mouse: Rows = np.empty(0, np.intp)
        self.peek: QImage | None = None
        """A picture of the point under the mouse."""
        self.rows = self.marked = self.under_mouse
        self._points = np.empty((0, 2))
        self._colors, self._filled = np.empty(0, np.uint32), np.empty(0, bool)
        self._zoom, self._centre = 1.0, np.full(2, 0.5)
        self._lasso: list[QPointF] = []
        self._drawing: _Drawing | None = None
        self._hover_at = QPointF()
        self.setMinimumSize(240, 240)

    def set_points(self, rows: Rows, points: NDArray, colors: NDArray, filled: NDArray) -> None:
        """`points` are (x, y) between 0 and 1, and `colors` 0xAARRGGBB. The last lie on top."""
        self.rows, self._colors, self._filled = rows, colors, filled
        self._points = np.asfortranarray(points)
        self.under_mouse, self._drawing = rows[:0], None
        self._redraw()

    def mark(self, rows: Rows) -> None:
        self.marked = rows
        self._redraw()

    def spots(self) -> NDArray:
        """Each point's (x, y) in the widget."""
        return _spots(self._points, (self.width(), self.height()), self._zoom, self._centre)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
            )
            painter.fillRect(self.rect(), _GROUND)
            painter.setPen(QPen(Qt.GlobalColor.white, 2))
            if not (len(self.rows) and self._drawing):
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self.message)
                return
            painter.drawImage(self.rect(), self._drawing.picture)
            for x, y in self._drawing.rings:
                painter.drawEllipse(QPointF(x, y), _REACH, _REACH)
            painter.setPen(QPen(SELECTED, 2))
            painter.drawPolygon(self._lasso)
            if self.peek:
                x, y = _pair(self._hover_at)
                left = x + _REACH if x + _REACH + _PEEK < self.width() else x - _REACH - _PEEK
                top = y - _REACH - _PEEK if y > _REACH + _PEEK else y + _REACH
                painter.drawImage(QRect(int(left), int(top), _PEEK, _PEEK), self.peek)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._redraw()

    def wheelEvent(self, event: QWheelEvent) -> None:
        size = np.array([self.width(), self.height()])
        offset = (_pair(event.position()) - size / 2) / (size - 2 * _MARGIN)
        zoom = float(np.clip(self._zoom * 1.002 ** event.angleDelta().y(), 1, 200))
        centre = self._centre + offset / self._zoom - offset / zoom
        self._zoom, self._centre = zoom, centre.clip(0.5 / zoom, 1 - 0.5 / zoom)
        self._redraw()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._lasso = [event.position()]
        self._hover(self.rows[:0])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._lasso:
            self._lasso.append(event.position())
            self.update()
        else:
            self._hover_at = event.position()
            self._hover(self._nearest(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(self.rows[:0])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        loop = np.array([*map(_pair, [*self._lasso, event.position()])])
        self._lasso = []
        if self._drawing and np.ptp(loop, axis=0).max() > _REACH:
            inside = Picture.new("1", self._drawing.top.shape[::-1])
            ImageDraw.Draw(inside).polygon(loop.ravel().tolist(), fill=1)
            seen, y, x = self._drawing.seen
            self.picked.emit(self.rows[seen[np.asarray(inside)[y, x]]])
        else:
            self.picked.emit(self._nearest(event.position()))

    def _hover(self, rows: Rows) -> None:
        if not np.array_equal(rows, self.under_mouse):
            self.under_mouse = rows
            self.hovered.emit()

    def _nearest(self, position: QPointF) -> Rows:
        if not self._drawing:
            return self.rows[:0]
        x, y = _pair(position)
        top, left = max(0, int(y) - _REACH), max(0, int(x) - _REACH)
        near = self._drawing.top[top : top + 2 * _REACH + 1, left : left + 2 * _REACH + 1]
        down, across = np.nonzero(near >= 0)
        nearest = np.hypot(top + down - y, left + across - x).argsort()[:1]
        return self.rows[near[down[nearest], across[nearest]]]

    def _redraw(self) -> None:
        self._jobs.refresh(_DRAWING, self._painter, self._show)
        self.update()

    def _painter(self) -> Callable[[], _Drawing]:
        """The work of drawing the points as they are now."""
        size = self.width(), self.height()
        spots = partial(_spots, self._points, size, self._zoom, self._centre)
        marked = partial(np.isin, self.rows, self.marked)
        colors, filled = self._colors, self._filled
        return lambda: _draw(size, spots(), colors, filled, marked())

    def _show(self, drawing: _Drawing) -> None:
        self._drawing = drawing
        self.update()


def _spots(points: NDArray, size: tuple[int, int], zoom: float, centre: NDArray) -> NDArray:
    scale = zoom * (np.array(size) - 2 * _MARGIN)
    # Column by column, which is several times as quick for many points.
    return (points.T * scale[:, None] + (np.array(size) / 2 - centre * scale)[:, None]).T


def _draw(
    size: tuple[int, int], spots: NDArray, colors: NDArray, filled: NDArray, marked: NDArray
) -> _Drawing:
    """Of the points on one pixel only the top one is drawn, so a million cost little more."""
    x, y = np.rint(spots.T).astype(np.int32)
    seen = np.flatnonzero((x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1]))
    y, x, top = y[seen], x[seen], np.full(size[::-1], -1)
    for layer in slice(None), marked[seen]:
        top[y[layer], x[layer]] = seen[layer]
    rings = spots[marked].tolist() if marked.sum() <= _MOST_RINGS else []

    width, height = _FINE * size[0], _FINE * size[1]
    radius = int(np.clip(0.35 * np.sqrt(width * height / (len(seen) + 1)), 2, 4 * _FINE))
    drawn = np.sort(top[top >= 0])
    drawn = drawn[np.argsort(marked[drawn], kind="stable")]
    colors = colors[drawn]
    if marked.sum() > 1:
        colors[~marked[drawn]] &= 0x40FFFFFF
    steps = np.argwhere(np.ones((2 * radius + 1,) * 2)) - radius
    steps = steps[np.hypot(*steps.T) <= radius + 0.3]
    point, step = (filled[drawn, None] | (np.hypot(*steps.T) > 0.6 * radius)).nonzero()
    pixels = np.zeros((height + 2 * radius, width + 2 * radius), np.uint32)
    flat = 1, pixels.shape[1]
    centres = np.rint(_FINE * spots[drawn]).astype(int).clip(0, (width - 1, height - 1)) + radius
    pixels.put((centres @ flat)[point] + (steps @ flat)[step], colors[point])
    whole = QImage(pixels.data, *pixels.shape[::-1], QImage.Format.Format_ARGB32)
    return _Drawing(whole.copy(radius, radius, width, height), top, rings, (seen, y, x))


def _pair(point: QPoint | QPointF) -> NDArray:
    return np.array([point.x(), point.y()])
