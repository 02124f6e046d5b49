"""ImageJ's ROI files and sets."""

import io
import json
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import NO_AREA, AnnotatedPlane, ImportContext, Shape
from napari_mrhcp.formats.dataset import ExportedInstance, ImageAnnotations, as_json
from napari_mrhcp.formats.reading import check_size, each_file
from napari_mrhcp.formats.tracing import open_rings

_OURS = "mrhcp"
_AREAS = {ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL}
_NUMBERING = re.compile(r"^[\d\-_ ]+$|[\-_ ]*\d+$")
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = range(5)  # the steps of a Java path
_CURVE_POINTS = 16
_MAX_INTEGER_COORDINATE = 60_000


def read(paths: list[Path], context: ImportContext) -> None:
    alone = len(paths) == 1 or all(path.suffix.lower() == ".roi" for path in paths)
    classes = cache(lambda: _named_classes(paths, context))  # a second reading, so only if needed
    loose: dict[tuple[Path, int], AnnotatedPlane] = {}

    def read_one(path: Path) -> None:
        for plane, entries in _by_plane(_load(path), context).items():
            annotated = context.plane_named_after(
                path, len(entries), plane=plane, alone=alone, flatten=True
            )
            if annotated and path.suffix.lower() == ".roi":  # an image's single files are one set
                annotated = loose.setdefault((annotated.path, annotated.plane), annotated)
            if annotated:
                for number, roi in entries:
                    _add(annotated, roi, number, *_label(roi, classes))

    each_file(paths, "ImageJ ROIs", context.progress, read_one)


def write_item(target: Path, item: ImageAnnotations) -> None:
    content = io.BytesIO()  # zipfile seeks three times for each member
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for record in item.records:
            roi = _roi(record, item.plane)
            archive.writestr(re.sub(r"[^\w ()\-]", "_", roi.name) + ".roi", roi.tobytes())
    target.write_bytes(content.getbuffer())


