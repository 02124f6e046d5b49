"""Tables of points, as people and as Fiji, QuPath, CellProfiler and scikit-image write them.

A text file may also have bare `x y class` lines.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import AnnotatedPlane, ImportContext
from napari_mrhcp.formats.catalog import NOWHERE, Position
from napari_mrhcp.formats.columns import MISSING
from napari_mrhcp.formats.names import names_beside
from napari_mrhcp.formats.reading import each_file, read_lines
from napari_mrhcp.formats.table_dialects import PLAIN, Dialect, dialect_of
from napari_mrhcp.formats.tables import Row

_COMMA_SEPARATED = re.compile(r"\s*[^\s,]+,\s*[^\s,]+\s*(,|$)")
_PER_UM = {"um": 1, "nm": 1000}


def read(paths: list[Path], context: ImportContext) -> None:
    names_in = cache(names_beside)
    profiled: dict[Path, Path] = {}

    def read_one(path: Path) -> None:
        dialect = dialect_of(path, "x", "y")
        rows = list(dialect.rows(path) if dialect else _bare_rows(path))
        names = {} if dialect else names_in(path.parent)
        context.declare(dict.fromkeys(names.values()))
        if dialect and dialect.tool == "QuPath":
            rows = _qupath_objects(rows, context)
        if not (rows or dialect):  # the file of one image, which has no objects
            context.plane_named_after(path, 0, alone=len(paths) == 1)
        for annotated, entries in placed(path, rows, dialect or PLAIN, context, len(paths) == 1):
            if dialect and dialect.tool == "CellProfiler":
                other = profiled.setdefault(annotated.path, path)
                if other != path:
                    raise MrhcpError(f"{other.name} has objects of the same image. Import one.")
            for number, row, (x, y) in entries:
                annotated.add(
                    geometry.point(x, y, annotated.shape),
                    names.get(label := _class_name(row["class"]), label),
                    row["id"] or number,
                    provenance.attributes_in(row.cells),
                )

    first = len(context.annotated_planes)
    each_file(paths, "points", context.progress, read_one)
    from_qupath = {path for path in paths if context.taken_for.get(path, "").startswith("QuPath")}
    if planes := [each for each in context.annotated_planes[first:] if each.source in from_qupath]:
        from napari_mrhcp.formats.qupath import shorten_names

        names = {annotation.name for each in planes for annotation in each.annotations}
        shorten_names(planes, {name: tuple(name.split(": ")) for name in names if name}, context)


def placed(
    path: Path, rows: list[Row], dialect: Dialect, context: ImportContext, alone: bool
) -> Iterator[tuple[AnnotatedPlane, Iterator[tuple[int, Row, list[float]]]]]:
    """The rows of each plane, each with its number and its x and y from the image's corner."""
    groups: dict[tuple[str, Position], list[tuple[int, Row]]] = defaultdict(list)
    for number, row in enumerate(rows, 1):
        groups[image_name(row), position(row, dialect)].append((number, row))
    several = len({name for name, _ in groups}) > 1
    by_image = defaultdict(list)
    for (name, where), entries in groups.items():
        # Fiji gives a window's title, which a processed copy changes.
        if name and (several or dialect.tool != "Fiji" or context.finder.has(name, path)):
            annotated = context.plane_named(path, name, len(entries), where, frame=dialect.frame)
        else:
            annotated = context.plane_named_after(
                path, len(entries), where, alone=alone, frame=dialect.frame
            )
        if annotated:
            by_image[annotated.path].append((annotated, entries))
    for planes in by_image.values():
        xy = [np.array([(r.number("x"), r.number("y")) for _, r in each]) for _, each in planes]
        own = [row for _, entries in planes for _, row in entries]
        scale = _scale(planes[0][0], np.vstack(xy), own, dialect, context)
        unit = "pixels" if scale == (1, 1) else f"calibrated units, {scale[0]:.4g} a pixel"
        context.taken_for[path] = f"{dialect.tool} table of points, in {unit}".strip()
        for (annotated, entries), places in zip(planes, xy, strict=True):
            corners = (places / scale + (0 if dialect.from_corner else 0.5)).tolist()
            yield annotated, ((*e, at) for e, at in zip(entries, corners, strict=True))


def image_name(row: Row) -> str:
    """The name is "" where the table has no such column."""
    name = row["image_path"] or row["image"]
    if not name and "image" in row.cells:
        raise row.error("the image is not named.")
    return name


def position(row: Row, dialect: Dialect) -> Position:
    if row["plane"]:
        return Position(row.integer("plane"))
    if not (row["z"] or row["t"]):
        return NOWHERE
    t, z = (
        max(round(row.number(axis)) - first, 0) if row[axis] else None
        for axis, first in (("t", dialect.first_time), ("z", dialect.first_slice))
    )
    return Position(t=t, z=z)


def _scale(
    annotated: AnnotatedPlane,
    xy: NDArray,
    rows: list[Row],
    dialect: Dialect,
    context: ImportContext,
) -> tuple[float, float]:
    """A pixel's width and height in the table's unit."""
    unit = context.units or dialect.unit
    if unit == "px":
        return 1, 1
    place = annotated.path, annotated.plane
    stack = context.images.open(annotated.path).stack(annotated.plane)
    size = (
        context.pixel_sizes.get(place) or context.stored_pixel_size(*place) or stack.pixel_size_um
    )
    if unit and size:
        return (size * _PER_UM[unit],) * 2
    if not unit:
        known = stack.imagej_scale or (size and (size, size))
        areas = np.array([row.number("area") for row in rows if row["area"] not in MISSING])
        if scale := _fiji_scale(xy, areas, annotated.shape, known or None):
            return scale
    raise MrhcpError(
        f"its positions are not in pixels, and {annotated.path.name} has no pixel size that fits. "
        "Import the image and set its pixel size first.",
        remedy=Remedy.UNITS,
    )


def _fiji_scale(
    xy: NDArray, areas: NDArray, shape: tuple[int, int], known: tuple[float, float] | None
) -> tuple[float, float] | None:
    """Fiji measures in the image's unit without naming it, unless the scale was removed."""

    def fits(scale: tuple[float, float]) -> bool:
        return bool((xy / scale <= np.add(shape[::-1], 1)).all())

    calibrated = bool((areas % 1).any())  # an area in pixels is a count
    if not (known and fits(known)):
        return None if calibrated else (1, 1)
    # Whole numbers where the unit would give fractions are pixels.
    counts = (areas.any() and known[0] * known[1] % 1) or (known[0] % 1 and not (xy % 1).any())
    return (1, 1) if counts and not calibrated and fits((1, 1)) else known


@lru_cache(maxsize=1024)
def _class_name(cell: str) -> str:
    """A spreadsheet may write class 1 as 1.0."""
    return re.sub(r"^(\d+)\.0+$", r"\1", cell)


def _qupath_objects(rows: list[Row], context: ImportContext) -> list[Row]:
    """Beside cells, the rows of annotations are the regions that hold them."""
    cells = [row for row in rows if row["object_type"].casefold() not in ("annotation", "image")]
    context.leave_out("rows of QuPath's annotations", len(rows) - len(cells or rows))
    return cells or rows


def _bare_rows(path: Path) -> Iterator[Row]:
    for number, line in read_lines(path):
        delimiter = next((mark for mark in ";\t" if mark in line), None)
        if delimiter is None and _COMMA_SEPARATED.match(line):
            delimiter = ","
        words = (word.strip() for word in line.strip().split(delimiter, 2))
        yield Row(path, number, dict(zip(("x", "y", "class"), words, strict=False)), ".")
