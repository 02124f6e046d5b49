"""How napari's layers correspond to a project's images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.project import Project

MARK = "mrhcp"
"""In the metadata of a layer that shows a project's image: its `project` folder and `image` id."""
HELPER = "mrhcp helper"
"""In the metadata of a layer that the widget draws on, which is never offered as input."""
_LARGEST_TEXTURE = 4096
_SMALLEST_LEVEL = 1024
_BAND = 1024
"""Rows read at once, a multiple of every level's step."""


class Slice(NamedTuple):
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
        """The project's image of this plane, if its mark or its file says that there is one."""
        marked = self.layer.metadata.get(MARK)
        if marked and Path(marked["project"]) == project.folder:
            return project.image(marked["image"])
        image = self._in_file(project)
        return image if image and image.id else None

    def store(self, project: Project) -> Image:
        """Add the plane to the project: by its file if it has one, or else as a copy."""
        if known := self.stored(project):
            return known
        if image := self._in_file(project):
            return project.add_image(image.last_seen, plane=image.plane)
        name = " ".join([self.layer.name, *map(str, self.index)])
        pixels = self.pixels[..., :3] if getattr(self.layer, "rgb", False) else self.pixels
        return project.add_image(Plane(pixels), name=name)

    def _in_file(self, project: Project) -> Image | None:
        from napari_mrhcp.formats.images import count_planes

        path, stack = self.layer.source.path, _full(self.layer).shape[: len(self.index)]
        # napari reads more formats than we do, and may arrange a file's axes otherwise.
        try:
            planes = count_planes(path) if path else 0
        except MrhcpError:
            return None
        if planes not in (1, np.prod(stack)):
            return None
        image = project.inspect(
            path, int(np.ravel_multi_index(self.index, stack)) if planes > 1 else 0
        )
        return image if image.shape == self.shape else None


def inputs(layers: list[Layer], kind: type = ImageLayer) -> list[Layer]:
    """The user's layers of one kind."""
    return [each for each in layers if isinstance(each, kind) and HELPER not in each.metadata]


def bring_forward(layer: Layer, layers: list[Layer]) -> None:
    """Hide the other images. Channels, which add up, stay."""
    for other in inputs(layers):
        if other is layer or "additive" not in (layer.blending, other.blending):
            other.visible = other is layer


def mark(project: Project, image: Image) -> dict[str, Any]:
    return {"project": str(project.folder), "image": image.id}


def layer_for(data: Any, options: dict[str, Any], spare: Layer | None) -> Layer:
    """A layer of `layer_data`: the spare one if it can take it, since changing layers is slow."""
    if spare is None or (spare.rgb, spare.multiscale) != (options["rgb"], options["multiscale"]):
        return ImageLayer(data, **options)
    spare.data, spare.name, spare.metadata = data, options["name"], options["metadata"]
    return spare


def layer_data(project: Project, image: Image) -> tuple[Any, dict[str, Any], str]:
    """napari's LayerData for an image of the project. It reads the file, so call it in a job."""
    plane = project.plane(image)
    levels = [_thinned(plane, 1)]
    while max(plane.shape) > _LARGEST_TEXTURE and max(levels[-1].shape) > _SMALLEST_LEVEL:
        levels.append(_thinned(plane, 2 ** len(levels)))
    # napari reads the coarsest level over and over, on the GUI thread.
    data = [*levels[:-1], np.asarray(levels[-1])]
    options = {
        "name": image.name,
        "rgb": plane.depth > 1,
        "contrast_limits": (0, 255),
        "multiscale": len(data) > 1,
        "metadata": {MARK: mark(project, image)},
    }
    return data if len(data) > 1 else data[0], options, "image"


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
    """Every `step`th pixel of a plane, as the model sees it."""

    def make(box: Box) -> NDArray[np.uint8]:
        top, left, bottom, right = (side * step for side in box)
        bands = ((row, left, min(row + _BAND, bottom), right) for row in range(top, bottom, _BAND))
        read = (plane.rgb(band) if plane.depth > 1 else plane.read8(band)[..., 0] for band in bands)
        return np.concatenate([pixels[::step, ::step].copy() for pixels in read])

    height, width = (max(1, size // step) for size in plane.shape)
    return Lazy((height, width, 3) if plane.depth > 1 else (height, width), make)


def _full(layer: Layer) -> Any:
    return layer.data[0] if layer.multiscale else layer.data
