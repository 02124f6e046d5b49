"""The list of image layers. It keeps the session on the plane that is on screen."""

from typing import Any

from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox

from napari_mrhcp.ui.layers import Slice, bring_forward, forget, inputs, project_of, remove_channels
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import later

_TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")


class LayerChooser(QComboBox):
    """The dropdown that chooses the image layer to work on."""

    def __init__(self, session: Session) -> None:
        super().__init__(placeholderText="No image is open", toolTip="The image to work on")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._session, viewer = session, session.viewer
        session.listen(viewer.layers.events.inserted, self._inserted)
        session.listen(viewer.layers.events.removed, self._removed)
        session.listen(viewer.layers.events, self._layer_changed)
        # Later, since the point also moves in the midst of adding or removing a stack.
        session.listen(viewer.dims.events.point, lambda event: later(self, self._stepped))
        session.table_changed.connect(self._list)
        self.activated.connect(self._chosen)
        self._topmost()

    @property
    def _layers(self) -> list[Layer]:
        return inputs(self._session.viewer.layers)[::-1]

    @property
    def _layer(self) -> Layer | None:
        return self._session.slice and self._session.slice.layer

    def _list(self) -> None:
        self.clear()
        self.addItems([layer.name for layer in self._layers])
        self.setCurrentIndex(self._layers.index(self._layer) if self._layer in self._layers else -1)

    def _chosen(self, index: int) -> None:
        layer = self._layers[index]
        bring_forward(layer, self._session.viewer.layers)
        self._work_on(layer)

    def _topmost(self) -> None:
        self._work_on(next((layer for layer in self._layers if layer.visible), None))

    def _work_on(self, layer: Layer | None) -> None:
        session = self._session
        session.look_at(None if layer is None else Slice.shown(layer, session.viewer.dims.point))
        folder = layer is not None and project_of(layer)
        if folder and not (session.project and session.project.folder == folder):
            session.open_folder(folder)

    def _inserted(self, event: Any) -> None:
        layer = event.value

        def adopt() -> None:
            if layer in self._layers and layer is not self._layer and self._session.alive:
                self._work_on(layer)

        # Not while napari is still telling others of the layer: we may add and remove ours.
        later(self, adopt)

    def _removed(self, event: Any) -> None:
        layers, removed = self._session.viewer.layers, event.value
        later(self, lambda: remove_channels(layers, removed))
        if event.value is self._layer:
            self._session.let_go()
            later(self, self._fall_back)
        self._list()

    def _fall_back(self) -> None:
        if self._layer is None and self._session.alive and not self._session.loading:
            self._topmost()

    def _layer_changed(self, event: Any) -> None:
        if event.type == "name":
            self._list()
        elif self._layer in event.sources:
            if event.type in _TRANSFORMS:
                self._session.moved.emit()
            elif event.type == "data":
                forget(self._layer)
                self._work_on(self._layer)

    def _stepped(self) -> None:
        shown = self._session.slice
        if (
            shown
            and shown.index
            and self._session.alive
            and shown != Slice.shown(shown.layer, self._session.viewer.dims.point)
        ):
            self._work_on(shown.layer)
