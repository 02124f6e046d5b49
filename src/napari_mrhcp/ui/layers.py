"""How napari's layers correspond to a project's images."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.project import Project

MARK = "mrhcp"
"""In the metadata of a layer that shows a project's image: its `project` folder and `image` id."""
HELPER = "mrhcp helper"
"""In the metadata of a layer that the widget draws on, which is never offered as input."""
_LARGEST_TEXTURE = 4096
_SMALLEST_LEVEL = 1024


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
    def matrix(self) -> NDArray:
        """The affine map from (row, column, 1) to the viewer's last two axes."""
        corners = [(0, 0), (1, 0), (0, 1)]
        origin, *ends = (
            np.array(self.layer.data_to_world((*self.index, *c))[-2:]) for c in corners
        )
        return np.vstack([np.column_stack([*(end - origin for end in ends), origin]), (0, 0, 1)])

    def stored(self, project: Project) -> Image | None:
        """The project's image of this plane, if its mark or its file says that there is one."""
        mark = self.layer.metadata.get(MARK)
        if mark and Path(mark["project"]) == project.folder:
            return project.image(mark["image"])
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

        if path := self.layer.source.path:
            stack = _full(self.layer).shape[: len(self.index)]
            # napari reads more formats than we do, and may arrange a file's axes otherwise.
            with suppress(MrhcpError):
                planes = count_planes(path)
                if planes in (1, np.prod(stack)):
                    plane = int(np.ravel_multi_index(self.index, stack)) if planes > 1 else 0
                    image = project.inspect(path, plane)
                    if image.shape == self.pixels.shape[:2]:
                        return image
        return None


def inputs(layers: list[Layer], kind: type = ImageLayer) -> list[Layer]:
    """The user's layers of one kind."""
    return [each for each in layers if isinstance(each, kind) and HELPER not in each.metadata]


def bring_forward(layer: Layer, layers: list[Layer]) -> None:
    """Hide the other images. Channels, which add up, stay."""
    for other in inputs(layers):
        if other is layer or "additive" not in (layer.blending, other.blending):
            other.visible = other is layer


def layer_data(project: Project, image: Image) -> tuple[Any, dict[str, Any], str]:
    """napari's LayerData for an image of the project. It reads the file, so call it in a job."""
    plane = project.plane(image)
    levels = [_Shown(plane, 1)]
    while max(plane.shape) > _LARGEST_TEXTURE and max(levels[-1].shape) > _SMALLEST_LEVEL:
        levels.append(_Shown(plane, 2 * levels[-1].step))
    # napari reads the coarsest level over and over, on the GUI thread.
    data = [*levels[:-1], np.asarray(levels[-1])]
    options = {
        "name": image.name,
        "rgb": plane.depth > 1,
        "contrast_limits": (0, 255),
        "multiscale": len(data) > 1,
        "metadata": {MARK: {"project": str(project.folder), "image": image.id}},
    }
    return data if len(data) > 1 else data[0], options, "image"


class Lazy:
    """A level of a multiscale layer, whose pixels are made when napari asks for them."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), int(np.prod(shape))

    def window(self, top: int, left: int, bottom: int, right: int) -> NDArray[np.uint8]:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        key = (*(key if isinstance(key, tuple) else [key]), slice(None), slice(None))[: self.ndim]
        spans = [range(size)[k] for k, size in zip(key[:2], self.shape, strict=False)]
        rows, columns = (s if isinstance(s, range) else range(s, s + 1) for s in spans)
        if not (rows and columns):
            return np.zeros((len(rows), len(columns), *self.shape[2:]), self.dtype)
        within = (slice(None, None, s.step) if isinstance(s, range) else 0 for s in spans)
        pixels = self.window(rows.start, columns.start, rows.stop, columns.stop)
        return pixels[*within, *key[2:]]

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self[:, :], dtype)


class _Shown(Lazy):
    """Every `step`th pixel of a plane, as the model sees it."""

    def __init__(self, plane: Plane, step: int) -> None:
        height, width = (max(1, size // step) for size in plane.shape)
        super().__init__((height, width, 3) if plane.depth > 1 else (height, width))
        self._plane, self.step = plane, step

    def window(self, top: int, left: int, bottom: int, right: int) -> NDArray[np.uint8]:
        step, band = self.step, max(1, _SMALLEST_LEVEL // self.step)
        read = self._plane.rgb if self.ndim == 3 else lambda box: self._plane.read8(box)[..., 0]
        boxes = ((row, left, min(row + band, bottom), right) for row in range(top, bottom, band))
        bands = (read(tuple(side * step for side in box)) for box in boxes)
        return np.concatenate([pixels[::step, ::step].copy() for pixels in bands])


def _full(layer: Layer) -> Any:
    return layer.data[0] if layer.multiscale else layer.data
