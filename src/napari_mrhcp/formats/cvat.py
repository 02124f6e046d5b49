"""CVAT for images 1.1.

Ellipses and boxes with their rotation, polygons, masks and points are read. Polylines, skeletons
and tags are left out, and video tracks are refused.
"""

import math
import shutil
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT, VERDICTS
from napari_mrhcp.formats import geometry, provenance, rle
from napari_mrhcp.formats.annotations import (
    NO_AREA,
    AnnotatedPlane,
    ImportContext,
    Shape,
    file_by_file,
)
from napari_mrhcp.formats.catalog import Position
from napari_mrhcp.formats.dataset import Dataset, ExportedInstance
from napari_mrhcp.formats.reading import read_xml
from napari_mrhcp.formats.tables import joined

_SHAPES = {"ellipse", "polygon", "mask", "box", "points"}
_UNUSED = {"polyline": NO_AREA, "skeleton": "skeletons", "tag": "tags, which are of whole images"}
_DEFAULTS = {"status": "unclassified", "fair": "false"}
_ANSWERS = provenance.NEEDS_REVIEW, VERDICTS[NOT_OBJECT], VERDICTS[CANNOT_TELL]


@file_by_file("CVAT")
def read(path: Path, context: ImportContext) -> None:
    seen = set()
    for element in read_xml(path, "annotations"):
        seen.add(element.tag)
        if element.tag == "meta":
            _read_labels(element, path, context)
        elif element.tag == "image":
            context.progress(f"Reading {path.name}", None)
            _read_image(element, path, context)
    if "track" in seen and "image" not in seen:
        raise MrhcpError("it holds video tracks. Export it from CVAT as 'CVAT for images 1.1'.")


