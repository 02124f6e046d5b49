"""Writing the instances to files, or to a layer."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Layer

from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import EXPORT_FORMATS
from napari_mrhcp.ui.parameters import choice, form
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Window
from napari_mrhcp.ui.tools.results import ResultsWindow
from napari_mrhcp.ui.widgets import Button, row, show_window, text

if TYPE_CHECKING:
    from napari_mrhcp.io import LayerKind

_KINDS: tuple["LayerKind", ...] = ("labels", "shapes", "points")


class Exporter(Window):
    """The Export window."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Export", 440, 340)
        self.form = form(
            format=choice("Format", {known.title: name for name, known in EXPORT_FORMATS.items()}),
            only_this=choice("Of", {"Every image": False, "The image on screen": True}),
        )
        self.form.changed.connect(self._refresh)
        self.go = Button("Export…", self._export)
        self.layers = {kind: Button(kind.capitalize(), partial(self._add, kind)) for kind in _KINDS}
        self.fill(
            text("For a paper", "title"),
            Button("Counts, figures and the report…", lambda: show_window(session, ResultsWindow)),
            text("Objects and their labels", "title"),
            self.form.native,
            text("Every format keeps auto-accepted labels apart from those of a person.", "hint"),
            self.go,
            text("To a new layer", "title"),
            row(*self.layers.values()),
            self.message,
            None,
        )
        session.table_changed.connect(self._refresh)
        session.jobs.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        absent = "" if self.session.image else "No image of the project is on screen."
        self.go.block(self.session.busy or (absent if self.form.only_this.value else ""))
        for button in self.layers.values():
            button.block(self.session.busy or absent)

    def _export(self) -> None:
        name, image = self.form.format.value, self.session.image
        images = [image] if image and self.form.only_this.value else None
        known = EXPORT_FORMATS[name]
        suffix = "" if known.per_image and not images else known.suffix
        stem = Path(images[0].name).stem if images else self.project.folder.name
        # Named for the format, since two formats share a suffix and images have this stem.
        offered = self.project.folder.parent / f"{stem}-{name}{suffix}"
        prompt = f"Export: {known.title}" + ("" if suffix else " (name a new folder)")
        target = self.ask_to_save(prompt, offered, f"*{suffix}")
        if target is None:
            return

        def work(progress: Progress) -> str:
            written = self.project.export(target, name, images=images, progress=progress)
            return " ".join([*written.lines(), *written.failures[:1]])

        self.session.run("Exporting", work)

    def _add(self, kind: "LayerKind") -> None:
        session, image = self.session, self.session.image
        assert image and session.slice
        place = {"affine": session.matrix, "units": session.slice.layer.units[-2:]}

        def make(progress: Progress) -> Layer:
            # Here, since napari compiles code for the first Labels layer.
            data, options, _ = self.project.export_layer(image, kind)
            return Layer.create(data, options | place, kind)

        def done(layer: Layer) -> None:
            session.viewer.add_layer(layer)
            session.say(f"{layer.name} is a copy. Import it to bring changes back.")

        session.run("Making the layer", make, done)
