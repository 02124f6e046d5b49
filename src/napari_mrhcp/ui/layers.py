"""How napari's layers correspond to a project's images."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp import Image, Project
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box

MARK = "mrhcp"
"""In the metadata of a layer that shows a project's image: its `project` folder and `image` id."""
HELPER = "mrhcp helper"
"""In the metadata of a layer that the widget draws on, which is never offered as input."""
_LARGEST_TEXTURE = 4096
_SMALLEST_LEVEL = 1024
_BAND = 1024
"""Rows read at once, a multiple of every level's step."""
_FOUND: WeakKeyDictionary[Layer, dict[tuple[Path, tuple[int, ...]], int]] = WeakKeyDictionary()
"""For the user's own layers: the image id of each plane that a project is known to have."""


@dataclass(frozen=True)
class Slice:
    """One 2D plane of a layer, whose last two axes are rows and columns."""

    layer: Layer
    index: tuple[int, ...]

    @classmethod
    def shown(cls, layer: Layer, point: ArrayLike) -> "Slice":
        """The plane at the viewer's `dims.point`."""
        position = np.round(layer.world_to_data(point))[:-2]
        last = np.subtract(_full(layer).shape[: len(position)], 1)
        return cls(layer, tuple(position.clip(0, last).astype(int).tolist()))

    @property
    def pixels(self) -> Any:
        data = _full(self.layer)
        return data[self.index] if self.index else data

    @property
    def shape(self) -> tuple[int, int]:
        return tuple(_full(self.layer).shape[len(self.index) :][:2])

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
        if project_of(self.layer) == project.folder:
            number = self.layer.metadata[MARK]["image"]
        image = project.image(number) if number else self._in_file(project)
        return self._remember(project, image) if image and image.id else None

    def store(self, project: Project) -> Image:
        """Add the plane to the project: by its file if it has one, or else as a copy."""
        if known := self.stored(project):
            return known
        if image := self._in_file(project):
            return self._remember(project, project.add_image(image.last_seen, plane=image.plane))
        name = " ".join([self.layer.name, *map(str, self.index)])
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

        path, stack = self.layer.source.path, _full(self.layer).shape[: len(self.index)]
        # napari reads more formats than we do, and may arrange a file's axes otherwise.
        try:
            planes = count_planes(path) if path else 0
        except MrhcpError:
            return None
        if planes not in (1, np.prod(stack)):
            return None
        image = project.image_in_file(
            path, int(np.ravel_multi_index(self.index, stack)) if planes > 1 else 0
        )
        return image if image.shape == self.shape else None


def inputs(layers: list[Layer], kind: Any = ImageLayer) -> list[Layer]:
    """The user's layers of one kind."""
    return [each for each in layers if isinstance(each, kind) and HELPER not in each.metadata]


def holding(layers: list[Layer], project: Project, image: Image) -> Slice | None:
    """The plane of a user's layer that is this image."""
    for layer in layers:
        for (folder, index), number in [*_FOUND.get(layer, {}).items()]:
            if (folder, number) == (project.folder, image.id):
                return Slice(layer, index)
    return None


def forget(layer: Layer) -> None:
    """A layer's pixels were replaced, so it no longer shows the images that it did."""
    layer.metadata.pop(MARK, None)
    _FOUND.pop(layer, None)


def drop_removed(layers: list[Layer], project: Project) -> None:
    """Close our layers of images that have left the project, and forget them in the user's own."""
    kept = {image.id for image in project.images()}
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
        viewer.layers.append(shown.layer)
    if spare is not None and spare is not shown.layer:
        viewer.layers.remove(spare)
    bring_forward(shown.layer, viewer.layers)
    if shown.index:
        point = shown.layer.data_to_world((*shown.index, 0, 0))[:-2]
        viewer.dims.set_point(range(-shown.layer.ndim, -2), point)
    viewer.layers.selection.active = shown.layer


def bring_forward(layer: Layer, layers: list[Layer]) -> None:
    """Hide the other images. Channels, which add up, stay."""
    for other in inputs(layers):
        if other is layer or "additive" not in (layer.blending, other.blending):
            other.visible = other is layer


def mark(project: Project, image: Image) -> dict[str, Any]:
    return {"project": str(project.folder), "image": image.id}


def project_of(layer: Layer) -> Path | None:
    """The folder of the project from which we opened a layer."""
    return Path(layer.metadata[MARK]["project"]) if layer.metadata.get(MARK) else None


def reuse(spare: Layer | None, shown: Slice) -> Slice:
    """Move a new layer's image into the spare one if it fits, since changing layers is slow."""
    new = shown.layer
    if spare is None or not project_of(new):
        return shown
    if (spare.rgb, spare.multiscale) != (new.rgb, new.multiscale):
        return shown
    spare.data, spare.name, spare.metadata = new.data, new.name, new.metadata
    return Slice(spare, ())


def new_layer(project: Project, image: Image) -> ImageLayer:
    """It reads the file, so call it in a job."""
    plane = project.display_plane(image)
    levels = [_thinned(plane, 1)]
    while max(plane.shape) > _LARGEST_TEXTURE and max(levels[-1].shape) > _SMALLEST_LEVEL:
        levels.append(_thinned(plane, 2 ** len(levels)))
    # napari reads the coarsest level over and over, on the GUI thread.
    data = [*levels[:-1], np.asarray(levels[-1])]
    return ImageLayer(
        data if len(data) > 1 else data[0],
        name=image.name,
        rgb=plane.depth > 1,
        contrast_limits=(0, 255),
        multiscale=len(data) > 1,
        metadata={MARK: mark(project, image)},
    )


class Lazy:
    """A level of a multiscale layer, whose pixels are made when napari asks for them."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: tuple[int, ...], make: Callable[[Box], NDArray[np.uint8]]) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), int(np.prod(shape))
        self._make = make

    def __getitem__(self, key: Any) -> Any:
        key = (*(key if isinstance(key, tuple) else [key]), slice(None), slice(None))[: self.ndim]
        spans = [range(size)[k] for k, size in zip(key[:2], self.shape, strict=False)]
        rows, columns = (s if isinstance(s, range) else range(s, s + 1) for s in spans)
        if not (rows and columns):
            return np.zeros((len(rows), len(columns), *self.shape[2:]), self.dtype)
        within = (slice(None, None, s.step) if isinstance(s, range) else 0 for s in spans)
        pixels = self._make((rows.start, columns.start, rows.stop, columns.stop))
        return pixels[*within, *key[2:]]

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self[:, :], dtype)


def _thinned(plane: Plane, step: int) -> Lazy:
    """Every `step`th pixel of a plane, in 8 bits."""

    def make(box: Box) -> NDArray[np.uint8]:
        top, left, bottom, right = (side * step for side in box)
        bands = ((row, left, min(row + _BAND, bottom), right) for row in range(top, bottom, _BAND))
        read = (plane.rgb(band) if plane.depth > 1 else plane.read8(band)[..., 0] for band in bands)
        return np.concatenate([pixels[::step, ::step].copy() for pixels in read])

    height, width = (max(1, size // step) for size in plane.shape)
    return Lazy((height, width, 3) if plane.depth > 1 else (height, width), make)


def _full(layer: Layer) -> Any:
    return layer.data[0] if layer.multiscale else layer.data
