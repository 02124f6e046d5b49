"""An image divided into windows, from which a random sample is checked for missed objects.

A window's *size* is the number of outlines that a machine or a file gave it, plus a little for its
area, so that a window with no outline can be drawn too. Each has a fixed random *key*, exponential
with that rate. Taking windows in order of key samples them in proportion to size, wherever the
person stops.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Box
from napari_mrhcp.store.images import CheckedWindow, Image
from napari_mrhcp.store.instances import KINDS, Origin, State, StoredInstances
from napari_mrhcp.workflow.workspace import Workspace

_OBJECTS = 8
"""A window of average density holds this many. Many small windows tell more than a few large."""
_SIDES = 4, 16
"""The least and the most objects that would fit along a window's side."""
_WINDOWS_WITHOUT_SIZE = 8
_AREA_SIZE = 3.0
"""The size of a window with no outline."""
_POINTS = 3
"""The share of a window that counts is measured at this many points along each side."""


@dataclass(frozen=True, eq=False)
class WindowGrid:
    """One image's windows, numbered row by row."""

    image: Image
    shape: tuple[int, int]
    stored: StoredInstances
    """The present and the deleted instances that count."""
    outlines: str
    """Changes whenever a machine or a file gives the image other outlines."""

    @classmethod
    def of(cls, project: Workspace, image: Image) -> Self:
        stored = project.stored_instances(image, State.PRESENT, State.DELETED)
        outlines = f"{image.detected_by}:{np.count_nonzero(stored['origin'] != Origin.DRAWN)}"
        stored = stored[image.regions.contains(centres(stored))]
        shape = image.windows[0].grid if image.windows else _shape(image, stored)
        return cls(image, shape, stored, outlines)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    def box(self, window: int) -> Box:
        corner = np.array(divmod(window, self.shape[1]))
        ends = -(-np.array([corner, corner + 1]) * self.image.shape // self.shape)
        return tuple(np.minimum(ends, self.image.specimen[2:]).ravel().tolist())

    def record(self, window: int) -> CheckedWindow:
        return CheckedWindow(self.box(window), self.shape, self.outlines)

    def window_at(self, positions: NDArray) -> NDArray[np.intp]:
        """The window that holds each (row, column) position."""
        pixels = np.floor(np.reshape(positions, (-1, 2)) + 0.5).astype(int)
        return np.ravel_multi_index(
            tuple((pixels * self.shape // self.image.shape).T), self.shape, mode="clip"
        )

    def total(self, rows: NDArray[np.bool_]) -> NDArray[np.intp]:
        """How many of these instances each window holds."""
        return np.bincount(self.window[rows], minlength=len(self))

    @cached_property
    def window(self) -> NDArray[np.intp]:
        """Each instance's window."""
        return self.window_at(centres(self.stored))

    @cached_property
    def missed(self) -> NDArray[np.bool_]:
        """Which instances a person had to add."""
        return (self.stored["origin"] == Origin.DRAWN) & (self.stored["state"] == State.PRESENT)

    @cached_property
    def doubles(self) -> NDArray[np.bool_]:
        """Which instances a person had to remove."""
        return (self.stored["origin"] != Origin.DRAWN) & (self.stored["state"] == State.DELETED)

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        rows, columns = (
            np.arange(0.5, count * _POINTS) * length / (count * _POINTS) - 0.5
            for count, length in zip(self.shape, self.image.shape, strict=True)
        )
        points = np.stack(np.meshgrid(rows[rows < self.image.specimen[2] - 0.5], columns), axis=-1)
        points = points.reshape(-1, 2)
        counting = self.window_at(points[self.image.regions.contains(points)])
        area = np.bincount(counting, minlength=len(self)) / _POINTS**2
        return self.total(self.stored["origin"] != Origin.DRAWN) + _AREA_SIZE * area

    @cached_property
    def keys(self) -> NDArray[np.float64]:
        """Infinite for a window in which nothing counts."""
        seed = zlib.crc32(f"{self.image.key}:{self.outlines}".encode())
        with np.errstate(divide="ignore"):
            return np.random.default_rng(seed).exponential(size=len(self)) / self.sizes

    @cached_property
    def unchecked(self) -> NDArray[np.bool_]:
        return ~self._among(self.image.windows) & (self.sizes > 0)

    @cached_property
    def sample(self) -> NDArray[np.bool_]:
        """The windows that were checked since the image last got outlines."""
        current = tuple(w for w in self.image.windows if w.outlines == self.outlines)
        return self._among(current) & (self.sizes > 0)

    def _among(self, checked: tuple[CheckedWindow, ...]) -> NDArray[np.bool_]:
        corners = np.array([each.box[:2] for each in checked if each.grid == self.shape])
        return np.bincount(self.window_at(corners), minlength=len(self)) > 0


def centres(stored: StoredInstances) -> NDArray[np.float64]:
    """Each instance's (row, column)."""
    return np.column_stack([stored["y"], stored["x"]])


def in_checked_window(image: Image, positions: NDArray) -> NDArray[np.bool_]:
    """Which (row, column) positions lie where a person has said that all is outlined."""
    inside = np.zeros(len(positions), bool)
    for checked in image.windows:
        inside |= in_box(checked.box, positions)
    return inside


def in_box(box: Box, positions: NDArray) -> NDArray[np.bool_]:
    """Which (row, column) positions have their nearest pixel in a box."""
    pixels = np.reshape(positions, (-1, 2)) + 0.5
    return np.all((pixels >= box[:2]) & (pixels < box[2:]), axis=1)


def _shape(image: Image, stored: StoredInstances) -> tuple[int, int]:
    side = max(image.shape) / _WINDOWS_WITHOUT_SIZE
    if len(stored):
        side = (image.regions.areas_in(image.specimen).sum() * _OBJECTS / len(stored)) ** 0.5
    if len(areas := stored["area"][stored["kind"] != KINDS.index("point")]):
        side = np.clip(side, *np.multiply(_SIDES, np.median(areas) ** 0.5))
    rows, columns = (max(1, round(length / max(side, 1))) for length in image.shape)
    return rows, columns
