"""Importing, with a look at what would happen first."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from magicgui.widgets import CheckBox
from napari.layers import Layer
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QPixmap
from qtpy.QtWidgets import QFileDialog, QLabel, QPlainTextEdit

from napari_mrhcp import Imported, PreviewPicture, Source
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import IMPORT_FORMATS
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.layers import index_in, inputs
from napari_mrhcp.ui.notice import as_objects, worded
from napari_mrhcp.ui.parameters import beside, choice, form, line, path
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Window
from napari_mrhcp.ui.tools.layer_sources import AnnotationLayer, layer_source
from napari_mrhcp.ui.tools.name_table import NameTable
from napari_mrhcp.ui.widgets import Button, column, row, text

_PREVIEW = "import preview"
_LABELS = {"Keep them": "all", "Keep only their groups": "groups", "Outlines only": "none"}
_GUESS = {"Work it out": None}
_ROLES = {
    "Images": "images",
    "Objects": "objects",
    "Regions": "regions",
    "Parts to leave out": "excluded",
    "Measurements": "measurements",
}
_CHANNEL_FILES = {"Work it out": "auto", "One image": "join", "Separate images": "separate"}
_PICTURE = 240


class Importer(Window):
    """The Import window."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Import", 900, 700)
        self._paths: list[Path] = []
        self._objection = "Choose something to import."
        self.source = line("From", "Drop files or folders here")
        self.source.native.setReadOnly(True)
        self.layer = choice("", self._layers)
        formats = _GUESS | {name: name for name in IMPORT_FORMATS}
        self.form = form(
            source=self.source,
            images=path("Images are in", "found by themselves", "d"),
            classes=path("Classes by object", "for label images: tables or class images", "d"),
            class_names=path("Class names", "if classes are numbers: a list of names", "r"),
            kind=form(
                "horizontal",
                "Read as",
                role=choice(" ", _GUESS | _ROLES),
                format=choice("Format", formats),
                labels=choice("Labels", _LABELS),
            ),
            place=form(
                "horizontal",
                "Axes",
                axes=line(" ", "as the file says, or such as ZCYX"),
                scene=line("Scene", "as the file says", "Counted from 0"),
                plane=line("Plane", "as the file says", "Counted from 0"),
            ),
            meaning=form(
                "horizontal",
                "Channel files",
                channel_files=choice(" ", _CHANNEL_FILES),
                values=choice("Mask values", _GUESS | {"Objects": "objects", "Classes": "classes"}),
                units=choice("Units", _GUESS | {"Pixels": "px", "µm": "um", "nm": "nm"}),
            ),
            complete=CheckBox(text="Every object is outlined"),
            picked=CheckBox(text="The labelled objects were picked, and are no random sample"),
            add_classes=CheckBox(text="Add unknown names as new classes"),
        )
        self.source.gui_only = True
        self.source.changed.disconnect()
        for field in self.form.place:  # which are read only once the typing is over
            field.changed.disconnect()
            field.native.editingFinished.connect(self._preview)
        self.picture, self._caption = QLabel(), text(role="hint")
        self.picture.setFixedSize(_PICTURE, _PICTURE)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._pictures: list[PreviewPicture] = []
        self._next = Button(
            "Another image", lambda: self._illustrate(self._pictures[1:] + self._pictures[:1])
        )
        self.report = QPlainTextEdit(readOnly=True)
        self.report.setPlaceholderText(
            "What an import would add shows here, before anything changes.\n\n"
            "Images, masks, tables, sample sheets and the files of Fiji, QuPath, Cellpose, "
            "ilastik, CVAT and other tools are known by their content."
        )
        self.names = NameTable()
        self.go = Button("Import", self._import)
        self.go.setObjectName("primary")
        self._lay_out()
        self._illustrate([])

        self.form.changed.connect(self._preview)
        self.layer.changed.connect(self._take_layer)
        self.names.changed.connect(self._read)
        session.jobs.changed.connect(self._refresh)
        self.setAcceptDrops(True)
        self._refresh()

    def offer(self, paths: Sequence[str | Path]) -> None:
        """Preview these files and folders."""
        if paths:
            self._paths, self.names.mapping = [*map(Path, paths)], {}
            self.source.value = ", ".join(each.name for each in self._paths)
            self.layer.value = None
            self._preview()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.WindowActivate):
            self.layer.reset_choices()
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
        self.layer.min_width = 120
        beside(self.source, files, folder, self.layer.native)
        outcome = row(
            column(self.picture, self._caption, self._next, None), self.report, self.names
        )
        outcome.setStretch(1, 1)
        outcome.setStretch(2, 1)
        last = row(self.message, Button("Close", self.close), self.go)
        last.setStretch(0, 1)
        self.fill(self.form.native, outcome, last)
        self.layout().setStretch(1, 1)

    def _layers(self, field: object) -> list[tuple[str, Layer | None]]:
        layers = inputs(self.session.viewer.layers, AnnotationLayer)
        return [("or a layer", None), *((each.name, each) for each in layers)]

    def _take_layer(self) -> None:
        if self.layer.value is not None:
            self._paths, self.names.mapping = [], {}
            self.source.value = ""
            self._preview()

    def _work(self, verb: Callable[..., Imported]) -> Callable[[Progress], Imported]:
        """A preview or an import of what is filled in now."""
        layer: Layer | None = self.layer.value
        paths, shown = self._paths, self.session.slice
        if layer is not None and shown is None:
            raise MrhcpError("Open the image that this layer belongs to.")
        source = None if layer is None else layer_source(self.session, layer)
        image = self.session.image
        options = self.form.asdict() | {"mapping": dict(self.names.mapping)}
        for group in "kind", "place", "meaning":
            del options[group]
            options |= self.form[group].asdict()
        options |= {name: _number(name, options[name].strip()) for name in ("scene", "plane")}
        options["axes"] = options["axes"].strip()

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
        self._illustrate([])
        self.message.say("")
        try:
            work = self._work(self.project.preview_import)
        except MrhcpError as error:
            self._refuse(error)
            return
        self.session.jobs.start(_PREVIEW, work, self._show, title="Reading", failed=self._refuse)

    def _refuse(self, error: MrhcpError) -> None:
        self._objection = worded(error)
        self.report.setPlainText(f"⚠ {self._objection}")
        self.names.setRowCount(0)
        self._refresh()

    def _show(self, found: Imported) -> None:
        lines = replace(found, names=Counter()).lines()  # the names have their table
        self.report.setPlainText(as_objects("\n\n".join(lines)))
        self._illustrate(found.pictures)
        self._objection = "Say what each unknown name becomes." if found.unknown else ""
        self.message.say(self._objection)
        if not self.names.rowCount():  # else a person may be in the middle of mapping them
            self.names.fill(found, self.session.snapshot.taxonomy)

    def _illustrate(self, pictures: list[PreviewPicture]) -> None:
        """Show the first of a preview's pictures."""
        self._pictures = pictures
        self.picture.setVisible(bool(pictures))
        self._next.setVisible(len(pictures) > 1)
        self._caption.setText(pictures[0].title if pictures else "")
        if pictures:
            density = self.devicePixelRatioF()
            side, keep = round(_PICTURE * density), Qt.AspectRatioMode.KeepAspectRatio
            scaled = picture(pictures[0].pixels).scaled(
                side, side, keep, Qt.TransformationMode.SmoothTransformation
            )
            scaled.setDevicePixelRatio(density)
            self.picture.setPixmap(QPixmap.fromImage(scaled))

    def _refresh(self) -> None:
        self.go.block(self._objection or self.session.busy)

    def _forget_overrides(self) -> None:
        """They were about these files, and would misread the next."""
        kind, place, meaning = self.form.kind, self.form.place, self.form.meaning
        kind.role.value = meaning.values.value = meaning.units.value = None
        place.axes.value = place.scene.value = place.plane.value = ""

    def _import(self) -> None:
        session = self.session

        def done(imported: Imported) -> None:
            self._paths, self._objection = [], "Choose something to import."
            self.source.value = ""
            self.report.clear()
            self._illustrate([])
            self._forget_overrides()
            self.names.setRowCount(0)
            self.layer.value = None
            self.close()
            session.say(imported.lines()[0])
            shown = session.slice
            places = (
                index_in(shown.layer, self.project, each) for each in imported.images if shown
            )
            on_screen = session.image and session.image.id in [each.id for each in imported.images]
            if imported.images and not on_screen and not (shown and shown.index in places):
                session.show(imported.images[0])

        with session.reporting():
            session.run("Importing", self._work(self.project.import_), done)


def _number(name: str, typed: str) -> int | None:
    if typed and not typed.isdecimal():
        raise MrhcpError(f"The {name} is a whole number, counted from 0.")
    return int(typed) if typed else None
