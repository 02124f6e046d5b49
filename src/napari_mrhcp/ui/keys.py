"""The keyboard during review. At any other time, and while typing, keys are left alone."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QDockWidget,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

from napari_mrhcp import Side
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT, SKIPPED, Taxonomy
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import Session

CLASS_KEYS = "1234567890QWERTYUIOPADFGJKLVNM"
VERDICT_KEYS = {NOT_OBJECT: "X", CANNOT_TELL: "C", SKIPPED: "S"}
POOR_OUTLINE_KEY = "-"
HISTORY_KEYS: dict[str, Side] = {
    "Z": "undo", "Ctrl+Z": "undo", "Ctrl+Y": "redo", "Ctrl+Shift+Z": "redo",
}  # fmt: skip
_PEEK = "H"
_TYPING = (QLineEdit, QTextEdit, QPlainTextEdit, QAbstractSpinBox)
_EVENTS = {QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress, QEvent.Type.KeyRelease}


def label_keys(taxonomy: Taxonomy) -> dict[int, str]:
    """A class keeps its key on every card, so that the fingers learn it."""
    return dict(zip(taxonomy.class_ids, CLASS_KEYS, strict=False)) | VERDICT_KEYS


def key_name(event: QKeyEvent) -> str:
    """Such as "Q", "Enter" or "Ctrl+Shift+Z". Shift does not count where a layout needs it."""
    held = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
    key = Qt.Key.Key_Enter if event.key() == Qt.Key.Key_Return else event.key()
    if held == Qt.KeyboardModifier.ShiftModifier:
        held = Qt.KeyboardModifier.NoModifier
    return QKeySequence(int(key) | held.value).toString()


def _key_event(event: QEvent) -> QKeyEvent:
    """PyQt may hand a filter the wrapper of an earlier mouse event at the same address."""
    if isinstance(event, QKeyEvent):
        return event
    from qtpy.sip import unwrapinstance, wrapinstance

    return wrapinstance(unwrapinstance(event), QKeyEvent)


class Keys(QObject):
    """An event filter that turns key presses into answers while review is on."""

    def __init__(
        self,
        session: Session,
        reviewer: Reviewer,
        on_card: Mapping[str, Callable[[], object]],
        peek: Callable[[bool], object],
    ) -> None:
        super().__init__(session)
        self._session, self._reviewer, self._peek = session, reviewer, peek
        self._on_card = on_card
        self._always = {"B": reviewer.back, "Esc": reviewer.stop} | {
            key: partial(reviewer.revert, side) for key, side in HISTORY_KEYS.items()
        }
        self._watched: list[QWidget] = []
        self._listening = False
        QApplication.instance().focusChanged.connect(self._follow_focus)
        reviewer.changed.connect(self._switch)
        session.tool_changed.connect(self._switch)
        session.at_exit.callback(self._listen, False)

    def eventFilter(self, target: QObject, event: QEvent) -> bool:
        if event.type() not in _EVENTS or not self._is_ours(target):
            return False
        event = _key_event(event)
        name = key_name(event)
        action = self._action(name)
        if action is None and name != _PEEK:
            return False
        event.accept()  # which also keeps napari's menu shortcuts from firing
        # A key held down must not label one instance after another.
        if event.type() != QEvent.Type.ShortcutOverride and not event.isAutoRepeat():
            pressed = event.type() == QEvent.Type.KeyPress
            if action is None:
                self._peek(pressed)
            elif pressed:
                action()
        return True

    def _action(self, name: str) -> Callable[[], object] | None:
        table, reviewer = self._session.table, self._reviewer
        if table is None or not (self._session.selection or reviewer.advancing):
            return self._always.get(name)
        keys = label_keys(table.taxonomy)  # as on the card, whatever the store says by now
        answers: dict[str, Callable[[], object]]
        answers = {key: partial(reviewer.answer, label) for label, key in keys.items()}
        return {**answers, **self._on_card, **self._always}.get(name)

    def _is_ours(self, target: QObject) -> bool:
        dock = self._session.parent()
        if not isinstance(target, QWidget) or isinstance(QApplication.focusWidget(), _TYPING):
            return False
        frame = dock.parentWidget()
        main = frame.parentWidget() if isinstance(frame, QDockWidget) else None
        return (
            not isinstance(target, _TYPING)
            and dock.isVisible()
            and target.window() in (dock.window(), main)
        )

    def _switch(self) -> None:
        self._listen(self._reviewer.active and not self._session.tool)

    def _listen(self, on: bool) -> None:
        if on != self._listening:
            self._listening = on
            self._follow_focus()

    def _follow_focus(self) -> None:
        """Keys go to the widget with the focus, or else to its window.

        A filter on the whole application would be called for thousands of events whenever napari
        builds a layer's controls.
        """
        for widget in self._watched:
            with suppress(RuntimeError):  # it has been deleted
                widget.removeEventFilter(self)
        self._watched = []
        if self._listening:
            window = self._session.viewer.window
            usual = window._qt_window, window._qt_viewer.canvas.native, self._session.parent()
            self._watched = [*filter(None, [*usual, QApplication.focusWidget()])]
        for widget in self._watched:
            widget.installEventFilter(self)
