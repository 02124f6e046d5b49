"""A message. Where a failure advises a command, a button does the same."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_mrhcp import STORE_NAME, Project, Restored
from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.starting import open_project
from napari_mrhcp.ui.widgets import Button, column, row, text


class Notice(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.failure = ""
        """The one shown, in its original words."""
        self._way_on: _WayOn | None = None
        self.label = text(role="hint")
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.button = Button("", self._take_it)
        self.button.setObjectName("primary")
        self.setLayout(column(self.label, row(self.button)))
        self.button.hide()

    def text(self) -> str:
        return self.label.text()

    def say(self, message: str, failure: bool = False) -> None:
        self.failure = message if failure else ""
        remedy = next((each for each in _WAYS_ON if each in self.failure), None)
        self._way_on = _WAYS_ON[remedy] if remedy else None
        if remedy and self._way_on:
            message = message.replace(remedy, self._way_on.advice)
            self.button.setText(self._way_on.button)
        self.button.setVisible(bool(remedy))
        self.label.setText(message)
        if self.label.objectName() != (role := "failure" if failure else "hint"):
            self.label.setObjectName(role)
            self.label.setStyleSheet("")  # Qt does not restyle by itself

    def _take_it(self) -> None:
        assert self._way_on
        with self._session.reporting():
            self._way_on.take(self._session, self.failure)


def _file_of(message: str) -> Path:
    """The one that a message such as "a.tif: the image is missing." is about."""
    return Path(message.rpartition(": the ")[0])


def _locate(session: Session, message: str) -> None:
    if folder := QFileDialog.getExistingDirectory(session.parent(), "Where are the images now?"):
        _relink(session, Path(folder), accept_changed=False)


def _accept(session: Session, message: str) -> None:
    _relink(session, _file_of(message).parent, accept_changed=True)


def _relink(session: Session, folder: Path, *, accept_changed: bool) -> None:
    project = session.project
    assert project

    def work(progress: Progress) -> str:
        if lost := project.relink(folder, accept_changed=accept_changed, progress=progress):
            raise MrhcpError(
                f"{folder}: no match for {counted(len(lost), 'image')}, such as {lost[0]}. "
                f"{Remedy.RELINK}"
            )
        return "Every image is found."

    session.run("Looking for the images", work)


def _restore(session: Session, message: str) -> None:
    store = _file_of(message)
    session.open(None)
    closed = session.closed

    def work(progress: Progress) -> Restored:
        while not closed.wait(0.1):  # Windows cannot move an open file
            progress("Closing the project", None)
        return Project.restore(store)

    def done(restored: Restored) -> None:
        session.open(Project(store))
        session.say(str(restored))

    session.run("Restoring", work, done)


def _work_on_a_copy(session: Session, message: str) -> None:
    source = _file_of(message).parent
    chosen = QFileDialog.getExistingDirectory(session.parent(), "Where shall the copy go?")
    target = Path(chosen, source.name)

    def work(progress: Progress) -> None:
        with Project(source) as project:
            project.copy_to(target, progress=progress)

    def done(_: None) -> None:
        session.open(Project(target))
        session.say(f"You are now working on the copy in {target}.")

    if chosen:
        session.run("Copying the project", work, done)


class _WayOn(NamedTuple):
    advice: str
    button: str
    take: Callable[[Session, str], object]
    """It gets the message."""


_WAYS_ON = {
    Remedy.INIT: _WayOn(
        f"Open the folder that holds {STORE_NAME}.", "Open project…", lambda s, _: open_project(s)
    ),
    Remedy.RELINK: _WayOn("Choose the folder to search.", "Find the images…", _locate),
    Remedy.ACCEPT: _WayOn(
        "Put the original back, or go on if the outlines still fit.",
        "Use this folder's changed images",
        _accept,
    ),
    Remedy.RESTORE: _WayOn(
        "At worst, restoring loses what was done since the last backup.",
        "Restore the backup",
        _restore,
    ),
    Remedy.COPY: _WayOn("Its folder is read-only.", "Work on a copy…", _work_on_a_copy),
    Remedy.UNDO_OTHERS: _WayOn(
        "Nothing was changed.", "Take it back all the same", lambda session, _: session.insist()
    ),
}
