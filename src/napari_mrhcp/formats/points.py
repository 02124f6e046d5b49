"""Tables of points, and text files of `x y class` lines. (0, 0) is the first pixel's centre."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import ImportContext
from napari_mrhcp.formats.columns import ALIASES, names_of
from napari_mrhcp.formats.names import names_beside
from napari_mrhcp.formats.reading import each_file, read_lines
from napari_mrhcp.formats.tables import Row, has_columns, read_table

_OPTIONAL = ["image", "image_path", "plane", "class", "id", "axis-2", *provenance.ATTRIBUTES]
_COMMA_SEPARATED = re.compile(r"\s*[^\s,]+,\s*[^\s,]+\s*(,|$)")
_Point = tuple[float, float, str, object, provenance.Attributes]
"""x, y, the label, the id in the file and the attributes."""


def read(paths: list[Path], context: ImportContext) -> None:
    names_in = cache(names_beside)

    def read_one(path: Path) -> None:
        if has_columns(path, names_of("x"), names_of("y")):
            by_image, names = _by_image(read_table(path, ["x", "y"], _OPTIONAL, ALIASES)), {}
        else:  # the file of one image, which may have no objects
            by_image, names = _by_image(_bare_rows(path)) or {("", 0): []}, names_in(path.parent)
        context.declare(dict.fromkeys(names.values()))
        for (name, plane), entries in by_image.items():
            if name:
                annotated = context.plane_named(path, name, len(entries), plane=plane)
            else:
                alone = len(paths) == 1
                annotated = context.plane_named_after(path, len(entries), plane=plane, alone=alone)
            if annotated is None:
                continue
            for x, y, label, source_id, attributes in entries:
                point = geometry.point(x + 0.5, y + 0.5, annotated.shape)
                annotated.add(point, names.get(label, label), source_id, attributes)

    each_file(paths, "points", context.progress, read_one)


def _words(line: str) -> list[str]:
    """The x, the y and the rest of a line."""
    delimiter = next((mark for mark in ";\t" if mark in line), None)
    if delimiter is None and _COMMA_SEPARATED.match(line):
        delimiter = ","
    return [word.strip() for word in line.strip().split(delimiter, 2)]


def _by_image(rows: Iterable[Row]) -> dict[tuple[str, int], list[_Point]]:
    """The points of each image and plane. The name is "" where the table has no such column."""
    by_image: dict[tuple[str, int], list[_Point]] = defaultdict(list)
    for number, row in enumerate(rows, 1):
        name = row["image_path"] or row["image"]
        if not name and "image" in row.cells:
            raise row.error("the image is not named.")
        # napari saves the points of a stack as axis-0, axis-1 and axis-2.
        plane, y, x = ("y", "x", "axis-2") if row["axis-2"] else ("plane", "y", "x")
        given = row["class"], row["id"] or number, provenance.attributes_in(row.cells)
        place = name, row.integer(plane) if row[plane] else 0
        by_image[place].append((row.number(x), row.number(y), *given))
    return by_image


def _bare_rows(path: Path) -> Iterator[Row]:
    for number, line in read_lines(path):
        yield Row(path, number, dict(zip(("x", "y", "class"), _words(line), strict=False)), ".")
