"""napari's brush, eraser and polygon, on a blank layer whose strokes go to the project."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.canvas import INK, Tool
from napari_mrhcp.workflow import painting

# The eraser writes 0, so untouched pixels are 1. A stroke is SAVED until the overlay shows it.
_ERASED, _BLANK, _PAINTED, _SAVED = range(4)
_COLORS = {_ERASED: "#ff3b30", _BLANK: "transparent", _SAVED: "#ffffff66", None: INK}
_SIDE = 4096
"""The layer covers no more of a large image than this, and follows the mouse."""
_USABLE = "paint", "erase", "polygon", "pan_zoom"


class Brush(Tool):
    """`mode` is the Labels layer's. napari's own controls can change it, and the brush's size."""

    def __init__(self, session: Session, name: str, hint: str, mode: str) -> None:
        super().__init__(session, name, hint)
        self._mode = mode

    def start(self, cleanup: ExitStack) -> None:
        slate = Slate(self.session)
        self.borrow(slate.layer, cleanup)
        slate.layer.mode = self._mode
        cleanup.callback(slate.close)


class Slate:
    def __init__(self, session: Session) -> None:
        assert session.sheet is not None
        self._session, self._image = session, session.sheet.image
        self._corner = np.zeros(2, int)
        self._start: Any = None
        """Where in the viewer the stroke began."""
        self._saved: list[Outline] = []
        self.layer = layer = Labels(
            np.full(np.minimum(self._image.shape, _SIDE), _BLANK, np.uint8),
            name="Mending",
            affine=session.matrix,
            colormap=DirectLabelColormap(color_dict=_COLORS),
            opacity=0.6,
        )
        areas = session.sheet.roster["area"]
        layer.brush_size = max(2, round(np.sqrt(np.median(areas)) / 4)) if len(areas) else 6
        layer.selected_label = _PAINTED
        layer.undo, layer.redo = session.undo, session.redo
        layer.mouse_drag_callbacks.insert(0, self._press)
        layer.mouse_move_callbacks.append(self._hover)
        layer.events.paint.connect(self._commit)
        layer.events.mode.connect(self._check_mode)
        session.sheet_changed.connect(self.wipe)

    def wipe(self) -> None:
        saved, self._saved = self._saved, []
        for stroke in saved:
            pixels = self.layer.data[stroke.slices]
            pixels[pixels == _SAVED] = _BLANK
        if saved:
            self.layer.refresh()

    def close(self) -> None:
        with suppress(RuntimeError):  # the session went with the dock
            self._session.sheet_changed.disconnect(self.wipe)
        self.layer.events.paint.disconnect(self._commit)

    def _check_mode(self) -> None:
        self._start = None
        if self.layer.mode not in _USABLE:  # the bucket would flood a layer that is blank
            self.layer.mode = "paint"

    def _hover(self, layer: Labels, event: Any) -> None:
        if self._start is None:
            self._centre_on(event.position)

    def _press(self, layer: Labels, event: Any) -> None:
        layer.selected_label = _PAINTED
        if self._start is None or layer.mode != "polygon":
            self._start = event.position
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

    def _commit(self) -> None:
        session, data, start = self._session, self.layer.data, self._start
        erasing, self._start = self.layer.mode == "erase", None
        stroke = Outline.of_mask(data == (_ERASED if erasing else _PAINTED))
        if stroke is None or session.project is None:
            return
        top, left = np.add(self._corner, stroke.box[:2]).tolist()
        placed, change = Outline(top, left, stroke.mask), None
        with session.reporting():
            if erasing:
                change = painting.erase(session.project, self._image, placed)
            else:
                owner = None if start is None else session.instance_at(start)
                change = painting.paint(session.project, self._image, placed, owner)
        data[stroke.slices][stroke.mask] = _SAVED
        self._saved.append(stroke)
        if change:
            self.layer.refresh()
            session.apply(change)
        else:
            self.wipe()
