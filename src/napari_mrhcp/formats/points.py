"""Tables of points, and text files of `x y class` lines. (0, 0) is the first pixel's centre."""

import re
from collections import defaultdict
from pathlib import Path

from napari_mrhcp.formats import geometry, marks
from napari_mrhcp.formats.annotations import Intake
from napari_mrhcp.formats.columns import ALIASES, names_of
from napari_mrhcp.formats.names import names_beside
from napari_mrhcp.formats.reading import each_file, read_text
from napari_mrhcp.formats.tables import MAX_BYTES, Row, has_columns, read_table

_OPTIONAL = ["image", "image_path", "plane", "class", "id", "axis-2", *marks.ATTRIBUTES]
_COMMA_SEPARATED = re.compile(r"\s*[^\s,]+,\s*[^\s,]+\s*(,|$)")


def read(paths: list[Path], intake: Intake) -> None:
    each_file(paths, "points", intake.progress, lambda path: _read(path, intake, len(paths) == 1))


def _words(line: str) -> list[str]:
    """The x, the y and the rest of a line."""
    delimiter = next((mark for mark in ";\t" if mark in line), None)
    if delimiter is None and _COMMA_SEPARATED.match(line):
        delimiter = ","
    return [word.strip() for word in line.strip().split(delimiter, 2)]


def _read(path: Path, intake: Intake, alone: bool) -> None:
    headed = has_columns(path, names_of("x"), names_of("y"))
    rows = read_table(path, ["x", "y"], _OPTIONAL, ALIASES) if headed else _bare_rows(path)
    names = {} if headed else names_beside(path.parent)
    intake.declare(dict.fromkeys(names.values()))
    by_image: dict[tuple[str, int], list[tuple[int, Row, float, float]]]
    by_image = defaultdict(list, {} if rows or headed else {("", 0): []})
    for number, row in enumerate(rows, 1):
        name = row["image_path"] or row["image"]
        if not name and "image" in row.cells:
            raise row.error("the image is not named.")
        # napari saves the points of a stack as axis-0, axis-1 and axis-2.
        plane, y, x = ("y", "x", "axis-2") if row["axis-2"] else ("plane", "y", "x")
        place = name, row.integer(plane) if row[plane] else 0
        by_image[place].append((number, row, row.number(x), row.number(y)))
    for (name, index), entries in by_image.items():
        if name:
            canvas = intake.canvas(path, name, len(entries), plane=index)
        else:
            canvas = intake.canvas_named_by(path, len(entries), plane=index, alone=alone)
        if canvas is None:
            continue
        for number, row, across, down in entries:
            point = geometry.point(across + 0.5, down + 0.5, canvas.shape)
            label = names.get(row["class"], row["class"])
            canvas.add(point, label, row["id"] or number, marks.attributes_in(row.cells))


def _bare_rows(path: Path) -> list[Row]:
    lines = enumerate(read_text(path, MAX_BYTES).splitlines(), 1)
    return [
        Row(path, number, dict(zip(("x", "y", "class"), _words(line), strict=False)), ".")
        for number, line in lines
        if line.strip(" \t,;")
    ]
