"""What the widget is working on: a project, one of its images, that image's sheet, a selection.

Panels change the project through `Project` and pass the `Change` to `apply`. They learn of each
other's doings from the signals. Everything here belongs to the GUI thread.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.store.history import Change
from napari_mrhcp.store.images import Image
from napari_mrhcp.ui.footprints import Footprints
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.layers import MARK, Slice, inputs, layer_data
from napari_mrhcp.workflow.classifying import rules
from napari_mrhcp.workflow.project import Project
from napari_mrhcp.workflow.reviewing import How, present
from napari_mrhcp.workflow.sheet import Sheet

WORK = "work"
"""The key of the one long job that a person asked for."""
LOADING = "loading"


class Session(QObject):
    project_changed = Signal()
    sheet_changed = Signal()
    """There is a new `sheet`, of this image or another, or none."""
    rows_changed = Signal(object)
    """These rows of the sheet were updated in place."""
    selection_changed = Signal()
    went_to = Signal(int)
    """An instance of the sheet is to be brought into view."""
    applied = Signal(object)
    """A `Change`, in any image, is on disk."""
    project_updated = Signal()
    """Anything may have changed: images, instances, classes, the model or its calibration."""
    tool_changed = Signal()
    said = Signal(str, bool)
    """A message, and whether it is a failure."""

    def __init__(self, viewer: Viewer, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.jobs = Jobs(self)
        self.jobs.failed.connect(self.fail)
        self.project: Project | None = None
        self.slice: Slice | None = None
        """The plane on screen, which need not be in the project yet."""
        self.sheet: Sheet | None = None
        self.footprints: Footprints | None = None
        self.selection: tuple[int, ...] = ()
        """Instances of the sheet. The card shows the last."""
        self.tool = ""
        """The tool that has the canvas's mouse and keys. Review has them when there is none."""
        self.windows: dict[Any, QWidget] = {}
        self._known: dict[tuple[Any, ...], int] = {}
        self._missed: list[Change] = []
        self._retry: Callable[[], None] | None = None

    @property
    def image(self) -> Image | None:
        return None if self.sheet is None else self.sheet.image

    @property
    def busy(self) -> str:
        """Why no long work can start now, or ""."""
        titles = [job.title for job in self.jobs.shown if job.key == WORK]
        return f"{titles[0]}: wait for it, or cancel it." if titles else ""

    def open(self, project: Project) -> None:
        """Work on a project, which the session will close."""
        for window in self.windows.values():
            window.deleteLater()
        self.close()
        self.project, self.windows, self._known = project, {}, {}
        self._take(None, None)
        self.project_changed.emit()
        self.project_updated.emit()
        self.look_at(self.slice)

    def close(self) -> None:
        project, self.project = self.project, None
        self.jobs.abandon(project.close if project else lambda: None)

    def say(self, message: str) -> None:
        self.said.emit(message, False)

    def fail(self, message: str) -> None:
        self.said.emit(message, message != str(Cancelled()))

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

        `done` gets the result. With no `done`, a result that is text becomes the message.
        """

        def finish(result: Any) -> None:
            self.update()
            if done:
                done(result)
            elif isinstance(result, str):
                self.say(result)

        def failed(error: MrhcpError) -> None:
            self.update()  # a batch keeps the images that it finished
            self.fail(str(error))

        if self.busy:
            self.fail(self.busy)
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

        def stored(progress: Progress) -> Any:
            image = known or shown.store(project)
            self._known[_key(shown)] = image.id
            return work(image, progress)

        self.run(title, stored, done)

    def decide(self, labels: Mapping[int, int], how: How) -> None:
        """Record labels for instances of any image. May raise `MrhcpError`."""
        assert self.project
        self.apply(self.project.decide(labels, how=how, shown=self.sheet, recalibrate=False))

    def apply(self, change: Change | None) -> None:
        """Show a change that is on disk."""
        if change is None or self.project is None:
            return
        if change.only_decisions:
            if self.jobs.running(LOADING):
                self._missed.append(change)
            if self.sheet is not None and (rows := self._refresh(self.sheet, change)):
                self.rows_changed.emit(rows)
        else:
            classes = "project.taxonomy" in change.fields
            self.update(keep_rules=not classes)
        self.applied.emit(change)

    def undo(self) -> None:
        self._revert(Project.undo, "There is nothing to undo.")

    def redo(self) -> None:
        self._revert(Project.redo, "There is nothing to redo.")

    def update(self, *, keep_rules: bool = False) -> None:
        """Read everything again, under the newest calibration unless the sheet's is kept."""
        if self._retry and self.jobs.running(LOADING):
            self._retry()
        else:
            self._load(self.slice, None, keep_rules)
        self.project_updated.emit()

    def look_at(self, shown: Slice | None) -> None:
        """Work on a plane of a layer."""
        self.slice = shown
        self._take(None, None)
        self._load(shown, None)

    def show(self, image: Image, then: Callable[[], object] | None = None) -> None:
        """Open an image of the project, in the layer that holds it or in a new one."""
        if self.image and self.image.id == image.id and not self.jobs.running(LOADING):
            if then:
                then()
            return
        layers = {layer.unique_id: layer for layer in inputs(self.viewer.layers)}
        held = [
            Slice(layers[layer], index)
            for (layer, index), number in [*self._known.items()]
            if number == image.id and layer in layers
        ]
        self._load(held[0] if held else None, image, then=then)

    def go_to(self, instance: int) -> None:
        """Select an instance of any image and zoom to it."""
        assert self.project

        def arrive() -> None:
            self.select([instance])
            if self.selection:
                self.went_to.emit(instance)

        with self.reporting():
            self.show(
                self.project.image(int(present(self.project, [instance])["image"][0])), arrive
            )

    def select(self, instances: Iterable[int]) -> None:
        """Those that are not in the sheet are left out."""
        wanted = np.fromiter(instances, np.int64)
        ids = np.empty(0, np.int64) if self.sheet is None else self.sheet.ids
        known = ids[np.searchsorted(ids, wanted) % len(ids)] == wanted if len(ids) else []
        self.selection = tuple(wanted[known].tolist())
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
        if self.sheet is None or self.footprints is None:
            return None
        row = self.footprints.row_at(*self.to_pixel(world))
        return None if row is None else int(self.sheet.ids[row])

    def _revert(self, revert: Callable[[Project], Change | None], otherwise: str) -> None:
        assert self.project
        with self.reporting():
            change = revert(self.project)
            self.apply(change)
            self.say(f"{change.summary}." if change else otherwise)

    def _refresh(self, sheet: Sheet, change: Change) -> list[int] | None:
        assert self.project
        try:
            return self.project.refresh(sheet, change)
        except MrhcpError:  # the instance is newer than the sheet
            self.update(keep_rules=True)
            return None

    def _load(
        self,
        shown: Slice | None,
        image: Image | None,
        keep_rules: bool = False,
        then: Callable[[], object] | None = None,
    ) -> None:
        """Read the sheet of a layer's plane, or that of an image, which gets a layer."""
        project, earlier = self.project, self.footprints
        if project is None or (shown is None and image is None):
            self.jobs.drop(LOADING)
            return
        kept = self.sheet.rules if keep_rules and self.sheet is not None else None

        def work(progress: Progress) -> tuple[Any, ...]:
            found = image or (shown and (self._known.get(_key(shown)) or shown.stored(project)))
            if not found:
                return None, None, None, ""
            pixels = None if shown else layer_data(project, project.image(found))
            under, problem = kept if kept and kept.calibrated else rules(project), ""
            try:
                sheet = project.sheet(found, under=under, progress=progress)
            except MrhcpError as error:  # the outlines and labels are still worth showing
                sheet, problem = project.sheet(found, under=under, compute=False), str(error)
            return pixels, sheet, Footprints.of(project, sheet, earlier), problem

        def done(result: tuple[Any, ...]) -> None:
            pixels, sheet, footprints, problem = result
            for change in self._missed if sheet is not None else ():
                self._refresh(sheet, change)
            if image:
                self._present(shown or Slice(Layer.create(*pixels), ()))
            if sheet is not None and self.slice:
                self._known[_key(self.slice)] = sheet.image.id
            self._take(sheet, footprints)
            if problem:
                self.fail(problem)
            if then:
                then()

        self._missed = []
        self._retry = lambda: self._load(shown, image, then=then)
        self.jobs.start(LOADING, work, done, title="Opening the image")

    def _present(self, shown: Slice) -> None:
        """Put a plane on screen, in place of the layer that we opened for the last image."""
        layers, before, self.slice = self.viewer.layers, self.slice, shown
        if shown.layer not in layers:
            layers.append(shown.layer)
        if before and before.layer is not shown.layer and before.layer in layers:
            if MARK in before.layer.metadata:
                layers.remove(before.layer)
            else:
                before.layer.visible = False
        shown.layer.visible = True
        if shown.index:
            point = shown.layer.data_to_world((*shown.index, 0, 0))[:-2]
            self.viewer.dims.set_point(range(-shown.layer.ndim, -2), point)
        layers.selection.active = shown.layer
        self.viewer.reset_view()

    def _take(self, sheet: Sheet | None, footprints: Footprints | None) -> None:
        selection, self.selection = self.selection, ()
        self.sheet, self.footprints = sheet, footprints
        self.sheet_changed.emit()
        self.select(selection)


def _key(shown: Slice) -> tuple[Any, ...]:
    return shown.layer.unique_id, shown.index