def _load(path: Path) -> list[ImagejRoi]:
    if path.suffix.lower() == ".roi":
        check_size(path.stat().st_size)
        return [ImagejRoi.frombytes(path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(".roi") and "__MACOSX" not in member.filename
        ]
        if archive.infolist() and not members:
            raise MrhcpError("it holds no ImageJ ROIs. Unzip it, and import the folder.")
        check_size(sum(member.file_size for member in members))
        return [ImagejRoi.frombytes(archive.open(m).read(m.file_size)) for m in members]


def _named_classes(paths: list[Path], context: ImportContext) -> set[str]:
    """The ROI names, less their numbers, that are classes: known ones, or those that sort a set."""
    sets = each_file(paths, "ImageJ ROIs", context.progress, lambda p: [r.name for r in _load(p)])
    names = Counter(fold(_NUMBERING.sub("", name)) for names in sets for name in names)
    del names[""]
    sorting = len(names) > 1 and max(names.values()) > 1
    return set(names) if sorting else set(map(fold, context.known_classes))


def _by_plane(
    rois: list[ImagejRoi], context: ImportContext
) -> dict[int, list[tuple[int, ImagejRoi]]]:
    """The ROIs that are objects, each with its number in the set."""
    by_plane: dict[int, list[tuple[int, ImagejRoi]]] = defaultdict(list, {} if rois else {0: []})
    for number, roi in enumerate(rois, 1):
        usable = roi.roitype in _AREAS or roi.roitype == ROI_TYPE.POINT
        if not usable or roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            context.leave_out(NO_AREA)
        elif roi.z_position > 1 and roi.t_position > 1:
            context.leave_out("at both a later slice and a later time point")
        else:
            position = max(roi.z_position, roi.t_position) or roi.position
            by_plane[max(position - 1, 0)].append((number, roi))
    return by_plane


def _add(
    annotated: AnnotatedPlane,
    roi: ImagejRoi,
    number: int,
    label: str,
    attributes: provenance.Attributes,
) -> None:
    if roi.roitype == ROI_TYPE.POINT:  # which count from pixel centres
        outlines = [
            geometry.point(x, y, annotated.shape) for x, y in np.add(roi.coordinates(), 0.5)
        ]
    else:
        outlines = [_outline(roi, annotated.shape)]
    annotated.add_each(
        outlines, label, attributes.get("instance") or roi.name or number, attributes
    )


def _label(roi: ImagejRoi, classes: Callable[[], set[str]]) -> tuple[str, provenance.Attributes]:
    properties = dict(line.partition(": ")[::2] for line in roi.props.splitlines())
    if _OURS in properties:
        attributes = provenance.attributes_in(json.loads(properties[_OURS]))
        return roi.name.removesuffix(f"-{attributes['instance']}"), attributes
    name = _NUMBERING.sub("", roi.name)
    by_name = name if name and fold(name) in classes() else ""
    return properties.get("class") or by_name or str(roi.group or ""), {}


def _outline(roi: ImagejRoi, shape: Shape) -> Outline | None:
    if roi.multi_coordinates is not None:
        rings = _rings(roi.multi_coordinates.tolist())
        return geometry.joined((geometry.polygon(ring, shape) for ring in rings), even_odd=True)
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return geometry.polygon(roi.coordinates(), shape)
    whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    x, y, width, height = (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else whole
    if roi.roitype == ROI_TYPE.RECT:
        return geometry.box(x, y, x + width, y + height, shape)
    return geometry.ellipse(x + width / 2, y + height / 2, width / 2, height / 2, 0, shape)


def _rings(steps: list[float]) -> list[list[list[float]]]:
    """The rings of a composite's path. roifile's own reading stops at a curve."""
    rings: list[list[list[float]]] = []
    at, along = 0, np.linspace(0, 1, _CURVE_POINTS + 1)[1:, None, None]
    while at < len(steps):
        step = int(steps[at])
        count = {_MOVE: 1, _LINE: 1, _QUADRATIC: 2, _CUBIC: 3, _CLOSE: 0}[step]
        points = [steps[i : i + 2] for i in range(at + 1, at + 1 + 2 * count, 2)]
        if step == _MOVE:
            rings.append([])
        if count > 1:
            curve = np.array([[rings[-1][-1], *points]])
            for _ in range(count):  # de Casteljau
                curve = curve[:, :-1] * (1 - along) + curve[:, 1:] * along
            points = curve[:, 0].tolist()
        rings[-1] += points
        at += 1 + 2 * count
    return rings


def _roi(record: ExportedInstance, plane: int) -> ImagejRoi:
    outline, name = record.outline, f"{record.label}-{record.id}"
    top, left, bottom, right = outline.box
    rings = open_rings(outline) if outline.kind == "mask" else []
    if outline.kind == "point":
        roi = ImagejRoi.frompoints([[left, top]], name=name)
        roi.roitype = ROI_TYPE.POINT
    elif len(rings) == 1:
        roi = ImagejRoi.frompoints(rings[0], name=name)
        roi.roitype = ROI_TYPE.POLYGON
    else:
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, name=name)
        roi.top, roi.left, roi.bottom, roi.right = outline.box
        steps: list[float] = []
        for ring in rings:
            for index, (x, y) in enumerate(ring.tolist()):
                steps += [_LINE if index else _MOVE, x, y]
            steps.append(_CLOSE)
        if steps:
            roi.multi_coordinates, roi.shape_roi_size = np.array(steps, np.float32), len(steps)
    if max(bottom, right) > _MAX_INTEGER_COORDINATE:
        raise MrhcpError(
            f"ImageJ ROIs reach only to pixel {_MAX_INTEGER_COORDINATE:,}. Use qupath."
        )
    roi.position = plane + 1 if plane else 0
    roi.stroke_color = bytes.fromhex(f"ff{record.color[1:]}")
    roi.props = f"{_OURS}: {as_json(record.attributes).decode()}\n"
    return roi
