"""An array of pixels with named axes, and how one plane is taken from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_mrhcp.core.errors import ImageError, MrhcpError, Remedy
from napari_mrhcp.formats.reading import reading

EAGER_BYTES = 64 * 2**20
"""A plane up to this size is read at once. A larger one is read where it is needed."""
MAX_DECODED_BYTES = 2**30
"""The most that is decoded in one piece: a PNG, a JPEG, a TIFF strip or tile, a Zarr chunk."""
MAX_SIDE = 1_000_000
MAX_CHANNELS = 100
MAX_PLANES = 100_000
FEW_CHANNELS = 8
"""An axis without a name may well be channels up to this length."""
UNNAMED = "Q"


def check_decoded(shape: tuple[int, ...], itemsize: int) -> None:
    if math.prod(shape) * itemsize > MAX_DECODED_BYTES:
        raise MrhcpError(
            f"{' × '.join(map(str, shape))} values in one piece are over the limit of 1 GB. "
            "Save the image as a tiled TIFF."
        )


@dataclass(frozen=True, eq=False)
class Stack:
    """One series of an image file. Its planes are numbered in the order of its axes."""

    array: Any
    axes: str
    """A letter an axis. Y and X span a plane, C is channels and S a picture's colours.

    Z counts slices and T time points. Q has no name, and any other letter counts scenes.
    """
    pixel_size_um: float | None = None
    bar_rows: int = 0
    alpha: bool = False
    """The last channel is opacity."""
    palette: NDArray | None = None
    """The colour or grey of each value, where values are indices."""
    slice_um: float | None = None
    name: str = ""
    channel_names: Sequence[str] = ()
    imagej_scale: tuple[float, float] | None = None
    """A pixel's width and height in the unit in which ImageJ measures this file."""
    orientation: int = 1
    parts: tuple[str, ...] = ()
    """The names of the files that together hold the series, if they are several."""
    raw: "Stack | None" = None
    """The measured values, where the usual library gives others."""
    colours_guessed: bool = False
    """The axis S is only what the writing library made of an axis of length 3 or 4."""
    overlay: Sequence[bytes] = ()
    """ImageJ ROIs that were saved with the image."""

    def __post_init__(self) -> None:
        if len(self.axes) != len(self.array.shape) or not {"Y", "X"} <= set(self.axes):
            raise MrhcpError("it holds no 2D image.")
        if self.array.dtype.kind not in "buif":
            raise MrhcpError(f"its pixels are {self.array.dtype}, not real numbers.")
        if not all(self.array.shape):
            raise MrhcpError("it holds no pixels.")
        for found, limit, what in [
            (max(self.lengths("YX")), MAX_SIDE, "pixels a side"),
            (self.size("CS"), MAX_CHANNELS, "channels"),
            (self.planes, MAX_PLANES, "planes"),
        ]:
            if found > limit:
                raise MrhcpError(f"it has {found:,} {what}, and the limit is {limit:,}.")

    def lengths(self, axes: str) -> list[int]:
        return [n for axis, n in zip(self.axes, self.array.shape, strict=True) if axis in axes]

    def size(self, axes: str) -> int:
        return math.prod(self.lengths(axes))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.size("Y"), self.size("X")

    @cached_property
    def depth(self) -> int:
        """The number of channels of a plane."""
        if self.palette is not None:
            return self.size("CS") * math.prod(self.palette.shape[1:])
        return self.size("CS") - self.alpha * self.size("C")

    @property
    def plane_axes(self) -> str:
        return "".join(axis for axis in self.axes if axis not in "YXCS")

    @cached_property
    def planes(self) -> int:
        return self.size(self.plane_axes)

    @property
    def long_axes(self) -> list[tuple[str, int]]:
        """The letter and length of the rows, the columns and each other axis longer than 1."""
        pairs = zip(self.axes, self.array.shape, strict=True)
        return [(axis, length) for axis, length in pairs if length > 1 or axis in "YX"]

    @cached_property
    def is_picture(self) -> bool:
        """Whether it is grey or in colours, and so has no channels that are measurements."""
        plain = self.palette is not None or (self.size("C") == 1 and self.array.dtype == "u1")
        return plain and self.depth in (1, 3)

    @cached_property
    def is_ambiguous(self) -> bool:
        """Whether the file leaves it open which axes are channels, slices and time points."""
        unnamed = [length for length in self.lengths(UNNAMED) if length > 1]
        maybe_channels = self.size("CS") == 1 and min(unnamed, default=math.inf) <= FEW_CHANNELS
        return len(unnamed) > 1 or maybe_channels

    @property
    def roles(self) -> str:
        """For each of `plane_axes`: Z, T, or P for scenes. Unnamed ones are Z, then T."""
        pairs = list(zip(self.plane_axes, self.lengths(self.plane_axes), strict=True))
        free = [role for role in "ZT" if self.size(role) == 1]
        roles = ""
        for axis, length in reversed(pairs):
            if axis == UNNAMED and length > 1 and free:
                axis = free.pop(0)
            roles = (axis if axis in "ZT" else "P") + roles
        return roles

    @cached_property
    def positions(self) -> list[tuple[int, int, int]]:
        """The scene, time point and slice of each plane."""
        if self.planes == 1:
            return [(0, 0, 0)]
        found = {role: np.zeros(self.planes, int) for role in "PTZ"}
        lengths = self.lengths(self.plane_axes)
        indices = np.unravel_index(np.arange(self.planes), lengths)
        for role, length, index in zip(self.roles, lengths, indices, strict=True):
            found[role] = found[role] * length + index
        return list(zip(*(each.tolist() for each in found.values()), strict=True))

    @cached_property
    def scenes(self) -> int:
        lengths = zip(self.roles, self.lengths(self.plane_axes), strict=True)
        return math.prod(length for role, length in lengths if role == "P")

    def without_pixels(self) -> "Stack":
        if isinstance(self.array, np.ndarray) and not any(self.array.strides):
            return self
        zeros = np.broadcast_to(np.zeros((), self.array.dtype), self.array.shape)
        return replace(self, array=zeros, raw=None)

    def with_axes(self, letters: str) -> "Stack":
        """The same pixels under other names. Axes of length 1 may be left out."""
        if len(letters) == len(self.long_axes):
            left, pairs = iter(letters), zip(self.axes, self.array.shape, strict=True)
            letters = "".join(next(left) if n > 1 or axis in "YX" else "P" for axis, n in pairs)
        if len(letters) != len(self.axes):
            sizes = " × ".join(str(length) for _, length in self.long_axes)
            raise MrhcpError(
                f"its axes are {sizes}, which {letters} cannot name.", remedy=Remedy.AXES
            )
        alpha = self.alpha and letters.endswith("S")
        return replace(self, axes=letters, alpha=alpha, colours_guessed=False)


