"""The format of an annotation file, from its name and a look at its content."""

import mmap
import re
from collections.abc import Sequence
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.columns import SAMPLE_COLUMNS, names_of
from napari_mrhcp.formats.names import is_name_list
from napari_mrhcp.formats.reading import check_size, read_json, reading
from napari_mrhcp.formats.registry import readable
from napari_mrhcp.formats.tables import has_columns

CLASS_TABLE = "classes"
EMPTY = "empty"
"""A text file with no lines: an image without objects, in the format of its neighbours."""

_TABLES = (".csv", ".tsv", ".txt")
_BY_COLUMNS = [
    ("shapes", [["shape-type"]]),
    ("points", [names_of("x"), names_of("y")]),
    ("samples", [names_of("image"), names_of(*SAMPLE_COLUMNS)]),
    (CLASS_TABLE, [names_of("id"), names_of("class")]),
    (CLASS_TABLE, [["label"], ["class"]]),
]
_NUMBER = r"[+-]?[\d.]+(?:e[+-]?\d+)?"
_YOLO_LINE = re.compile(rf"\s*\d+(?:\.0*)?(?:[ \t]+{_NUMBER}){{4}}", re.IGNORECASE)
_POINT_LINE = re.compile(rf"[\s,;]*{_NUMBER}[ \t,;]+{_NUMBER}(?![^\s,;])", re.IGNORECASE)
_CAUSES = {
    ".json": "it holds no objects as COCO, LabelMe or QuPath write them",
    ".xml": "it is not CVAT for images",
    ".xlsx": "save the sheet as CSV first",
    **dict.fromkeys(
        _TABLES,
        "no line names the columns x and y (points), id and class (classes), "
        "or image and subject, condition or pixel_size_um (a sample sheet)",
    ),
}


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    with reading(path, "annotations"):
        if suffix in _TABLES and not is_name_list(path):
            return _table_format(path)
        for name, entry in readable().items():
            if suffix in entry.signatures and holds(path, entry.signatures[suffix]):
                return name
        return None


def format_or_cause(path: Path) -> str:
    """The format of a file that the user named, or an error that says why it has none."""
    if kind := format_of(path):
        return "points" if kind == EMPTY else kind
    unknown = "neither an image nor annotations of a known kind (--format can name it)"
    with reading(path, "JSON"):
        if path.suffix.lower() == ".json":
            read_json(path)  # to say so if it is damaged
        raise MrhcpError(f"{_CAUSES.get(path.suffix.lower(), unknown)}.")


def holds(path: Path, keys: Sequence[bytes]) -> bool:
    check_size(path.stat().st_size)
    if not (keys and path.stat().st_size):
        return not keys
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(key) >= 0 for key in keys)


def _table_format(path: Path) -> str | None:
    with path.open(encoding="utf-8-sig") as file:
        start = file.read(4096)
    if path.suffix.lower() == ".txt" and (_YOLO_LINE.match(start) or not start.strip()):
        return "yolo" if start.strip() else EMPTY
    headed = (kind for kind, columns in _BY_COLUMNS if has_columns(path, *columns))
    return next(headed, "points" if _POINT_LINE.match(start) else None)
