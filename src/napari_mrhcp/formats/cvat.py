"""CVAT for images 1.1."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import track
from napari_mrhcp.core.taxonomy import VERDICTS
from napari_mrhcp.formats import geometry, marks, rle
from napari_mrhcp.formats.annotations import NO_AREA, Canvas, Intake, Shape, file_by_file
from napari_mrhcp.formats.pages import Book, Record
from napari_mrhcp.formats.reading import read_xml

_SHAPES = {"ellipse", "polygon", "mask", "box", "points"}
_UNUSED = {"polyline": NO_AREA, "skeleton": "skeletons", "tag": "tags, which are of whole images"}
_DEFAULTS = {"status": "unclassified", "fair": "false"}


@file_by_file("CVAT")
def read(path: Path, intake: Intake) -> None:
    root = read_xml(path)
    if root.tag != "annotations":
        raise MrhcpError("it is XML, but not CVAT for images.")
    images = root.findall("image")
    if not images and root.find("track") is not None:
        raise MrhcpError("it holds video tracks. Export it from CVAT as 'CVAT for images 1.1'.")
    labels = {
        label.findtext("name", ""): _group(label)
        for label in root.iterfind("meta/*/labels/label")
        if label.findtext("type") not in ("skeleton", "tag") and not label.findtext("parent")
    }
    intake.declare(labels)
    if marks.NEEDS_REVIEW in labels:
        intake.picked.add(path)
    for image in track(images, f"Reading {path.name}", intake.progress):
        canvas = intake.canvas(
            path,
            f"{image.get('subset', '')}/{image.attrib['name']}".lstrip("/"),
            len(image),
            plane=int(image.get("plane", 0)),
            shape=(int(image.get("height", 0)), int(image.get("width", 0))),
        )
        if canvas:
            for number, element in enumerate(image, 1):
                _add(canvas, element, number)


def write(target: Path, book: Book) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    colors = {}
    for number, page in enumerate(book.pages):
        height, width = map(str, page.shape)
        image = SubElement(
            root, "image", id=str(number), name=page.name, width=width, height=height
        )
        if page.plane:
            image.set("plane", str(page.plane))
        for record in page.records:
            book.number(record)
            colors[record.label] = record.color
            image.append(_element(record))
    size = str(len(root) - 2)
    _fill(task, name=target.stem, size=size, mode="annotation")
    labels = SubElement(task, "labels")
    answers = dict.fromkeys([marks.NEEDS_REVIEW, *list(VERDICTS.values())[:2]], "")
    for name, group in (book.classes | answers).items():
        _declare(labels, name, group, colors.get(name, "#808080"))
    indent(root)
    ElementTree(root).write(target, encoding="utf-8", xml_declaration=True)


def _group(label: Element) -> str | None:
    """The group, which our exports keep as the default of an attribute."""
    specs = {spec.findtext("name"): spec for spec in label.iterfind("attributes/attribute")}
    ours = {"group", "exported_as"} <= specs.keys()
    return specs["group"].findtext("default_value") or None if ours else None


def _add(canvas: Canvas, element: Element, number: int) -> None:
    if element.tag not in _SHAPES:
        canvas.intake.leave_out(_UNUSED.get(element.tag, "shapes of an unknown kind"))
        return
    given = {child.get("name"): child.text or "" for child in element.iterfind("attribute")}
    attributes = marks.attributes_in(given)
    source_id = element.get("id") or attributes.get("instance") or number
    outlines = _outlines(element, canvas.shape)
    for part, outline in enumerate(outlines, 1):
        name = f"{source_id}.{part}" if len(outlines) > 1 else source_id
        canvas.add(outline, element.get("label"), name, attributes)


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
        runs = [int(run) for run in element.attrib["rle"].split(",")]
        turned = rle.decode(runs, width, height)  # CVAT's runs go along rows
        if turned is None:
            return [None]
        return [geometry.placed(turned.mask.T, top + turned.left, left + turned.top, shape)]
    xy = np.array(element.attrib["points"].replace(";", " ").replace(",", " ").split(), float)
    if element.tag == "polygon":
        return [geometry.polygon(xy, shape)]
    return [geometry.point(x, y, shape) for x, y in xy.reshape(-1, 2)]


def _element(record: Record) -> Element:
    outline = record.outline
    top, left, bottom, right = outline.box
    fields: dict[str, object]
    if outline.kind == "point":
        tag, fields = "points", {"points": f"{left + 0.5},{top + 0.5}"}
    elif outline.kind == "box":
        tag, fields = "box", {"xtl": left, "ytl": top, "xbr": right, "ybr": bottom}
    else:
        height, width = outline.mask.shape
        runs = ", ".join(map(str, rle.encode(Outline(0, 0, outline.mask.T), width, height)))
        tag = "mask"
        fields = {"rle": runs, "left": left, "top": top, "width": width, "height": height}
    source = "auto" if marks.is_mark(record.label) else "manual"
    fields = {"label": record.label, "source": source, "occluded": 0, **fields, "z_order": 0}
    element = Element(tag, {name: str(value) for name, value in fields.items()})
    for name, value in record.attributes.items():
        SubElement(element, "attribute", name=name).text = value
    return element


def _fill(parent: Element, **texts: str) -> Element:
    for tag, text in texts.items():
        SubElement(parent, tag).text = text
    return parent


def _declare(labels: Element, name: str, group: str, color: str) -> None:
    label = _fill(SubElement(labels, "label"), name=name, color=color, type="any")
    specs = SubElement(label, "attributes")
    for attribute in marks.ATTRIBUTES:
        default = (_DEFAULTS | {"group": group}).get(attribute, "")
        choices = attribute == "status"
        _fill(
            SubElement(specs, "attribute"),
            name=attribute,
            mutable="False",
            input_type="select" if choices else "text",
            default_value=default,
            values="\n".join(marks.STATUSES) if choices else default,
        )
