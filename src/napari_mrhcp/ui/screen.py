"""The part of the session that is on screen: one image, its table and a selection."""

from collections.abc import Callable, Iterable

import numpy as np
from napari import Viewer
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Footprints, Image, InstanceTable, MrhcpError, Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.ui.answers import StoredRows
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.layers import Slice, holding, present, project_of, reuse
from napari_mrhcp.ui.loading import ImageLoader, Loaded, Request
from napari_mrhcp.ui.messages import Messenger

_LOCATING = "locating an instance"


class Screen(Messenger):
    """Opens a project's images one at a time, and maps between their pixels and the viewer."""

    table_changed = Signal()
    """There is a new `table`, of this image or another, or none."""
    rows_changed = Signal(object)
    """These rows of the table were updated in place."""
    selection_changed = Signal()
    went_to = Signal(int)
    """An instance of the table is to be brought into view."""
    moved = Signal()
    """The layer's transform changed, and `matrix` with it."""

    def __init__(self, viewer: Viewer, parent: QWidget | None) -> None:
        super().__init__(parent)
        # napari's proxy for plugins is not safe in threads, and hides which layer is which.
        self.viewer: Viewer = getattr(viewer, "__wrapped__", viewer)
        self.jobs = Jobs(self)
        self.jobs.failed.connect(self.fail)
        self.project: Project | None = None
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
        self._loader = ImageLoader(self.jobs, self._arrive, self.mention)

    @property
    def image(self) -> Image | None:
        return None if self.table is None else self.table.image

    @property
    def loading(self) -> bool:
        return self._loader.request is not None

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
        project = self.project
        assert project

        def arrive() -> None:
            self.select([instance])
            if self.selection:
                self.went_to.emit(instance)

        request = self._loader.request
        self.jobs.drop(_LOCATING)
        if not (self.image and self._in_table([instance])):
            self.jobs.briefly(
                _LOCATING, lambda: project.image_of(instance), lambda its: self.show(its, arrive)
            )
        elif request and request.arriving:
            self.show(self.image, arrive)
        else:
            arrive()

    def select(self, instances: Iterable[int]) -> None:
        """Those that are not in the table are left out."""
        self.selection = self._in_table(instances)
        self.selection_changed.emit()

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

    def _unsaved_rows(self) -> StoredRows | None:
        """Rows to lay over each table that is read from the store."""
        return None

    def _patch(self, rows: StoredRows) -> bool:
        """Take new rows into the table. False if one of them is newer than the table."""
        self._loader.note(rows)
        if self.table and len(own := rows[rows["image"] == self.table.image.id]):
            try:
                changed = self.table.update(own)
            except MrhcpError:
                return False
            self.rows_changed.emit(changed.tolist())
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
        if (unsaved := self._unsaved_rows()) is not None:
            loaded.table.update(unsaved[np.isin(unsaved["id"], loaded.table.ids)])
        if request.arriving:
            self._present(loaded.shown)
        self.plane, self.display_plane = loaded.plane, loaded.display_plane
        self.footprints = loaded.footprints
        if loaded.table.provisional and self.slice:  # first, so that the views see it loading
            final = request._replace(source=self.slice, arriving=False, provisional=False)
            request = request._replace(then=None)
            self._load(final)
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
