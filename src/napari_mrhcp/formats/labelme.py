"""LabelMe's JSON files, one an image.

Polygons, rectangles, circles, masks and points are read, and shapes with one `group_id` are one
object. Lines and `__ignore__` are left out. An embedded image is saved into the project.
"""

import base64
import io
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.formats import geometry, provenance, rle
from napari_mrhcp.formats.annotations import NO_AREA, ImportContext, Shape, file_by_file
from napari_mrhcp.formats.dataset import Dataset, ExportedInstance, as_json
from napari_mrhcp.formats.filenames import image_named_by
from napari_mrhcp.formats.reading import read_json
from napari_mrhcp.formats.tracing import open_rings

_VERSION = "5.4.0"  # the first with masks
_IGNORED = {"__ignore__", "_background_"}
_LINES = {"line", "linestrip"}


@file_by_file("LabelMe")
def read(path: Path, context: ImportContext) -> None:
    content = read_json(path)
    shapes, name = content["shapes"], content.get("imagePath") or path.stem
    size = int(content.get("imageHeight") or 0), int(content.get("imageWidth") or 0)
    found, named_after = context.finder.has(name, path), image_named_by(path)[0]
    if found and "mrhcp" not in content:
        annotated = context.plane_named(path, name, len(shapes), shape=size, frame="upright")
    elif content.get("imageData") and not context.finder.has(named_after, path):
        embedded = context.extract(name, base64.b64decode(content["imageData"]))
        annotated = context.plane_of(path, embedded, shape=size, frame="upright")
    else:
        annotated = context.plane_named_after(path, len(shapes), shape=size, frame="upright")
    if annotated is None:
        return
    if any(provenance.is_predicted(str(shape["label"])) for shape in shapes):
        context.picked.add(path)

    objects = defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        kind = shape.get("shape_type") or "polygon"
        if shape["label"] in _IGNORED:
            context.leave_out("marked in LabelMe as background or to be ignored")
        elif kind in _LINES:
            context.leave_out(NO_AREA)
        elif kind in ("point", "points"):
            for x, y in shape["points"]:
                point = geometry.point(x, y, annotated.shape)
                annotated.add(
                    point, shape["label"], number, provenance.attributes_in(shape.get("mrhcp"))
                )
        else:
            group = shape.get("group_id")
            objects[number if group is None else (shape["label"], group)].append((number, shape))
    for parts in objects.values():
        number, first = parts[0]
        outline = geometry.joined(_outline(shape, annotated.shape) for _, shape in parts)
        annotated.add(outline, first["label"], number, provenance.attributes_in(first.get("mrhcp")))


def write(target: Path, dataset: Dataset) -> None:
    for item in dataset.items:
        image = item.copy_image(target)
        content = {
            "version": _VERSION,
            "flags": {},
            "shapes": [_shape(record) for record in item.records],
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": item.shape[0],
            "imageWidth": item.shape[1],
            "mrhcp": {"image": item.name},
        }
        image.with_suffix(".json").write_bytes(as_json(content))


def _outline(shape: dict[str, Any], size: Shape) -> Outline | None:
    kind, points = shape.get("shape_type"), np.array(shape["points"], float)
    if kind == "rectangle":
        return geometry.box_around(points, size)
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        return geometry.ellipse(x, y, radius, radius, 0, size)
    if kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as image:
            rle.check_box(*image.size)
            mask = np.asarray(image.convert("L")) > 0
        return geometry.placed(mask, int(points[0][1]), int(points[0][0]), size)
    return geometry.polygon(points, size)


def _shape(record: ExportedInstance) -> dict[str, Any]:
    outline, mask = record.outline, None
    top, left, bottom, right = outline.box
    points: list[list[float]]
    if outline.kind == "point":
        kind, points = "point", [[left + 0.5, top + 0.5]]
    elif outline.kind == "box":
        kind, points = "rectangle", [[left, top], [right, bottom]]
    elif len(rings := open_rings(outline)) == 1:
        kind, points = "polygon", rings[0].tolist()
    else:
        png = io.BytesIO()
        Image.fromarray(outline.mask.astype(np.uint8)).save(png, "PNG")
        kind, points = "mask", [[left, top], [right - 1, bottom - 1]]
        mask = base64.b64encode(png.getvalue()).decode()
    return {
        "label": record.label,
        "points": points,
        "group_id": None,
        "description": record.attributes["label_set"],
        "shape_type": kind,
        "flags": {},
        "mask": mask,
        "mrhcp": record.attributes,
    }
