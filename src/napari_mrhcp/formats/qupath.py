"""QuPath's GeoJSON, old and new. A derived class is a group and a class.

`Tumor: Mitotic` is the class Mitotic in the group Tumor. An annotation is a region if it holds a
detection or three small annotations, if it is 25 times as large as a typical detection, or if its
class is `Region*`. `Ignore*` is a part to leave out. Lines and a cell's nucleus are not read.
QuPath refuses a colon in a class's name, so an export writes it as `꞉`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.palette import rgb
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import (
    NO_AREA,
    AnnotatedPlane,
    ImportContext,
    RegionAnnotation,
    Shape,
)
from napari_mrhcp.formats.catalog import Position
from napari_mrhcp.formats.dataset import ExportedInstance, ImageAnnotations, as_json
from napari_mrhcp.formats.reading import each_file, read_json
from napari_mrhcp.formats.tracing import traced

_Lineage = tuple[str, ...]
_COLON = "\N{MODIFIER LETTER COLON}"  # QuPath refuses a file with a real one in a class's name
_REGION = "mrhcp_region"
_REGION_CLASSES = {"region*": "regions", "ignore*": "excluded"}
_ORIGIN = Position(t=0, z=0)
_FEWEST_CHILDREN = 3
_PARENT_AREA = 25  # times that of a typical detection, for a parent with none inside


def read(paths: list[Path], context: ImportContext) -> None:
    first = len(context.annotated_planes)
    lineages: dict[str, _Lineage] = {}
    each_file(paths, "GeoJSON", context.progress, lambda p: _read(p, context, lineages, len(paths)))
    shorten_names(context.annotated_planes[first:], lineages, context)


def shorten_names(
    planes: list[AnnotatedPlane], lineages: Mapping[str, _Lineage], context: ImportContext
) -> None:
    """Name classes: "Tumor: Positive" is Positive in the group Tumor, unless Stroma has one."""
    homes = Counter(fold(": ".join(names[1:] or names)) for names in lineages.values())
    known = set(map(fold, context.known_classes))
    short = {}
    for full, names in lineages.items():
        tail = ": ".join(names[1:])
        short[full] = tail if homes[fold(tail)] == 1 and fold(full) not in known else full
        context.declare({short[full]: names[0] if tail else None})
    for annotated in planes:
        annotated.annotations = [
            a._replace(name=short.get(a.name, a.name)) for a in annotated.annotations
        ]


def write_item(target: Path, item: ImageAnnotations) -> None:
    features = [*map(_region_feature, item.regions), *map(_feature, item.records)]
    if item.layout.z or item.layout.t:
        for feature in features:
            feature["geometry"]["plane"] = {"c": -1, "z": item.layout.z, "t": item.layout.t}
    target.write_bytes(as_json({"type": "FeatureCollection", "features": features}))


def _lineage(classification: Any) -> _Lineage:
    """A classification's names, from the outermost parent down."""
    if not classification:
        return ()
    if isinstance(classification, str):
        classification = {"name": classification}
    if "names" in classification:
        return tuple(str(name).replace(_COLON, ":") for name in classification["names"])
    own = [
        part.strip().replace(_COLON, ":")
        for part in str(classification.get("name") or "").split(": ")
    ]
    return (*_lineage(classification.get("parentClass")), *filter(None, own))


