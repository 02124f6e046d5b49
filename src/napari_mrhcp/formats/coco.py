"""COCO instances: polygons, both kinds of run lengths, and boxes alone.

Polygons get the pixels that pycocotools gives them. `supercategory` is the group, where there are
several. A label with a `score` below 1 is left out. So are crowds, except for CVAT's masks, which
it marks as crowds.
"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import track
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import geometry, rle
from napari_mrhcp.formats.annotations import ImportContext, Shape, file_by_file
from napari_mrhcp.formats.catalog import Position
from napari_mrhcp.formats.dataset import Dataset, ExportedInstance, as_json
from napari_mrhcp.formats.provenance import (
    PREDICTED,
    attributes_in,
    has_status_suffix,
    is_predicted,
)
from napari_mrhcp.formats.reading import read_json


@file_by_file("COCO")
def read(path: Path, context: ImportContext) -> None:
    content = read_json(path)
    if not isinstance(content, dict):
        raise MrhcpError("it is a list of results, which does not name its images.")
    categories, annotations = content.get("categories", []), content.pop("annotations", [])
    names = _class_names(categories)
    _declare(context, categories, names, {entry.get("category_id") for entry in annotations})
    if any(map(is_predicted, names.values())):
        context.picked.add(path)

    by_image = defaultdict(list)
    for number, entry in enumerate(annotations, 1):
        by_image[entry["image_id"]].append((number, entry))
    del annotations  # so that each image's entries are freed once they are read
    _check_unique(content["images"], "images")
    for image in track(content["images"], f"Reading {path.name}", context.progress):
        entries = by_image.pop(image["id"], [])
        annotated = context.plane_named(
            path,
            image["file_name"] or "",
            len(entries),
            Position(int(image.get("plane", 0))),
            (int(image.get("height") or 0), int(image.get("width") or 0)),
            "upright",
        )
        if annotated is None:
            continue
        for number, entry in entries:
            category, source_id = entry.get("category_id"), entry.get("id", number)
            if category is not None and category not in names:
                raise MrhcpError(f"annotation {source_id} has the unlisted category {category!r}.")
            # CVAT calls every mask a crowd, and gives all of its shapes the attribute `occluded`.
            crowd = entry.get("iscrowd") in (1, "1") and context.role != "objects"
            if crowd and "occluded" not in (entry.get("attributes") or ()):
                context.leave_out("crowds, which are many objects under one outline")
                continue
            scored = entry.get("score") is not None and float(entry["score"]) < 1
            attributes = PREDICTED if scored else attributes_in(entry.get("attributes"))
            annotated.add(
                _outline(entry, annotated.shape), names.get(category), source_id, attributes
            )
    context.leave_out("on an image that the file does not list", sum(map(len, by_image.values())))


def write(target: Path, dataset: Dataset) -> None:
    """The annotations come first, since only after them are the images and categories known."""
    images, comma = [], b""
    with target.open("wb") as file:
        file.write(b'{"info":{"description":"Written by napari-mrhcp"},"licenses":[]')
        file.write(b',"annotations":[')
        for number, item in enumerate(dataset.items, 1):
            height, width = item.shape
            image = {"id": number, "file_name": item.frame_name, "width": width, "height": height}
            images.append(image | ({"plane": item.plane} if item.plane else {}))
            for record in item.records:
                entry = _annotation(record, item.shape, number, dataset.number(record) + 1)
                file.write(comma + as_json(entry))
                comma = b","
        categories = [
            {"id": number, "name": name, "supercategory": group}
            for number, (name, group) in enumerate(dataset.classes.items(), 1)
        ]
        file.write(b'],"images":%b,"categories":%b}' % (as_json(images), as_json(categories)))


def _class_names(categories: list[dict[str, Any]]) -> dict[Any, str]:
    """Each category's name by its id. One name in two supercategories takes those as prefixes."""
    _check_unique(categories, "categories")
    real = [entry for entry in categories if _group(entry)]
    homes = Counter(name for name, _ in {(fold(_name(c)), fold(_group(c))) for c in real})
    return {
        c["id"]: f"{_group(c)}: {c['name']}" if homes[fold(_name(c))] > 1 else _name(c)
        for c in categories
    }


def _check_unique(entries: list[dict[str, Any]], what: str) -> None:
    if len({entry["id"] for entry in entries}) < len(entries):
        raise MrhcpError(f"two of its {what} have the same id.")


def _name(category: dict[str, Any]) -> str:
    return "" if category["name"] is None else str(category["name"])


def _group(category: dict[str, Any]) -> str:
    name = str(category.get("supercategory") or "")
    return "" if fold(name) in ("", "none") else name


def _declare(
    context: ImportContext, categories: list[Any], names: dict[Any, str], used: set[Any]
) -> None:
    # Roboflow lists the supercategory as a category too.
    parents = {_group(c) for c in categories if _group(c) != c["name"]}
    groups = {
        names[c["id"]]: _group(c)
        for c in categories
        if not has_status_suffix(names[c["id"]])
        and (c["id"] in used or _group(c) or c["name"] not in parents)
    }
    tell_apart = len({fold(group) for group in groups.values()}) > 1
    context.declare(
        {name: group if tell_apart and group else None for name, group in groups.items()}
    )


def _outline(entry: dict[str, Any], shape: Shape) -> Outline | None:
    segmentation = entry.get("segmentation")
    if isinstance(segmentation, dict):
        if tuple(map(int, segmentation["size"])) != shape:
            raise MrhcpError(f"the mask of annotation {entry.get('id')} is not its image's size.")
        return rle.decode(segmentation["counts"], *shape)
    # Our exports give boxes and points their rectangle, since pycocotools needs a segmentation.
    ours = "instance" in attributes_in(entry.get("attributes"))
    boxed = (
        ours and segmentation and geometry.is_rectangle(segmentation[0]) and not segmentation[1:]
    )
    if segmentation and any(segmentation) and not boxed:
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        outlines = (geometry.polygon(part, shape) for part in parts)
        if outline := geometry.joined(outlines) if len(parts) > 1 else next(outlines):
            return outline
    x, y, width, height = map(float, entry.get("bbox") or (0, 0, 0, 0))
    if len(entry.get("keypoints") or ()) == 3 and width * height <= 1:
        return geometry.point(entry["keypoints"][0], entry["keypoints"][1], shape)
    return geometry.box(x, y, x + width, y + height, shape)


def _annotation(
    record: ExportedInstance, shape: Shape, image: int, category: int
) -> dict[str, Any]:
    outline = record.outline
    top, left, bottom, right = outline.box
    fields: dict[str, Any] = {
        "id": record.id,
        "image_id": image,
        "category_id": category,
        "bbox": [left, top, right - left, bottom - top],
        "area": outline.area,
        "iscrowd": 0,
        "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        "attributes": record.attributes,
    }
    if outline.kind == "point":
        fields |= {"keypoints": [left + 0.5, top + 0.5, 2], "num_keypoints": 1}
    elif outline.kind == "mask":
        encode = rle.encode if shape[0] * shape[1] > rle.MAX_COCO_PIXELS else rle.encode_as_text
        fields["segmentation"] = {"size": shape, "counts": encode(outline, *shape)}
    return fields
