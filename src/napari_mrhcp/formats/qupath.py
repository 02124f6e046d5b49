"""QuPath's GeoJSON, old and new. A derived class is a group and a class."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.palette import rgb
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import geometry, provenance
from napari_mrhcp.formats.annotations import NO_AREA, AnnotatedPlane, ImportContext, Shape
from napari_mrhcp.formats.dataset import ExportedInstance, ImageAnnotations, as_json
from napari_mrhcp.formats.reading import each_file, read_json
from napari_mrhcp.formats.tracing import traced

_Lineage = tuple[str, ...]


def read(paths: list[Path], context: ImportContext) -> None:
    first = len(context.annotated_planes)
    lineages: dict[str, _Lineage] = {}
    each_file(paths, "GeoJSON", context.progress, lambda p: _read(p, context, lineages, len(paths)))
    # "Tumor: Positive" is the class Positive in the group Tumor, unless Stroma has one too.
    homes = Counter(fold(": ".join(names[1:] or names)) for names in lineages.values())
    known = set(map(fold, context.known_classes))
    short = {}
    for full, names in lineages.items():
        tail = ": ".join(names[1:])
        short[full] = tail if homes[fold(tail)] == 1 and fold(full) not in known else full
        context.declare({short[full]: names[0] if tail else None})
    for annotated in context.annotated_planes[first:]:
        annotated.annotations = [
            a._replace(name=short.get(a.name, a.name)) for a in annotated.annotations
        ]


def write_item(target: Path, item: ImageAnnotations) -> None:
    features = b",".join(as_json(_feature(record, item.plane)) for record in item.records)
    target.write_bytes(b'{"type":"FeatureCollection","features":[%b]}' % features)


def _lineage(classification: Any) -> _Lineage:
    """A classification's names, from the outermost parent down."""
    if not classification:
        return ()
    if isinstance(classification, str):
        classification = {"name": classification}
    if "names" in classification:
        return tuple(map(str, classification["names"]))
    own = [part.strip() for part in str(classification.get("name") or "").split(": ")]
    return (*_lineage(classification.get("parentClass")), *filter(None, own))


def _read(path: Path, context: ImportContext, lineages: dict[str, _Lineage], files: int) -> None:
    content = read_json(path)
    features = content if isinstance(content, list) else content.get("features", [content])
    by_plane: dict[int, list[Any]] = defaultdict(list, {} if features else {0: []})
    for number, feature in enumerate(features, 1):
        shape = feature.get("geometry", feature) or {}
        position = shape.get("plane", {})
        if position.get("z") and position.get("t"):
            context.leave_out("at both a later slice and a later time point")
        else:
            by_plane[position.get("z") or position.get("t") or 0].append((number, feature, shape))
    for plane, entries in by_plane.items():
        annotated = context.plane_named_after(path, len(entries), plane=plane, alone=files == 1)
        if annotated is None:
            continue
        for number, feature, shape in entries:
            properties = feature.get("properties") or {}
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
            _add(annotated, shape, label, source_id, attributes)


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
    return geometry.joined(
        geometry.joined((geometry.polygon(np.array(r)[:, :2], size) for r in rings), even_odd=True)
        for rings in parts
    )


def _feature(record: ExportedInstance, plane: int) -> dict[str, Any]:
    outline, group = record.outline, record.attributes["group"]
    shape: dict[str, Any]
    if outline.kind == "point":
        shape = {"type": "Point", "coordinates": [outline.left + 0.5, outline.top + 0.5]}
    else:
        parts = [[ring.tolist() for ring in part] for part in traced(outline)]
        shape = {"type": "MultiPolygon", "coordinates": parts}
        if len(parts) == 1:
            shape = {"type": "Polygon", "coordinates": parts[0]}
    if plane:
        shape["plane"] = {"c": -1, "z": plane, "t": 0}
    properties: dict[str, Any] = {"objectType": "annotation", "metadata": record.attributes}
    if record.label != provenance.UNCLASSIFIED:
        derived = group and group != record.label.removesuffix(provenance.AUTO)
        names = {"names": [group, record.label]} if derived else {"name": record.label}
        properties["classification"] = names | {"color": rgb(record.color)}
    return {"type": "Feature", "geometry": shape, "properties": properties}
