"""Pieces that the tools' windows share."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QComboBox, QFileDialog, QFormLayout, QLayout, QWidget

from napari_mrhcp import MrhcpError, Side
from napari_mrhcp.ui.notice import Notice
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import Button, column, text


class Window(QWidget):
    """A tool's own window. It repeats the session's messages, since it may hide the dock."""

    shows_names = True
    """It may name images, subjects or conditions, so review is not blind while it is open."""

    def __init__(self, session: Session, title: str, width: int, height: int) -> None:
        super().__init__()
        assert session.project
        self.session, self.project = session, session.project
        self.message = Notice(session)
        self._placed = False
        self.setWindowTitle(title)
        self.resize(width, height)
        session.said.connect(self.say)

    def setVisible(self, visible: bool) -> None:
        if self.shows_names:
            self.session.blinding.reveal_for(self, visible)
        super().setVisible(visible)

    def showEvent(self, event: QEvent) -> None:
        if not self._placed:  # over napari's layer list, where it hides the least
            self._placed = True
            self.move(main_window(self.session).geometry().topLeft() + QPoint(8, 8))

    def fill(self, *parts: QWidget | QLayout | None) -> None:
        layout = column(*parts)
        layout.setContentsMargins(10, 10, 10, 10)
        layout.setSpacing(6)
        self.setLayout(layout)

    def ask_to_save(self, prompt: str, offered: str | Path, kinds: str) -> Path | None:
        """A name that lacks a suffix of the `kinds` gets the first."""
        chosen = QFileDialog.getSaveFileName(self, prompt, str(offered), kinds)[0]
        suffixes = re.findall(r"\*(\.\w+)", kinds)
        if not (chosen and suffixes) or Path(chosen).suffix.lower() in suffixes:
            return Path(chosen) if chosen else None
        if (target := Path(chosen + suffixes[0])).exists():  # the dialog did not ask about this one
            self.say(MrhcpError("it exists. Type its whole name to replace it.", path=target))
            return None
        return target

    def say(self, message: str | MrhcpError) -> None:
        if self.isVisible():
            self.message.say(message)

    def advise(self, words: str | MrhcpError) -> None:
        """Say something, but not over a failure."""
        if not self.message.failure:
            self.message.say(words)


class Dropdown(QComboBox):
    """Words on screen for values in code. `changed` is called when a person chooses."""

    def __init__(
        self, options: Mapping[str, Any], changed: Callable[[], object] | None = None
    ) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(10)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.offer(options.items())
        if changed:
            self.activated.connect(lambda: changed())

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self._values else None

    def choose(self, value: Any) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else 0)

    def offer(self, options: Iterable[tuple[str, Any]]) -> None:
        """Replace the options, keeping the choice if it is among them."""
        chosen, self._values = self.value, []
        self.clear()
        for words, value in options:
            self._values.append(value)
            self.addItem(words)
        self.choose(chosen)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolling past a choice must not change it


def main_window(session: Session) -> QWidget:
    """napari's window, also while the dock floats."""
    widget = session.parent()
    while widget.parentWidget():
        widget = widget.parentWidget()
    return widget


def labelled_rows(*rows: tuple[str, QWidget | QLayout]) -> QFormLayout:
    layout = QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(4)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, field in rows:
        layout.addRow(name, field)
    return layout


def history_buttons(revert: Callable[[Side], object]) -> list[Button]:
    return [Button(side.title(), partial(revert, side)) for side in get_args(Side)]


def caption(words: str) -> QWidget:
    label = text(words)
    label.setWordWrap(False)
    return label


def swatch(color: str) -> QIcon:
    square = QPixmap(12, 12)
    square.fill(QColor(color))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)  # or Qt tints it
    return icon
