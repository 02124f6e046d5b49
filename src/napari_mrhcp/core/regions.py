"""The named regions of an image, such as its cells, and the parts left out, such as their nuclei.

Shapes are shapely polygons in which x is the column and y the row. Whole numbers are the corners
of pixels, as in QuPath, so the first pixel's centre is at (0.5, 0.5).
"""

import hashlib
import json
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Outline

if TYPE_CHECKING:
    from shapely import Geometry

OUTSIDE = -1
_CENTRE = 0.5 + 1e-7  # a position on an edge goes to the pixel after it, and so to one region


class Region(NamedTuple):
    """A named part of an image that gets its own row of results."""

    id: int
    """Never used twice in one image."""
    name: str
    outline: "Geometry"
    """As it was drawn or imported."""


class RegionSet(Sequence[Region]):
    """An image's regions and left-out parts. It is immutable, and decoded only when it is used.

    An object belongs to the region that holds its centre, or to the smallest of several. It
    belongs to none if its centre is in a left-out part. With no regions, the whole image counts.
    """

    def __init__(self, packed: bytes = b"") -> None:
        self.packed = packed

    @classmethod
    def of(
        cls, regions: Sequence[Region], excluded: Sequence["Geometry"] = (), last_id: int = 0
    ) -> Self:
        """Make a set. `last_id` is the highest id that the image's regions have ever had."""
        import shapely

        if not (regions or excluded):
            return cls()
        outlines = [region.outline for region in regions]
        header = {
            "regions": [(region.id, region.name) for region in regions],
            "last_id": max([last_id, *(region.id for region in regions)]),
        }
        shapes = [*outlines, *_without_overlaps(outlines, excluded), *excluded]
        body = shapely.to_wkb(shapely.geometrycollections(shapes), byte_order=1)
        return cls(zlib.compress(json.dumps(header).encode() + b"\n" + body, 1))

    def __len__(self) -> int:
        return len(self._regions)

    def __getitem__(self, index: Any) -> Any:
        return self._regions[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RegionSet) and self.packed == other.packed

    def __hash__(self) -> int:
        return hash(self.packed)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.packed,)

    def __repr__(self) -> str:
        return f"RegionSet({[region.name for region in self]}, {len(self.excluded)} left out)"

    @cached_property
    def digest(self) -> str | None:
        """Names the content. It is None where nothing limits the work on the image."""
        return hashlib.sha256(self.packed).hexdigest()[:32] if self.packed else None

    @property
    def last_id(self) -> int:
        return self._decoded[0]["last_id"]

    @property
    def counted(self) -> NDArray:
        """Each region's outline less the left-out parts, and less any smaller region."""
        return self._decoded[1][len(self) : 2 * len(self)]

    @property
    def excluded(self) -> list["Geometry"]:
        """The parts that are left out."""
        return list(self._decoded[1][2 * len(self) :])

    def locate(self, centres: ArrayLike) -> NDArray[np.intp]:
        """The index of the region at each (row, column) position, or `OUTSIDE`."""
        return _first_holder(self.counted, centres)

    def around(self, position: tuple[float, float]) -> Region | None:
        """A region whose outline holds a (row, column) position, be that left out or not."""
        [index] = _first_holder(np.array([region.outline for region in self]), [position])
        return None if index == OUTSIDE else self[index]

    def contains(self, centres: ArrayLike) -> NDArray[np.bool_]:
        """Whether an object at each (row, column) position is worked on and counted."""
        if len(self):
            return self.locate(centres) != OUTSIDE
        return _first_holder(np.array(self.excluded), centres) == OUTSIDE

    def shapes_in(self, box: Box) -> NDArray:
        """What is counted of each region in a box. With no regions, it is one shape for the box."""
        import shapely

        top, left, bottom, right = box
        frame = shapely.box(left, top, right, bottom)
        if not len(self):
            return np.array([frame.difference(shapely.union_all(self.excluded))])
        shapes, bounds = self.counted.copy(), shapely.bounds(self.counted)
        cut = (bounds[:, :2] < (left, top)).any(axis=1) | (bounds[:, 2:] > (right, bottom)).any(1)
        shapes[cut] = shapely.intersection(shapes[cut], frame)
        return shapes

    def areas_in(self, box: Box) -> NDArray[np.float64]:
        """The area of each of `shapes_in`, in pixels."""
        if not self.packed:
            return np.array([(box[2] - box[0]) * (box[3] - box[1])], float)
        return np.array([shape.area for shape in self.shapes_in(box)])

    def mask(self, box: Box, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Which pixels count, when a box of the image is scaled to this shape."""
        import shapely

        top, left, bottom, right = box
        y = top + np.arange(0.5, shape[0])[:, None] * (bottom - top) / shape[0]
        x = left + np.arange(0.5, shape[1]) * (right - left) / shape[1]
        whole = shapely.union_all(self.shapes_in(box))
        shapely.prepare(whole)
        return shapely.intersects_xy(whole, x, y)

    @property
    def box(self) -> Box | None:
        """The box of pixels around all the regions, if there are any."""
        if not len(self):
            return None
        import shapely

        left, top, right, bottom = shapely.total_bounds([region.outline for region in self])
        return int(np.floor(top)), int(np.floor(left)), int(np.ceil(bottom)), int(np.ceil(right))

    @cached_property
    def _regions(self) -> list[Region]:
        header, shapes = self._decoded
        return [Region(n, name, shapes[i]) for i, (n, name) in enumerate(header["regions"])]

    @cached_property
    def _decoded(self) -> tuple[dict[str, Any], NDArray]:
        if not self.packed:
            return {"regions": [], "last_id": 0}, np.empty(0, object)
        import shapely

        header, _, body = zlib.decompress(self.packed).partition(b"\n")
        return json.loads(header), shapely.get_parts(shapely.from_wkb(body))


def as_polygon(shape: "Geometry | Outline | ArrayLike") -> "Geometry":
    """A valid polygon from a shapely one, an outline's pixels, or (row, column) corners."""
    import shapely

    if isinstance(shape, Outline):
        return _of_outline(shape)
    if not isinstance(shape, shapely.Geometry):
        try:
            corners = np.asarray(shape, float)
        except (TypeError, ValueError):
            corners = np.zeros(0)
        if corners.shape[1:] != (2,) or len(corners) < 3 or not np.isfinite(corners).all():
            raise MrhcpError("a region needs three or more (row, column) corners.")
        shape = shapely.Polygon(corners[:, ::-1] + 0.5)
    return _polygonal(shapely.make_valid(shape))


def rings(shape: "Geometry") -> list[NDArray[np.float64]]:
    """Every closed edge of a shape, as (row, column) corners."""
    import shapely

    edges = shapely.get_rings(shapely.get_parts(_polygonal(shape)))
    return [shapely.get_coordinates(edge)[:, ::-1] - 0.5 for edge in edges]


def _of_outline(outline: Outline) -> "Geometry":
    """Its edge follows the pixels' edges, so its area is their number."""
    import shapely

    top, left, bottom, right = outline.box
    if outline.kind != "mask":
        return shapely.box(left, top, right, bottom)
    rows, columns = np.diff(outline.mask, axis=1, prepend=False, append=False).nonzero()
    y, x = rows[::2] + top, columns + left
    return shapely.union_all(shapely.box(x[::2], y, x[1::2], y + 1)).simplify(0)


def _polygonal(shape: "Geometry") -> "Geometry":
    """Without the stray lines and points that mending or cutting a polygon can leave."""
    import shapely

    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if part.geom_type == "Polygon"])


