"""Tools that borrow the canvas's mouse from review for as long as their button is down."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes
from numpy.typing import NDArray
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut

from napari_mrhcp.ui.layers import HELPER
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import main_window
from napari_mrhcp.ui.widgets import Button

INK = "#ffe100"
_SLACK = 4
"""A mouse that moves no more screen pixels than this has clicked, not dragged."""


class Tool(Button):
    """Esc puts it down. It starts anew on each image, and leaves nothing in the viewer."""

    def __init__(self, session: Session, name: str, hint: str) -> None:
        super().__init__(name, self._toggle, hint)
        self.session, self.name, self.hint = session, name, hint
        self._working_on: tuple[int, bytes] | None = None
        self._cleanup = ExitStack()
        self.setCheckable(True)
        session.at_exit.callback(self._cleanup.close)
        session.tool_changed.connect(self._follow)
        session.sheet_changed.connect(self._follow)
        session.moved.connect(self._follow)
        self._follow()

    def start(self, cleanup: ExitStack) -> None:
        """Take the mouse, and put on `cleanup` whatever gives it back."""
        raise NotImplementedError

    def put_down(self) -> None:
        if self.session.tool == self.name:
            self.session.use_tool("")

    def borrow(self, layer: Layer, cleanup: ExitStack) -> None:
        """Draw on a layer of our own. Deleting it, or choosing another, puts the tool down."""
        layers = self.session.viewer.layers
        before = layers.selection.active

        def leave() -> None:
            if self._working_on and layer in layers and layers.selection.active is layer:
                return
            self.put_down()

        def remove() -> None:
            timer.stop()
            layers.selection.events.changed.disconnect(check)
            if layer in layers:
                layers.remove(layer)
                if before in layers:
                    layers.selection.active = before

        def check() -> None:
            timer.start()  # napari is in the middle of changing its list

        timer = QTimer(singleShot=True, interval=0)
        timer.timeout.connect(leave)
        assert self.session.slice
        layer.metadata[HELPER] = True
        layer.units = self.session.slice.layer.units[-2:]
        layers.append(layer)
        layers.selection.events.changed.connect(check)
        cleanup.callback(remove)

    def _toggle(self) -> None:
        session = self.session
        if session.tool == self.name:
            session.use_tool("")
            return
        if session.image is None:
            session.run_on_image("Adding the image", lambda image, progress: None)
        session.use_tool(self.name)

    def _follow(self) -> None:
        session = self.session
        self.block("" if session.project and session.slice else "Open an image first.")
        self.setChecked(session.tool == self.name)
        ready = self.isChecked() and session.image and session.slice
        wanted = (session.image.id, session.matrix.tobytes()) if ready else None
        if wanted == self._working_on:
            return
        self._working_on = wanted
        self._cleanup.close()
        if wanted:
            self._take_keys()
            self.start(self._cleanup)
            session.say(f"{self.hint} Esc ends it.")

    def _take_keys(self) -> None:
        for keys, action in (
            (Qt.Key.Key_Escape, self.put_down),
            (QKeySequence.StandardKey.Undo, self.session.undo),
            (QKeySequence.StandardKey.Redo, self.session.redo),
        ):
            shortcut = QShortcut(keys, main_window(self.session), action)
            self._cleanup.callback(_retire, shortcut)


class ClickTool(Tool):
    """Hands over each click's position in the viewer. Dragging still pans."""

    def __init__(
        self, session: Session, name: str, hint: str, clicked: Callable[[Any], object]
    ) -> None:
        super().__init__(session, name, hint)
        self._clicked = clicked

    def start(self, cleanup: ExitStack) -> None:
        callbacks = self.session.viewer.mouse_drag_callbacks
        callbacks.append(self._press)
        cleanup.callback(callbacks.remove, self._press)

    def _press(self, viewer: Any, event: Any) -> Iterator[None]:
        position, pressed_at, left = event.position, np.array(event.pos), event.button == 1
        yield
        while event.type == "mouse_move":
            left = left and np.abs(event.pos - pressed_at).max() <= _SLACK
            yield
        if left:
            with self.session.reporting():
                self._clicked(position)


class ShapeTool(Tool):
    """Hands over the (row, column) corners of one shape, drawn in a mode of napari's Shapes."""

    def __init__(
        self, session: Session, name: str, hint: str, mode: str, drawn: Callable[[NDArray], object]
    ) -> None:
        super().__init__(session, name, hint)
        self._mode, self._drawn = mode, drawn

    def start(self, cleanup: ExitStack) -> None:
        layer = Shapes(name=self.name, ndim=2, affine=self.session.matrix)
        layer.current_edge_color, layer.current_face_color = INK, "transparent"
        self.borrow(layer, cleanup)
        layer.mode = self._mode

        def finish(corners: NDArray) -> None:
            self.put_down()
            with self.session.reporting():
                self._drawn(corners)

        def changed(event: Any) -> None:
            if event.action == "added" and layer.data:
                # Later, since napari goes on using the layer after this event.
                corners = np.array(layer.data[-1])
                QTimer.singleShot(0, self, lambda: finish(corners))

        layer.events.data.connect(changed)


def _retire(shortcut: QShortcut) -> None:
    with suppress(RuntimeError):  # it went with napari's window
        shortcut.setEnabled(False)
        shortcut.deleteLater()
