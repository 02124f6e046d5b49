"""Tools that borrow the canvas's mouse from review for as long as their button is down."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes
from numpy.typing import NDArray
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

from napari_mrhcp.ui.layers import HELPER
from napari_mrhcp.ui.pointer import is_click
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import main_window
from napari_mrhcp.ui.widgets import Button, later, row

INK = "#ffe100"


class Tool(QWidget):
    """Buttons, one for each of its `hints`, that take the canvas's mouse until Esc is pressed."""

    def __init__(self, session: Session, hints: dict[str, str]) -> None:
        super().__init__()
        self.session, self._hints = session, hints
        self._buttons = {n: Button(n, partial(self.toggle, n), hint) for n, hint in hints.items()}
        self._working_on: tuple[int, bytes] | None = None
        self._cleanup = ExitStack()
        for button in self._buttons.values():
            button.setCheckable(True)
        self.setLayout(row(*self._buttons.values()))
        session.at_exit.callback(self._cleanup.close)
        for signal in (session.tool_changed, session.table_changed, session.moved):
            signal.connect(self._follow)
        self._follow()

    def start(self, cleanup: ExitStack) -> None:
        """Take the mouse on the image on screen, and put on `cleanup` whatever gives it back."""
        raise NotImplementedError

    def put_down(self) -> None:
        if self.session.tool in self._hints:
            self.session.use_tool("")
            self.session.say("")

    def borrow(
        self, make: Callable[[], Layer], ready: Callable[[Layer], object], cleanup: ExitStack
    ) -> None:
        """Draw on a layer of our own. Deleting it, or choosing another, puts the tool down.

        It is made in a job, since napari compiles code for the first of each kind.
        """

        def done(layer: Layer) -> None:
            self._add(layer, cleanup)
            ready(layer)

        jobs, key = self.session.jobs, f"layer {id(self)}"
        jobs.start(key, lambda _: make(), done)
        cleanup.callback(jobs.drop, key)

    def _add(self, layer: Layer, cleanup: ExitStack) -> None:
        assert self.session.slice
        layers = self.session.viewer.layers
        before = layers.selection.active

        def check() -> None:
            if layer not in layers or layers.selection.active is not layer:
                self.put_down()

        def check_soon() -> None:
            timer.start()  # napari is in the middle of changing its list

        def remove() -> None:
            timer.stop()
            layers.selection.events.changed.disconnect(check_soon)
            if layer in layers:
                layers.remove(layer)
                if before in layers:
                    layers.selection.active = before

        timer = QTimer(singleShot=True, interval=0, timeout=check)
        layer.metadata[HELPER] = True
        layer.affine = self.session.matrix
        layer.units = self.session.slice.layer.units[-2:]
        layers.append(layer)
        layers.selection.events.changed.connect(check_soon)
        cleanup.callback(remove)

    def toggle(self, name: str) -> None:
        """Take up the tool of this name, or put it down."""
        session = self.session
        if session.tool == name:
            self.put_down()
            return
        if session.tool not in self._hints:
            session.use_tool("")  # so that the last tool has left before this one starts
        add_to_project(session)
        session.use_tool(name)
        session.say(f"{self._hints[name]} Esc ends it.")

    def _follow(self) -> None:
        session = self.session
        for name, button in self._buttons.items():
            button.block("" if session.slice else "Open an image first.")
            button.setChecked(session.tool == name)
        image = session.image if session.tool in self._hints and session.slice else None
        wanted = (image.id, session.matrix.tobytes()) if image else None
        if wanted != self._working_on:
            self._working_on = wanted
            self._cleanup.close()
            if wanted:
                self._take_keys()
                self.start(self._cleanup)

    def _take_keys(self) -> None:
        for keys, action in (
            (Qt.Key.Key_Escape, self.put_down),
            (QKeySequence.StandardKey.Undo, partial(self.session.edits.revert, "undo")),
            (QKeySequence.StandardKey.Redo, partial(self.session.edits.revert, "redo")),
        ):
            self._cleanup.callback(_retire, QShortcut(keys, main_window(self.session), action))


class ClickTool(Tool):
    """Hands over each click's position in the viewer. Dragging still pans."""

    def __init__(
        self, session: Session, name: str, hint: str, clicked: Callable[[Any], object]
    ) -> None:
        super().__init__(session, {name: hint})
        self._clicked = clicked

    def start(self, cleanup: ExitStack) -> None:
        callbacks = self.session.viewer.mouse_drag_callbacks
        callbacks.append(self._press)
        cleanup.callback(callbacks.remove, self._press)

    def _press(self, viewer: Any, event: Any) -> Iterator[None]:
        position, left = event.position, event.button == 1
        if (yield from is_click(event)) and left:
            with self.session.reporting():
                self._clicked(position)


class ShapeTool(Tool):
    """Hands over the (row, column) corners of one shape, drawn in a mode of napari's Shapes."""

    def __init__(
        self, session: Session, name: str, hint: str, mode: str, drawn: Callable[[NDArray], object]
    ) -> None:
        super().__init__(session, {name: hint})
        self._mode, self._drawn = mode, drawn

    def start(self, cleanup: ExitStack) -> None:
        self.borrow(partial(_empty_shapes, self.session.tool), self._listen, cleanup)

    def _listen(self, layer: Shapes) -> None:
        layer.mode = self._mode

        def finish(corners: NDArray) -> None:
            self.put_down()
            with self.session.reporting():
                self._drawn(corners)

        def changed(event: Any) -> None:
            if event.action == "added" and layer.data:
                # Later, since napari goes on using the layer after this event.
                corners = np.array(layer.data[-1])
                later(self, lambda: finish(corners))

        layer.events.data.connect(changed)


def add_to_project(session: Session) -> None:
    """Store the plane on screen, if it is new."""
    if session.slice and session.image is None:
        session.run_on_image("Adding the image", lambda image, progress: None)


def _empty_shapes(name: str) -> Shapes:
    corners = np.array([(0, 0), (0, 9), (5, 3), (9, 0)], float)
    trial = Shapes([corners, corners[:2], corners], shape_type=["polygon", "line", "path"])
    trial.selected_data = {0}  # so that napari compiles what drawing needs
    layer = Shapes(name=name, ndim=2)
    layer.current_edge_color, layer.current_face_color = INK, "transparent"
    return layer


def _retire(shortcut: QShortcut) -> None:
    with suppress(RuntimeError):  # it went with napari's window
        shortcut.setEnabled(False)
        shortcut.deleteLater()
