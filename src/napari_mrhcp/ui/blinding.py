"""Keeping images' names, subjects and conditions off the screen during blind review."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from napari.layers import Image as ImageLayer
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Image
from napari_mrhcp.ui.layers import HELPER, MARK, OWN_NAME

if TYPE_CHECKING:
    from napari_mrhcp.ui.session import Session


class _Renamed(NamedTuple):
    own: str
    source: Any
    code: str
    shown: str
    """The code as napari has made it unique."""


class Blinding(QObject):
    """It gives images code names, in our own text and in napari's list of layers.

    A window that cannot do without the real names, such as an image's settings, lifts the blinding
    while it shows. The next question of the queue closes such windows.
    """

    changed = Signal()

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self.on = False
        self._wanted = self._renaming = False
        self._named: dict[str, list[Image]] = {}
        self._revealing: set[QWidget] = set()
        self._stems: dict[str, list[Image]] = {}
        self._facts: set[str] = set()
        self._renamed: WeakKeyDictionary[Layer, _Renamed] = WeakKeyDictionary()
        session.table_changed.connect(self._name_layers)
        session.edits.changed.connect(self._tell_project)
        session.project_changed.connect(self._revealing.clear)
        session.listen(session.viewer.layers.events, self._layers_changed)
        session.at_exit.callback(self._end)

    def read(self) -> None:
        """Take in the project's setting and its images."""
        snapshot = self._session.snapshot
        self._wanted = snapshot.blind
        self._named, self._stems, self._facts = {}, {}, set()
        for image in snapshot.images if self._wanted else ():
            self._named.setdefault(image.name, []).append(image)
            self._stems.setdefault(f" {_words(Path(image.name).stem)} ", []).append(image)
            self._facts |= {
                f" {_words(fact)} " for fact in (image.subject, image.condition) if fact
            }
        self._follow()

    def reveal_for(self, window: QWidget, shown: bool) -> None:
        (self._revealing.add if shown else self._revealing.discard)(window)
        self._follow()

    def close_revealing(self) -> None:
        for window in [*self._revealing] if self._wanted else ():
            window.close()

    def name_of(self, image: Image) -> str:
        return coded_title(image) if self.on else image.title

    def masked(self, words: str) -> str:
        """The words with a code name in the place of each image's path or file name."""
        project = self._session.project
        mentioned = [name for name in self._named if name in words] if self.on else []
        for name in sorted(mentioned, key=len, reverse=True):
            images = self._named[name]
            codes = {image.code_name for image in images}
            for image in images if project else ():
                for path in {str(project and project.path(image)), image.last_seen}:
                    words = words.replace(path, image.code_name)
            words = words.replace(name, codes.pop() if len(codes) == 1 else "an image")
        return words

    def _follow(self) -> None:
        session, before = self._session, self.on
        self.on = session.alive and self._wanted and not self._revealing
        self._tell_project()
        self._name_layers()
        if self.on != before:
            self.changed.emit()

    def _tell_project(self) -> None:
        """An edit that waits is stored as blind if it was blind when it was made."""
        if self._session.project and not self._session.edits.waiting:
            self._session.project.names_hidden = self.on

    def _layers_changed(self, event: Any) -> None:
        if event.type in ("inserted", "name"):
            self._name_layers()

    def _name_layers(self) -> None:
        if self._renaming or not (self.on or self._renamed):
            return
        self._renaming = True
        try:
            for layer in self._session.viewer.layers:
                self._name(layer)
        finally:
            self._renaming = False

    def _name(self, layer: Layer) -> None:
        before = self._renamed.pop(layer, None)
        own = before.own if before and layer.name == before.shown else layer.name
        source = before.source if before else layer.source
        code = self._code_for(layer, own) if self.on and HELPER not in layer.metadata else ""
        if code or before:
            if not (before and (code, layer.name) == (before.code, before.shown)):
                layer.name = code or own
            # With a reader, napari's status bar and tooltips would name the file.
            layer._source = source.model_copy(update={"reader_plugin": None}) if code else source
            layer.metadata.pop(OWN_NAME, None)
        if code:
            self._renamed[layer] = _Renamed(own, source, code, layer.name)
            layer.metadata[OWN_NAME] = own

    def _code_for(self, layer: Layer, name: str) -> str:
        """Another name for a layer whose name or file tells of an image, or else ""."""
        words = f" {_words(name)} {_words(Path(layer.source.path or '').name)} "
        told = [image for stem, images in self._stems.items() if stem in words for image in images]
        if not isinstance(layer, ImageLayer):
            tells = told or any(fact in words for fact in self._facts)
            return type(layer).__name__ if tells else ""
        if not told:
            return ""
        marked, shown = layer.metadata.get(MARK, {}).get("image"), self._session.image
        image = max(told, key=lambda i: (i.id == marked, len(i.name), i == shown))
        # Our own layer of a channel starts with its stain.
        stain = name.removesuffix(image.name) if marked and name.endswith(image.name) else ""
        return stain + image.code_name

    def _end(self) -> None:
        self.on = False
        self._name_layers()


def coded_title(image: Image) -> str:
    """An image's title with its code name."""
    return image._replace(name=image.code_name).title


def _words(text: str) -> str:
    """Without case and punctuation, so that "Patient_12" is found in "patient-12 masks"."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
