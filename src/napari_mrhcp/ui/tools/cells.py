"""Outlining an image's cells or other regions, and the parts of them to leave out."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPoint, QRect
from qtpy.QtWidgets import QCheckBox, QInputDialog, QRubberBand, QWidget

from napari_mrhcp import MrhcpError, RegionSet
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import CELL_TOOLS, DRAW_CELL, OUTLINE_CELLS
from napari_mrhcp.ui.tools.canvas import ClickTool, ShapeTool, Tool
from napari_mrhcp.ui.widgets import Button, column, row, text, tip

_JOB, _READING = "outline a region", "read for regions"
_LEAST_BOX = 8
"""A shorter drag, in screen pixels, is a click."""
_HINT = (
    "Drag a box around a cell, then click each part of it to leave out. "
    "Shift-click adds to the last outline, and right-click takes away."
)
_OUTLINED = "Shift-click adds to this outline, and right-click takes away. Ctrl+Z undoes."
_NOTHING_TO_CORRECT = "There is no new outline to correct. Drag a box around the cell again."
Pixel = tuple[float, float]


@dataclass
class _Prompt:
    """What SAM was told about one outline."""

    box: list[float] | None
    inside: list[Pixel] = field(default_factory=list)
    outside: list[Pixel] = field(default_factory=list)
    excluded: bool = False
    instead_of: int | None = None


class CellOutliner(Tool):
    """A box is a cell, a click in a cell is a part to leave out, and other clicks correct."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, {OUTLINE_CELLS: _HINT})
        self._gestures: list[tuple[Pixel, Pixel | None, str]] = []
        self._last: _Prompt | None = None
        self._regions_then: object = None

    def start(self, cleanup: ExitStack) -> None:
        session, viewer = self.session, self.session.viewer
        project, image = session.project, session.image
        assert project and image
        self._gestures, self._last = [], None
        viewer.mouse_drag_callbacks.append(self._press)
        cleanup.callback(viewer.mouse_drag_callbacks.remove, self._press)
        cleanup.callback(setattr, viewer.scene.camera, "mouse_pan", True)
        viewer.scene.camera.mouse_pan = False
        session.jobs.start(
            _READING, lambda progress: project.prepare_regions(image, progress=progress)
        )

    def _press(self, viewer: Any, event: Any) -> Iterator[None]:
        viewer.scene.camera.mouse_pan = False  # napari turns it on whenever a layer is chosen
        first, origin = self.session.to_pixel(event.position), np.array(event.pos)
        kind = "remove" if event.button == 2 else "add" if "Shift" in event.modifiers else "new"
        band = QRubberBand(QRubberBand.Shape.Rectangle, viewer.window._qt_viewer.canvas.native)
        yield
        while event.type == "mouse_move":
            corners = (QPoint(*map(int, place)) for place in (origin, event.pos))
            band.setGeometry(QRect(*corners).normalized())
            band.show()
            yield
        band.hide()
        band.deleteLater()
        dragged = np.abs(event.pos - origin).min() >= _LEAST_BOX
        self._gestures.append(
            (first, self.session.to_pixel(event.position) if dragged else None, kind)
        )
        self._next()

    def _next(self) -> None:
        """Gestures wait their turn, since each builds on what the last one outlined."""
        session = self.session
        project, image = session.project, session.image
        if not (project and image and self._gestures) or session.jobs.running(_JOB):
            return
        first, second, kind = self._gestures.pop(0)
        last, regions_then = self._last, self._regions_then

        def work(progress: Progress) -> tuple[_Prompt, RegionSet] | None:
            regions = project.image(image).regions
            if second:
                prompt = _Prompt([*np.minimum(first, second), *np.maximum(first, second)])
            elif kind == "new":
                prompt = _Prompt(None, [first], excluded=regions.around(first) is not None)
            elif last and regions == regions_then:
                prompt = last
                (prompt.inside if kind == "add" else prompt.outside).append(first)
            else:
                return None
            prompt.instead_of = project.outline_region(image, progress=progress, **vars(prompt))
            return prompt, project.image(image).regions

        def done(outlined: tuple[_Prompt, RegionSet] | None) -> None:
            if outlined:
                self._last, self._regions_then = outlined
                session.update(keep_rules=True)
            session.say(_OUTLINED if outlined else _NOTHING_TO_CORRECT)
            self._next()

        def failed(error: MrhcpError) -> None:
            self._gestures.clear()
            session.fail(error)

        session.jobs.start(_JOB, work, done, title="Outlining", failed=failed, after_writes=True)


class CellsPanel(QWidget):
    """The tools for regions, and the tick that says that an image's outlines are complete."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._outliner = CellOutliner(session)
        self._draw = ShapeTool(session, DRAW_CELL, CELL_TOOLS[DRAW_CELL], "add_polygon", self._add)
        hint = "Click corners around a part to leave out, and double-click the last."
        leave_out = partial(self._add, excluded=True)
        hole = ShapeTool(session, "Draw a part to leave out", hint, "add_polygon", leave_out)
        clicks = (
            ("Rename", "Click a cell to rename it.", self._rename),
            ("Remove", "Click a cell, or a part that is left out, to remove it.", self._remove),
        )
        self._lift = Button("Whole image", self._remove, "Remove all of this image's regions.")
        self._complete = QCheckBox()
        self._complete.setToolTip(tip("A detector learns only from where no object is missed."))
        self._complete.clicked.connect(self._set_complete)
        self._has_sam = find_spec("transformers") is not None
        self._outliner.setVisible(self._has_sam)
        self.setLayout(
            column(
                text("Cells and other regions", "title"),
                row(self._outliner, self._draw, hole),
                row(*(ClickTool(session, *click) for click in clicks), self._lift),
                self._complete,
            )
        )
        session.table_changed.connect(self._refresh)
        self._refresh()

    def begin(self) -> None:
        """Take up SAM's tool, or the polygon where SAM is not installed."""
        tool, name = (self._outliner, OUTLINE_CELLS) if self._has_sam else (self._draw, DRAW_CELL)
        if self._session.tool != name:
            tool.toggle(name)

    def _add(self, corners: NDArray, excluded: bool = False) -> None:
        session = self._session
        assert session.project and session.image
        advice = "Finding, review and counts keep to the regions. Tools has more for them."
        work = partial(session.project.add_regions, session.image, [corners], excluded=excluded)
        session.edits.save(work, lambda _: session.say(advice))

    def _remove(self, position: Any = None) -> None:
        session = self._session
        assert session.project and session.image
        at = None if position is None else session.to_pixel(position)
        session.edits.save(partial(session.project.remove_regions, session.image, at=at))

    def _rename(self, position: Any) -> None:
        session, image = self._session, self._session.image
        assert session.project and image
        [index] = image.regions.locate([session.to_pixel(position)])
        if index < 0:
            raise MrhcpError("There is no region there.")
        old = image.regions[index].name
        new, accepted = QInputDialog.getText(self, "Rename", "The region's name", text=old)
        if accepted:
            session.edits.save(partial(session.project.rename_region, image, old, new))

    def _set_complete(self, ticked: bool) -> None:
        session = self._session
        if session.project and session.image:
            work = partial(session.project.update_images, [session.image], complete=ticked)
            session.edits.save(work)

    def _refresh(self) -> None:
        image = self._session.image
        limited = bool(image and image.regions.digest)
        self._lift.block("" if limited else "No region limits the work on this image.")
        where = "these regions" if limited else "this image"
        self._complete.setText(f"Every object in {where} is outlined")
        self._complete.setEnabled(image is not None)
        self._complete.setChecked(bool(image and image.complete))
