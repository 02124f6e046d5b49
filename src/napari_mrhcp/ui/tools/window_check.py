"""The check for missed objects: random windows, in which a person clicks what is wrong."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from PIL.Image import Resampling
from qtpy.QtCore import QEvent, QPointF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Project, Recall, SampledWindow
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.palette import label_colors, rgb
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.display import cut, edge, footprint, square_around
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.keys import key_name, label_keys
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Dropdown, Window, caption
from napari_mrhcp.ui.widgets import Button, column, row, text

_SIDE = 560
_SURROUND, _DIMMED = 1.35, 0.55
_JOB = "next window"
_DOUBLE, _FALSE = "double", "not an object"
_COLORS = {None: "#ffe600", _DOUBLE: "#ff8000", _FALSE: "#ff2020"}
_OUTSIDE, _UNLABELLED = "#c8c8c8", "#ffffff"
_MARK_RADIUS = 8
_HELP = (
    "Look at the objects whose middles are in the bright square. Hold H to hide the outlines.",
    "No outline: click its middle, then press its class's key. Right-click one that hides in "
    "another's outline.",
    "A second outline on one object: click it once.",
    "An outline on nothing: click it twice.",
    "Click a mark again to take it back.",
)


@dataclass(eq=False)
class WindowAnswer:
    """A window as it is shown, and what the person has marked in it so far."""

    window: SampledWindow
    view: Box
    pixels: np.ndarray
    counts: np.ndarray
    """Which of the pixels lie in the window, and in a region."""
    outlines: dict[int, Outline]
    edges: dict[int, tuple[np.ndarray, ...]]
    missed: list[tuple[float, float, int | None]] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)

    @classmethod
    def read(cls, project: Project, window: SampledWindow) -> "WindowAnswer":
        top, left, bottom, right = window.box
        view = square_around(window.box, round(_SURROUND * max(bottom - top, right - left)))
        shown = cut(project.display_plane(window.image), view)
        pixels = np.array(shown.resize((_SIDE, _SIDE), Resampling.BICUBIC))
        rows, columns = (
            np.arange(0.5, _SIDE) * (view[2] - view[0]) / _SIDE + start for start in view[:2]
        )
        counts = np.outer((top <= rows) & (rows < bottom), (left <= columns) & (columns < right))
        counts &= window.image.regions.mask(view, counts.shape)
        pixels[~counts] = _DIMMED * pixels[~counts]
        ids = window.instances + window.around
        outlines = dict(zip(ids, map(footprint, project.outlines(ids)), strict=True))
        edges = {n: edge(outline, view, _SIDE).nonzero() for n, outline in outlines.items()}
        return cls(window, view, pixels, counts, outlines, edges)

    @property
    def zoom(self) -> float:
        return _SIDE / (self.view[2] - self.view[0])

    def on_screen(self, y: float, x: float) -> QPointF:
        return QPointF(x - self.view[1] + 0.5, y - self.view[0] + 0.5) * self.zoom

    def click(self, at: QPointF, *, adding: bool) -> None:
        """Take back a mark, mark an outline, or add a missed object."""
        y, x = at.y() / self.zoom + self.view[0], at.x() / self.zoom + self.view[1]
        pixel = Outline.of_point(int(y), int(x))
        marks = [m for m in self.missed if (self.on_screen(*m[:2]) - at).manhattanLength() <= 12]
        under = [n for n in self.window.instances if pixel.overlap(self.outlines[n])]
        if marks:
            self.missed.remove(marks[-1])
        elif under and not adding:
            smallest = min(under, key=lambda number: self.outlines[number].area)
            fault = self.faults.pop(smallest, None)
            if fault != _FALSE:
                self.faults[smallest] = _FALSE if fault else _DOUBLE
        elif self.counts[min(int(at.y()), _SIDE - 1), min(int(at.x()), _SIDE - 1)]:
            inside = np.clip(pixel.box[:2], self.window.box[:2], np.add(self.window.box[2:], -1))
            self.missed.append((int(inside[0]), int(inside[1]), None))

    def drawn(self) -> QImage:
        pixels, own = self.pixels.copy(), set(self.window.instances)
        for number, where in reversed(self.edges.items()):
            pixels[where] = rgb(_COLORS[self.faults.get(number)] if number in own else _OUTSIDE)
        return picture(pixels)

    def marked(self, fault: str) -> list[int]:
        return [number for number, own in self.faults.items() if own == fault]


class WindowCanvas(QWidget):
    """Draws a `WindowAnswer`."""

    clicked = Signal(QPointF, bool)

    def __init__(self) -> None:
        super().__init__()
        self.answer: WindowAnswer | None = None
        self.bare = False
        self.classes: dict[int, tuple[str, str]] = {}
        """Each class's colour and name."""
        self.setFixedSize(_SIDE, _SIDE)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.clicked.emit(event.position(), event.button() == Qt.MouseButton.RightButton)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (answer := self.answer):
            return
        with QPainter(self) as painter:
            painter.drawImage(0, 0, picture(answer.pixels) if self.bare else answer.drawn())
            if self.bare:
                return
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for number, fault in answer.faults.items():
                _tag(
                    painter,
                    answer.on_screen(*answer.outlines[number].centre),
                    _COLORS[fault],
                    fault,
                )
            for y, x, label in answer.missed:
                color, name = self.classes.get(label or 0, (_UNLABELLED, "missed"))
                _tag(painter, answer.on_screen(y, x), color, name)


