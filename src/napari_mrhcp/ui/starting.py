"""Making and opening a project."""

from functools import partial
from itertools import count
from pathlib import Path

from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QPlainTextEdit,
    QWidget,
)

from napari_mrhcp import Project
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import Button, column, row, text

_EXAMPLE = """One class a line. To group them, write the group first:

Granules: Primary
Granules: Specific
Vacuole

Leave this empty to take the classes from annotations that you import."""
_HOW = (
    ("1. Images", "Drop a folder. Give it its scale, subjects and conditions once."),
    ("2. Cells and outlines", "Box each cell, if you count by cell. Its objects are then found."),
    ("3. Review", "One key gives an object its class. Clear cases are soon left to the model."),
    ("4. Results", "A row for each cell, the conditions compared, and how far to trust it."),
)


def new_project(session: Session) -> QDialog:
    """Ask for a folder and classes. The dialog is accepted once the project is open."""
    dialog = NewProject(session)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return dialog


def open_project(session: Session) -> None:
    if folder := QFileDialog.getExistingDirectory(session.parent(), "Open a project's folder"):
        session.open_folder(folder)


def open_demo(session: Session) -> None:
    from napari_mrhcp.demo.project import make_demo

    def work(progress: Progress) -> Path:
        with make_demo(Path.home() / "mrhcp-demo", progress) as project:
            return project.folder

    session.run("Making the demo", work, session.open_folder)


class Welcome(QWidget):
    """What the dock shows until there is a project."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        demo = Button("Try the demo", lambda: open_demo(session), "Makes mrhcp-demo in your home")
        parts = [
            text(words, role)
            for step in _HOW
            for words, role in zip(step, ("title", "hint"), strict=True)
        ]
        self.setLayout(column(*parts, row(demo, None), None))
        self.layout().setContentsMargins(0, 16, 0, 0)
        self.layout().setSpacing(8)


class NewProject(QDialog):
    """Asks for a new project's folder and classes."""

    def __init__(self, session: Session) -> None:
        from napari_mrhcp.options import PRESETS

        super().__init__(session.parent(), windowTitle="New project", minimumWidth=460)
        self._session = session
        self.folder = QLineEdit(str(_unused_folder(session)))
        self.preset = QComboBox()
        self.preset.addItem("My own classes")
        for name in PRESETS:
            self.preset.addItem(f"Preset: {name}", name)
        self.preset.currentIndexChanged.connect(self._show_preset)
        self.classes = QPlainTextEdit(placeholderText=_EXAMPLE, tabChangesFocus=True)
        self.problem = text(role="failure")
        self.problem.hide()
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.buttons.addButton("Create", QDialogButtonBox.ButtonRole.AcceptRole)
        self.buttons.accepted.connect(self._create)
        self.buttons.rejected.connect(self.reject)
        self.setLayout(
            column(
                text("A folder for your labels and models. Images stay where they are."),
                row(self.folder, Button("Choose…", self._browse)),
                text("What do you want to tell apart? You can change this later."),
                self.preset,
                self.classes,
                self.problem,
                self.buttons,
            )
        )
        self.layout().setContentsMargins(12, 12, 12, 12)
        self.layout().setSpacing(8)
        self.classes.setFocus()

    def reject(self) -> None:
        if self.isEnabled():  # or the project is being made
            super().reject()

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder for the project"):
            self.folder.setText(folder)

    def _show_preset(self) -> None:
        from napari_mrhcp.io import read_taxonomy

        preset = self.preset.currentData()
        self.classes.setReadOnly(bool(preset))
        if preset:
            taxonomy = read_taxonomy(preset)
            lines = (f"{taxonomy.name(entry.group)}: {entry.name}" for entry in taxonomy.classes)
            self.classes.setPlainText("\n".join(lines))

    def _create(self) -> None:
        try:
            folder = Path(self.folder.text().strip()).expanduser()
            if not folder.is_absolute():
                raise MrhcpError("Give the folder's whole path, or press Choose.")
            taxonomy = self.preset.currentData() or _typed(self.classes.toPlainText())
        except MrhcpError as error:
            self._refuse(error)
        else:
            create = partial(Project.create, taxonomy=taxonomy)
            self.setEnabled(False)
            self._session.open_folder(folder, self.accept, how=create, failed=self._refuse)

    def _refuse(self, error: MrhcpError) -> None:
        self.setEnabled(True)
        self.problem.setText(str(error))
        self.problem.show()


def _typed(lines: str) -> Taxonomy:
    taxonomy = Taxonomy()
    for line in filter(str.strip, lines.splitlines()):
        group, _, name = line.rpartition(":")
        taxonomy = taxonomy.add(name, group.strip() or None)
    return taxonomy


def _unused_folder(session: Session) -> Path:
    path = session.slice and session.slice.layer.source.path
    beside = Path(path).resolve().parent if path else Path.home()
    names = ("mrhcp project" + (f" {number}" if number > 1 else "") for number in count(1))
    return next(beside / name for name in names if not (beside / name).exists())
