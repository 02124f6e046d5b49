"""How napari's layers correspond to a project's images."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp import Image, Project
from napari_mrhcp.core.errors import ChangedImageError, MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.ui.image_layers import full_size, make_layer, with_channels

MARK = "mrhcp"
"""In the metadata of a layer that shows a project's image: its `project` folder and `image` id."""
HELPER = "mrhcp helper"
"""In the metadata of a layer that the widget draws on, which is never offered as input."""
OWN_NAME = "mrhcp own name"
"""In the metadata of a layer that has a code name during blind review."""
_SCENE = "mrhcp scene"
_FOUND: WeakKeyDictionary[Layer, dict[tuple[Path, tuple[int, ...]], int]] = WeakKeyDictionary()
"""For the user's own layers: the image id of each plane that a project is known to have."""


class _Scene(NamedTuple):
    """In the metadata of a layer that shows a project's image: what else of its file it shows."""

    path: str
    planes: NDArray
    channels: tuple[str, ...]


@dataclass(frozen=True)
class Slice:
    """One 2D plane of a layer, whose last two axes are rows and columns."""

    layer: Layer
    index: tuple[int, ...]

    @classmethod
    def shown(cls, layer: Layer, point: ArrayLike) -> "Slice":
        """The plane at the viewer's `dims.point`."""
        position = np.round(layer.world_to_data(point))[:-2]
        last = np.subtract(full_size(layer).shape[: len(position)], 1)
        return cls(layer, tuple(position.clip(0, last).astype(int).tolist()))

    @property
    def pixels(self) -> Any:
        data = full_size(self.layer)
        return data[self.index] if self.index else data

    @property
    def shape(self) -> tuple[int, int]:
        return tuple(full_size(self.layer).shape[len(self.index) :][:2])

    @property
    def matrix(self) -> NDArray:
        """The affine map from (row, column, 1) to the viewer's last two axes."""
        corners = [(0, 0), (1, 0), (0, 1)]
        origin, *ends = (
            np.array(self.layer.data_to_world((*self.index, *c))[-2:]) for c in corners
        )
        return np.vstack([np.column_stack([*(end - origin for end in ends), origin]), (0, 0, 1)])

    def stored(self, project: Project) -> Image | None:
        """The project's image of this plane, if there is one."""
        number = self._found.get((project.folder, self.index))
        if project_of(self.layer) == project.folder and not self.index:
            number = self.layer.metadata[MARK]["image"]
        image = project.image(number) if number else self._in_file(project)
        return self._remember(project, image) if image and image.id else None

    def store(self, project: Project) -> Image:
        """Add the plane to the project: by its file if it has one, or else as a copy."""
        if known := self.stored(project):
            return known
        if image := self._in_file(project):
            return self._remember(project, project.add_image(image.last_seen, plane=image.plane))
        name = " ".join([self.layer.metadata.get(OWN_NAME, self.layer.name), *map(str, self.index)])
        pixels = self.pixels[..., :3] if self.layer.rgb else self.pixels
        return self._remember(project, project.add_image(Plane(pixels), name=name))

    @property
    def _found(self) -> dict[tuple[Path, tuple[int, ...]], int]:
        return _FOUND.setdefault(self.layer, {})

    def _remember(self, project: Project, image: Image) -> Image:
        if MARK not in self.layer.metadata:
            self._found[project.folder, self.index] = image.id
        return image

    def _in_file(self, project: Project) -> Image | None:
        from napari_mrhcp.io import count_planes

        if project_of(self.layer) == project.folder:
            scene = self.layer.metadata[_SCENE]
            path = project.path(project.image(self.layer.metadata[MARK]["image"]))
            return project.image_in_file(path, int(scene.planes[self.index]))
        path, stack = self.layer.source.path, full_size(self.layer).shape[: len(self.index)]
        # napari reads more formats than we do, may arrange axes otherwise, and ignores EXIF.
        try:
            image = project.image_in_file(path) if path else None
        except ChangedImageError:
            raise
        except MrhcpError:
            return None
        if image is None or image.reading.orientation != 1:
            return None
        planes = image.layout.times * image.layout.slices if image.layout else count_planes(path)
        if planes not in (1, np.prod(stack)):
            return None
        if planes > 1:
            image = project.image_in_file(path, int(np.ravel_multi_index(self.index, stack)))
        return image if image.shape == self.shape else None


def inputs(layers: list[Layer], kind: Any = ImageLayer) -> list[Layer]:
    """The user's layers of one kind."""
    return [each for each in layers if isinstance(each, kind) and HELPER not in each.metadata]


