"""Importing, with a look at what would happen first."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QEvent
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QPlainTextEdit

from napari_mrhcp import Imported, Source
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import IMPORT_FORMATS
from napari_mrhcp.ui.layers import inputs
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Dropdown, PathField, Window, form
from napari_mrhcp.ui.tools.layer_sources import AnnotationLayer, layer_source
from napari_mrhcp.ui.tools.name_table import NameTable
from napari_mrhcp.ui.widgets import Button, column, row

_PREVIEW = "import preview"
_LABELS = {"Keep them": "all", "Keep only their groups": "groups", "Outlines only": "none"}
_FIELDS = {
    "--images": "“Images are in”",
    "--format": "“Format”",
    "--class-names": "“Class names”",
    "--classes": "“Classes by object”",
    "--map": "the table",
}
"""What the command line's options, which messages name, are called here."""


class Importer(Window):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "Import", 780, 540)
        self._paths: list[Path] = []
        self._objection = "Choose something to import."
        self.source = QLineEdit(readOnly=True, placeholderText="Drop files or folders here")
        self.layer = Dropdown({}, self._take_layer)
        self.images = PathField("found by themselves", folder=True)
        self.classes = PathField("for label images: tables or class images", folder=True)
        self.class_names = PathField("if classes are numbers: a list of names", folder=False)
        self.labels = Dropdown(_LABELS, self._preview)
        self.format = Dropdown(
            {"Work it out": None} | {name: name for name in IMPORT_FORMATS}, self._preview
        )
        self.complete = QCheckBox("Every object is outlined")
        self.picked = QCheckBox("The labelled objects were picked, and are no fair sample")
        self.add_classes = QCheckBox("Add unknown names as new classes")
        self.report = QPlainTextEdit(readOnly=True)
        self.report.setPlaceholderText(
            "What an import would add shows here, before anything changes.\n\n"
            "Images, CVAT, COCO, YOLO, QuPath, ImageJ, LabelMe, label images, tables of points, "
            "folders of crops and sample sheets are known by their content."
        )
        self.names = NameTable()
        self.go = Button("Import", self._import)
        self.go.setObjectName("primary")
        self._lay_out()

        for field in (self.images, self.classes, self.class_names):
            field.changed.connect(self._preview)
        for box in (self.complete, self.picked, self.add_classes):
            box.clicked.connect(self._preview)
        self.names.changed.connect(self._read)
        session.jobs.changed.connect(self._refresh)
        self.setAcceptDrops(True)
        self._refresh()

    def offer(self, paths: Sequence[str | Path]) -> None:
        """Preview these files and folders."""
        if paths:
            self._paths, self.names.mapping = [*map(Path, paths)], {}
            self.source.setText(", ".join(path.name for path in self._paths))
            self.layer.choose(None)
            self._preview()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.WindowActivate):
            layers = inputs(self.session.viewer.layers, AnnotationLayer)
            self.layer.offer([("or a layer", None), *((each.name, each) for each in layers)])
        return super().event(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: QDropEvent) -> None:
        self.offer([url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()])

    def _lay_out(self) -> None:
        files = Button("Files…", lambda: self.offer(QFileDialog.getOpenFileNames(self)[0]))
        folder = Button(
            "Folder…", lambda: self.offer([*filter(None, [QFileDialog.getExistingDirectory(self)])])
        )
        options = form(
            ("From", row(self.source, files, folder, self.layer)),
            ("Images are in", self.images),
            ("Classes by object", self.classes),
            ("Class names", self.class_names),
            ("Format", self.format),
            ("Labels", self.labels),
            ("", row(self.complete, self.picked, None)),
        )
        outcome = row(self.report, column(self.names, self.add_classes))
        outcome.setStretch(0, 2)
        outcome.setStretch(1, 3)
        last = row(self.message, Button("Close", self.close), self.go)
        last.setStretch(0, 1)
        self.fill(options, outcome, last)
        self.layout().setStretch(1, 1)

    def _take_layer(self) -> None:
        if self.layer.value is not None:
            self._paths, self.names.mapping = [], {}
            self.source.clear()
            self._preview()

    def _work(self, verb: Callable[..., Imported]) -> Callable[[Progress], Imported]:
        """A preview or an import of what is filled in now."""
        layer: Layer | None = self.layer.value
        paths, shown = self._paths, self.session.slice
        if layer is not None and shown is None:
            raise MrhcpError("Open the image that this layer belongs to.")
        source = None if layer is None else layer_source(self.session, layer)
        image = self.session.image
        options: dict[str, Any] = {
            "images": self.images.path,
            "classes": self.classes.path,
            "class_names": self.class_names.path,
            "labels": self.labels.value,
            "format": self.format.value,
            "complete": self.complete.isChecked(),
            "picked": self.picked.isChecked(),
            "add_classes": self.add_classes.isChecked(),
            "mapping": dict(self.names.mapping),
        }

        def work(progress: Progress) -> Imported:
            sources: Sequence[Source] = paths
            if source and shown:
                sources = [source(image or shown.store(self.project))]
            return verb(*sources, progress=progress, **options)

        return work

    def _preview(self) -> None:
        self.names.setRowCount(0)
        self._read()

    def _read(self) -> None:
        if not self._paths and self.layer.value is None:
            return
        self._objection = "Reading…"
        self.report.setPlainText(self._objection)
        self.message.say("")
        try:
            work = self._work(self.project.preview_import)
        except MrhcpError as error:
            self._refuse(error)
            return
        self.session.jobs.start(_PREVIEW, work, self._show, title="Reading", failed=self._refuse)

    def _refuse(self, error: MrhcpError) -> None:
        self._objection = _in_our_words(str(error))
        self.report.setPlainText(f"⚠ {self._objection}")
        self.names.setRowCount(0)
        self._refresh()

    def _show(self, found: Imported) -> None:
        lines = replace(found, names=Counter()).lines()  # the names have their table
        self.report.setPlainText(_in_our_words("\n\n".join(lines)))
        self._objection = "Say what each unknown name becomes." if found.unknown else ""
        self.message.say(self._objection)
        if not self.names.rowCount():  # else a person may be in the middle of mapping them
            self.names.fill(found, self.project.taxonomy)

    def _refresh(self) -> None:
        self.go.block(self._objection or self.session.busy)

    def _import(self) -> None:
        session = self.session

        def done(imported: Imported) -> None:
            self._paths, self._objection = [], "Choose something to import."
            for part in (self.source, self.report):
                part.clear()
            self.names.setRowCount(0)
            self.layer.choose(None)
            self.close()
            session.say(imported.lines()[0])
            touched = [image.id for image in imported.images]
            if touched and not (session.image and session.image.id in touched):
                session.show(imported.images[0])

        with session.reporting():
            session.run("Importing", self._work(self.project.import_), done)


def _in_our_words(message: str) -> str:
    return re.sub(r"(?<![\w-])--[a-z-]+", lambda found: _FIELDS.get(found[0], found[0]), message)
