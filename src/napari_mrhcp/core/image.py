"""One 2D plane of pixels, read only where it is needed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Box

_SAMPLE_PATCH = 256
_SAMPLE_GRID = 4


@dataclass(frozen=True, eq=False)
class Plane:
    """One 2D image with its channels, whose pixels may be read only when they are needed."""

    data: Any
    """(rows, columns) or (rows, columns, channels): numpy, zarr, dask or anything that slices."""
    pixel_size_um: float | None = None
    channels: tuple[int, ...] | None = None
    """The channels in use; None is all of them."""
    bar_rows: int = 0
    """Rows at the bottom that hold a burnt-in data bar and no specimen."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return int(self.data.shape[0]), int(self.data.shape[1])

    @property
    def depth(self) -> int:
        """The number of channels in use."""
        if self.channels:
            return len(self.channels)
        return int(self.data.shape[2]) if len(self.data.shape) == 3 else 1

    @property
    def specimen(self) -> Box:
        """The box of the image without its data bar."""
        return 0, 0, self.shape[0] - self.bar_rows, self.shape[1]

    def read(self, box: Box | None = None) -> NDArray:
        """Raw values as (rows, columns, channels). Past the image's edge, they are mirrored."""
        height, width = self.shape
        top, left, bottom, right = box or (0, 0, height, width)
        r0, c0 = min(max(top, 0), height - 1), min(max(left, 0), width - 1)
        pixels = np.asarray(self.data[r0 : max(bottom, r0 + 1), c0 : max(right, c0 + 1)])
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        if self.channels:
            pixels = pixels[..., list(self.channels)]
        rows, columns = bottom - top, right - left
        if pixels.shape[:2] == (rows, columns) and (r0, c0) == (top, left):
            return pixels
        above, before = max(r0 - top, 0), max(c0 - left, 0)
        below, after = max(bottom - height, 0), max(right - width, 0)
        padded = np.pad(pixels, ((above, below), (before, after), (0, 0)), mode="symmetric")
        return padded[:rows, :columns]

    @cached_property
    def sample(self) -> NDArray:
        """(pixels, channels): raw values from a grid of patches over the specimen."""
        _, _, height, width = self.specimen
        rows, columns = min(_SAMPLE_PATCH, height), min(_SAMPLE_PATCH, width)
        tops = np.linspace(0, height - rows, min(_SAMPLE_GRID, -(-height // rows)), dtype=int)
        lefts = np.linspace(0, width - columns, min(_SAMPLE_GRID, -(-width // columns)), dtype=int)
        patches = [self.read((r, c, r + rows, c + columns)) for r in tops for c in lefts]
        return np.concatenate([patch.reshape(-1, self.depth) for patch in patches])

    @cached_property
    def limits(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each channel's raw values for black and white.

        8-bit data is taken as it is. Anything else is stretched, since 12-bit data in a 16-bit
        file does not say so.
        """
        if self.data.dtype == np.uint8:
            return np.zeros(self.depth, np.float32), np.full(self.depth, 255, np.float32)
        values = np.nan_to_num(self.sample.astype(np.float32), posinf=0, neginf=0)
        low, high = np.percentile(values, [0.05, 99.95], axis=0).astype(np.float32)
        return low, np.where(high > low, high, low + 1)

    def read8(self, box: Box | None = None) -> NDArray[np.uint8]:
        """(rows, columns, channels) between `limits`: what networks and descriptors see."""
        pixels = self.read(box)
        if pixels.dtype == np.uint8:
            return pixels
        low, high = self.limits
        scaled = (pixels.astype(np.float32) - low) * (255 / (high - low))
        return np.nan_to_num(scaled.clip(0, 255)).round().astype(np.uint8)

    def rgb(self, box: Box | None = None) -> NDArray[np.uint8]:
        """(rows, columns, 3). Two channels are magenta and green; past three, they are folded."""
        pixels = self.read8(box)
        if self.depth <= 3:
            return pixels if self.depth == 3 else pixels[..., [0, self.depth - 1, 0]]
        return np.stack([pixels[..., first::3].max(axis=2) for first in range(3)], axis=2)
