"""ImageJ's ROI files, sets and overlays.

An ROI's class is a point's counter, else the property `class`, else the ROI's name less its number
(if that is a class, or if names repeat), else its group number. Splines are followed. Lines, text
and the scale bar are left out.
"""

import io
import json
import math
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.layout import PlaneLayout
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import (
    NO_AREA,
    AnnotatedPlane,
    ImportContext,
    RegionAnnotation,
    Shape,
)
from napari_mrhcp.formats.catalog import NOWHERE, Position
from napari_mrhcp.formats.dataset import ExportedInstance, ImageAnnotations, as_json
from napari_mrhcp.formats.reading import check_size, each_file
from napari_mrhcp.formats.tracing import open_rings

_OURS = "mrhcp"
_AREAS = {ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL}
_NUMBERING = re.compile(r"^[\d\-_ ]+$|[\-_ ]*\d+$")
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = range(5)  # the steps of a Java path
_CURVE_POINTS = 16
_MAX_INTEGER_COORDINATE = 60_000
_REGION = "mrhcp_region"
_NAMED_BY_SLICE = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}")  # by the ROI Manager
_BARS = "|SB|", "|CB|"  # the names of an overlay's scale bar and calibration bar


class _Entry(NamedTuple):
    """An ROI with its number in the set, or one of its points."""

    number: int
    roi: ImagejRoi
    point: Sequence[float] = ()
    suffix: str = ""
    counter: str = ""


def read(paths: list[Path], context: ImportContext) -> None:
    alone = len(paths) == 1 or all(path.suffix.lower() == ".roi" for path in paths)
    loose: dict[tuple[Path, int], AnnotatedPlane] = {}

    @cache
    def classes() -> set[str]:
        """This reads every file a second time, and so waits until it is needed."""
        return _named_classes(each_file(paths, "ImageJ ROIs", context.progress, _names), context)

    def read_one(path: Path) -> None:
        # Single files, and the positions of one plane, are one set: none of them pair up.
        planes = loose if path.suffix.lower() == ".roi" else {}
        for position, entries in _by_position(_load(path), context).items():
            annotated = context.plane_named_after(
                path, len(entries), position, alone=alone, flatten=True, frame="stored"
            )
            if annotated:
                annotated = planes.setdefault((annotated.path, annotated.plane), annotated)
                for entry in entries:
                    _add(annotated, entry, classes)

    each_file(paths, "ImageJ ROIs", context.progress, read_one)


def read_overlay(image: Path, overlay: Sequence[bytes], context: ImportContext) -> None:
    """The ROIs that ImageJ saved in an image's own file."""
    rois = [roi for roi in map(ImagejRoi.frombytes, overlay) if roi.name not in _BARS]
    classes = cache(lambda: _named_classes([[roi.name for roi in rois]], context))
    flat, planes = context.images.open(image).planes == 1, {}
    for position, entries in _by_position(rois, context).items() if rois else ():
        plane = context.locate(image, NOWHERE if flat else position, "", len(entries))
        if plane not in planes:
            planes[plane] = context.plane_of(image, image, plane, frame="stored")
        for entry in entries:
            _add(planes[plane], entry, classes)
        context.note("The overlays that ImageJ saved in the images were read as well.")


def write_item(target: Path, item: ImageAnnotations) -> None:
    content = io.BytesIO()  # zipfile seeks three times for each member
    with zipfile.ZipFile(content, "w") as archive:  # an ROI is too small to gain by deflating
        rois = chain(
            (_region_roi(region, number) for number, region in enumerate(item.regions, 1)),
            map(_roi, item.records),
        )
        for file_name, roi in rois:
            _place(roi, item.layout)
            archive.writestr(re.sub(r"[^\w ()\-]", "_", file_name) + ".roi", roi.tobytes())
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


def _names(path: Path) -> list[str]:
    return [roi.name for roi in _load(path)]


def _named_classes(sets: list[list[str]], context: ImportContext) -> set[str]:
    """The ROI names, less their numbers, that are classes: known ones, or those that sort a set."""
    names = Counter(fold(_NUMBERING.sub("", name)) for names in sets for name in names)
    del names[""]
    sorting = len(names) > 1 and max(names.values()) > 1
    return set(names) if sorting else set(map(fold, context.known_classes))


def _by_position(rois: list[ImagejRoi], context: ImportContext) -> dict[Position, list[_Entry]]:
    """The ROIs that are objects. Each point of a multi-point ROI has its own place in a stack."""
    found: dict[Position, list[_Entry]] = defaultdict(list, {} if rois else {NOWHERE: []})
    for number, roi in enumerate(rois, 1):
        usable = roi.roitype in _AREAS or roi.roitype == ROI_TYPE.POINT
        if not usable or roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            context.leave_out(NO_AREA)
        elif roi.roitype != ROI_TYPE.POINT:
            found[_position(roi)].append(_Entry(number, roi))
        else:
            xy = np.add(roi.coordinates(), 0.5).tolist()  # points count from pixel centres
            counters = [] if roi.counters is None else roi.counters.tolist()
            for part, point in enumerate(xy):
                own = 0 if roi.counter_positions is None else int(roi.counter_positions[part])
                suffix = f".{part + 1}" if len(xy) > 1 else ""
                entry = _Entry(
                    number, roi, point, suffix, str(counters[part]) if any(counters) else ""
                )
                found[Position(number=own - 1) if own else _position(roi)].append(entry)
    return found


def _position(roi: ImagejRoi) -> Position:
    if roi.z_position > 0 or roi.t_position > 0:
        return Position(t=max(roi.t_position - 1, 0), z=max(roi.z_position - 1, 0))
    named = _NAMED_BY_SLICE.match(roi.name)
    index = roi.position if roi.position > 0 else int(named[1]) if named else 0
    return Position(number=index - 1) if index else NOWHERE


