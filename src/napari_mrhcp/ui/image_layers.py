"""The layers that show a project's image: a stack as a stack, and a layer for each channel."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from numpy.typing import DTypeLike, NDArray

from napari_mrhcp import StackView
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box

_LARGEST_TEXTURE = 4096
_SMALLEST_LEVEL = 1024
_BAND = 1024
"""Rows read at once, a multiple of every level's step."""
# The first ones are those of the gallery's pictures.
_TWO_COLORS = "magenta", "green"
_COLORS = "red", "green", "blue", "gray", "cyan", "magenta", "yellow", "bop orange"
_CHANNELS: WeakKeyDictionary[Layer, list[ImageLayer]] = WeakKeyDictionary()
"""For the layer of an image's first channel: those of its others."""


class Lazy:
    """A layer's pixels, or one of their levels, which are made when napari asks for them.

    `make` takes an index on each of the `leading` axes, and then a box.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        make: Callable[..., NDArray],
        dtype: DTypeLike = np.uint8,
        leading: int = 0,
    ) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), int(np.prod(shape))
        self.dtype = np.dtype(dtype)
        self._make, self._leading = make, leading

    def __getitem__(self, key: Any) -> Any:
        key = (*(key if isinstance(key, tuple) else [key]), *[slice(None)] * self.ndim)[: self.ndim]
        if self._leading:
            planes = range(self.shape[0])[key[0]]
            if isinstance(planes, range):
                return np.stack([self[plane, *key[1:]] for plane in planes])
            make = partial(self._make, planes)
            return Lazy(self.shape[1:], make, self.dtype, self._leading - 1)[key[1:]]
        spans = [range(size)[k] for k, size in zip(key[:2], self.shape, strict=False)]
        rows, columns = (s if isinstance(s, range) else range(s, s + 1) for s in spans)
        if not (rows and columns):
            return np.zeros((len(rows), len(columns), *self.shape[2:]), self.dtype)
        within = (slice(None, None, s.step) if isinstance(s, range) else 0 for s in spans)
        pixels = self._make((rows.start, columns.start, rows.stop, columns.stop))
        return pixels[*within, *key[2:]]

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self[:], dtype)


def make_layer(view: StackView, plane: int, name: str, helper: dict[str, Any]) -> ImageLayer:
    """The image's layer, or that of its first channel. The others get the metadata `helper`."""
    if view.limits is None:
        shown = lru_cache(maxsize=2)(view.shown)
        rgb = shown(plane).depth > 1

        def picture(number: int, box: Box) -> NDArray:
            return shown(number).rgb(box) if rgb else shown(number).read8(box)[..., 0]

        options = _data(view, view.raw(plane).shape + (3,) * rgb, np.uint8, picture)
        return ImageLayer(**options, name=name, rgb=rgb, contrast_limits=(0, 255))

    def channel(place: int, number: int, box: Box) -> NDArray:
        return view.raw(number).read(box)[..., place]

    pixels, layers = view.raw(plane), []
    colors = _TWO_COLORS if len(view.channels) == 2 else _COLORS
    for place, (number, stain) in enumerate(view.channels.items()):
        limits = view.limits[number].tolist()
        layer = ImageLayer(
            **_data(view, pixels.shape, pixels.data.dtype, partial(channel, number)),
            name=stain if place else f"{stain}: {name}",
            rgb=False,
            contrast_limits=limits,
            gamma=view.gamma,
            colormap=colors[place],
            blending="additive",
            metadata=helper.copy() if place else {},
        )
        if pixels.data.dtype.kind in "iu":
            kind = np.iinfo(pixels.data.dtype)
            layer.contrast_limits_range = min(limits[0], 0), min(4 * max(limits[1], 64), kind.max)
        layers.append(layer)
    _CHANNELS[layers[0]] = layers[1:]
    return layers[0]


def with_channels(layer: Layer) -> list[Layer]:
    """A layer, and those of its image's other channels."""
    return [layer, *_CHANNELS.get(layer, ())]


def composite(layer: Layer, index: tuple[int, ...]) -> Plane | None:
    """A plane as the layers of its channels look now, or None if it has no such layers."""
    if layer not in _CHANNELS:
        return None
    layers = with_channels(layer)

    def make(box: Box) -> NDArray[np.uint8]:
        top, left, bottom, right = box
        light = np.zeros((bottom - top, right - left, 3))
        for each in (each for each in layers if each.visible):
            values = full_size(each)[*index, top:bottom, left:right].astype(float)
            low, high = each.contrast_limits
            levels = np.nan_to_num(((values - low) / (high - low)).clip(0, 1)) ** each.gamma
            light += each.opacity * each.colormap.map(levels.ravel())[:, :3].reshape(light.shape)
        return (255 * light.clip(0, 1)).round().astype(np.uint8)

    return Plane(Lazy((*full_size(layer).shape[-2:], 3), make))


def full_size(layer: Layer) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _data(
    view: StackView, shape: tuple[int, ...], dtype: DTypeLike, read: Callable[[int, Box], NDArray]
) -> dict[str, Any]:
    """A layer's data: every pixel, and for a large image every second, fourth and so on."""

    def make(step: int, *place: Any) -> NDArray:
        top, left, bottom, right = (side * step for side in place[-1])
        bands = ((row, left, min(row + _BAND, bottom), right) for row in range(top, bottom, _BAND))
        number = int(view.planes[place[:-1]])
        return np.concatenate([read(number, band)[::step, ::step].copy() for band in bands])

    def level(step: int) -> Lazy:
        sides = (max(1, side // step) for side in shape[:2])
        whole = (*view.planes.shape, *sides, *shape[2:])
        return Lazy(whole, partial(make, step), dtype, view.planes.ndim)

    levels: list[Any] = [level(1)]
    while max(shape) > _LARGEST_TEXTURE and max(shape) >> (len(levels) - 1) > _SMALLEST_LEVEL:
        levels.append(level(2 ** len(levels)))
    if not view.planes.ndim:  # napari reads the coarsest level over and over, on the GUI thread
        levels[-1] = np.asarray(levels[-1])
    return {"data": levels if levels[1:] else levels[0], "multiscale": len(levels) > 1}
