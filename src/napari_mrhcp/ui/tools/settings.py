"""What a project knows of an image beside its pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QSpinBox, QWidget

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.canvas import ClickTool, ShapeTool
from napari_mrhcp.ui.tools.forms import Dropdown, Window, caption, form
from napari_mrhcp.ui.widgets import Button, row, text

_UNITS = {"µm": 1, "nm": 1e-3, "mm": 1e3}
_COPIED = {"Data bar": "bar_rows", "Pixel size": "pixel_size_um", "Channels": "channels"}
_CHANNELS_IN_A_ROW = 5


class ImageSettings(Window):
    """Each field is saved when it is left, as one undoable step."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Image settings", 350, 320)
        self._bar_pixels = 0.0
        self.pixel_size = QLineEdit(placeholderText="unknown")
        self.subject = QLineEdit(toolTip="Images of one subject are never split across folds.")
        self.condition = QLineEdit(toolTip="Counts can be compared by condition.")
        self._fields = {
            "pixel_size_um": self.pixel_size,
            "subject": self.subject,
            "condition": self.condition,
        }
        for field in self._fields.values():
            field.editingFinished.connect(self._save_typed)
        self.bar_rows = QSpinBox(suffix=" rows", specialValueText="none", keyboardTracking=False)
        self.bar_rows.setToolTip("A strip at the bottom, with text or a scale bar, to leave out.")
        self.bar_rows.valueChanged.connect(lambda rows: self._set(bar_rows=rows))
        self.channels: list[QCheckBox] = []
        self._channel_grid = QGridLayout()

        self.bar_length = QLineEdit(placeholderText="its length")
        self.bar_length.returnPressed.connect(self._calibrate)
        self.unit = Dropdown(_UNITS)
        self.unit.setMinimumContentsLength(2)
        self._measured = QWidget()
        self._measured.setLayout(row(self.bar_length, self.unit, Button("Set", self._calibrate)))
        ruler = "Drag from one end of the scale bar to the other."
        edge = "Click the top edge of the strip at the bottom that is to be left out."
        self._form = form(
            (
                "Pixel size",
                row(
                    self.pixel_size,
                    caption("µm"),
                    ShapeTool(session, "Measure", ruler, "add_line", self._measure),
                ),
            ),
            ("Scale bar", self._measured),
            ("Data bar", row(self.bar_rows, ClickTool(session, "Point to it", edge, self._cut_at))),
            ("Channels", self._channel_grid),
            ("Subject", self.subject),
            ("Condition", self.condition),
        )
        self.copied = Dropdown(_COPIED)
        purpose = "Give this setting to every image of the same width and height."
        self._share = Button("Copy to images of this size", self._copy, purpose)
        self._title = text(role="title")
        self.fill(self._title, self._form, row(self.copied, self._share), self.message, None)
        self._shown: Any = ()
        session.table_changed.connect(self._refresh)
        self._refresh()

    def _set(self, **values: Any) -> None:
        session, image = self.session, self.session.image
        if session.project and image and any(getattr(image, k) != v for k, v in values.items()):
            with session.reporting():
                session.apply(session.project.update_images([image], **values))
                return
        self._fill()

    def _save_typed(self) -> None:
        typed: dict[str, Any] = {
            name: field.text().strip() or None
            for name, field in self._fields.items()
            if field.isModified()
        }
        for field in self._fields.values():
            field.setModified(False)
        with self.session.reporting():
            if typed.get("pixel_size_um"):
                typed["pixel_size_um"] = _number(typed["pixel_size_um"])
            if typed:
                self._set(**typed)

    def _measure(self, ends: NDArray) -> None:
        self._bar_pixels = float(np.hypot(*(ends[-1] - ends[0])))
        if self._bar_pixels < 2:
            raise MrhcpError("That line is too short. Drag along the whole scale bar.")
        self._form.setRowVisible(self._measured, True)
        self.activateWindow()
        self.bar_length.setFocus()
        self.session.say(f"The bar is {self._bar_pixels:.0f} pixels long. Type its real length.")

    def _calibrate(self) -> None:
        with self.session.reporting():
            size = _number(self.bar_length.text()) * self.unit.value / self._bar_pixels
            self._form.setRowVisible(self._measured, False)
            self.session.say(f"A pixel is {size:.4g} µm wide.")
            self._set(pixel_size_um=size)

    def _cut_at(self, position: Any) -> None:
        assert self.session.image
        top = round(self.session.to_pixel(position)[0])
        self.session.use_tool("")
        self._set(bar_rows=self.session.image.height - top)

    def _choose_channels(self) -> None:
        chosen = [number for number, box in enumerate(self.channels) if box.isChecked()]
        self._set(channels=None if len(chosen) == len(self.channels) else chosen)

    def _copy(self) -> None:
        session, image, name = self.session, self.session.image, self.copied.value
        assert image
        alike = [other for other in self.project.images() if other.shape == image.shape]
        session.run(
            "Setting the images",
            lambda progress: self.project.update_images(alike, **{name: getattr(image, name)}),
            lambda change: session.say(f"Set {counted(len(alike), 'image')}."),
        )

    def _refresh(self) -> None:
        image = self.session.image
        # Not on every new table, which would wipe what is being typed.
        if self._shown != (shown := image and image._replace(revision=0)):
            self._shown = shown
            self._form.setRowVisible(self._measured, False)
            self._fill()

    def _fill(self) -> None:
        image, plane = self.session.image, self.session.plane
        self._title.setText(image.name if image else "No image of the project is on screen")
        for field in (*self._fields.values(), self.bar_rows):
            field.setEnabled(image is not None)
        self._share.block("" if image else "This image is not in the project yet.")
        for name, field in self._fields.items():
            value = image and getattr(image, name)
            field.setText(f"{value:.6g}" if isinstance(value, float) else value or "")
        self.bar_rows.blockSignals(True)
        self.bar_rows.setMaximum(image.height - 1 if image else 0)
        self.bar_rows.setValue(image.bar_rows if image else 0)
        self.bar_rows.blockSignals(False)

        depth = (*plane.data.shape, 1)[2] if image and plane else 1
        while len(self.channels) > depth:
            self.channels.pop().deleteLater()
        for number in range(len(self.channels), depth):
            self.channels.append(QCheckBox(str(number + 1), clicked=self._choose_channels))
            self._channel_grid.addWidget(self.channels[-1], *divmod(number, _CHANNELS_IN_A_ROW))
        for number, box in enumerate(self.channels):
            box.setChecked(not (image and image.channels) or number in image.channels)
        self._form.setRowVisible(self._channel_grid, depth > 1)


def _number(typed: str) -> float:
    try:
        return float(typed.replace(",", "."))
    except ValueError:
        raise MrhcpError(f"{typed!r} is not a number.") from None
