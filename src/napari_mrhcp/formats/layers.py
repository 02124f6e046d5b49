"""napari's Labels, Shapes and Points layers, as the plain data that napari makes them from.

Coordinates are (row, column) in the image's own pixels, and (0, 0) is the first pixel's centre.
Classes are the feature `label` or `class`.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import (
    NO_AREA,
    AnnotatedPlane,
    ImportContext,
    Shape,
    file_by_file,
)
from napari_mrhcp.formats.columns import ALIASES, names_of
from napari_mrhcp.formats.dataset import ImageAnnotations
from napari_mrhcp.formats.label_images import LazyLabelImage
from napari_mrhcp.formats.masks import whole_numbers
from napari_mrhcp.formats.tables import read_table
from napari_mrhcp.formats.tracing import bridged

LayerKind = Literal["labels", "shapes", "points"]
LayerData = tuple[Any, dict[str, Any], str]


class _Features(NamedTuple):
    label: str = ""
    attributes: provenance.Attributes = {}  # noqa: RUF012


def read(layer: LayerData, name: Path, image: Path, plane: int, context: ImportContext) -> None:
    """Add a layer's objects to a plane. Labels in 3D go on all planes of that plane's scene."""
    data, options, kind = layer
    table = {str(name): list(values) for name, values in options.get("features", {}).items()}
    if kind == "labels":
        _read_labels(np.asarray(data), table, name, image, plane, context)
        return
    annotated = context.plane_of(name, image, plane)
    if kind not in ("shapes", "points"):
        raise MrhcpError(f"annotations are in Labels, Shapes or Points layers, not in {kind}.")
    types = options.get("shape_type", "polygon") if kind == "shapes" else "point"
    for row, corners in enumerate(data):
        form = types if isinstance(types, str) else types[row]
        _add(annotated, form, corners, row, _features(table, row))


@file_by_file("napari shapes")
def read_saved_shapes(path: Path, context: ImportContext) -> None:
    """The CSV file that napari saves a 2D Shapes layer as."""
    shapes: dict[int, tuple[str, list[tuple[float, float]]]] = {}
    for row in read_table(path, ["index", "shape-type", "x", "y"], ["axis-2"], ALIASES):
        if row["axis-2"]:
            raise row.error("shapes in a stack can be imported only from their layer.")
        _, corners = shapes.setdefault(row.integer("index"), (row["shape-type"].lower(), []))
        corners.append((row.number("y"), row.number("x")))
    if annotated := context.plane_named_after(path, len(shapes), alone=True, frame="stored"):
        for index, (form, corners) in shapes.items():
            _add(annotated, form, corners, index, _Features())


def to_layer(item: ImageAnnotations, kind: LayerKind) -> LayerData:
    """An image's instances, with their labels and attributes as features."""
    # A Labels layer cannot hold overlaps: the smaller object goes on top.
    records = (
        sorted(item.records, key=lambda r: -r.outline.area) if kind == "labels" else item.records
    )
    features: dict[str, list[Any]] = {"label": [record.label for record in records]}
    features |= {name: [r.attributes[name] for r in records] for name in provenance.ATTRIBUTES}
    options: dict[str, Any] = {"name": f"{Path(item.stem).name} {kind}", "features": features}
    colors = [record.color for record in records] or "white"
    if kind == "labels":
        painted = LazyLabelImage([(n, r.outline) for n, r in enumerate(records, 1)], item.shape)[
            :, :
        ]
        shown = np.bincount(painted[painted > 0], minlength=len(records) + 1)[1:]
        for row in np.flatnonzero(shown < [record.outline.area for record in records]).tolist():
            features["outline"][row] = ""  # being covered is no edit to bring back
        options["features"] = {name: ["", *values] for name, values in features.items()}
        options["features"]["index"] = list(range(len(records) + 1))
        return painted, options, kind
    if kind == "points":
        centres = np.array([record.outline.centre for record in records]).reshape(-1, 2)
        return centres, options | {"face_color": colors}, kind
    forms = ["rectangle" if record.outline.kind == "box" else "polygon" for record in records]
    rings = [bridged(record.outline)[:, ::-1] - 0.5 for record in records]
    style = {"shape_type": forms, "edge_color": colors, "face_color": "transparent"}
    return rings, options | style, kind


def _read_labels(
    data: NDArray,
    table: Mapping[str, Sequence[Any]],
    name: Path,
    image: Path,
    plane: int,
    context: ImportContext,
) -> None:
    file = context.images.open(image)
    layout, planes = file.layout(plane), [plane]
    if data.ndim > 2:
        places = np.ndindex(layout.times, layout.slices)
        planes = [file.plane_at(layout.scene, t, z) or 0 for t, z in places]
    if data.shape[-2:] != file.stack(plane).shape or math.prod(data.shape[:-2]) != len(planes):
        raise MrhcpError(f"it is not the size of {image.name}.")
    rows = {int(value): row for row, value in enumerate(table.get("index", ()))}
    for number, values in zip(planes, data.reshape(-1, *data.shape[-2:]), strict=True):
        annotated = context.plane_of(name, image, number)
        for value, outline in outlines_of_labels(whole_numbers(values)).items():
            label, attributes = _features(table, rows.get(value, -1) if rows else value)
            annotated.add(outline, label, value, attributes, f"{name}:{value}" * (data.ndim > 2))


def _features(table: Mapping[str, Sequence[Any]], row: int) -> _Features:
    cells = {
        name.casefold(): values[row]
        for name, values in table.items()
        if 0 <= row < len(values)
        and values[row] is not None
        and str(values[row]) not in ("nan", "<NA>")
    }
    label = next((cells[name] for name in names_of("class") if name in cells), "")
    return _Features(str(label), provenance.attributes_in(cells))


def _add(annotated: AnnotatedPlane, form: str, corners: Any, row: int, features: _Features) -> None:
    if form in ("line", "path"):
        annotated.context.leave_out(NO_AREA)
        return
    positions = np.atleast_2d(np.asarray(corners, float))
    if positions.shape[1] != 2:
        raise MrhcpError("its coordinates must be a row and a column in one plane.")
    outline = _outline(form, positions[:, ::-1] + 0.5, annotated.shape)
    annotated.add(
        outline, features.label, features.attributes.get("instance", row), features.attributes
    )


def _outline(form: str, xy: NDArray, shape: Shape) -> Outline | None:
    (x0, y0), (x, y), (x1, y1) = xy.min(axis=0), xy.mean(axis=0), xy.max(axis=0)
    if form == "point":
        return geometry.point(x, y, shape)
    if form == "ellipse":  # given by the four corners of the rectangle around it
        across, down = (xy[1] - xy[0]) / 2, (xy[3] - xy[0]) / 2
        turned = math.degrees(math.atan2(across[1], across[0]))
        return geometry.ellipse(x, y, math.hypot(*across), math.hypot(*down), turned, shape)
    if form == "rectangle" and all(len(set(axis)) <= 2 for axis in xy.round(3).T):
        return geometry.box(x0, y0, x1, y1, shape)
    return geometry.polygon(xy, shape)
