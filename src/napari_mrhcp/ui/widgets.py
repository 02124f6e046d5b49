"""Small pieces that every panel uses. Text given to them is never read as rich text."""

import html
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QBoxLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from napari_mrhcp.core.progress import Progress

if TYPE_CHECKING:
    from napari_mrhcp import Project
    from napari_mrhcp.ui.session import Session


def text(words: str = "", role: str = "") -> QLabel:
    """A wrapping label. The role is "title", "hint" or none."""
    label = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True, objectName=role)
    label.setMinimumWidth(1)  # or one long word would widen the dock
    label.setText(words)
    return label


def tip(words: str) -> str:
    """A tooltip that shows exactly these words."""
    return words and "<qt>" + html.escape(words).replace("\n", "<br>") + "</qt>"


def literal(words: str) -> str:
    """For buttons, tabs and menus, which take & for a shortcut."""
    return words.replace("&", "&&")


class Button(QPushButton):
    """A button that never takes the keyboard by a click, and says why it is disabled."""

    def __init__(self, words: str, action: Callable[[], object], purpose: str = "") -> None:
        super().__init__(literal(words))
        self._purpose = purpose
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAutoDefault(False)
        self.setToolTip(tip(purpose))
        self.clicked.connect(lambda: action())

    def block(self, reason: str) -> None:
        """Disable the button for this reason, or enable it if there is none."""
        self.setEnabled(not reason)
        self.setToolTip(tip(reason or self._purpose))


class Panel(QWidget):
    """Shows the project's state, and reads it only while somebody can see it."""

    def __init__(self, session: "Session") -> None:
        super().__init__()
        self.session = session
        self._stale = True
        for signal in (session.project_updated, session.applied):
            signal.connect(self._outdate)

    def fill(self, project: "Project") -> None:
        """Read the project. Slow work goes through `start`."""
        raise NotImplementedError

    def start(self, work: Callable[[Progress], object], **options: Any) -> None:
        """Run a job that is dropped when the panel is hidden."""
        self.session.jobs.start(type(self).__name__, work, **options)

    def showEvent(self, event: QEvent) -> None:
        self._fill()

    def hideEvent(self, event: QEvent) -> None:
        if self.session.jobs.running(type(self).__name__):
            self._stale = True
            self.session.jobs.drop(type(self).__name__)

    def _outdate(self) -> None:
        self._stale = True
        self._fill()

    def _fill(self) -> None:
        if self._stale and self.isVisible() and self.session.project:
            self._stale = False
            with self.session.reporting():
                self.fill(self.session.project)


def soon(parent: QObject, action: Callable[[], object], delay_ms: int = 0) -> QTimer:
    """A timer that acts once, however often it is started before that."""
    timer = QTimer(parent, singleShot=True, interval=delay_ms)
    timer.timeout.connect(action)
    return timer


def later(owner: QObject, action: Callable[[], object]) -> None:
    """Act once the current event has been handled, unless the owner is deleted before that."""
    timer = soon(owner, action)  # PyQt6 has no QTimer.singleShot that takes an owner
    timer.timeout.connect(timer.deleteLater)
    timer.start()


def scrolling(content: QWidget | None) -> QScrollArea:
    area = QScrollArea(widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    if content:
        area.setWidget(content)
    return area


def row(*parts: QWidget | QLayout | None) -> QHBoxLayout:
    """Side by side. None is space that stretches."""
    return _filled(QHBoxLayout(), parts)


def column(*parts: QWidget | QLayout | None) -> QVBoxLayout:
    return _filled(QVBoxLayout(), parts)


def show_window(session: "Session", kind: Callable[["Session"], QWidget]) -> QWidget:
    """Raise the session's one window of this kind. It is deleted when the project is closed."""
    if kind not in session.windows:
        session.windows[kind] = kind(session)
        session.windows[kind].setParent(session.parent(), Qt.WindowType.Window)
    window = session.windows[kind]
    window.show()
    window.raise_()
    window.activateWindow()
    return window


def _filled(layout: QBoxLayout, parts: tuple[QWidget | QLayout | None, ...]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if part is None:
            layout.addStretch()
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout
