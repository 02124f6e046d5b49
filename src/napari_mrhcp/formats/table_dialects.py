"""Which tool wrote a table of objects, and what its columns then mean.

- A plain table has `x` and `y`, in pixels from the first pixel's centre, or in the unit that the
  header names, as in `x (µm)`. `plane`, or `z` and `t`, count from 0. The class is in `class` or
  `label`.
- Fiji's Results have `X` and `Y`, or `XM` and `YM`. `Slice` and `Frame` count from 1, and the class
  is in `Type` or `Counter`. Fiji does not name its unit. It is taken to be that of the image's
  calibration, unless the positions only fit as pixels, or the areas or positions are whole numbers
  where that unit would give fractions.
- QuPath's measurements have `Centroid X µm` or `Centroid X px`, `Z index`, `Time index` and
  `Classification`.
- CellProfiler's have `Location_Center_X`, and name the image in `FileName_*` or in `Image.csv`.
- scikit-image's `regionprops_table` has `centroid-0` and `centroid-1`. Of three such columns, the
  first is the slice.

Lengths are refused for an image that has no pixel size.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats import provenance
from napari_mrhcp.formats.annotations import Frame, Units
from napari_mrhcp.formats.columns import ALIASES, UNIT_NAMES, names_of
from napari_mrhcp.formats.images import is_image
from napari_mrhcp.formats.tables import Row, TableHead, column_key, read_table

_COLUMNS = (
    "x", "y", "z", "t", "plane", "image", "image_path", "class", "id", *provenance.ATTRIBUTES,
)  # fmt: skip
_ONLY_FIJI = {"xm", "ym", "intden", "rawintden", "feret", "perim", "circ", "stddev", "zpos"}
_ALSO_FIJI = {"", "area", "mean", "label", "slice", "counter"}


class Dialect(NamedTuple):
    """The column names, unit and origin with which one tool writes a table of points."""

    tool: str = ""
    aliases: Mapping[str, Sequence[str]] = ALIASES
    required: Sequence[str] = ("x", "y")
    unit: Units | None = "px"
    """None where the table does not say."""
    from_corner: bool = False
    """(0, 0) is the image's corner, and not the first pixel's centre."""
    first_slice: int = 0
    first_time: int = 0
    frame: Frame = "project"

    def rows(self, path: Path, others: bool = False) -> Iterator[Row]:
        """The table's rows, under the names of a plain table's columns."""
        own = {"Fiji": ["area", "title"], "QuPath": ["object_type"], "CellProfiler": ["number"]}
        optional = [*_COLUMNS, *own.get(self.tool, ())]
        rows = read_table(path, self.required, optional, self.aliases, others)
        if self.tool:  # tools never group thousands, so either mark is the decimal one
            rows = (replace(row, decimal="") for row in rows)
        if self.tool == "Fiji":
            return map(_with_title_split, rows)
        return _with_file_names(rows, path) if self.tool == "CellProfiler" else rows


PLAIN = Dialect()


def dialect_of(path: Path, *required: str) -> Dialect | None:
    """The dialect of a table that has these columns, or None if it lacks one."""
    head = TableHead(path)
    choices = [names_of(name) + ["label"] * (name == "id") for name in required]
    if (header := head.find(*choices)) is None:
        return None
    keys = [column_key(cell) for cell in header]
    x = next((key for key in map(column_key, names_of("x")) if key in keys), "")
    unit = next((u for name, u in UNIT_NAMES.items() if x.endswith(name)), None)
    plain = PLAIN._replace(required=required, unit=unit or "px", first_slice=int("slice" in keys))

    def without_label(**aliases: list[str]) -> dict[str, Sequence[str]]:
        classes = [name for name in ALIASES["class"] if name != "label"]
        return {**plain.aliases, "class": classes, **aliases}

    if "objectnumber" in keys:
        files = sorted(cell for cell in header if re.match(r"(image)?filename", column_key(cell)))
        aliases = ALIASES | {"image": [*files, *ALIASES["image"]], "number": ["ImageNumber"]}
        return plain._replace(tool="CellProfiler", aliases=aliases, frame="stored")
    if (x.startswith("centroidx") and unit) or {"objecttype", "objectid"} <= set(keys):
        return plain._replace(tool="QuPath", from_corner=True, frame="stored")
    if _is_fiji(header, dict(zip(keys, head.row_under(header), strict=False))):
        own = without_label(title=["label"], id=["label"] * ("id" in required))
        own["class"] = [*own["class"], "counter"]
        return Dialect("Fiji", own, required, unit, True, 1, 1, "stored")
    if "axis2" in keys or "centroid2" in keys:  # a stack's axes come in the order z, y, x
        axes = {name: [f"axis-{n}", f"centroid-{n}"] for n, name in enumerate("zyx")}
        if "axis3" in keys:
            axes = {name: [f"axis-{n}"] for n, name in enumerate("tzyx")}
        plain = plain._replace(aliases=ALIASES | axes)
    # In a table from regionprops, `label` is the object's value.
    if "centroid0" in keys or "id" in required:
        own = without_label(id=[*ALIASES["id"], "label"])
        return plain._replace(tool="Regionprops" * ("centroid0" in keys), aliases=own)
    return plain


def _is_fiji(header: list[str], first_row: dict[str, str]) -> bool:
    """Its Results table has a first column without a name, capitals, and an image for a label."""
    keys = [column_key(cell) for cell in header]
    if {"class", "image", "plane", "centroid0"} & set(keys):
        return False
    capitals = {"X", "Y"} <= {cell.strip() for cell in header}
    measured = bool({"area", "mean"} & set(keys))
    return bool(
        _ONLY_FIJI & set(keys)
        or (capitals and (not keys[0] or measured))
        or (not keys[0] and "mean" in keys and set(keys) - {"x", "y", "min", "max"} <= _ALSO_FIJI)
        or (not keys[0] and "Label" in header)
        or is_image(first_row.get("label", "").partition(":")[0])
    )


def _with_title_split(row: Row) -> Row:
    """Fiji's label is the image's title, the ROI's name and the slice's, between colons."""
    if row["title"]:
        image, _, rest = row["title"].partition(":")
        row.cells.update(image=image, id=rest.partition(":")[0])
    return row


def _with_file_names(rows: Iterator[Row], path: Path) -> Iterator[Row]:
    """CellProfiler keeps the names of the images in a table of their own, unless told otherwise."""
    names: dict[str, str] | None = None
    for row in rows:
        if "image" not in row.cells:
            names = _image_names(path.parent) if names is None else names
            if row["number"] in names:
                row.cells["image"] = names[row["number"]]
            elif row["number"] not in ("", "1"):
                raise MrhcpError("it numbers its images, and no Image.csv beside it names them.")
        yield row


def _image_names(folder: Path) -> dict[str, str]:
    for path in sorted(folder.glob("*Image.[ct]*")):
        header = TableHead(path).find(["ImageNumber"]) or []
        if files := sorted(cell for cell in header if column_key(cell).startswith("filename")):
            rows = read_table(path, ["ImageNumber", "image"], aliases={"image": files})
            return {row["ImageNumber"]: row["image"] for row in rows}
    return {}
