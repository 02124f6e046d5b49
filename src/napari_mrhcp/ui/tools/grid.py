"""Tiles under headings. Only those in view are drawn, so their number does not matter."""

from collections.abc import Callable, Sequence

import numpy as np
from qtpy.QtCore import QPoint, QRect, Qt, Signal
from qtpy.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from qtpy.QtWidgets import QAbstractScrollArea, QApplication

from napari_mrhcp.display import Rows, Section
from napari_mrhcp.ui.tools.tiles import GAP, SELECTED, draw_heading, draw_tick, faint

TILE = 96
HEADING = 28
_Keys = Qt.KeyboardModifier


class Grid(QAbstractScrollArea):
    """A scrolling grid of tiles. A *row* is the catalogue's, and a *place* is a tile's position."""

    selection_changed = Signal()
    activated = Signal(int)
    scrolled = Signal()

    def __init__(self, draw_tile: Callable[[QPainter, QRect, int], None]) -> None:
        super().__init__()
        self._draw_tile = draw_tile
        self.colors: dict[int, str] = {}
        self.message = ""
        """Shown where there are no tiles."""
        self.tile = self._wanted_tile = TILE
        """The side of a tile: near to the one wanted, but such that the lines are full."""
        self.sections: Sequence[Section] = ()
        self.rows: Rows = np.empty(0, np.intp)
        self._chosen = self._kept = np.zeros(0, bool)
        self._starts = self._tops = np.zeros(1, int)
        self._columns = 1
        self._anchor = self._cursor = -1
        self._pressed: QPoint | None = None
        self._band: QRect | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().valueChanged.connect(self.scrolled)

    def set_sections(
        self, sections: Sequence[Section], selected: Rows, *, reveal: bool = False
    ) -> None:
        """Show other tiles. The view stays as far down as it is."""
        self.sections = sections
        self.rows = np.concatenate([self.rows[:0], *(section.rows for section in sections)])
        self._starts = np.cumsum([0, *(len(section.rows) for section in sections)])
        self._anchor = self._cursor = -1
        self._pressed = self._band = None
        self._lay_out()
        self.select(selected, reveal=reveal)

    def set_tile(self, side: int) -> None:
        self._wanted_tile = side
        self._lay_out_in_place()

    @property
    def selection(self) -> Rows:
        return self.rows[self._chosen]

    def select(self, rows: Rows, *, reveal: bool = False) -> None:
        self._choose(np.isin(self.rows, rows))
        if self._chosen.any():
            self._anchor = self._cursor = int(self._chosen.argmax())
            if reveal:
                self._reveal(self._cursor)

    def scroll_to(self, section: int) -> None:
        self.verticalScrollBar().setValue(int(self._tops[section]))

    def in_view(self, screens_above: int = 0, screens_below: int = 0) -> range:
        """The places of the tiles that show, and of those some screens away."""
        height = self.viewport().height()
        first = self._line_start(self._offset - screens_above * height)
        last = self._line_start(self._offset + (1 + screens_below) * height) + self._columns
        return range(first, min(last, len(self.rows)))

    def tile_rect(self, place: int) -> QRect:
        """In the viewport."""
        x, y = self._corners(place)
        return QRect(int(x), int(y) - self._offset, self.tile, self.tile)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            if not len(self.rows):
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(
                    self.viewport().rect().adjusted(60, 0, -60, 0), flags, self.message
                )
                return
            places = np.array(self.in_view())
            xs, ys = self._corners(places)
            for place, x, y in zip(places.tolist(), xs.tolist(), ys.tolist(), strict=True):
                rect = QRect(x, y - self._offset, self.tile, self.tile)
                if self._chosen[place]:
                    painter.fillRect(rect.adjusted(-3, -3, 3, 3), SELECTED)
                self._draw_tile(painter, rect, int(self.rows[place]))
                if self._chosen[place]:
                    draw_tick(painter, rect)
            for index in self._sections_in_view():
                title, labels, rows = self.sections[index]
                colors, rect = [self.colors[label] for label in labels], self._heading_rect(index)
                draw_heading(painter, rect, self.palette(), title, colors, len(rows))
            if self._band:
                painter.fillRect(self._band.translated(0, -self._offset), faint(SELECTED, 70))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out_in_place()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not len(self.rows):
            return
        point, keys = event.position().toPoint(), event.modifiers()
        adding = bool(keys & (_Keys.ControlModifier | _Keys.ShiftModifier))
        self._kept = self._chosen & adding
        chosen = self._kept.copy()
        heading, place = self._heading_at(point), self._place_at(point)
        if heading is not None:
            chosen[self._starts[heading] : self._starts[heading + 1]] = True
        elif place is not None and keys & _Keys.ShiftModifier and self._anchor >= 0:
            chosen[min(place, self._anchor) : max(place, self._anchor) + 1] = True
            self._cursor = place
        elif place is not None:
            chosen[place] = not chosen[place]
            self._anchor = self._cursor = place
        self._pressed = point + QPoint(0, self._offset) if heading is None else None
        self._choose(chosen)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None:
            return
        point = event.position().toPoint()
        past_edge = point.y() - min(max(point.y(), 0), self.viewport().height())
        self.verticalScrollBar().setValue(self._offset + past_edge)
        point += QPoint(0, self._offset)
        if (
            self._band
            or (point - self._pressed).manhattanLength() > QApplication.startDragDistance()
        ):
            self._band = band = QRect.span(self._pressed, point)
            xs, ys = self._corners(np.arange(len(self.rows)))
            across = (xs <= band.right()) & (xs + self.tile > band.left())
            self._choose(
                self._kept | across & (ys <= band.bottom()) & (ys + self.tile > band.top())
            )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._band = None
        self.viewport().update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        place = self._place_at(point)
        if place is not None and self._heading_at(point) is None:
            self.activated.emit(int(self.rows[place]))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.SelectAll):
            self._choose(np.ones(len(self.rows), bool))
        elif event.key() == Qt.Key.Key_Escape:
            self._choose(np.zeros(len(self.rows), bool))
        elif len(self.rows) and (place := self._step(event.key())) is not None:
            self._cursor = place
            if self._anchor < 0 or not event.modifiers() & _Keys.ShiftModifier:
                self._anchor = place
            chosen = np.zeros(len(self.rows), bool)
            chosen[min(place, self._anchor) : max(place, self._anchor) + 1] = True
            self._choose(chosen)
            self._reveal(place)
        else:
            super().keyPressEvent(event)

    @property
    def _offset(self) -> int:
        return self.verticalScrollBar().value()

    @property
    def _pitch(self) -> int:
        return self.tile + GAP

    def _choose(self, chosen: np.ndarray) -> None:
        self._chosen = chosen
        self.viewport().update()
        self.selection_changed.emit()

    def _lay_out(self) -> None:
        room = self.viewport().width() - GAP
        self._columns = max(1, round(room / (self._wanted_tile + GAP)))
        self.tile = room // self._columns - GAP
        lines = -(-np.diff(self._starts) // self._columns)
        self._tops = np.cumsum([0, *(HEADING + GAP + lines * self._pitch)])
        bar, height = self.verticalScrollBar(), self.viewport().height()
        bar.setRange(0, max(0, int(self._tops[-1]) - height))
        bar.setPageStep(height - HEADING)
        bar.setSingleStep(self._pitch // 3)
        self.viewport().update()
        self.scrolled.emit()

    def _lay_out_in_place(self) -> None:
        first = self.in_view().start
        self._lay_out()
        if first:
            self.verticalScrollBar().setValue(int(self._corners(first)[1]) - HEADING - GAP)

    def _corners(self, places: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        section = np.searchsorted(self._starts, places, "right") - 1
        line, column = np.divmod(places - self._starts[section], self._columns)
        top = self._tops[section] + HEADING + GAP
        return GAP + column * self._pitch, top + line * self._pitch

    def _section_at(self, y: int) -> int:
        return int(np.clip(np.searchsorted(self._tops, y, "right") - 1, 0, len(self.sections) - 1))

    def _line_start(self, y: int) -> int:
        """The first place of the line nearest to a height."""
        if not self.sections:
            return 0
        index = self._section_at(y)
        last = (len(self.sections[index].rows) - 1) // self._columns
        line = np.clip((y - self._tops[index] - HEADING - GAP) // self._pitch, 0, last)
        return int(self._starts[index] + line * self._columns)

    def _place_at(self, point: QPoint) -> int | None:
        place = self._line_start(point.y() + self._offset) + max(point.x() - GAP, 0) // self._pitch
        return place if place < len(self.rows) and self.tile_rect(place).contains(point) else None

    def _sections_in_view(self) -> range:
        last = self._section_at(self._offset + self.viewport().height())
        return range(self._section_at(self._offset), last + 1)

    def _heading_rect(self, index: int) -> QRect:
        """A heading stays in view for as long as any of its tiles."""
        top = min(max(self._tops[index], self._offset), self._tops[index + 1] - HEADING)
        return QRect(0, int(top) - self._offset, self.viewport().width(), HEADING)

    def _heading_at(self, point: QPoint) -> int | None:
        shown = self._sections_in_view() if self.sections else ()
        return next((index for index in shown if self._heading_rect(index).contains(point)), None)

    def _step(self, key: int) -> int | None:
        """Where a key takes the cursor."""
        here, last = self._cursor, len(self.rows) - 1
        jumps = {Qt.Key.Key_Home: 0, Qt.Key.Key_End: last}
        jumps |= {Qt.Key.Key_Left: here - 1, Qt.Key.Key_Right: here + 1}
        x, y = map(int, self._corners(max(here, 0)))
        for arrow, height in (
            (Qt.Key.Key_Up, y - HEADING - 2 * GAP),
            (Qt.Key.Key_Down, y + self._pitch),
        ):
            section = self._section_at(height)
            jumps[arrow] = min(
                self._line_start(height) + x // self._pitch, self._starts[section + 1] - 1
            )
        if key not in jumps:
            return None
        if here < 0 and key not in (Qt.Key.Key_Home, Qt.Key.Key_End):
            return self.in_view().start
        return int(np.clip(jumps[key], 0, last))

    def _reveal(self, place: int) -> None:
        top = int(self._corners(place)[1])
        lowest = top + self._pitch - self.viewport().height()
        self.verticalScrollBar().setValue(min(max(self._offset, lowest), top - HEADING - GAP))