def _add(annotated: AnnotatedPlane, entry: _Entry, classes: Callable[[], set[str]]) -> None:
    number, roi, point, suffix, counter = entry
    properties = dict(line.partition(": ")[::2] for line in roi.props.splitlines())
    role = properties.get(_REGION) or annotated.context.role
    if role in ("regions", "excluded") and not point:
        name = roi.name if _REGION in properties or _NUMBERING.sub("", roi.name) else ""
        annotated.add_region(_polygon(roi), name, role == "excluded")
        return
    label, attributes = _label(roi, properties, classes)
    outline = (
        geometry.point(point[0], point[1], annotated.shape)
        if point
        else _outline(roi, annotated.shape)
    )
    source_id = attributes.get("instance") or roi.name or number
    annotated.add(outline, counter or label, f"{source_id}{suffix}", attributes)


def _label(
    roi: ImagejRoi, properties: dict[str, str], classes: Callable[[], set[str]]
) -> tuple[str, provenance.Attributes]:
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
        return geometry.polygon(_corners(roi), shape)
    x, y, width, height = _bounds(roi)
    if roi.roitype == ROI_TYPE.RECT:
        return geometry.box(x, y, x + width, y + height, shape)
    return geometry.ellipse(x + width / 2, y + height / 2, width / 2, height / 2, 0, shape)


def _polygon(roi: ImagejRoi) -> Any:
    """An area's exact shape, for a region."""
    import shapely
    from shapely.affinity import scale

    if roi.multi_coordinates is not None:
        rings = (ring for ring in _rings(roi.multi_coordinates.tolist()) if len(ring) > 2)
        parts = (shapely.make_valid(shapely.Polygon(ring)) for ring in rings)
        return reduce(shapely.symmetric_difference, parts, shapely.Polygon())
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return shapely.Polygon(_corners(roi))
    x, y, width, height = _bounds(roi)
    if roi.roitype == ROI_TYPE.RECT:
        return shapely.box(x, y, x + width, y + height)
    return scale(shapely.Point(x + width / 2, y + height / 2).buffer(0.5, 32), width, height)


def _bounds(roi: ImagejRoi) -> tuple[float, float, float, float]:
    whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    return (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else whole


def _corners(roi: ImagejRoi) -> np.ndarray:
    """A fitted spline is saved as its knots, which ImageJ spaces by the root of their distance."""
    knots = np.asarray(roi.coordinates(), float)
    if not roi.options & ROI_OPTIONS.SPLINE_FIT or len(knots) < 3:
        return knots
    from scipy.interpolate import CubicSpline

    closed = np.vstack([knots, knots[:1]])
    steps = np.maximum(np.hypot(*np.diff(closed, axis=0).T) ** 0.5, 1e-3)
    along = np.append(0, steps.cumsum())
    curve = CubicSpline(along, closed, bc_type="periodic")
    return curve(np.linspace(0, along[-1], _CURVE_POINTS * len(knots), endpoint=False))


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


def _roi(record: ExportedInstance) -> tuple[str, ImagejRoi]:
    outline, name = record.outline, f"{record.label}-{record.id}"
    roi = _shape_roi(open_rings(outline) if outline.kind == "mask" else [], outline.box, name)
    if outline.kind == "point":
        roi = ImagejRoi.frompoints([[outline.left, outline.top]], name=name)
        roi.roitype = ROI_TYPE.POINT
    roi.stroke_color = bytes.fromhex(f"ff{record.color[1:]}")
    roi.props = f"{_OURS}: {as_json(record.attributes).decode()}\n"
    return name, roi


def _region_roi(region: RegionAnnotation, number: int) -> tuple[str, ImagejRoi]:
    import shapely

    edges = shapely.get_rings(shapely.get_parts(region.shape))
    rings = [shapely.get_coordinates(edge)[:-1] for edge in edges]
    left, top, right, bottom = region.shape.bounds
    box = math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right)
    roi = _shape_roi(rings, box, region.name or "Left out")
    roi.props = f"{_REGION}: {'excluded' if region.excluded else 'regions'}\n"
    return f"{roi.name} (region {number})", roi


def _shape_roi(rings: list[np.ndarray], box: Box, name: str) -> ImagejRoi:
    """A polygon, a composite of several rings, or the box where there is no ring."""
    if max(box) > _MAX_INTEGER_COORDINATE:
        raise MrhcpError(
            f"ImageJ ROIs reach only to pixel {_MAX_INTEGER_COORDINATE:,}. Use qupath."
        )
    if len(rings) == 1:
        roi = ImagejRoi.frompoints(rings[0], name=name)
        roi.roitype = ROI_TYPE.POLYGON
        return roi
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, name=name)
    roi.top, roi.left, roi.bottom, roi.right = box
    steps: list[float] = []
    for ring in rings:
        for index, (x, y) in enumerate(ring.tolist()):
            steps += [_LINE if index else _MOVE, x, y]
        steps.append(_CLOSE)
    if steps:
        roi.multi_coordinates, roi.shape_roi_size = np.array(steps, np.float32), len(steps)
    return roi


def _place(roi: ImagejRoi, layout: PlaneLayout) -> None:
    """A hyperstack's ROIs name their slice and frame, and a plain stack's their number."""
    lengths = len(layout.stains), layout.slices, layout.times
    if sum(length > 1 for length in lengths) > 1:
        roi.z_position, roi.t_position = layout.z + 1, layout.t + 1
    elif layout.slices * layout.times > 1:
        roi.position = layout.z + layout.t + 1