def unnamed_axes(shape: Sequence[int]) -> str:
    """Letters for a bare array. Its channels are last if that axis is short, as in a picture."""
    long = [place for place, length in enumerate(shape) if length > 1]
    coloured = len(long) > 2 and shape[long[-1]] <= FEW_CHANNELS < min(
        shape[p] for p in long[-3:-1]
    )
    named = dict(zip(reversed(long), "CXY" if coloured else "XY", strict=False))
    return "".join(named.get(place, UNNAMED) for place in range(len(shape)))


class FrameArray:
    """An array over a library that reads one frame at a time: its last axes, from Y on.

    `read` takes the indices of the axes before Y, and the rows and columns that are wanted.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        leading: int,
        read: Callable[[tuple[int, ...], slice, slice], NDArray],
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._leading, self._read, self._lock = leading, read, Lock()

    def __getitem__(self, key: tuple[Any, ...]) -> NDArray:
        outer, (rows, columns, *_) = key[: self._leading], key[self._leading :]
        chosen = [range(length)[k] for k, length in zip(outer, self.shape, strict=False)]
        indices = product(*(each if isinstance(each, range) else [each] for each in chosen))
        with self._lock:
            frames = np.stack([self._read(index, rows, columns) for index in indices])
        kept = [len(each) for each in chosen if isinstance(each, range)]
        return frames.reshape(*kept, *frames.shape[1:])


class PlaneView:
    """One plane of a stack as (rows, columns) or (rows, columns, channels), read when sliced.

    Several stacks of one shape are its channels, in their order.
    """

    def __init__(self, stacks: Sequence[Stack], plane: int, path: Path | str) -> None:
        first, depth = stacks[0], sum(stack.depth for stack in stacks)
        self._stacks, self._path = stacks, path
        self._position = np.unravel_index(plane, first.lengths(first.plane_axes))
        self.shape = (*first.shape, *([depth] if depth > 1 else []))
        types = (s.array.dtype if s.palette is None else s.palette.dtype for s in stacks)
        self.dtype = np.result_type(*(np.uint8 if kind.kind == "b" else kind for kind in types))
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)

    def __getitem__(self, key: Any) -> NDArray:
        keys = list(key) if isinstance(key, tuple) else [key]
        rows, columns, *channels = keys + [slice(None)] * (2 - len(keys))
        spans = [k if isinstance(k, slice) else slice(k, k + 1 or None) for k in (rows, columns)]
        kept: list[Any] = [slice(None) if isinstance(k, slice) else 0 for k in (rows, columns)]
        parts = [self._read(stack, *spans) for stack in self._stacks]
        return (np.dstack(parts) if len(parts) > 1 else parts[0])[tuple(kept + channels)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:, :], dtype)

    def _read(self, stack: Stack, rows: slice, columns: slice) -> NDArray:
        position = iter(self._position)
        spans = {"Y": rows, "X": columns, "C": slice(None), "S": slice(None)}
        key = tuple(spans[axis] if axis in spans else int(next(position)) for axis in stack.axes)
        left = [axis for axis in stack.axes if axis in spans]
        with reading(self._path, "an image", ImageError):  # damage may show only now
            pixels = np.asarray(stack.array[key])
        pixels = np.moveaxis(pixels, (left.index("Y"), left.index("X")), (0, 1))
        if stack.alpha:
            pixels = pixels[..., :-1]
        depth = math.prod(pixels.shape[2:])
        pixels = pixels.reshape(*pixels.shape[:2], *([depth] if depth > 1 else []))
        if pixels.dtype == bool:
            pixels = pixels.astype(np.uint8) * np.uint8(255 if stack.palette is None else 1)
        if stack.palette is not None:
            return stack.palette[pixels]
        # Never a view: the stack's array is shared by all who read the file.
        copy = None if pixels.flags.owndata else True
        return np.array(pixels, pixels.dtype.newbyteorder("="), order="C", copy=copy)


def grey_if_possible(palette: NDArray) -> NDArray:
    """A palette of (values, 3) as (values,) where it holds only greys."""
    return palette[:, 0] if (palette == palette[:, :1]).all() else palette
