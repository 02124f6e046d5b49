"""Asking before new outlines take the place of earlier ones."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMessageBox

from napari_mrhcp import Image
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.session import Session

_COUNTING = "counting outlines"


def ask_to_replace(
    session: Session, images: Sequence[Image], proceed: Callable[[bool | None], object]
) -> None:
    """Call `proceed` with the person's choice, or with None if there is nothing to replace."""
    project = session.project
    assert project

    def go_on(replace: bool | None) -> None:
        if session.project is project:
            with session.reporting():
                proceed(replace)

    def ask(count: int) -> None:
        if not count:
            go_on(None)
            return
        box = QMessageBox(session.parent())
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setWindowTitle("Replace outlines?")
        box.setText(
            f"Replace {counted(count, 'outline')} that nobody has answered or mended, or keep "
            "them and add only new objects?\nYour answers stay either way, and Undo takes it back."
        )
        keep = box.addButton("Keep them", QMessageBox.ButtonRole.AcceptRole)
        replace = box.addButton("Replace them", QMessageBox.ButtonRole.DestructiveRole)
        box.addButton(QMessageBox.StandardButton.Cancel)
        box.setDefaultButton(keep)
        keep.clicked.connect(lambda: go_on(False))
        replace.clicked.connect(lambda: go_on(True))
        box.open()

    if images:
        session.jobs.start(_COUNTING, lambda _: project.count_replaceable(images), ask)
    else:
        go_on(None)
