"""The canvas: which layer is worked on, what a click or a hover does, and where the camera goes."""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from qtpy.QtCore import QObject
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from napari_mrhcp.ui.overlay import Overlay
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import tip

_DRAG_PIXELS = 4
"""A mouse that moves no more screen pixels than this has clicked, not dragged."""
_CLOSEST = 6
_SMALLEST, _USUAL, _LARGEST = 0.075, 0.14, 0.35
"""An instance's size as a share of the canvas. The zoom is kept while it is within the limits."""


def is_click(event: Any) -> Generator[None, None, bool]:
    """For `yield from` in a drag callback: follow the mouse, and tell whether it stayed put."""
    start = np.array(event.pos)
    yield
    while event.type == "mouse_move":
        if np.abs(event.pos - start).max() > _DRAG_PIXELS:
            return False
        yield
    return True


class Pointer(QObject):
    """Selects the instance under a click, describes the one hovered over, and moves the camera."""

    def __init__(self, session: Session, overlay: Overlay) -> None:
        super().__init__(session)
        self._session, self._overlay = session, overlay
        self._hovered = ""
        viewer = session.viewer
        for callbacks, ours in (
            (viewer.mouse_drag_callbacks, self._click),
            (viewer.mouse_move_callbacks, self._hover),
        ):
            callbacks.append(ours)
            session.at_exit.callback(callbacks.remove, ours)
        session.went_to.connect(self._zoom_to)

    def _under(self, event: Any) -> int | None:
        session, coloring = self._session, self._overlay.coloring
        active = session.viewer.layers.selection.active
        drawing = session.tool or (active is not None and active.mode != "pan_zoom")
        if drawing or not (coloring and session.table) or session.viewer.dims.ndisplay != 2:
            return None
        instance = session.instance_at(event.position)
        return instance if instance and coloring.shows(session.table.rows([instance])[0]) else None

    def _click(self, viewer: Any, event: Any) -> Iterator[None]:
        instance = self._under(event) if event.button == 1 else None
        adding = "Shift" in event.modifiers
        if (yield from is_click(event)) and instance:
            before = self._session.selection if adding else ()
            others = [each for each in before if each != instance]
            self._session.select(others if instance in before else [*others, instance])

    def _hover(self, viewer: Any, event: Any) -> None:
        table, coloring = self._session.table, self._overlay.coloring
        instance = None if event.is_dragging else self._under(event)
        words = (
            coloring.describe(table.rows([instance])[0]) if instance and table and coloring else ""
        )
        if words or self._hovered:
            QToolTip.showText(QCursor.pos(), tip(words))
        self._hovered = words

    def _zoom_to(self, instance: int) -> None:
        session, viewer = self._session, self._session.viewer
        assert session.table and session.footprints
        self._overlay.restore()
        top, left, bottom, right = session.footprints.boxes[:, session.table.rows([instance])[0]]
        centre = session.to_world((top + bottom - 1) / 2, (left + right - 1) / 2)
        stretch = np.abs(session.matrix[:2, :2])
        share = (stretch * (bottom - top, right - left)).max() / min(viewer.canvas.size)
        whole = (stretch @ session.footprints.size / viewer.canvas.size).max()
        camera = viewer.scene.camera
        if not _SMALLEST <= share * camera.zoom <= _LARGEST:
            # No closer than pixels stay meaningful, and no farther than the whole image.
            camera.zoom = max(min(_USUAL / share, _CLOSEST / stretch.max()), 0.9 / whole)
        point = (*viewer.dims.point[:-2], *centre)
        camera.center = tuple(point[axis] for axis in viewer.dims.displayed)
