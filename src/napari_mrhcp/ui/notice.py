"""A message. Where a failure advises a command, a button does the same."""

import re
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
from napari_mrhcp.ui.unsaved import UnsavedBanner
from napari_mrhcp.ui.widgets import Button, column, row, text

_INSTANCE = re.compile(r"(?:(?<=\d )|(?<=\d new )|(?<=[Aa]n ))instance(?=s?\b)|\binstance(?= \d)")
"""What tables and scripts call an instance, the dock calls an object."""


class Notice(QWidget):
    """Shows the session's message, under the count of unsaved edits."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.failure: MrhcpError | None = None
        """The message on show, if it is one."""
        self.label = text(role="hint")
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.button = Button("", self._fix)
        self.button.setObjectName("primary")
        self.unsaved = UnsavedBanner(session)
        self.setLayout(column(self.unsaved, self.label, row(self.button)))
        self.button.hide()
        self._words = ""
        session.blinding.changed.connect(self._show)

    def text(self) -> str:
        return self.label.text()

    def say(self, message: str | MrhcpError) -> None:
        self.failure = message if isinstance(message, MrhcpError) else None
        fix = self.failure and _FIXES.get(self.failure.remedy)
        self.button.setText(fix.button if fix else "")
        self.button.setVisible(bool(fix))
        self._words = worded(self.failure) if self.failure else str(message)
        self._words = as_objects(self._words)
        self._show()
        if self.label.objectName() != (role := "failure" if self.failure else "hint"):
            self.label.setObjectName(role)
            self.label.setStyleSheet("")  # Qt does not restyle by itself

    def _show(self) -> None:
        self.label.setText(self._session.blinding.masked(self._words))

    def _fix(self) -> None:
        error = self.failure
        assert error
        with self._session.reporting():
            _FIXES[error.remedy].apply(self._session, error.path or Path())


def as_objects(words: str) -> str:
    """The words with "object" in the place of "instance"."""
    return _INSTANCE.sub("object", words)


def worded(error: MrhcpError) -> str:
    """An error's message, with advice for the widget in place of the command line's."""
    return error.with_advice(_ADVICE.get(error.remedy, error.remedy or ""))


def _locate(session: Session, image: Path) -> None:
    if folder := QFileDialog.getExistingDirectory(session.parent(), "Where are the images now?"):
        _relink(session, Path(folder), accept_changed=False)


def _accept(session: Session, image: Path) -> None:
    _relink(session, image.parent, accept_changed=True)


def _relink(session: Session, folder: Path, *, accept_changed: bool) -> None:
    project = session.project
    assert project

    def work(progress: Progress) -> str:
        if lost := project.relink(folder, accept_changed=accept_changed, progress=progress):
            problem = f"no match for {counted(len(lost), 'image')}, such as {lost[0]}."
            raise MrhcpError(problem, path=folder, remedy=Remedy.RELINK)
        return "Every image is found."

    session.run("Looking for the images", work)


def _restore(session: Session, store: Path) -> None:
    session.open(None)
    closed = session.closed

    def work(progress: Progress) -> Restored:
        while not closed.wait(0.1):  # Windows cannot move an open file
            progress("Closing the project", None)
        return Project.restore(store)

    def done(restored: Restored) -> None:
        session.open_folder(store, lambda: session.say(str(restored)))

    session.run("Restoring", work, done)


def _work_on_a_copy(session: Session, store: Path) -> None:
    source = store.parent
    chosen = QFileDialog.getExistingDirectory(session.parent(), "Where shall the copy go?")
    target = Path(chosen, source.name)

    def work(progress: Progress) -> None:
        with Project(source) as project:
            project.copy_to(target, progress=progress)

    def done(_: None) -> None:
        words = f"You are now working on the copy in {target}."
        session.open_folder(target, lambda: session.say(words))

    if chosen:
        session.run("Copying the project", work, done)


class _Fix(NamedTuple):
    button: str
    apply: Callable[[Session, Path], object]
    """It gets the error's path."""


_FIXES: dict[Remedy | None, _Fix] = {
    Remedy.INIT: _Fix("Open project…", lambda session, _: open_project(session)),
    Remedy.RELINK: _Fix("Find the images…", _locate),
    Remedy.ACCEPT: _Fix("Use this folder's changed images", _accept),
    Remedy.RESTORE: _Fix("Restore the backup", _restore),
    Remedy.COPY: _Fix("Work on a copy…", _work_on_a_copy),
    Remedy.UNDO_OTHERS: _Fix(
        "Take it back all the same", lambda session, _: session.edits.insist()
    ),
}
_ADVICE: dict[Remedy | None, str] = {
    Remedy.INIT: f"Open the folder that holds {STORE_NAME}.",
    Remedy.RELINK: "Choose the folder to search.",
    Remedy.ACCEPT: "Put the original back, or go on if the outlines still fit.",
    Remedy.RESTORE: "At worst, restoring loses what was done since the last backup.",
    Remedy.COPY: "Its folder is read-only.",
    Remedy.UNDO_OTHERS: "Nothing was changed.",
    Remedy.IMAGES: "Choose the images' folder under “Images are in”.",
    Remedy.FORMAT: "Choose its format under “Format”.",
    Remedy.AXES: "Type their letters under “Axes”.",
    Remedy.PLANE: "To put all of its objects on one plane, choose it under “Plane”.",
    Remedy.SCENE: "Choose it under “Scene”.",
    Remedy.UNITS: "If they are in another unit, choose it under “Units”.",
    Remedy.MEASUREMENTS: "To add its numbers to the objects, choose Measurements under “Read as”.",
    Remedy.ROLE: "Choose Regions or Objects under “Read as”.",
    Remedy.CLASSES: "Choose “Outlines only” under “Labels”, or Objects under “Read as”.",
    Remedy.MAP: "Say in the table what it becomes.",
    Remedy.ADD_CLASSES: "Say in the table what it becomes, or add it as a new class.",
    Remedy.CLASS_NAMES: "Say in the table what it becomes, or choose a list under “Class names”.",
}