def _without_overlaps(outlines: list["Geometry"], excluded: Sequence["Geometry"]) -> list[Any]:
    import shapely

    shapes = np.array([*outlines, *excluded])
    rank = shapely.area(shapes).argsort(kind="stable").argsort()
    rank[len(outlines) :] = -1
    own, other = shapely.STRtree(shapes).query(shapes[: len(outlines)])
    own, other = own[rank[other] < rank[own]], other[rank[other] < rank[own]]
    overlap = shapely.relate_pattern(shapes[own], shapes[other], "2********")
    counted = list(outlines)
    for index, rival in zip(own[overlap], shapes[other[overlap]], strict=True):
        counted[index] = _polygonal(counted[index].difference(rival))
    return counted


def _first_holder(shapes: NDArray, centres: ArrayLike) -> NDArray[np.intp]:
    y, x = np.reshape(centres, (-1, 2)).T + _CENTRE
    found = np.full(len(x), OUTSIDE)
    if len(shapes) and len(x):
        import shapely

        order = x.argsort()
        left, top, right, bottom = shapely.bounds(shapes).T
        starts, stops = x[order].searchsorted(left), x[order].searchsorted(right, "right")
        for index in np.flatnonzero(starts < stops):
            near = order[starts[index] : stops[index]]
            near = near[(top[index] <= y[near]) & (y[near] <= bottom[index])]
            if len(near):
                # Prepared shapes are not safe to share between threads, so this call has its own.
                shapely.prepare(own := shapely.from_wkb(shapes[index].wkb))
                found[near[shapely.intersects_xy(own, x[near], y[near])]] = index
    return found
