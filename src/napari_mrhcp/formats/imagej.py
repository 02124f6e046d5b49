"""ImageJ's ROI files and sets."""

import json
import re
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import geometry, marks
from napari_mrhcp.formats.annotations import NO_AREA, Intake, Shape
from napari_mrhcp.formats.pages import Page, Record
from napari_mrhcp.formats.reading import check_size, each_file

_OURS = "mrhcp"
_AREAS = {ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL}
_NUMBERING = re.compile(r"^[\d\-_ ]+$|[\-_ ]*\d+$")
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = range(5)  # the steps of a Java path
_CURVE_POINTS = 16
_MAX_INTEGER_COORDINATE = 60_000


def read(paths: list[Path], intake: Intake) -> None:
    sets = each_file(paths, "ImageJ ROIs", intake.progress, _load)
    classes = _named_classes([roi for rois in sets for roi in rois], intake)
    alone = len(paths) == 1 or all(path.suffix.lower() == ".roi" for path in paths)
    loaded = dict(zip(paths, sets, strict=True))
    each_file(
        paths, "ImageJ ROIs", intake.progress, lambda p: _add(p, loaded[p], intake, classes, alone)
    )


def write_page(target: Path, page: Page) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for record in page.records:
            roi = _roi(record, page.plane)
            archive.writestr(re.sub(r"[^\w ()\-]", "_", roi.name) + ".roi", roi.tobytes())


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


def _named_classes(rois: list[ImagejRoi], intake: Intake) -> set[str]:
    """The ROI names, less their numbers, that are classes: known ones, or those that sort a set."""
    names = Counter(fold(_NUMBERING.sub("", roi.name)) for roi in rois)
    del names[""]
    sorting = len(names) > 1 and max(names.values()) > 1
    return set(names) if sorting else set(map(fold, intake.known_classes))


def _add(path: Path, rois: list[ImagejRoi], intake: Intake, classes: set[str], alone: bool) -> None:
    by_plane: dict[int, list[tuple[int, ImagejRoi]]] = defaultdict(list, {} if rois else {0: []})
    for number, roi in enumerate(rois, 1):
        usable = roi.roitype in _AREAS or roi.roitype == ROI_TYPE.POINT
        if not usable or roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            intake.leave_out(NO_AREA)
        elif roi.z_position > 1 and roi.t_position > 1:
            intake.leave_out("at both a later slice and a later time point")
        else:
            position = max(roi.z_position, roi.t_position) or roi.position
            by_plane[max(position - 1, 0)].append((number, roi))
    for plane, entries in by_plane.items():
        canvas = intake.canvas_named_by(path, len(entries), plane=plane, alone=alone, flatten=True)
        if canvas is None:
            continue
        for number, roi in entries:
            label, attributes = _label(roi, classes)
            source_id = attributes.get("instance") or roi.name or number
            if roi.roitype != ROI_TYPE.POINT:
                canvas.add(_outline(roi, canvas.shape), label, source_id, attributes)
                continue
            points = np.asarray(roi.coordinates())
            for part, (x, y) in enumerate(points + 0.5, 1):  # points count from pixel centres
                name = f"{source_id}.{part}" if len(points) > 1 else source_id
                canvas.add(geometry.point(x, y, canvas.shape), label, name, attributes)


def _label(roi: ImagejRoi, classes: set[str]) -> tuple[str, marks.Attributes]:
    properties = dict(line.partition(": ")[::2] for line in roi.props.splitlines())
    if _OURS in properties:
        attributes = marks.attributes_in(json.loads(properties[_OURS]))
        return roi.name.removesuffix(f"-{attributes['instance']}"), attributes
    name = _NUMBERING.sub("", roi.name)
    by_name = name if fold(name) in classes else ""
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


def _roi(record: Record, plane: int) -> ImagejRoi:
    outline = record.outline
    top, left, bottom, right = outline.box
    rings = [] if outline.kind != "mask" else [r[:-1] for p in geometry.traced(outline) for r in p]
    if outline.kind == "point":
        roi = ImagejRoi.frompoints([[left, top]])
        roi.roitype = ROI_TYPE.POINT
    elif len(rings) == 1:
        roi = ImagejRoi.frompoints(rings[0])
        roi.roitype = ROI_TYPE.POLYGON
    else:
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, top=top, left=left, bottom=bottom, right=right)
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
    roi.name = f"{record.label}-{record.id}"
    roi.position = plane + 1 if plane else 0
    roi.stroke_color = bytes.fromhex(f"ff{record.color[1:]}")
    roi.props = f"{_OURS}: {json.dumps(record.attributes)}\n"
    return roi
