"""magicgui forms, whose fields are named after the parameters that they set."""

from collections.abc import Callable, Mapping
from typing import Any

from magicgui.widgets import ComboBox, Container, FileEdit, LineEdit, Widget
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QLabel, QWidget

_STYLE_WIDTH = 16


def form(layout: str = "vertical", label: str = "", **fields: Widget) -> Container:
    """`asdict()` gives the fields' values. A form can be a field of another, under a `label`."""
    for name, field in fields.items():
        field.name = name
    made = Container(layout=layout, label=label or None)
    made.extend(fields.values())  # unlike `widgets=`, this lines the labels up
    for caption in made.native.findChildren(QLabel):  # they were measured without napari's style
        if layout == "vertical" and caption.minimumWidth():
            caption.setMinimumWidth(caption.minimumWidth() + _STYLE_WIDTH)
    made.margins = (0, 0, 0, 0)
    made.native.layout().setSpacing(4)
    return made


def beside(field: Widget, *others: QWidget) -> None:
    """Put buttons and the like at the end of the row of a field that is in a form."""
    for other in others:
        field.native.parentWidget().layout().addWidget(other)


def choice(label: str, options: Mapping[str, Any] | Callable[..., list]) -> ComboBox:
    """Words on screen for values in code, or a function that lists (words, value) pairs."""
    field = ComboBox(label=label, choices=options if callable(options) else [*options.items()])
    box = field.native
    box.setSizeAdjustPolicy(box.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(3)
    box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    box.installEventFilter(_NoWheel(box))
    return field


def line(label: str, placeholder: str = "", tooltip: str = "") -> LineEdit:
    field = LineEdit(label=label, tooltip=tooltip)
    field.native.setPlaceholderText(placeholder)
    return field


def path(label: str, placeholder: str, mode: str) -> FileEdit:
    """A file (mode "r"), a folder ("d") or None. It changes only once the typing is over."""
    field = FileEdit(label=label, mode=mode, nullable=True)
    typed = field.line_edit

    def finish() -> None:
        typed.value = typed.value.strip()
        field.changed.emit(field.value)

    typed.changed.disconnect()  # or each folder on the way to the right one would be read
    typed.native.setPlaceholderText(placeholder)
    typed.native.editingFinished.connect(finish)
    field.choose_btn.text = "Choose…"
    field.choose_btn.changed.connect(finish)
    return field


class _NoWheel(QObject):
    """Scrolling past a choice must not change it."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
        return event.type() == QEvent.Type.Wheel