def _tag(painter: QPainter, at: QPointF, color: str, words: str) -> None:
    for pen, shift in (
        (QPen(QColor("black"), 4), QPointF(1, 1)),
        (QPen(QColor(color), 2), QPointF()),
    ):
        painter.setPen(pen)
        painter.drawEllipse(at, _MARK_RADIUS, _MARK_RADIUS)
        painter.drawText(at + shift + QPointF(_MARK_RADIUS + 4, 4), words)


class WindowCheck(Window):
    """Asks about one window after another, and shows the recall so far."""

    shows_names = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Check for missed objects", _SIDE + 300, _SIDE + 20)
        self.canvas, self.recall = WindowCanvas(), text()
        self._class = Dropdown({}, lambda: self._give(self._class.value))
        self._done = Button("The rest is right  Enter", self._save, "Save, and see the next.")
        undo = Button("Undo  Z", self._undo, "Take back the last step.")
        about = column(
            *map(text, _HELP),
            row(caption("Missed object:"), self._class),
            row(undo, self._done),
            None,
            self.recall,
            self.message,
        )
        about.setSpacing(10)
        both = row(self.canvas, about)
        both.setSpacing(10)
        self.fill(both)
        self.canvas.clicked.connect(self._click)
        session.project_updated.connect(self._fetch)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self.canvas.setFocus()
        self._fetch()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        name, keys = key_name(event), label_keys(self.session.snapshot.taxonomy)
        if event.isAutoRepeat():
            return
        if action := {"Enter": self._save, "Z": self._undo, "Esc": self.close}.get(name):
            action()
        elif labels := [label for label in self.canvas.classes if keys.get(label) == name]:
            self._class.choose(labels[0])
            self._give(labels[0])
        self._peek(name == "H")

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if not event.isAutoRepeat():
            self._peek(False)

    def _peek(self, bare: bool) -> None:
        self.canvas.bare = bare
        self.canvas.update()

    def _click(self, at: QPointF, adding: bool) -> None:
        if answer := self.canvas.answer:
            answer.click(at, adding=adding)
            self._class.choose(answer.missed[-1][2] if answer.missed else None)
            self.canvas.update()

    def _give(self, label: int | None) -> None:
        """Label the last missed object."""
        if (answer := self.canvas.answer) and answer.missed:
            answer.missed[-1] = *answer.missed[-1][:2], label
        self.canvas.setFocus()
        self.canvas.update()

    def _save(self) -> None:
        if answer := self.canvas.answer:
            self._show(None)
            marks = answer.missed, answer.marked(_DOUBLE), answer.marked(_FALSE)
            self.session.edits.save(partial(self.project.check_window, answer.window, *marks))
            self._fetch()

    def _undo(self) -> None:
        self.session.edits.revert("undo")
        self._fetch()

    def _fetch(self) -> None:
        project = self.project

        def work(progress: Progress) -> tuple[WindowAnswer | None, Recall]:
            drawn = project.windows()
            return WindowAnswer.read(project, drawn[0]) if drawn else None, project.recall()

        if self.isVisible():
            self.session.jobs.start(_JOB, work, self._arrive, after_writes=True)

    def _arrive(self, result: tuple[WindowAnswer | None, Recall]) -> None:
        answer, recall = result
        taxonomy, shown = self.session.snapshot.taxonomy, self.canvas.answer
        colors, keys = label_colors(taxonomy), label_keys(taxonomy)
        self.canvas.classes = {c.id: (colors[c.id], c.name) for c in taxonomy.classes}
        named = [(f"{keys.get(c.id, '')}  {c.name}", c.id) for c in taxonomy.classes]
        self._class.offer([("No class yet", None), *named])
        self.recall.setText(str(recall) + ("" if answer else " No window is left to check."))
        same = answer and shown and answer.window.image.id == shown.window.image.id
        if not (same and answer and shown and answer.window[1:4] == shown.window[1:4]):
            self._show(answer)

    def _show(self, answer: WindowAnswer | None) -> None:
        self.canvas.answer = answer
        self._class.choose(None)
        self._done.block("" if answer else "No window is on show.")
        self.canvas.update()
