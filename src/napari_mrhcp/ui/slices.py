"""Objects in 3D: their outlines on the other slices, and paging through one on the card."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_mrhcp import Footprints, Image, ObjectSlice, Outline, Plane, Project
from napari_mrhcp.display import BAND
from napari_mrhcp.ui.image_layers import composite
from napari_mrhcp.ui.layers import index_in
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import Button, later

_SECTIONS, _LISTING, _PAGING = "other slices", "slices of an object", "one of its slices"
_SECTION_COLOR = 255, 255, 255, 170
_LOOKS = {"contrast_limits", "gamma", "colormap", "visible", "opacity"}
_SLIDER_HEIGHT = 14


class OtherSlices(QObject):
    """The outlines on this plane of objects whose main slice is another. A click goes there."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._shown: tuple[list[ObjectSlice], Footprints] | None = None
        session.table_changed.connect(self._load)
        callbacks = session.viewer.mouse_drag_callbacks
        callbacks.append(self._click)
        session.at_exit.callback(callbacks.remove, self._click)

    def paint(self, pixels: NDArray[np.uint8], rows: NDArray, columns: NDArray) -> None:
        """Add thin lines to a picture of these rows and columns, which have a margin of `BAND`."""
        if self._shown:
            shapes = self._shown[1]
            inside = (
                each.clip(0, side - 1).astype(int)
                for each, side in zip((rows, columns), shapes.size, strict=True)
            )
            owners = shapes.sample(*inside)
            edges = (owners != np.roll(owners, 1, axis=0)) | (owners != np.roll(owners, 1, axis=1))
            pixels[edges[BAND:-BAND, BAND:-BAND] & (pixels[..., 3] == 0)] = _SECTION_COLOR

    def _load(self) -> None:
        session = self._session
        project, image, self._shown = session.project, session.image, None
        session.jobs.drop(_SECTIONS)
        if project and image and _may_be_a_slice(image):
            session.jobs.start(_SECTIONS, lambda _: _sections(project, image), self._take)

    def _take(self, shown: tuple[list[ObjectSlice], Footprints] | None) -> None:
        self._shown = shown
        if shown:
            self.changed.emit()

    def _click(self, viewer: Any, event: Any) -> Iterator[None]:
        from napari_mrhcp.ui.pointer import is_click

        session, active = self._session, viewer.layers.selection.active
        drawing = session.tool or (active is not None and active.mode != "pan_zoom")
        if not self._shown or drawing or event.button != 1 or session.instance_at(event.position):
            return
        parts, shapes = self._shown
        row = shapes.row_at(*session.to_pixel(event.position))
        if (yield from is_click(event)) and row is not None:
            session.go_to(parts[row].instance)


class SlicePager(QSlider):
    """Lies on the card's picture, and says which pixels and outline that shows."""

    changed = Signal()
    """Another slice was chosen, or the channels' layers look different."""

    def __init__(self, session: Session, picture: QWidget) -> None:
        super().__init__(Qt.Orientation.Horizontal, picture)
        self._session = session
        self._slices: list[ObjectSlice] = []
        self._subject: object = None
        self._paged: tuple[Image, Plane] | None = None
        """The other slice that was read last."""
        self.caption = QLabel(picture)
        self.caption.setStyleSheet("background: rgba(0, 0, 0, 150); color: white; padding: 1px 3px")
        self.setGeometry(
            4, picture.height() - _SLIDER_HEIGHT - 2, picture.width() - 8, _SLIDER_HEIGHT
        )
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setPageStep(1)
        self.setToolTip("Drag, or scroll over the picture, to page through the object")
        self.valueChanged.connect(lambda: self.changed.emit())
        picture.installEventFilter(self)
        session.listen(session.viewer.layers.events, self._layer_changed)
        self.hide()
        self.caption.hide()

    def view(self, plane: Plane, outline: Outline) -> tuple[Plane, Outline]:
        """What to draw for the selected instance, given its own plane and outline."""
        session = self._session
        project, image, shown = session.project, session.image, session.slice
        assert project and image and shown
        self._follow(project, image, session.selection[-1])
        index: tuple[int, ...] | None = shown.index
        if self._slices:
            _, other, its_outline = self._slices[self.value()]
            its_plane = plane if other.id == image.id else self._plane_of(project, other)
            self.caption.setText(f"Slice {self.value() + 1} of {len(self._slices)}")
            self.caption.adjustSize()
            if its_plane:
                plane, outline, index = (
                    its_plane,
                    its_outline,
                    index_in(shown.layer, project, other),
                )
        return (None if index is None else composite(shown.layer, index)) or plane, outline

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        paging = event.type() == QEvent.Type.Wheel and self.isVisible()
        if paging and (turn := event.angleDelta().y()):
            self.setValue(self.value() + (1 if turn < 0 else -1))
        return paging

    def _follow(self, project: Project, image: Image, instance: int) -> None:
        subject = project.folder, instance, image.revision
        if subject == self._subject:
            return

        def take(found: list[ObjectSlice]) -> None:
            self._offer(found, image)
            if self._slices:
                later(self, self.changed.emit)

        self._subject = subject
        self._offer([], image)
        self._session.jobs.drop(_LISTING)
        if _may_be_a_slice(image):
            self._session.jobs.briefly(_LISTING, lambda: project.slices_of(instance), take)

    def _plane_of(self, project: Project, image: Image) -> Plane | None:
        """None until it has been read."""

        def take(plane: Plane) -> None:
            self._paged = image, plane
            later(self, self.changed.emit)

        if not (self._paged and self._paged[0] == image):
            self._session.jobs.briefly(_PAGING, lambda: project.display_plane(image), take)
        return self._paged[1] if self._paged and self._paged[0] == image else None

    def _offer(self, found: list[ObjectSlice], image: Image) -> None:
        self._slices = found if len(found) > 1 else []
        self.blockSignals(True)
        self.setRange(0, max(len(self._slices) - 1, 0))
        self.setValue(next((n for n, each in enumerate(found) if each.image.id == image.id), 0))
        self.blockSignals(False)
        self.setVisible(bool(self._slices))
        self.caption.setVisible(bool(self._slices))

    def _layer_changed(self, event: Any) -> None:
        shown = self._session.slice
        if event.type in _LOOKS and shown and composite(shown.layer, shown.index):
            self.changed.emit()


class JoinButton(Button):
    """It is there only while a slice of a stack is on screen."""

    def __init__(self, session: Session) -> None:
        purpose = (
            "Make one object of the outlines that continue from slice to slice, in all stacks."
        )
        super().__init__("Join slices", self._join, purpose)
        self._session = session
        session.table_changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        image = self._session.image
        self.setVisible(bool(image and (image.layout.slices > 1 if image.layout else image.plane)))

    def _join(self) -> None:
        if project := self._session.project:
            self._session.run("Joining slices", lambda report: project.join_slices(progress=report))


def _may_be_a_slice(image: Image) -> bool:
    return image.layout is None or image.layout.slices > 1


def _sections(project: Project, image: Image) -> tuple[list[ObjectSlice], Footprints] | None:
    if not (parts := project.sections_on(image)):
        return None
    outlines = [part.outline for part in parts]
    return parts, Footprints(image.shape).showing(np.arange(len(parts)) + 1, lambda _: outlines)
