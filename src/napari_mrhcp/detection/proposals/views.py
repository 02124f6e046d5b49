"""What the ways of outlining without training share: the objects' size, and views scaled to it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import affine_transform

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.detection.matching import neighbours
from napari_mrhcp.detection.tiling import common, scaled, tiles

SIDE = 1024
"""The most pixels along a view, once it is scaled."""
OVERLAP = 192
LOGIT_STEP = 4
"""SAM's masks have a value at every so many pixels of a view."""
_LEAST, _MOST = 2, 10_000


def diameter_of(area: float) -> float:
    return 2 * math.sqrt(area / math.pi)


@dataclass(frozen=True)
class DiameterRange:
    """A range of diameters in pixels. An object's diameter is that of the disc of its area."""

    smallest: float
    largest: float

    def __post_init__(self) -> None:
        if not _LEAST <= self.smallest < self.largest <= _MOST:
            raise MrhcpError(
                f"Diameters from {self.smallest:g} to {self.largest:g} pixels make no range. "
                f"Give the smallest and then the largest, from {_LEAST} to {_MOST:,}."
            )

    @classmethod
    def around(cls, diameter: float, spread: float = 2.5) -> Self:
        diameter = min(max(diameter, _LEAST), _MOST)
        return cls(max(diameter / spread, _LEAST), min(diameter * spread, _MOST))

    @property
    def typical(self) -> float:
        """The diameter to scale by. In a wide range it leans up, so that the largest still fit."""
        return max(math.sqrt(self.smallest * self.largest), self.largest / 4)

    def holds(self, area: float) -> bool:
        return self.smallest <= diameter_of(area) <= self.largest


class ExampleObject(NamedTuple):
    """One object of the kind that is wanted, in any image."""

    plane: Plane
    outline: Outline

    def diameter_in(self, plane: Plane) -> float:
        own, other = self.plane.pixel_size_um, plane.pixel_size_um
        return diameter_of(self.outline.area) * (own / other if own and other else 1)


@dataclass(frozen=True)
class Search:
    """What to look for. An object counts as in the region if its middle is."""

    size: DiameterRange
    region: Box
    example: ExampleObject | None = None
    known: Sequence[Outline] = ()
    """Places that need no second look."""
    cells: RegionSet = field(default_factory=RegionSet)
    """The image's own regions and left-out parts. What is found outside will be dropped."""
    following: "tuple[Plane, Search] | None" = None
    """The next image of a study, which a segmenter may get ready for."""

    def part_of(self, box: Box) -> Box | None:
        """The least box around what is searched in a box, if anything is."""
        import shapely

        top, left, bottom, right = box = common(box, self.region)
        if top == bottom or left == right:
            return None
        shapes = [shape for shape in self.cells.shapes_in(box) if shape.area]
        if not shapes:
            return None
        x0, y0, x1, y1 = shapely.total_bounds(shapes)
        return common(box, (math.floor(y0), math.floor(x0), math.ceil(y1), math.ceil(x1)))


@dataclass(frozen=True)
class View:
    """A box of an image, scaled by `zoom`. It answers for the objects in its `core`."""

    box: Box
    core: Box
    zoom: float

    def grey(self, plane: Plane) -> NDArray[np.float32]:
        return np.atleast_3d(scaled(plane, self.box, self.zoom)).mean(axis=2, dtype=np.float32)

    def to_view(self, points: NDArray | Sequence) -> NDArray[np.float64]:
        """(..., 2) rows and columns of the image, as those of the scaled view."""
        return (np.asarray(points) - self.box[:2] + 0.5) * self.zoom - 0.5

    def to_image(self, points: NDArray | Sequence) -> NDArray[np.float64]:
        return (np.asarray(points) + 0.5) / self.zoom - 0.5 + self.box[:2]

    def image_box(self, top: int, left: int, shape: NDArray) -> Box:
        """The part of the image that a rectangle of the scaled view shows."""
        corners = self.to_image(np.outer([0, 1], shape) + np.array([top, left]) - 0.5) + 0.5
        r0, c0, r1, c1 = corners.round().astype(int).ravel().tolist()
        return common((r0, c0, r1, c1), self.box)

    def outline(self, values: NDArray, top: int, left: int, step: int = 1) -> Outline | None:
        """Where `values` are positive, in the image's own pixels.

        They start at (top, left) of the scaled view, and there is one every `step` pixels.
        """
        tight = Outline.of_mask(values > 0)
        if tight is None:
            return None
        origin, pitch = np.array([top, left]), step / self.zoom
        corners = np.add(tight.box, (-1, -1, 1, 1)).reshape(2, 2) * pitch + origin / self.zoom
        start, stop = corners.round().clip(0, np.subtract(self.box[2:], self.box[:2])).astype(int)
        offset = (start + 0.5 - origin / self.zoom) / pitch - 0.5
        fine = affine_transform(
            values, [1 / pitch] * 2, offset, tuple(stop - start), order=1, mode="nearest"
        )
        return Outline.of_mask(fine > 0, *(start + self.box[:2]))


def contains(box: Box, row: float, column: float) -> bool:
    """Whether the pixel nearest to a position is in the box."""
    return box[0] <= row + 0.5 < box[2] and box[1] <= column + 0.5 < box[3]


def views(plane: Plane, zoom: float, box: Box | None = None) -> list[View]:
    """Overlapping views whose cores cover a box once, by default the specimen."""
    lattice = tiles(box or plane.specimen, zoom, SIDE, OVERLAP)
    return [View(tile.box, tile.core, zoom) for tile in lattice]


def surroundings(plane: Plane, box: Box, margin: float) -> Box:
    """The box with a margin, as far as the specimen goes."""
    top, left, bottom, right = box
    more = math.ceil(margin)
    return common((top - more, left - more, bottom + more, right + more), plane.specimen)


def is_cut(outline: Outline, seen: Box, plane: Plane, slack: float) -> bool:
    """Whether an outline runs into a side of the box that was seen, short of the image's edge."""
    sides = zip(outline.box, seen, plane.specimen, strict=True)
    return any(abs(own - side) <= slack and side != edge for own, side, edge in sides)


def assign_to_marks(
    shapes: Sequence[Outline | None], marks: Sequence[Outline]
) -> list[Outline | None]:
    """Keep each mark's outline inside its box, or clear of the other points that it ran over."""
    drawn = [shape or mark for shape, mark in zip(shapes, marks, strict=True)]
    rivals = defaultdict(list)
    for row, other in neighbours(drawn, marks).T.tolist():
        if row != other and marks[other].kind == "point" and marks[other].overlap(drawn[row]):
            rivals[row].append(marks[other].box[:2])

    def share(row: int, shape: Outline) -> Outline | None:
        if marks[row].kind == "box":
            mask = shape.mask & marks[row].window(*shape.box)
        else:
            rows, columns = np.ogrid[shape.slices]
            points = [marks[row].box[:2], *rivals[row]]
            nearest = np.argmin([np.hypot(rows - r, columns - c) for r, c in points], axis=0)
            mask = shape.mask & (nearest == 0)
        return Outline.of_mask(mask, shape.top, shape.left)

    return [shape and share(row, shape) for row, shape in enumerate(shapes)]