def holding(layers: list[Layer], project: Project, image: Image) -> Slice | None:
    """The plane of an open stack, or of any layer of the user's, that is this image."""
    for layer in inputs(layers):
        index = index_in(layer, project, image)
        if index or (index is not None and not project_of(layer)):
            return Slice(layer, index)
    return None


def index_in(layer: Layer, project: Project, image: Image) -> tuple[int, ...] | None:
    """Where a layer has this image, if that is known without reading a file."""
    for (folder, index), number in [*_FOUND.get(layer, {}).items()]:
        if (folder, number) == (project.folder, image.id):
            return index
    if project_of(layer) == project.folder and (scene := layer.metadata.get(_SCENE)):
        places = np.argwhere(scene.planes == image.plane)
        return tuple(places[0].tolist()) if len(places) and scene.path == image.path else None
    layout, path, shape = image.layout, layer.source.path, full_size(layer).shape
    stack = shape[: layer.ndim - 2]
    if not (layout and path and stack and layout.scenes == 1 and len(layout.stains) < 2):
        return None
    same = np.prod(stack) == layout.times * layout.slices and shape[len(stack) :][:2] == image.shape
    if same and Path(path).resolve() == project.path(image):
        return tuple(map(int, np.unravel_index(image.plane, stack)))
    return None


def forget(layer: Layer) -> None:
    """A layer's pixels were replaced, so it no longer shows the images that it did."""
    layer.metadata.pop(MARK, None)
    _FOUND.pop(layer, None)


def drop_removed(layers: list[Layer], project: Project, images: Iterable[Image]) -> None:
    """Close our layers of images that have left the project, and forget them in the user's own."""
    kept = {image.id for image in images}
    for layer in inputs(layers):
        if project_of(layer) == project.folder and layer.metadata[MARK]["image"] not in kept:
            layers.remove(layer)
        found = _FOUND.get(layer, {})
        for key, number in [*found.items()]:
            if key[0] == project.folder and number not in kept:
                del found[key]


def present(viewer: Viewer, shown: Slice, spare: Layer | None) -> None:
    """Put a plane on screen, and remove the spare layer unless it is that plane's."""
    if shown.layer not in viewer.layers:
        viewer.layers.extend(with_channels(shown.layer))
    if spare is not None and spare is not shown.layer:
        viewer.layers.remove(spare)
        remove_channels(viewer.layers, spare)
    bring_forward(shown.layer, viewer.layers)
    if shown.index:
        point = shown.layer.data_to_world((*shown.index, 0, 0))[:-2]
        viewer.dims.set_point(range(-shown.layer.ndim, -2), point)
    viewer.layers.selection.active = shown.layer


def bring_forward(layer: Layer, layers: list[Layer]) -> None:
    """Hide the other images. The user's own channels, which add up, stay."""
    for other in inputs(layers):
        channels, ours = with_channels(other), project_of(layer) or project_of(other)
        if other is not layer and (ours or "additive" not in (layer.blending, other.blending)):
            for each in channels:
                each.visible = False
        elif other is layer and not any(each.visible for each in channels):
            for each in channels:
                each.visible = True


def remove_channels(layers: list[Layer], first: Layer) -> None:
    """The layers of an image's other channels go with that of its first."""
    for layer in with_channels(first)[1:]:
        if layer in layers and first not in layers:
            layers.remove(layer)


def mark(project: Project, image: Image) -> dict[str, Any]:
    return {"project": str(project.folder), "image": image.id}


def project_of(layer: Layer) -> Path | None:
    """The folder of the project from which we opened a layer."""
    return Path(layer.metadata[MARK]["project"]) if layer.metadata.get(MARK) else None


def reuse(spare: Layer | None, shown: Slice) -> Slice:
    """Move a new layer's image into the spare one if it fits, since changing layers is slow.

    Its channels then also keep the contrast that they were given.
    """
    new = shown.layer
    if spare is None or spare is new or not project_of(new) or _form(spare) != _form(new):
        return shown
    for old, fresh in zip(with_channels(spare), with_channels(new), strict=True):
        old.data, old.name, old.metadata = fresh.data, fresh.name, fresh.metadata
    return Slice(spare, shown.index)


def new_slice(project: Project, image: Image) -> Slice:
    """The image in new layers, with the rest of its stack. It reads the file, so use a job."""
    view = project.stack_view(image)
    layer = make_layer(view, image.plane, image.name, {HELPER: True})
    layer.metadata[MARK] = mark(project, image)
    layer.metadata[_SCENE] = _Scene(image.path, view.planes, tuple(view.channels.values()))
    return Slice(layer, index_in(layer, project, image) or ())


def _form(layer: Layer) -> object:
    scene = layer.metadata.get(_SCENE)
    return layer.rgb, layer.multiscale, layer.ndim, layer.dtype, scene and scene.channels