def write(target: Path, dataset: Dataset) -> None:
    """The images wait in a scratch file, since the labels that they use are listed before them."""
    colors, count = {}, 0
    with TemporaryFile(dir=target.parent) as images, target.open("wb") as file:
        for count, item in enumerate(dataset.items, 1):
            plane = f' plane="{item.plane}"' if item.plane else ""
            size = f'width="{item.shape[1]}" height="{item.shape[0]}"{plane}'
            images.write(
                f'<image id="{count - 1}" name={quoteattr(item.frame_name)} {size}>\n'.encode()
            )
            for record in item.records:
                dataset.number(record)
                colors[record.label] = record.color
                images.write(_element(record).encode())
            images.write(b"</image>\n")
        meta = _meta(target.stem, count, dataset.classes | dict.fromkeys(_ANSWERS, ""), colors)
        file.write(b'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
        file.write(f"<version>1.1</version>\n{meta}\n".encode())
        images.seek(0)
        shutil.copyfileobj(images, file)
        file.write(b"</annotations>\n")


def _read_labels(meta: Element, path: Path, context: ImportContext) -> None:
    labels = {
        label.findtext("name", ""): _group(label)
        for label in meta.iterfind("*/labels/label")
        if label.findtext("type") not in ("skeleton", "tag") and not label.findtext("parent")
    }
    context.declare(labels)
    if provenance.NEEDS_REVIEW in labels:
        context.picked.add(path)


def _read_image(image: Element, path: Path, context: ImportContext) -> None:
    annotated = context.plane_named(
        path,
        f"{image.get('subset', '')}/{image.attrib['name']}".lstrip("/"),
        len(image),
        Position(int(image.get("plane", 0))),
        (int(image.get("height", 0)), int(image.get("width", 0))),
        "upright",
    )
    if annotated:
        for number, element in enumerate(image, 1):
            _add(annotated, element, number)


def _group(label: Element) -> str | None:
    """The group, which our exports keep as the default of an attribute."""
    specs = {spec.findtext("name"): spec for spec in label.iterfind("attributes/attribute")}
    ours = {"group", "exported_as"} <= specs.keys()
    return specs["group"].findtext("default_value") or None if ours else None


def _add(annotated: AnnotatedPlane, element: Element, number: int) -> None:
    if element.tag not in _SHAPES:
        annotated.context.leave_out(_UNUSED.get(element.tag, "shapes of an unknown kind"))
        return
    given = {child.get("name"): child.text or "" for child in element.findall("attribute")}
    attributes = provenance.attributes_in(given)
    source_id = element.get("id") or attributes.get("instance") or number
    annotated.add_each(
        _outlines(element, annotated.shape), element.get("label"), source_id, attributes
    )


def _outlines(element: Element, shape: Shape) -> list[Outline | None]:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    rotation = float(element.get("rotation") or 0)
    if element.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return [geometry.ellipse(x, y, rx, ry, rotation, shape)]
    if element.tag == "box":
        x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
        if not rotation % 180:
            return [geometry.box(x0, y0, x1, y1, shape)]
        cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
        corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        centre = corners.mean(axis=0)
        return [geometry.polygon((corners - centre) @ [[cos, sin], [-sin, cos]] + centre, shape)]
    if element.tag == "mask":
        top, left, height, width = map(int, numbers("top", "left", "height", "width"))
        runs = list(map(int, element.attrib["rle"].split(",")))
        turned = rle.decode(runs, width, height)  # CVAT's runs go along rows
        if turned is None:
            return [None]
        return [
            geometry.clipped(Outline(top + turned.left, left + turned.top, turned.mask.T), shape)
        ]
    xy = np.array(element.attrib["points"].replace(";", " ").replace(",", " ").split(), float)
    if element.tag == "polygon":
        return [geometry.polygon(xy, shape)]
    return [geometry.point(x, y, shape) for x, y in xy.reshape(-1, 2)]


def _element(record: ExportedInstance) -> str:
    outline = record.outline
    top, left, bottom, right = outline.box
    if outline.kind == "point":
        tag, place = "points", f'points="{left + 0.5},{top + 0.5}"'
    elif outline.kind == "box":
        tag, place = "box", f'xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"'
    else:
        height, width = outline.mask.shape
        runs = joined(rle.encode(Outline(0, 0, outline.mask.T), width, height), ", ")
        tag, place = "mask", f'rle="{runs}" left="{left}" top="{top}"'
        place += f' width="{width}" height="{height}"'
    attributes = "".join(map(_attribute, record.attributes.items()))
    return f'  <{tag} {_label(record.label)} {place} z_order="0">\n{attributes}  </{tag}>\n'


@lru_cache
def _label(name: str) -> str:
    source = "auto" if provenance.has_status_suffix(name) else "manual"
    return f'label={quoteattr(name)} source="{source}" occluded="0"'


@lru_cache
def _attribute(item: tuple[str, str]) -> str:
    return f'    <attribute name="{item[0]}">{escape(item[1])}</attribute>\n'


def _meta(title: str, images: int, groups: dict[str, str], colors: dict[str, str]) -> str:
    meta = Element("meta")
    task = _fill(SubElement(meta, "task"), name=title, size=str(images), mode="annotation")
    labels = SubElement(task, "labels")
    for name, group in groups.items():
        _declare(labels, name, group, colors.get(name, "#808080"))
    indent(meta)
    return tostring(meta, "unicode")


def _fill(parent: Element, **texts: str) -> Element:
    for tag, text in texts.items():
        SubElement(parent, tag).text = text
    return parent


def _declare(labels: Element, name: str, group: str, color: str) -> None:
    label = _fill(SubElement(labels, "label"), name=name, color=color, type="any")
    specs = SubElement(label, "attributes")
    for attribute in provenance.ATTRIBUTES:
        default = (_DEFAULTS | {"group": group}).get(attribute, "")
        choices = attribute == "status"
        _fill(
            SubElement(specs, "attribute"),
            name=attribute,
            mutable="False",
            input_type="select" if choices else "text",
            default_value=default,
            values="\n".join(provenance.STATUSES) if choices else default,
        )
