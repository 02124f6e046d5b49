"""What the widget is working on: a project, its long work, and the changes to it.

The GUI thread never touches the store, since any read or write may have to wait for another.
Panels read the `snapshot` or start a job, and write through `edits` or `run`. They learn of each
other's doings from the signals.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from napari import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Change, How, Image, Project
from napari_mrhcp.core.errors import DamagedStoreError, MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.answers import PendingAnswer, StoredRows
from napari_mrhcp.ui.blinding import Blinding
from napari_mrhcp.ui.edits import Edit, Edits
from napari_mrhcp.ui.layers import drop_removed, forget, inputs, project_of
from napari_mrhcp.ui.loading import Request
from napari_mrhcp.ui.screen import Screen
from napari_mrhcp.ui.snapshot import Snapshot

WORK = "work"
"""The key of the one long job that a person asked for."""
_OPENING, _READING = "opening a project", "reading the project"


class _Reload(NamedTuple):
    """How the table is to be read once the new snapshot is there: see `Session.update`."""

    keep_rules: bool
    quietly: bool


class Session(Screen):
    """The state that the panels share, and the jobs and messages that go with it."""

    leaving = Signal()
    """The project is about to be closed, and the dock is still there."""
    project_changed = Signal()
    decided = Signal(object)
    """These `StoredRows`, of any image, have new decisions, which may be waiting to be stored."""
    applied = Signal(object)
    """A `Change`, in any image, is on disk."""
    outdated = Signal()
    """Anything may have changed: images, instances, classes, the model or its calibration."""
    project_updated = Signal()
    """There is a new `snapshot`, which follows `outdated`."""
    planned = Signal(object)
    """The study has taken in the latest changes, and this is `Upcoming`."""
    tool_changed = Signal()

    def __init__(self, viewer: Viewer, parent: QWidget | None = None) -> None:
        super().__init__(viewer, parent)
        self.alive = True
        self.at_exit = ExitStack()
        """What to take back from the viewer when the widget is closed."""
        self.closed = Event()
        """Set once the project before this one has been closed."""
        self.snapshot = Snapshot()
        self._reload: _Reload | None = None
        self.windows: dict[Any, QWidget] = {}
        self.tool = ""
        """The tool that has the canvas's mouse and keys. Review has them when there is none."""
        self.edits = Edits(self)
        self.blinding = Blinding(self)
        # napari frees a layer's GL objects in whichever context is current. If that is Qt's own,
        # a later draw crashes.
        canvas = self.viewer.window._qt_viewer.canvas.native
        self.listen(self.viewer.layers.events.removing, lambda event: canvas.makeCurrent())

    @property
    def loading(self) -> bool:
        return super().loading or self._reload is not None

    @property
    def busy(self) -> str:
        """Why no long work can start now, or ""."""
        titles = [job.title for job in self.jobs.shown if job.key == WORK]
        return f"{titles[0]}: wait for it, or cancel it." if titles else ""

    @property
    def cannot_learn(self) -> str:
        """Why the model cannot be changed now, or ""."""
        frozen = self.snapshot.in_use.frozen
        return "The model is frozen. Unfreeze it under Model." if frozen else self.busy

    def open_folder(
        self,
        folder: str | Path,
        then: Callable[[], object] | None = None,
        *,
        how: Callable[[str | Path], Project] = Project,
        failed: Callable[[MrhcpError], object] | None = None,
    ) -> None:
        """Open the project in a folder, which may have to wait or to migrate, and work on it."""

        def done(project: Project) -> None:
            self.open(project)
            if then:
                then()

        title = "Opening the project"
        self.jobs.briefly(_OPENING, partial(how, folder), done, title=title, failed=failed)

    def open(self, project: Project | None) -> None:
        """Work on a project, which the session will close, or on none."""
        self.leaving.emit()
        for window in self.windows.values():
            window.deleteLater()
        self._close_project()
        self._loader.forget()
        self.project, self.windows, self.tool = project, {}, ""
        self.snapshot, self._reload = Snapshot(), None
        self.edits.begin(project)
        for layer in inputs(self.viewer.layers):
            if project_of(layer) not in (None, project and project.folder):
                self.viewer.layers.remove(layer)
            elif project is None:
                forget(layer)  # after a restore, its image's id may be another's
        self._take(None, None)
        self.say("")
        self.project_changed.emit()
        self.tool_changed.emit()
        self.update()

    def close(self) -> None:
        """End the session. Its jobs are cancelled, and the project closes after them."""
        if self.alive:
            self.alive = False
            self._close_project()
            self.at_exit.close()

    def finish(self) -> None:
        """Close, and wait for the jobs to end and for the last backup."""
        self.close()
        self.closed.wait()

    def listen(self, emitter: Any, slot: Callable[..., object]) -> None:
        """Connect to one of napari's events for as long as the session lasts."""
        emitter.connect(slot)
        self.at_exit.callback(emitter.disconnect, slot)

    def use_tool(self, tool: str) -> None:
        """Give the canvas's mouse and keys to a tool, or back to review with ""."""
        self.tool = tool
        self.tool_changed.emit()

    def run(
        self, title: str, work: Callable[[Progress], Any], done: Callable[[Any], Any] | None = None
    ) -> None:
        """Do long work that changes the project, with a progress bar, and then show the outcome.

        `done` gets the result. With no `done`, a result other than None becomes the message.
        """

        def finish(result: Any) -> None:
            self.update()
            if done:
                done(result)
            elif result is not None:
                self.say(str(result))

        def failed(error: MrhcpError) -> None:
            self.update()  # a batch keeps the images that it finished
            self.fail(error)

        if self.busy:
            self.fail(MrhcpError(self.busy))
        else:
            self.say("")
            self.jobs.start(WORK, work, finish, title=title, failed=failed, after_writes=True)

    def run_on_image(
        self,
        title: str,
        work: Callable[[Image, Progress], Any],
        done: Callable[[Any], Any] | None = None,
    ) -> None:
        """Like `run`, for the plane on screen, which first joins the project if it is new."""
        project, shown, known = self.project, self.slice, self.image
        assert project and shown
        self.run(title, lambda progress: work(known or shown.store(project), progress), done)

    def decide(
        self,
        labels: Mapping[int, int],
        how: How,
        done: Callable[[Change], object] | None = None,
        *,
        poor: bool = False,
    ) -> Edit:
        """Give labels to instances of the table."""
        table = self.table
        assert table
        before = table.stored[table.rows(labels)]
        given = np.array([*labels.values()])
        answer = PendingAnswer(before["id"], given, how, before["label"], poor=poor)
        return self.edits.answer(answer, {table.image.id: table}, before, done)

    def apply(self, change: Change | None, rows: StoredRows | None = None) -> None:
        """Show a stored change. With the `rows` of its decisions, nothing has to be read again."""
        if change is None or self.project is None:
            return
        if rows is None:
            self.update(keep_rules="project.taxonomy" not in change.fields)
        else:
            self.take_rows(rows)
        self.applied.emit(change)

    def take_rows(self, rows: StoredRows) -> None:
        """Show new decisions, in every view."""
        if not self._patch(rows):
            self.update(keep_rules=True)
        self.decided.emit(rows)

    def update(self, *, keep_rules: bool = False, quietly: bool = False) -> None:
        """Read everything again, under the newest calibration unless the table's is kept.

        `quietly` is for a new calibration alone: it shows no progress, and outdates no pixels.
        """
        if not quietly:
            self._loader.forget()
        due = self._reload or _Reload(keep_rules=True, quietly=True)
        self._reload = _Reload(keep_rules and due.keep_rules, quietly and due.quietly)
        self.announce()

    def announce(self) -> None:
        """Read a new snapshot for the panels, and leave the table as it is."""

        def failed(error: MrhcpError) -> None:
            self._reload = None
            self.fail(error)

        self.outdated.emit()
        if self.project:
            work = partial(Snapshot.of, self.project)
            self.jobs.briefly(_READING, work, self._take_snapshot, failed=failed)
        else:
            self._take_snapshot(Snapshot())

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.blinding.read()
        self.project_updated.emit()
        reload, self._reload = self._reload, None
        if not (reload and self.project):
            return
        drop_removed(self.viewer.layers, self.project, snapshot.images)
        table, request = self.table, self._loader.request
        if request:
            self._load(request if reload.keep_rules else request._replace(under=None))
        elif self.slice:
            kept = table.state if reload.keep_rules and table and table.model else None
            self._load(Request(self.slice, under=kept, quiet=reload.quietly))
        elif snapshot.last_worked_on and not reload.quietly:  # a person may have closed the image
            self._load(Request(snapshot.last_worked_on, arriving=True))

    def _unsaved_rows(self) -> StoredRows | None:
        return self.edits.expected

    def _close_project(self) -> None:
        """Edits that wait are still stored, unless the store stays busy for a minute."""
        project, self.project = self.project, None
        keep_unsaved = self.edits.end()

        def close() -> None:
            keep_unsaved()
            # The learner's backups tell of damage while there is a dock.
            with suppress(DamagedStoreError):
                if project:
                    project.close()

        self.closed = self.jobs.abandon(close)
