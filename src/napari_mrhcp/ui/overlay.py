"""The layer that outlines the instances.

It is a multiscale picture whose levels are painted only where napari looks. So lines keep their
width at any zoom, and the cost of a decision depends on the canvas, not on the image.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from napari.layers import Image as ImageLayer
from numpy.typing import NDArray
from PIL import Image as Picture
from PIL import ImageDraw
from qtpy.QtCore import QObject, Signal

from napari_mrhcp.core.instance import Box
from napari_mrhcp.display import BAND, MODES, Coloring, LegendSection, draw_regions
from napari_mrhcp.ui.image_layers import Lazy
from napari_mrhcp.ui.layers import HELPER, MARK, Slice, mark
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.slices import OtherSlices
from napari_mrhcp.ui.widgets import soon

_FINEST = 6
"""The finest level has this many drawn pixels across each of the image's."""
_TO_IMAGE = (
    np.array([[1, 0, (1 - _FINEST) / 2], [0, 1, (1 - _FINEST) / 2], [0, 0, _FINEST]]) / _FINEST
)
_LEVEL_RATIO = 1.3
_ADDING = "adding the overlay"
_THUMBNAIL = 48
_REPAINT_MS = 25
_OPTIONS = {
    "name": "Objects",
    "rgb": True,
    "multiscale": True,
    "contrast_limits": (0, 255),
    "interpolation2d": "linear",
    "blending": "translucent_no_depth",
    "cache": False,
}
_BRACKET_GAP, _BRACKET_ARM = 7, 14


class Overlay(QObject):
    """Keeps the Objects layer in step with the table and the selection."""

    colored = Signal()
    """`coloring` is new, or some of its rows are."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.layer: ImageLayer | None = None
        self.coloring: Coloring | None = None
        self.mode = MODES[0]
        self.hidden: set[tuple[LegendSection, str]] = set()
        self._peeking = False
        # After a decision the camera mostly moves, and napari then asks for fresh pixels anyway.
        self.repaint = soon(self, self._refresh, _REPAINT_MS)
        session.table_changed.connect(self.recolor)
        session.rows_changed.connect(self._patch)
        session.selection_changed.connect(self.repaint.start)
        session.moved.connect(self._place)
        self._other_slices = OtherSlices(session)
        self._other_slices.changed.connect(self.repaint.start)

    def recolor(self) -> None:
        """Draw the table anew, under `mode` and `hidden`. This brings back a deleted layer."""
        session, layers = self._session, self._session.viewer.layers
        table = session.table
        self.coloring = None if table is None else Coloring(table, self.mode, self.hidden)
        if self.layer in layers and not session.slice:
            layers.remove(self.layer)
        if self.layer not in layers:
            self.layer = None
        regions = session.image and session.image.regions.digest
        if session.slice and self.layer is not None:
            self._cover(session.slice)
        elif self.coloring or regions:
            # napari takes long to add a layer, and may just have added the image's.
            session.jobs.start(_ADDING, lambda _: None, lambda _: self._add())
        self.colored.emit()

    def restore(self) -> None:
        if self.coloring and self.layer not in self._session.viewer.layers:
            self.layer = None
            self._add()

    def peek(self, under: bool) -> None:
        if self.layer is not None and under != self._peeking:
            self._peeking, self.layer.visible = under, not under

    def _add(self) -> None:
        if self._session.slice and self._session.alive:
            self._cover(self._session.slice)

    def _cover(self, shown: Slice) -> None:
        """One layer serves every image: napari is slow to add and remove them."""
        session, layers = self._session, self._session.viewer.layers
        shapes = [np.array(shown.shape) * _FINEST]
        while len(shapes) < 2 or shapes[-1].max() > _THUMBNAIL:
            shapes.append(np.maximum(shapes[-1] // _LEVEL_RATIO, 1).astype(int))
        levels = [Lazy((*shape.tolist(), 4), partial(self._draw, shape)) for shape in shapes]
        if self.layer is None:
            self.layer = ImageLayer(levels, metadata={HELPER: True}, **_OPTIONS)
        elif self.layer.data[0].shape != levels[0].shape:
            self.layer.data = levels
        self.layer.metadata[MARK] = (
            session.project and session.image and mark(session.project, session.image)
        )
        self.layer.units = shown.layer.units[-2:]
        self._place()
        if self.layer not in layers:
            active = layers.selection.active
            layers.append(self.layer)
            layers.selection.active = active
        elif layers.index(self.layer) < layers.index(shown.layer):
            layers.move(layers.index(self.layer), len(layers))
        self._refresh()

    def _place(self) -> None:
        if self.layer is not None and self._session.slice:
            self.layer.affine = self._session.matrix @ _TO_IMAGE

    def _patch(self, rows: Sequence[int]) -> None:
        if self.coloring:
            self.coloring.update(np.array(rows))
            self.repaint.start()
            self.colored.emit()

    def _refresh(self) -> None:
        if self.layer is not None:
            self.layer.refresh(extent=False, thumbnail=False)

    def _draw(self, shape: NDArray, box: Box) -> NDArray[np.uint8]:
        """Part of the level of this shape."""
        self.repaint.stop()
        top, left, bottom, right = box
        session, footprints = self._session, self._session.footprints
        if self.coloring is None or footprints is None or session.table is None:
            return np.zeros((bottom - top, right - left, 4), np.uint8)
        scale = shape / footprints.size
        spans = (top - BAND, bottom + BAND), (left - BAND, right + BAND)
        rows, columns = ((np.arange(*s) + 0.5) // z for s, z in zip(spans, scale, strict=True))
        height, width = footprints.size
        owners = footprints.sample(
            rows.clip(0, height - 1).astype(int), columns.clip(0, width - 1).astype(int)
        )
        owners[(rows < 0) | (rows >= height)] = owners[:, (columns < 0) | (columns >= width)] = 0
        pixels = self.coloring.paint(owners, top, left, footprints.usual_width * scale[0])
        self._other_slices.paint(pixels, rows, columns)
        picture = Picture.fromarray(pixels)
        marks = []
        for row in session.table.rows(session.selection):
            marks += _brackets(footprints.boxes[:, row].reshape(2, 2) * scale)
        pen = ImageDraw.Draw(picture)
        draw_regions(pen, session.table.image.regions, box, scale)
        for color, thickness in ("black", 6), ("white", 2):  # which shows on any image
            for line in marks:
                pen.line((line - (top, left))[:, ::-1].ravel().tolist(), color, thickness)
        return np.asarray(picture)


def _brackets(box: NDArray) -> list[NDArray]:
    """An angle at each corner of ((top, left), (bottom, right))."""
    angle = np.array([(1, 0), (0, 0), (0, 1)]) * _BRACKET_ARM - _BRACKET_GAP
    return [
        (box[down, 0], box[across, 1]) + angle * (1 - 2 * down, 1 - 2 * across)
        for down, across in np.ndindex(2, 2)
    ]
