"""What a project knows of an image beside its pixels."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import Container, SpinBox
from numpy.typing import NDArray
from qtpy.QtWidgets import QCheckBox, QGridLayout

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.parameters import beside, choice, form, line
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.canvas import ClickTool, ShapeTool
from napari_mrhcp.ui.tools.forms import Window
from napari_mrhcp.ui.widgets import Button, row, text

_UNITS = {"µm": 1, "nm": 1e-3, "mm": 1e3}
_COPIED = {"Data bar": "bar_rows", "Pixel size": "pixel_size_um", "Channels": "channels"}
_TYPED = "pixel_size_um", "subject", "condition"
_CHANNELS_IN_A_ROW = 5
_DATA_BAR = "A strip at the bottom, with text or a scale bar, to leave out."


class ImageSettings(Window):
    """An image's settings. Each field is saved when it is left, as one undoable step."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Image settings", 350, 320)
        self._bar_pixels = 0.0
        self.scale_bar = form(
            "horizontal", "Scale bar", length=line("", "its length"), unit=choice("", _UNITS)
        )
        self.form = fields = form(
            pixel_size_um=line("Pixel size (µm)", "unknown"),
            scale_bar=self.scale_bar,
            bar_rows=SpinBox(label="Data bar (rows)", step=1, tooltip=_DATA_BAR),
            channels=Container(label="Channels"),
            subject=line("Subject", tooltip="Images of one subject are never split across folds."),
            condition=line("Condition", tooltip="Counts can be compared by condition."),
        )
        for name in _TYPED:
            fields[name].native.editingFinished.connect(self._save_typed)
        fields.bar_rows.native.setKeyboardTracking(False)
        fields.bar_rows.changed.connect(lambda rows: self._set(bar_rows=rows))
        self.channels: list[QCheckBox] = []
        self._channel_grid = QGridLayout()
        fields.channels.margins = (0, 0, 0, 0)
        fields.channels.native.layout().addLayout(self._channel_grid)
        self.scale_bar.labels = False
        self.scale_bar.length.native.returnPressed.connect(self._calibrate)

        ruler = "Drag from one end of the scale bar to the other."
        edge = "Click the top edge of the strip at the bottom that is to be left out."
        beside(
            fields.pixel_size_um, ShapeTool(session, "Measure", ruler, "add_line", self._measure)
        )
        beside(self.scale_bar, Button("Set", self._calibrate))
        beside(fields.bar_rows, ClickTool(session, "Point to it", edge, self._cut_at))
        self.copied = choice("", _COPIED)
        purpose = "Give this setting to the images of the same width and height that lack it."
        self._share = Button("Copy to images of this size", self._copy, purpose)
        self._replace = Button("Replace theirs too", lambda: self._copy(replace=True))
        self.copied.changed.connect(lambda: self._replace.hide())
        self._title = text(role="title")
        copying = row(self.copied.native, self._share)
        self.fill(self._title, fields.native, copying, self.message, self._replace, None)
        self._shown: Any = ()
        session.table_changed.connect(self._refresh)
        self._refresh()

    def _set(self, **values: Any) -> None:
        session, image = self.session, self.session.image
        if session.project and image and any(getattr(image, k) != v for k, v in values.items()):
            work = partial(session.project.update_images, [image], **values)
            session.edits.save(work, failed=self._refuse)
        else:
            self._fill()

    def _refuse(self, error: MrhcpError) -> None:
        self.session.fail(error)
        self._fill()

    def _save_typed(self) -> None:
        edited = [name for name in _TYPED if self.form[name].native.isModified()]
        typed: dict[str, Any] = {name: self.form[name].value.strip() or None for name in edited}
        for name in edited:
            self.form[name].native.setModified(False)
        with self.session.reporting():
            if typed.get("pixel_size_um"):
                typed["pixel_size_um"] = number(typed["pixel_size_um"])
            if typed:
                self._set(**typed)

    def _measure(self, ends: NDArray) -> None:
        self._bar_pixels = float(np.hypot(*(ends[-1] - ends[0])))
        if self._bar_pixels < 2:
            raise MrhcpError("That line is too short. Drag along the whole scale bar.")
        self.scale_bar.visible, self.scale_bar.length.value = True, ""
        self.activateWindow()
        self.scale_bar.length.native.setFocus()
        self.session.say(f"The bar is {self._bar_pixels:.0f} pixels long. Type its real length.")

    def _calibrate(self) -> None:
        with self.session.reporting():
            length, unit = self.scale_bar.asdict().values()
            size = number(length) * unit / self._bar_pixels
            self.scale_bar.visible = False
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

    def _copy(self, *, replace: bool = False) -> None:
        """Without `replace`, an image that has another value of its own keeps it."""
        session, image, name = self.session, self.session.image, self.copied.value
        assert image
        value = getattr(image, name)
        alike = [each for each in session.snapshot.images if each.shape == image.shape]
        differing = [each for each in alike if getattr(each, name) != value]
        chosen = [each for each in differing if replace or not getattr(each, name)]
        kept = len(differing) - len(chosen)

        def done(change: object) -> None:
            own = f" Left alone, with another value: {counted(kept, 'image')}." if kept else ""
            session.say(f"Set {counted(len(chosen), 'image')}.{own}")
            self._replace.setVisible(bool(kept))

        session.run(
            "Setting the images",
            lambda progress: chosen and self.project.update_images(chosen, **{name: value}),
            done,
        )

    def _refresh(self) -> None:
        image = self.session.image
        # Not on every new table, which would wipe what is being typed.
        if self._shown != (shown := image and image._replace(revision=0)):
            self._shown = shown
            self.scale_bar.visible = False
            self._replace.hide()
            self._fill()

    def _fill(self) -> None:
        image, plane = self.session.image, self.session.plane
        self._title.setText(image.name if image else "No image of the project is on screen")
        for name in (*_TYPED, "bar_rows"):
            self.form[name].enabled = image is not None
        self._share.block("" if image else "This image is not in the project yet.")
        for name in _TYPED:
            value = image and getattr(image, name)
            self.form[name].value = f"{value:.6g}" if isinstance(value, float) else value or ""
        with self.form.bar_rows.changed.blocked():
            self.form.bar_rows.max = image.height - 1 if image else 0
            self.form.bar_rows.value = image.bar_rows if image else 0

        depth = (*plane.data.shape, 1)[2] if image and plane else 1
        while len(self.channels) > depth:
            self.channels.pop().deleteLater()
        for number in range(len(self.channels), depth):
            self.channels.append(QCheckBox(str(number + 1), clicked=self._choose_channels))
            self._channel_grid.addWidget(self.channels[-1], *divmod(number, _CHANNELS_IN_A_ROW))
        for number, box in enumerate(self.channels):
            box.setChecked(not (image and image.channels) or number in image.channels)
        self.form.channels.visible = depth > 1


def number(typed: str) -> float:
    try:
        return float(typed.replace(",", "."))
    except ValueError:
        raise MrhcpError(f"{typed!r} is not a number.") from None
