"""napari's brush, eraser and polygon, on a blank layer whose strokes go to the project."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.canvas import INK, Tool
from napari_mrhcp.ui.widgets import later

# The eraser writes 0, so untouched pixels are 1. A stroke is SAVED until the overlay shows it.
_ERASED, _BLANK, _PAINTED, _SAVED = range(4)
_COLORS = {_ERASED: "#ff3b30", _BLANK: "transparent", _SAVED: "#ffffff66", None: INK}
_SIDE = 4096
"""The layer covers no more of a large image than this, and follows the mouse."""
_MODES = {"Brush": "paint", "Eraser": "erase", "Polygon": "polygon"}
_GROWS = "from inside an object to enlarge it, or from the background to make a new one."
_HINTS = {
    "Brush": f"Paint {_GROWS} A loop is filled.",
    "Eraser": "Rub out parts of objects.",
    "Polygon": f"Click corners {_GROWS} Double-click the last.",
}


class Brushes(Tool):
    """The brush, the eraser and the polygon. napari's own controls and keys work for them too."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, _HINTS)

    def start(self, cleanup: ExitStack) -> None:
        image = self.session.image
        assert image

        def ready(layer: Labels) -> None:
            strokes = StrokeLayer(self.session, layer)
            strokes.follow_tool()
            cleanup.callback(strokes.close)

        self.borrow(partial(_blank_layer, image.shape), ready, cleanup)


def _blank_layer(shape: tuple[int, int]) -> Labels:
    pixels = np.full(np.minimum(shape, _SIDE), _BLANK, np.uint8)
    colors = DirectLabelColormap(color_dict=_COLORS)
    return Labels(pixels, name="Mending", colormap=colors, opacity=0.6)


class StrokeLayer:
    """Turns each stroke on a blank Labels layer into an edit of the outlines."""

    def __init__(self, session: Session, layer: Labels) -> None:
        assert session.table is not None
        self._session, self._image, self.layer = session, session.table.image, layer
        self._corner = np.zeros(2, int)
        self._drawing = False
        self._owner: int | None = None
        """The instance in which the stroke began."""
        self._saved: list[Outline] = []
        areas = session.table.stored["area"]
        layer.brush_size = max(2, round(np.sqrt(np.median(areas)) / 4)) if len(areas) else 6
        layer.selected_label = _PAINTED
        layer.undo, layer.redo = (
            partial(session.edits.revert, "undo"),
            partial(session.edits.revert, "redo"),
        )
        layer.mouse_drag_callbacks.insert(0, self._press)
        layer.mouse_move_callbacks.append(self._hover)
        layer.events.paint.connect(self._painted)
        layer.events.mode.connect(self._check_mode)
        session.table_changed.connect(self.wipe)
        session.tool_changed.connect(self.follow_tool)

    def follow_tool(self) -> None:
        self.layer.mode = _MODES.get(self._session.tool, "pan_zoom")

    def wipe(self) -> None:
        if self._session.edits.waiting:  # a stroke stays until the overlay can show it
            return
        saved, self._saved = self._saved, []
        for stroke in saved:
            pixels = self.layer.data[stroke.slices]
            pixels[pixels == _SAVED] = _BLANK
        if saved:
            self.layer.refresh()

    def close(self) -> None:
        with suppress(RuntimeError):  # the session went with the dock
            self._session.table_changed.disconnect(self.wipe)
            self._session.tool_changed.disconnect(self.follow_tool)
        self.layer.events.paint.disconnect(self._painted)

    def _check_mode(self) -> None:
        self._drawing = False
        tool = next((name for name, mode in _MODES.items() if mode == self.layer.mode), None)
        if tool:
            self._session.use_tool(tool)
        elif self.layer.mode != "pan_zoom":  # the bucket would flood a layer that is blank
            self.follow_tool()

    def _hover(self, layer: Labels, event: Any) -> None:
        if not self._drawing:
            self._centre_on(event.position)

    def _press(self, layer: Labels, event: Any) -> None:
        layer.selected_label = _PAINTED
        if not self._drawing or layer.mode != "polygon":
            self._drawing, self._owner = True, self._session.instance_at(event.position)
            self._centre_on(event.position)

    def _centre_on(self, position: Any) -> None:
        wanted = np.round(self._session.to_pixel(position)).astype(int) - _SIDE // 2
        wanted = wanted.clip(0, np.subtract(self._image.shape, self.layer.data.shape))
        at_edge = (wanted == 0) | (wanted + self.layer.data.shape == self._image.shape)
        if (np.abs(wanted - self._corner) > np.where(at_edge, 0, _SIDE // 8)).any():
            self.wipe()
            self._corner = wanted
            shift = np.identity(3)
            shift[:2, 2] = wanted
            self.layer.affine = self._session.matrix @ shift

    def _painted(self) -> None:
        # napari announces a polygon before it has written it.
        later(self._session, self._commit)

    def _commit(self) -> None:
        session, data = self._session, self.layer.data
        erasing, self._drawing = self.layer.mode == "erase", False
        stroke = Outline.of_mask(data == (_ERASED if erasing else _PAINTED))
        if stroke is None or session.project is None:
            return
        top, left = np.add(self._corner, stroke.box[:2]).tolist()
        placed = Outline(top, left, stroke.mask)
        work: Callable[[], object]
        if erasing:
            work = partial(session.project.erase, self._image, placed)
        else:
            work = partial(session.project.paint, self._image, placed, self._owner)
        data[stroke.slices][stroke.mask] = _SAVED
        self._saved.append(stroke)

        def failed(error: MrhcpError) -> None:
            self.wipe()
            session.fail(error)

        session.edits.save(work, lambda change: None if change else self.wipe(), failed=failed)
        if self._saved:
            self.layer.refresh()
