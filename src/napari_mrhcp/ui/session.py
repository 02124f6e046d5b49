"""What the widget is working on: a project, one of its images, that image's table, a selection.

Panels change the project through `Project` and pass the `Change` to `apply`. They learn of each
other's doings from the signals. Everything here belongs to the GUI thread.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from napari import Viewer
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Change, Footprints, How, Image, InstanceTable, InUse, Project, Side
from napari_mrhcp.core.errors import Cancelled, DamagedStoreError, MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.blinding import Blinding
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.layers import (
    Slice,
    drop_removed,
    forget,
    holding,
    inputs,
    present,
    project_of,
    reuse,
)
from napari_mrhcp.ui.loading import Loaded, Loader, Request

WORK = "work"
"""The key of the one long job that a person asked for."""
_MOST_IN_PLACE = 2_000
"""More decisions than this at once are read in the background."""


def in_place(change: Change) -> bool:
    """Whether views can take a change in at once, without reading everything again."""
    return change.only_decisions and len(change.instances) <= _MOST_IN_PLACE


class Session(QObject):
    """The state that the panels share, and the jobs and messages that go with it."""

    project_changed = Signal()
    applied = Signal(object)
    """A `Change`, in any image, is on disk."""
    project_updated = Signal()
    """Anything may have changed: images, instances, classes, the model or its calibration."""
    planned = Signal(object)
    """The study has taken in the latest changes, and this is `Upcoming`."""
    said = Signal(object)
    """A message: text, or a `MrhcpError` for a failure."""
    table_changed = Signal()
    """There is a new `table`, of this image or another, or none."""
    rows_changed = Signal(object)
    """These rows of the table were updated in place."""
    selection_changed = Signal()
    went_to = Signal(int)
    """An instance of the table is to be brought into view."""
    moved = Signal()
    """The layer's transform changed, and `matrix` with it."""
    tool_changed = Signal()

    def __init__(self, viewer: Viewer, parent: QWidget | None = None) -> None:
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
        self.failure: MrhcpError | None = None
        """The message on show, if it is one."""
        self._last_revert: tuple[Side, int] = "undo", 0
        self.windows: dict[Any, QWidget] = {}
        self.slice: Slice | None = None
        """The plane on screen, which need not be in the project yet."""
        self.table: InstanceTable | None = None
        self.footprints: Footprints | None = None
        self.plane: Plane | None = None
        """The table's pixels, if they could be read."""
        self.display_plane: Plane | None = None
        """The same pixels at the brightness that the project's images share."""
        self.selection: tuple[int, ...] = ()
        """Instances of the table. The card shows the last."""
        self.tool = ""
        """The tool that has the canvas's mouse and keys. Review has them when there is none."""
        self.blinding = Blinding(self)
        self._loader = Loader(self.jobs, self._arrive, self.mention)
        # napari frees a layer's GL objects in whichever context is current. If that is Qt's own,
        # a later draw crashes.
        canvas = self.viewer.window._qt_viewer.canvas.native
        self.listen(self.viewer.layers.events.removing, lambda event: canvas.makeCurrent())

    @property
    def image(self) -> Image | None:
        return None if self.table is None else self.table.image

    @property
    def loading(self) -> bool:
        return self._loader.request is not None

    @property
    def busy(self) -> str:
        """Why no long work can start now, or ""."""
        titles = [job.title for job in self.jobs.shown if job.key == WORK]
        return f"{titles[0]}: wait for it, or cancel it." if titles else ""

    @property
    def cannot_learn(self) -> str:
        """Why the model cannot be changed now, or ""."""
        return "The model is frozen. Unfreeze it under Model." if self.in_use.frozen else self.busy

    def open(self, project: Project | None) -> None:
        """Work on a project, which the session will close, or on none."""
        for window in self.windows.values():
            window.deleteLater()
        self._close_project()
        self._loader.forget()
        self.project, self.windows, self.tool = project, {}, ""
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

    def say(self, message: str) -> None:
        self.failure = None
        self.said.emit(message)

    def fail(self, error: MrhcpError) -> None:
        if isinstance(error, Cancelled):
            self.say(str(error))
        else:
            self.failure = error
            self.said.emit(error)

    def dismiss(self) -> None:
        if self.failure:
            self.say("")

    def mention(self, error: MrhcpError) -> None:
        """For a failure of work that nobody asked for, which must not hide an earlier one."""
        self.fail(self.failure or error)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around quick work on the GUI thread: an error becomes the dock's message."""
        try:
            yield
        except MrhcpError as error:
            self.fail(error)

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
            self.jobs.start(WORK, work, finish, title=title, failed=failed)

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
        self, labels: Mapping[int, int], how: How, reader: str | None = None, poor: bool = False
    ) -> Change:
        """Record labels for instances of any image. May raise `MrhcpError`."""
        assert self.project
        try:
            change = self.project.decide(
                labels, how=how, shown=self.table or (), recalibrate=False, reader=reader
            )
        except MrhcpError:  # maybe for what another program did, which must then be seen
            self.update(keep_rules=True)
            raise
        if poor:
            self.project.mark_poor_outlines(labels, part_of=change)
        self.apply(change)
        return change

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

    def apply(self, change: Change | None) -> None:
        if change is None or self.project is None:
            return
        if not (in_place(change) and self._patch(self.project, change)):
            self.update(keep_rules="project.taxonomy" not in change.fields)
        self.applied.emit(change)

    def update(self, *, keep_rules: bool = False, quietly: bool = False) -> None:
        """Read everything again, under the newest calibration unless the table's is kept.

        `quietly` is for a new calibration alone: it shows no progress, and outdates no pixels.
        """
        if not quietly:
            self._loader.forget()
        self.announce()  # first, or the panels would wait behind the loader for the store
        if self.project:
            with self.reporting():
                drop_removed(self.viewer.layers, self.project)
        project, table, request = self.project, self.table, self._loader.request
        if request:
            self._load(request if keep_rules else request._replace(under=None))
        elif self.slice:
            kept = table.state if keep_rules and table and table.model else None
            self._load(Request(self.slice, under=kept, quiet=quietly))
        elif project and not quietly:  # a person may have closed the image
            with self.reporting():
                image = project.last_worked_on()
                self._load(Request(image, arriving=True) if image else None)

    def announce(self) -> None:
        """Tell the panels that the project has changed, and leave the table as it is."""
        project = self.project
        with self.reporting():
            self.in_use = project.in_use() if project else InUse()
            self.blinding.read()
        self.project_updated.emit()

    def look_at(self, shown: Slice | None) -> None:
        """Work on a plane of a layer."""
        if shown and self.project:
            self.dismiss()
        self.slice = shown
        self._take(None, None)
        self._load(Request(shown) if shown else None)

    def let_go(self) -> None:
        """Drop the layer at once and tell nobody. `look_at` must follow."""
        self._loader.stop()
        self.slice, self.table, self.footprints, self.selection = None, None, None, ()

    def show(self, image: Image, then: Callable[[], object] | None = None) -> None:
        """Open an image of the project, in the layer that holds it or in a new one."""
        if self.image and self.image.id == image.id and not self.loading:
            if then:
                then()
            return
        assert self.project
        self.dismiss()
        source = holding(self.viewer.layers, self.project, image) or image
        self._load(Request(source, arriving=True, then=then))

    def load_ahead(self, images: Iterable[Image]) -> None:
        """Get ready to `show` the first few of these."""
        if project := self.project:
            here, layers = self.image and self.image.id, self.viewer.layers
            distinct = {image.id: image for image in images if image.id != here}
            others = (i for i in distinct.values() if not holding(layers, project, i))
            self._loader.load_ahead(project, others)

    def go_to(self, instance: int) -> None:
        """Select an instance of any image and zoom to it."""
        assert self.project

        def arrive() -> None:
            self.select([instance])
            if self.selection:
                self.went_to.emit(instance)

        request = self._loader.request
        if self._in_table([instance]) and not (request and request.arriving):
            arrive()
            return
        with self.reporting():
            self.show(self.project.image_of(instance), arrive)

    def select(self, instances: Iterable[int]) -> None:
        """Those that are not in the table are left out."""
        self.selection = self._in_table(instances)
        self.selection_changed.emit()

    def use_tool(self, tool: str) -> None:
        """Give the canvas's mouse and keys to a tool, or back to review with ""."""
        self.tool = tool
        self.tool_changed.emit()

    @property
    def matrix(self) -> NDArray:
        """The `affine` that lays a 2D layer of the image's pixels on the image."""
        assert self.slice
        return self.slice.matrix

    def to_pixel(self, world: ArrayLike) -> tuple[float, float]:
        """The (row, column) of a position in the viewer, such as a mouse event's."""
        row, column, _ = np.linalg.solve(self.matrix, [*np.asarray(world)[-2:], 1])
        return float(row), float(column)

    def to_world(self, row: float, column: float) -> tuple[float, float]:
        y, x, _ = self.matrix @ (row, column, 1)
        return float(y), float(x)

    def instance_at(self, world: ArrayLike) -> int | None:
        """The smallest instance under a position in the viewer."""
        if self.table is None or self.footprints is None:
            return None
        row = self.footprints.row_at(*self.to_pixel(world))
        return None if row is None else int(self.table.ids[row])

    def _close_project(self) -> None:
        project, self.project = self.project, None

        def close() -> None:
            with suppress(
                DamagedStoreError
            ):  # the learner's backups tell of that while there is a dock
                if project:
                    project.close()

        self.closed = self.jobs.abandon(close)

    def _patch(self, project: Project, decisions: Change) -> bool:
        self._loader.note(decisions)
        try:
            rows = self.table and project.refresh(self.table, decisions)
        except MrhcpError:  # the instance is newer than the table
            return False
        if rows:
            self.rows_changed.emit(rows)
        return True

    def _load(self, request: Request | None) -> None:
        if self.project and request:
            self._loader.start(self.project, request, self.footprints)
        else:
            self._loader.stop()

    def _arrive(self, request: Request, loaded: Loaded | None) -> None:
        if loaded is None:
            self._take(None, None)
            return
        if request.arriving:
            self._present(loaded.shown)
        self.plane, self.display_plane = loaded.plane, loaded.display_plane
        self._take(loaded.table, loaded.footprints)
        if loaded.problem:
            self.mention(loaded.problem)
        if request.then:
            request.then()

    def _present(self, shown: Slice) -> None:
        """An image takes the place of the one that we opened before it."""
        spare = self.slice.layer if self.slice and project_of(self.slice.layer) else None
        same_stack = self.slice and self.slice.layer is shown.layer and shown.index
        self.let_go()
        self.slice = shown = reuse(spare, shown)
        present(self.viewer, shown, spare)
        self._take(None, None)
        if not same_stack:
            self.viewer.reset_view()

    def _take(self, table: InstanceTable | None, footprints: Footprints | None) -> None:
        self.table, self.footprints = table, footprints
        self.selection = self._in_table(self.selection)
        self.table_changed.emit()
        self.selection_changed.emit()

    def _in_table(self, instances: Iterable[int]) -> tuple[int, ...]:
        if not self.table:
            return ()
        wanted, ids = np.fromiter(instances, np.int64), self.table.ids
        return tuple(wanted[ids[np.searchsorted(ids, wanted) % len(ids)] == wanted].tolist())
