"""What an image file holds, in any order of axes, and how one plane is taken from it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.reading import reading

EAGER_BYTES = 64 * 2**20
"""A plane up to this size is read at once. A larger one is read where it is needed."""
MAX_DECODED_BYTES = 2**30
"""The most that is decoded in one piece: a PNG, a JPEG, a TIFF strip or tile, a Zarr chunk."""
MAX_SIDE = 1_000_000
MAX_CHANNELS = 100
MAX_PLANES = 100_000

_MICROMETRES = {
    **dict.fromkeys(["m", "meter"], 1e6),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["μm", "um", "\\u00b5m", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["å", "a", "\\u00c5", "angstrom"], 1e-4),
    **dict.fromkeys(["pm", "picometer"], 1e-6),
    "inch": 25_400.0,
}
_FINEST_NOMINAL_UM = 10.0


def micrometres(value: Any, unit: Any) -> float | None:
    """A length in µm, or None if it is no positive length."""
    length = float(value or 0) * _MICROMETRES.get(str(unit).strip().casefold(), 0)
    return length if 0 < length < math.inf else None


def square(x: float | None, y: float | None) -> float | None:
    """The pixel size, if both axes have the same to within 1%."""
    return x if x and y and math.isclose(x, y, rel_tol=0.01) else None


def from_resolution(x: float, y: float, unit: str) -> float | None:
    """The pixel size from pixels a unit. Up to 2,540 dpi, that is a screen's or a printer's."""
    size = square(micrometres(1 / x, unit), micrometres(1 / y, unit)) if x and y else None
    nominal = size and unit in ("inch", "cm", "centimeter") and size >= _FINEST_NOMINAL_UM
    return None if nominal else size


def check_decoded(shape: tuple[int, ...], itemsize: int) -> None:
    if math.prod(shape) * itemsize > MAX_DECODED_BYTES:
        raise MrhcpError(
            f"{' × '.join(map(str, shape))} values in one piece are over the limit of 1 GB. "
            "Save the image as a tiled TIFF."
        )


@dataclass(frozen=True, eq=False)
class Stack:
    array: Any
    axes: str
    """A letter an axis. Y and X span a plane, C and S are channels, the others count planes."""
    pixel_size_um: float | None = None
    bar_rows: int = 0
    alpha: bool = False
    """The last channel is opacity."""
    palette: NDArray | None = None
    """The colour or grey of each value, where values are indices."""

    def __post_init__(self) -> None:
        if len(self.axes) != len(self.array.shape) or not {"Y", "X"} <= set(self.axes):
            raise MrhcpError("it holds no 2D image.")
        if self.array.dtype.kind not in "buif":
            raise MrhcpError(f"its pixels are {self.array.dtype}, not real numbers.")
        if not all(self.array.shape):
            raise MrhcpError("it holds no pixels.")
        for found, limit, what in [
            (max(self.lengths("YX")), MAX_SIDE, "pixels a side"),
            (math.prod(self.lengths("CS")), MAX_CHANNELS, "channels"),
            (self.planes, MAX_PLANES, "planes"),
        ]:
            if found > limit:
                raise MrhcpError(f"it has {found:,} {what}, and the limit is {limit:,}.")

    def lengths(self, axes: str) -> list[int]:
        return [n for axis, n in zip(self.axes, self.array.shape, strict=True) if axis in axes]

    @property
    def plane_axes(self) -> str:
        return "".join(axis for axis in self.axes if axis not in "YXCS")

    @property
    def planes(self) -> int:
        return math.prod(self.lengths(self.plane_axes))


class PlaneView:
    """One plane of a stack as (rows, columns) or (rows, columns, channels), read when sliced."""

    def __init__(self, stack: Stack, plane: int, path: Path | str) -> None:
        if not 0 <= plane < stack.planes:
            raise MrhcpError(f"it has {counted(stack.planes, 'plane')}, so no plane {plane}.")
        self._stack, self._path = stack, path
        self._position = np.unravel_index(plane, stack.lengths(stack.plane_axes))
        corner = self._read(slice(1), slice(1))
        self.shape = (*stack.lengths("Y"), *stack.lengths("X"), *corner.shape[2:])
        self.dtype = corner.dtype
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)

    def __getitem__(self, key: Any) -> NDArray:
        keys = list(key) if isinstance(key, tuple) else [key]
        rows, columns, *channels = keys + [slice(None)] * (2 - len(keys))
        spans = [k if isinstance(k, slice) else slice(k, k + 1 or None) for k in (rows, columns)]
        kept: list[Any] = [slice(None) if isinstance(k, slice) else 0 for k in (rows, columns)]
        return self._read(*spans)[tuple(kept + channels)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:, :], dtype)

    def _read(self, rows: slice, columns: slice) -> NDArray:
        stack, position = self._stack, iter(self._position)
        spans = {"Y": rows, "X": columns, "C": slice(None), "S": slice(None)}
        key = tuple(spans[axis] if axis in spans else int(next(position)) for axis in stack.axes)
        left = [axis for axis in stack.axes if axis in spans]
        with reading(self._path, "an image"):  # damage may show only now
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
        return np.require(pixels, pixels.dtype.newbyteorder("="), ["C", "W"])


def grey_if_possible(palette: NDArray) -> NDArray:
    """A palette of (values, 3) as (values,) where it holds only greys."""
    return palette[:, 0] if (palette == palette[:, :1]).all() else palette