def _read(path: Path, context: ImportContext, lineages: dict[str, _Lineage], files: int) -> None:
    content = read_json(path)
    features = content if isinstance(content, list) else content.get("features", [content])
    by_plane: dict[Position, list[Any]] = defaultdict(list, {} if features else {_ORIGIN: []})
    for number, feature in enumerate(features, 1):
        shape = feature.get("geometry", feature) or {}
        plane = shape.get("plane", {})
        by_plane[Position(t=plane.get("t", 0), z=plane.get("z", 0))].append(
            (number, feature, shape)
        )
    for position, entries in by_plane.items():
        annotated = context.plane_named_after(
            path, len(entries), position, alone=files == 1, frame="stored"
        )
        if annotated is None:
            continue
        roles = _roles([entry[1:] for entry in entries], context)
        for (number, feature, shape), role in zip(entries, roles, strict=True):
            properties = feature.get("properties") or {}
            if role:
                kind = ": ".join(_lineage(properties.get("classification")))
                name = properties.get("name") or ("" if fold(kind) in _REGION_CLASSES else kind)
                annotated.add_region(_polygon(shape), str(name), role == "excluded")
                continue
            attributes = provenance.attributes_in(properties.get("metadata"))
            names = _lineage(properties.get("classification"))
            label, exported = ": ".join(names), attributes.get("exported_as")
            if exported and f": {label}".endswith(f": {exported}"):
                label = exported
            elif names:
                lineages[label] = names
            # Before QuPath 0.3, the id was the kind of object.
            named = not str(feature.get("id", "Path")).startswith("Path")
            source_id = feature["id"] if named else attributes.get("instance", number)
            corners = shape["coordinates"] if shape.get("type") == "Polygon" else []
            rectangle = len(corners) == 1 and geometry.is_rectangle(corners[0])
            if rectangle and _kind(feature) == "annotation":
                box = geometry.box_around(corners[0], annotated.shape)
                annotated.add(box, label, source_id, attributes)
            else:
                _add(annotated, shape, label, source_id, attributes)


def _kind(feature: dict[str, Any]) -> str:
    """QuPath's type of object, such as annotation or cell, in any version's spelling."""
    properties = feature.get("properties") or {}
    old = re.fullmatch(r"Path(\w+)Object", str(feature.get("id")))
    kind = properties.get("objectType") or properties.get("object_type") or (old and old[1])
    return str(kind or "").casefold()


def _polygon(shape: dict[str, Any]) -> Any:
    import shapely.geometry

    return shapely.force_2d(shapely.geometry.shape(shape))


def _roles(entries: list[tuple[Any, Any]], context: ImportContext) -> list[str]:
    """For each feature: "regions", "excluded", or "" for an object."""
    roles: list[str] = []
    drawn: list[int] = []
    others: list[int] = []
    for place, (feature, shape) in enumerate(entries):
        properties = feature.get("properties") or {}
        own = properties.get("metadata") or {}
        role = own.get(_REGION) or (context.role if context.as_regions else "")
        if not (role or context.role or "instance" in own):
            name, kind = ": ".join(_lineage(properties.get("classification"))), _kind(feature)
            role = _REGION_CLASSES.get(fold(name)) or ("regions" if kind == "tmacore" else "")
            if not role and shape:
                (drawn if kind == "annotation" else others).append(place)
        roles.append(str(role) if "Polygon" in shape.get("type", "") else "")
    for place in _parents([shape for _, shape in entries], drawn, others):
        roles[place] = "regions"
        context.note("QuPath annotations that hold other objects were taken for regions.")
    return roles


def _parents(shapes: list[Any], drawn: list[int], detected: list[int]) -> list[int]:
    """The annotations that hold a detection or several small annotations, or dwarf detections."""
    import shapely

    candidates = [place for place in drawn if "Polygon" in shapes[place]["type"]]
    if not candidates:
        return []
    every = drawn + detected
    bounds = {place: _bounds(shapes[place]) for place in every}
    boxes = np.array([bounds[place] for place in every])
    if not np.isfinite(boxes).all():
        raise MrhcpError("a shape's corners must be numbers.")
    sizes = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    tree = shapely.STRtree(shapely.points((boxes[:, :2] + boxes[:, 2:]) / 2))
    weights = np.where(np.arange(len(every)) < len(drawn), 1, _FEWEST_CHILDREN)
    areas = sizes[len(drawn) :][sizes[len(drawn) :] > 0]
    largest = _PARENT_AREA * np.median(areas) if len(areas) else np.inf

    def is_parent(place: int) -> bool:
        box = shapely.box(*bounds[place])
        near = tree.query(box)
        near = near[4 * sizes[near] < box.area]
        if box.area > largest or weights[near].sum() < _FEWEST_CHILDREN:
            return box.area > largest
        inside = shapely.intersects(_polygon(shapes[place]), tree.geometries[near])
        return weights[near][inside].sum() >= _FEWEST_CHILDREN

    return list(filter(is_parent, candidates))


