"""Telling a person of edits that are not in the store yet."""

from collections.abc import Sequence

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.edits import Edit
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import Button, column, row, text


class UnsavedBanner(QWidget):
    """Counts the edits that wait and those that failed. No later message replaces it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, edits = session, session.edits
        self.waiting, self.refused = text(role="waiting"), text(role="failure")
        self._buttons = Button("Save them now", edits.retry), Button("Discard them", edits.discard)
        self.setLayout(column(self.waiting, self.refused, row(*self._buttons)))
        edits.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        edits = self._session.edits
        refused = edits.refused
        if edits.overdue:
            self.waiting.setText(
                f"Waiting to be saved: {_count(edits.waiting)}. The project is busy with other "
                "work. You can go on."
            )
        if refused and (error := refused[-1].error):
            cause = self._session.blinding.masked(error.problem[:1].upper() + error.problem[1:])
            self.refused.setText(f"Not saved: {_count(refused)}. {cause}")
        self.waiting.setVisible(edits.overdue)
        for part in (self.refused, *self._buttons):
            part.setVisible(bool(refused))
        if refused or edits.overdue:
            self.show()
        else:
            self.hide()


class CloseGuard(QObject):
    """An event filter for napari's window. It asks before that closes with unsaved edits."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        session.viewer.window._qt_window.installEventFilter(self)
        session.leaving.connect(self._warn)

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or not (words := self._words()):
            return False
        close, stay = QMessageBox.StandardButton.Close, QMessageBox.StandardButton.Cancel
        if QMessageBox.warning(window, "Close napari?", words, close | stay, stay) == close:
            return False
        event.ignore()
        return True

    def _warn(self) -> None:
        from napari.utils.notifications import show_warning

        if words := self._words():
            show_warning(words)

    def _words(self) -> str:
        unsaved = self._session.edits.unsaved
        if not unsaved:
            return ""
        words = f"Not saved yet: {_count(unsaved)}."
        if any(edit.answer for edit in unsaved):
            words += " Answers are kept, and offered when you next open the project from here."
        if not all(edit.answer for edit in unsaved):
            words += " Changes other than answers are lost unless they are stored within a minute."
        return words


def _count(edits: Sequence[Edit]) -> str:
    return counted(len(edits), "answer" if all(edit.answer for edit in edits) else "change")
