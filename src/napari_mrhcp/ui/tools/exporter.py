"""Writing the instances to files, or to a layer."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Layer
from qtpy.QtWidgets import QFileDialog

from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.model_panel import show_evidence
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Dropdown, Window, form
from napari_mrhcp.ui.widgets import Button, row, text
from napari_mrhcp.workflow.exchange.exporting import FORMATS

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerKind

_SCOPES = {"Every image": False, "The image on screen": True}
_KINDS: tuple["LayerKind", ...] = ("labels", "shapes", "points")


class Exporter(Window):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "Export", 440, 340)
        self.format = Dropdown({known.title: name for name, known in FORMATS.items()})
        self.only_this = Dropdown(_SCOPES, self._refresh)
        self.go = Button("Export…", self._export)
        self.layers = {kind: Button(kind.capitalize(), partial(self._add, kind)) for kind in _KINDS}
        self.fill(
            text("For a paper", "title"),
            Button("Counts, figures and the report…", lambda: show_evidence(session)),
            text("Objects and their labels", "title"),
            form(("Format", self.format), ("Of", self.only_this)),
            text("Every format keeps auto-accepted labels apart from those of a person.", "hint"),
            self.go,
            text("To a new layer", "title"),
            row(*self.layers.values()),
            self.message,
            None,
        )
        session.sheet_changed.connect(self._refresh)
        session.jobs.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        absent = "" if self.session.image else "No image of the project is on screen."
        self.go.block(self.session.busy or (absent if self.only_this.value else ""))
        for button in self.layers.values():
            button.block(self.session.busy or absent)

    def _export(self) -> None:
        name, image = self.format.value, self.session.image
        images = [image] if image and self.only_this.value else None
        known = FORMATS[name]
        suffix = "" if known.writer.endswith("write_page") and not images else known.suffix
        stem = Path(images[0].name).stem if images else self.project.folder.name
        # Named for the format, since two formats share a suffix and images have this stem.
        offered = self.project.folder.parent / f"{stem}-{name}{suffix}"
        prompt = f"Export: {known.title}" + ("" if suffix else " (name a new folder)")
        chosen = QFileDialog.getSaveFileName(self, prompt, str(offered), f"*{suffix}")[0]
        if not chosen:
            return
        target = Path(chosen if chosen.lower().endswith(suffix) else chosen + suffix)
        if target != Path(chosen) and target.exists():  # the dialog did not ask about this one
            self.say(f"{target} exists. Type its whole name to replace it.", True)
            return

        def work(progress: Progress) -> str:
            written = self.project.export(target, name, images=images, progress=progress)
            return " ".join(written.lines())

        self.session.run("Exporting", work)

    def _add(self, kind: "LayerKind") -> None:
        session, image = self.session, self.session.image
        assert image and session.slice
        place = {"affine": session.matrix, "units": session.slice.layer.units[-2:]}

        def done(made: tuple[Any, dict[str, Any], str]) -> None:
            data, options, _ = made
            layer = session.viewer.add_layer(Layer.create(data, options | place, kind))
            session.say(f"{layer.name} is a copy. Import it to bring changes back.")

        session.run("Making the layer", lambda _: self.project.export_layer(image, kind), done)
