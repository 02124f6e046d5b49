"""Where an object is. Positions are (row, column), and (0, 0) is the first pixel's centre."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError

Box = tuple[int, int, int, int]
"""top, left, bottom, right, with bottom and right excluded."""

Kind = Literal["mask", "box", "point"]
MAX_MASK_PIXELS = 2**30
"""The most that the boxes of one image's masks may span in all."""


class Status(IntEnum):
    """Where an instance stands: unclassified, flagged, auto-accepted or decided by a person."""

    UNCLASSIFIED = 0
    AUTO = 1
    FLAGGED = 2
    CONFIRMED = 3
    UNCLEAR = 4
    REJECTED = 5


class Basis(IntEnum):
    """What an auto-accepted label rests on: audits of the same study, or other images."""

    NONE = 0
    AUDITED = 1
    FORECAST = 2


STATUS_NAMES = tuple(status.name.lower() for status in Status)


@lru_cache(maxsize=4096)
def _filled(height: int, width: int) -> NDArray[np.bool_]:
    """A read-only mask that takes no memory."""
    return np.broadcast_to(np.True_, (height, width))


@dataclass(frozen=True, slots=True, eq=False)
class Outline:
    """A mask in its own tight box. A box fills its mask, and a point's mask is one pixel."""

    top: int
    left: int
    mask: NDArray[np.bool_]
    kind: Kind = "mask"

    @classmethod
    def of_mask(cls, mask: NDArray, top: int = 0, left: int = 0) -> Self | None:
        """The outline of a mask whose first pixel is at (top, left), or None if it is empty."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if not len(rows):
            return None
        tight = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(bool)
        return cls(int(top + rows[0]), int(left + columns[0]), tight)

    @classmethod
    def of_box(cls, top: int, left: int, bottom: int, right: int) -> Self:
        """A box, in pixels. Its bottom row and its right column are not part of it."""
        return cls(top, left, _filled(bottom - top, right - left), "box")

    @classmethod
    def of_point(cls, row: int, column: int) -> Self:
        """A point at one pixel."""
        return cls(row, column, np.ones((1, 1), bool), "point")

    @property
    def box(self) -> Box:
        """(top, left, bottom, right) in the image."""
        height, width = self.mask.shape
        return self.top, self.left, self.top + height, self.left + width

    @property
    def slices(self) -> tuple[slice, slice]:
        """The slices that cut its box out of the image."""
        top, left, bottom, right = self.box
        return slice(top, bottom), slice(left, right)

    @property
    def area(self) -> int:
        """The number of its pixels."""
        return int(np.count_nonzero(self.mask)) if self.kind == "mask" else self.mask.size

    @property
    def centre(self) -> tuple[float, float]:
        """The centroid, as (row, column) in the image."""
        if self.kind != "mask":
            top, left, bottom, right = self.box
            return (top + bottom - 1) / 2, (left + right - 1) / 2
        area = self.area
        row, column = (int(n @ np.arange(len(n))) / area for n in map(self.mask.sum, (1, 0)))
        return self.top + row, self.left + column

    def pack(self) -> "Packed":
        top, left, bottom, right = map(int, self.box)
        bits = np.packbits(self.mask).tobytes() if self.kind == "mask" else None
        return Packed(self.kind, (top, left, bottom, right), self.centre, self.area, bits)

    def window(self, top: int, left: int, bottom: int, right: int) -> NDArray[np.bool_]:
        """The mask as it appears in another box."""
        seen = np.zeros((bottom - top, right - left), bool)
        own = self.box
        r0, c0 = max(top, own[0]), max(left, own[1])
        r1, c1 = min(bottom, own[2]), min(right, own[3])
        if r0 < r1 and c0 < c1:
            shared = self.mask[r0 - self.top : r1 - self.top, c0 - self.left : c1 - self.left]
            seen[r0 - top : r1 - top, c0 - left : c1 - left] = shared
        return seen

    def overlap(self, other: "Outline") -> int:
        """The number of pixels that both cover."""
        return int(np.count_nonzero(self.mask & other.window(*self.box)))


class Packed(NamedTuple):
    """An outline as it is stored, at a bit a pixel. Equal outlines are equal here."""

    kind: Kind
    box: Box
    centre: tuple[float, float]
    area: int
    bits: bytes | None

    def pack(self) -> "Packed":
        return self

    def unpack(self) -> Outline:
        top, left, bottom, right = self.box
        if self.bits is None:
            return Outline.of_box(*self.box) if self.kind == "box" else Outline.of_point(top, left)
        height, width = bottom - top, right - left
        mask = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=height * width)
        return Outline(top, left, mask.view(bool).reshape(height, width))


@dataclass(frozen=True, slots=True, eq=False)
class Detection:
    """An outline that a detector or a segmenter found, before it is stored."""

    outline: Outline
    confidence: float = 1.0
    logits: NDArray[np.float32] | None = None
    """One for each of the detector's classes."""


def outlines_of_labels(labels: NDArray) -> dict[int, Outline]:
    """The outline of each positive value in a label image."""
    from scipy.ndimage import find_objects

    # Numbered anew, since one value in the millions would cost a slot for each below it.
    inside = labels > 0
    values, numbers = np.unique(labels[inside], return_inverse=True)
    dense = np.zeros(labels.shape, np.int32)
    dense[inside] = numbers + 1
    boxes = find_objects(dense)
    if sum(dense[box].size for box in boxes) > MAX_MASK_PIXELS:
        raise MrhcpError("These are no labels of objects: each value is spread over the image.")
    return {
        int(value): Outline(box[0].start, box[1].start, dense[box] == number)
        for number, (value, box) in enumerate(zip(values, boxes, strict=True), 1)
    }