def _bounds(shape: dict[str, Any]) -> tuple[float, ...]:
    if shape["type"] != "Polygon":
        return _polygon(shape).bounds
    xy = _corners(shape["coordinates"][0])
    return *xy.min(axis=0), *xy.max(axis=0)


def _corners(ring: list[list[float]]) -> NDArray[np.float64]:
    """(n, 2), without any third coordinate."""
    return np.array(ring, float)[:, :2]


def _add(
    annotated: AnnotatedPlane,
    shape: dict[str, Any],
    label: str,
    source_id: Any,
    attributes: provenance.Attributes,
) -> None:
    kind = shape.get("type")
    if kind in ("Point", "MultiPoint"):
        positions = [shape["coordinates"]] if kind == "Point" else shape["coordinates"]
        points = [geometry.point(x, y, annotated.shape) for x, y, *_ in positions]
        annotated.add_each(points, label, source_id, attributes)
    elif kind in ("Polygon", "MultiPolygon", "GeometryCollection"):
        annotated.add(_area(shape, annotated.shape), label, source_id, attributes)
    else:
        annotated.context.leave_out(NO_AREA)


def _area(shape: dict[str, Any], size: Shape) -> Outline | None:
    if shape["type"] == "GeometryCollection":
        return geometry.joined([_area(part, size) for part in shape["geometries"]])
    if "Polygon" not in shape["type"]:
        return None
    parts = [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]
    if len(parts) == 1 and len(parts[0]) == 1:
        return geometry.polygon(_corners(parts[0][0]), size)
    return geometry.joined(
        geometry.joined((geometry.polygon(_corners(ring), size) for ring in rings), even_odd=True)
        for rings in parts
    )


def _region_feature(region: RegionAnnotation) -> dict[str, Any]:
    """QuPath leaves objects of the classes that end in a star out of its own counts."""
    name, role = ("Ignore*", "excluded") if region.excluded else ("Region*", "regions")
    properties = {
        "objectType": "annotation",
        "classification": {"name": name, "color": [180, 180, 180]},
        "isLocked": True,
        "metadata": {_REGION: role},
    } | ({"name": region.name} if region.name else {})
    shape = dict(region.shape.__geo_interface__)
    return {"type": "Feature", "geometry": shape, "properties": properties}


def _feature(record: ExportedInstance) -> dict[str, Any]:
    outline, group = record.outline, record.attributes["group"]
    shape: dict[str, Any]
    if outline.kind == "point":
        shape = {"type": "Point", "coordinates": [outline.left + 0.5, outline.top + 0.5]}
    else:
        parts = [[ring.tolist() for ring in part] for part in traced(outline)]
        shape = {"type": "MultiPolygon", "coordinates": parts}
        if len(parts) == 1:
            shape = {"type": "Polygon", "coordinates": parts[0]}
    properties: dict[str, Any] = {"objectType": "annotation", "metadata": record.attributes}
    if record.label != provenance.UNCLASSIFIED:
        derived = group and group != record.label.removesuffix(provenance.AUTO)
        lineage = [group, record.label.removeprefix(f"{group}: ")] if derived else [record.label]
        lineage = [name.replace(":", _COLON) for name in lineage]
        names = {"names": lineage} if derived else {"name": lineage[0]}
        properties["classification"] = names | {"color": rgb(record.color)}
    return {"type": "Feature", "geometry": shape, "properties": properties}
