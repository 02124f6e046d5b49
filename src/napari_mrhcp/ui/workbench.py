"""The open project, the work that runs on it, and the messages about that work."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

from napari import Viewer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Change, InUse, Project, Side
from napari_mrhcp.core.errors import Cancelled, DamagedStoreError, MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.jobs import Jobs

WORK = "work"
"""The key of the one long job that a person asked for."""


class Workbench(QObject):
    """`Session` adds the image on screen."""

    project_changed = Signal()
    applied = Signal(object)
    """A `Change`, in any image, is on disk."""
    project_updated = Signal()
    """Anything may have changed: images, instances, classes, the model or its calibration."""
    said = Signal(str, bool)
    """A message, and whether it is a failure."""

    def __init__(self, viewer: Viewer, parent: QWidget | None) -> None:
        super().__init__(parent)
        # napari's proxy for plugins is not safe in threads, and hides which layer is which.
        self.viewer: Viewer = getattr(viewer, "__wrapped__", viewer)
        self.alive = True
        self.at_exit = ExitStack()
        """What to take back from the viewer when the widget is closed."""
        self.jobs = Jobs(self)
        self.jobs.failed.connect(self.fail)
        self.project: Project | None = None
        self.closed = Event()
        """Set once the project before this one has been closed."""
        self.in_use = InUse()
        """It is kept here, since a job that writes keeps the store's readers waiting."""
        self.failure = ""
        """The message on show, if it is one."""
        self._last_revert: tuple[Side, int] = "undo", 0
        self.windows: dict[Any, QWidget] = {}

    @property
    def busy(self) -> str:
        """Why no long work can start now, or ""."""
        titles = [job.title for job in self.jobs.shown if job.key == WORK]
        return f"{titles[0]}: wait for it, or cancel it." if titles else ""

    @property
    def cannot_learn(self) -> str:
        """Why the model cannot be changed now, or ""."""
        return "The model is frozen. Unfreeze it under Model." if self.in_use.frozen else self.busy

    def update(self) -> None:
        """Read everything again."""
        raise NotImplementedError

    def apply(self, change: Change | None) -> None:
        """Show a change that is on disk."""
        raise NotImplementedError

    def announce(self) -> None:
        """Tell the panels that the project has changed, and leave the table as it is."""
        project = self.project
        with self.reporting():
            self.in_use = project.in_use() if project else InUse()
        self.project_updated.emit()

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

    def say(self, message: str) -> None:
        self.failure = ""
        self.said.emit(message, False)

    def fail(self, message: str) -> None:
        self.failure = "" if message == str(Cancelled()) else message
        self.said.emit(message, bool(self.failure))

    def dismiss(self) -> None:
        if self.failure:
            self.say("")

    def mention(self, error: MrhcpError) -> None:
        """For a failure of work that nobody asked for, which must not hide an earlier one."""
        self.fail(self.failure or str(error))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around quick work on the GUI thread: an error becomes the dock's message."""
        try:
            yield
        except MrhcpError as error:
            self.fail(str(error))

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
            self.fail(str(error))

        if self.busy:
            self.fail(self.busy)
        else:
            self.say("")
            self.jobs.start(WORK, work, finish, title=title, failed=failed)

    def revert(self, side: Side, *, others: bool = False) -> Change | None:
        """Undo or redo a step. Without `others`, one of another program is refused."""
        change = None
        with self.reporting():
            self.apply(change := self.reverter(side)(others=others))
            self.say(f"{change.summary}." if change else f"There is nothing to {side}.")
        return change

    def reverter(self, side: Side) -> Callable[..., Change | None]:
        """The project's undo or redo, for `revert` or for a job."""
        assert self.project
        self._last_revert = side, self.project.revision().last_entry
        return partial(getattr(self.project, side), recalibrate=False)  # the learner does that

    def insist(self) -> None:
        """Revert the step that was refused, unless a later one has taken its place."""
        assert self.project
        side, entry = self._last_revert
        self.revert(side, others=entry == self.project.revision().last_entry)

    def _close_project(self) -> None:
        project, self.project = self.project, None

        def close() -> None:
            with suppress(
                DamagedStoreError
            ):  # the learner's backups tell of that while there is a dock
                if project:
                    project.close()

        self.closed = self.jobs.abandon(close)
