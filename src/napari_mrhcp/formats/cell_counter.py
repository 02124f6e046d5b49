"""The markers of Fiji's Cell Counter. A marker's type is its class."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_mrhcp.formats import geometry
from napari_mrhcp.formats.annotations import ImportContext, file_by_file
from napari_mrhcp.formats.catalog import Position
from napari_mrhcp.formats.reading import read_xml

_DEFAULT_NAME = re.compile(r"(Type \d+)?")


@file_by_file("Cell Counter markers")
def read(path: Path, context: ImportContext) -> None:
    root = Element("CellCounter_Marker_File")
    root.extend([*read_xml(path, root.tag)])
    name = root.findtext("Image_Properties/Image_Filename", "").removeprefix("Counter Window - ")
    by_slice, count = defaultdict(list), 0
    for kind in root.iterfind("Marker_Data/Marker_Type"):
        label = kind.findtext("Name", "").strip()
        label = kind.findtext("Type", "") if _DEFAULT_NAME.fullmatch(label) else label
        for marker in kind.iterfind("Marker"):
            x, y, z = (float(marker.findtext(f"Marker{axis}") or 1) for axis in "XYZ")
            by_slice[max(int(z), 1)].append((x, y, label, count := count + 1))
    for z, markers in (by_slice or {1: []}).items():
        position = Position(number=z - 1)
        if context.finder.has(name, path):
            annotated = context.plane_named(path, name, len(markers), position, frame="stored")
        else:
            annotated = context.plane_named_after(
                path, len(markers), position, alone=not name, frame="stored"
            )
        if annotated is None:
            continue
        for x, y, label, number in markers:
            annotated.add(geometry.point(x + 0.5, y + 0.5, annotated.shape), label, number)
