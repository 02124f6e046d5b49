"""Pascal VOC's XML files of boxes, one an image.

Their pixels count from 1. Parts of objects are left out.
"""

from pathlib import Path
from xml.etree.ElementTree import Element

from napari_mrhcp.formats import geometry
from napari_mrhcp.formats.annotations import ImportContext, file_by_file
from napari_mrhcp.formats.catalog import FIRST_PLANE
from napari_mrhcp.formats.reading import read_xml


@file_by_file("Pascal VOC")
def read(path: Path, context: ImportContext) -> None:
    root = Element("annotation")
    root.extend([*read_xml(path, "annotation")])
    objects, name = root.findall("object"), root.findtext("filename", "").strip()
    shape = tuple(int(float(root.findtext(f"size/{side}") or 0)) for side in ("height", "width"))
    size = shape[0], shape[1]
    # The name inside is often that of before a renaming.
    if name and context.finder.has(name, path) and not context.finder.has(path.stem, path):
        annotated = context.plane_named(path, name, len(objects), FIRST_PLANE, size, "upright")
    else:
        annotated = context.plane_named_after(
            path, len(objects), FIRST_PLANE, size, frame="upright"
        )
    if annotated is None:
        return
    for number, element in enumerate(objects, 1):
        sides = (
            element.findtext(f"bndbox/{side}", "") for side in ("xmin", "ymin", "xmax", "ymax")
        )
        left, top, right, bottom = map(float, sides)
        # Pixels count from 1, and the last one belongs to the box.
        box = geometry.box(left - 1, top - 1, right, bottom, annotated.shape)
        annotated.add(box, element.findtext("name"), number)
