"""The format of an annotation file, from its name and a look at its content."""

import mmap
import re
from collections.abc import Sequence
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.formats.columns import SAMPLE_COLUMNS, names_of
from napari_mrhcp.formats.names import is_name_list
from napari_mrhcp.formats.reading import check_size, open_table, read_json, reading
from napari_mrhcp.formats.registry import readable
from napari_mrhcp.formats.tables import TableHead

CLASS_TABLE = "classes"
EMPTY = "empty"
"""A text file with no lines: an image without objects, in the format of its neighbours."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")
_BY_COLUMNS = [
    ("shapes", [["shape-type"]]),
    ("points", [names_of("x"), names_of("y")]),
    ("samples", [names_of("image"), names_of(*SAMPLE_COLUMNS)]),
    (CLASS_TABLE, [names_of("id"), names_of("class")]),
    (CLASS_TABLE, [["label"], ["class"]]),
]
_NUMBER = r"[+-]?[\d.]+(?:e[+-]?\d+)?"
_YOLO_LINE = re.compile(rf"\s*\d+(?:\.0*)?(?:[ \t]+{_NUMBER}){{4}}", re.IGNORECASE)
_OUTLINE_LINE = re.compile(r"\s*\d+(?:,\d+){5,},?\s*$")
_POINT_LINE = re.compile(rf"[\s,;]*{_NUMBER}[ \t,;]+{_NUMBER}(?![^\s,;])", re.IGNORECASE)
_CAUSES = {
    ".json": "it holds no objects as COCO, LabelMe or QuPath write them",
    ".xml": "it is not from CVAT for images, Pascal VOC or Cell Counter",
    ".npy": "it is not one of Cellpose's _seg.npy files",
    **dict.fromkeys(
        TABLE_SUFFIXES,
        "no line names the columns x and y (points), id and class (classes), "
        "or image and subject, condition or pixel_size_um (a sample sheet)",
    ),
}
_OTHER_TOOLS = {
    "Label Studio": [b'"original_width"', b'"result"'],
    "the VGG Image Annotator (VIA)": [b'"shape_attributes"'],
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"  # Fiji's .xls files are text


def format_of(path: Path) -> str | None:
    """The name of an annotation file's format, or None if it has none that is known."""
    suffix = path.suffix.lower()
    with reading(path, "annotations"):
        if suffix in TABLE_SUFFIXES and not is_name_list(path):
            return _table_format(path)
        for name, entry in readable().items():
            if suffix in entry.signatures and holds(path, entry.signatures[suffix]):
                return name
        return None


def format_or_cause(path: Path) -> str:
    """The format of a file that the user named, or an error that says why it has none."""
    if kind := format_of(path):
        return "points" if kind == EMPTY else kind
    suffix = path.suffix.lower()
    with reading(path, "JSON"):
        if tool := unread_tool(path):
            raise MrhcpError(f"it is from {tool}. Export COCO from it, and import that.")
        if suffix == ".json":
            read_json(path)  # to say so if it is damaged
        if suffix in TABLE_SUFFIXES and TableHead(path).find([*names_of("id"), "label"]):
            raise MrhcpError("it has ids, but no positions or classes.", remedy=Remedy.MEASUREMENTS)
        unknown = "neither an image nor annotations of a known kind"
        raise MrhcpError(f"{_CAUSES.get(suffix, unknown)}.")


def unread_tool(path: Path) -> str | None:
    """The tool that wrote a file of annotations which we know but do not read."""
    tools = _OTHER_TOOLS if path.suffix.lower() == ".json" else {}
    return next((tool for tool, keys in tools.items() if holds(path, keys)), None)


def holds(path: Path, keys: Sequence[bytes]) -> bool:
    check_size(path.stat().st_size)
    if not (keys and path.stat().st_size):
        return not keys
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(key) >= 0 for key in keys)


def _table_format(path: Path) -> str | None:
    suffix, start = path.suffix.lower(), ""
    with path.open("rb") as file:
        if file.read(4) == _OLD_EXCEL:
            raise MrhcpError("it is in Excel's old format. Save it as .xlsx.")
    if suffix != ".xlsx":
        start = open_table(path).read(2**16)
    if suffix == ".txt":
        if _OUTLINE_LINE.match(start.partition("\n")[0]) or path.stem.endswith("_cp_outlines"):
            return "cellpose"
        if _YOLO_LINE.match(start) or not start.strip():
            return "yolo" if start.strip() else EMPTY
    head = TableHead(path)
    headed = (kind for kind, columns in _BY_COLUMNS if head.find(*columns))
    return next(headed, "points" if _POINT_LINE.match(start) else None)
