"""Making one annotation of the slices that an imported object has in a stack."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from napari_mrhcp.core.instance import Packed
from napari_mrhcp.formats.annotations import AnnotatedPlane, Annotation, ImportContext
from napari_mrhcp.formats.provenance import fingerprint
from napari_mrhcp.store import instances, sections
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.exchange.pairing import MergedInstance, pair
from napari_mrhcp.workflow.exchange.reconciling import stored_objects
from napari_mrhcp.workflow.workspace import Workspace

_NOT_JOINED = "Some objects are in the project slice by slice. Join the slices to count them once."
_OTHER_SLICES = "changes to the other slices of objects in 3D, whose main slice alone can be mended"


class _Slice(NamedTuple):
    annotated: AnnotatedPlane
    annotation: Annotation
    known: MergedInstance | None
    """What the project has in that place: an instance, or a section of one."""


def combine_slices(
    project: Workspace, context: ImportContext, planes_of: Callable[[Path], list[Image]]
) -> None:
    """Leave each object in 3D on one plane, with its other slices as sections.

    An annotation that lies on a section of a known object moves to that object's main slice.
    """
    stacks = defaultdict(list)
    for annotated in context.annotated_planes:
        layout = context.images.open(annotated.path).layout(annotated.plane)
        if layout.slices > 1 and annotated.annotations:
            stacks[annotated.path, layout.scene, layout.t].append(annotated)
    for (path, _, _), planes in stacks.items():
        _StackImport(project, context, planes_of(path)).combine(planes)


class _StackImport:
    def __init__(self, project: Workspace, context: ImportContext, images: list[Image]) -> None:
        self._db, self._context, self._images = project.db, context, images
        self._plane_of = {image.id: image.plane for image in images}
        self._main: dict[MergedInstance, tuple[int, Packed]] = {}
        """For each section: the plane of its object's main slice, and the outline there."""
        self._sections: dict[int, list[MergedInstance]] = defaultdict(list)
        """By plane, those of the objects that this import has combined so far."""

    def combine(self, planes: list[AnnotatedPlane]) -> None:
        objects: dict[str, list[_Slice]] = defaultdict(list)
        single: list[_Slice] = []
        for annotated in planes:
            known = pair(annotated.annotations, self._known_on(annotated.plane))
            seen = {""}
            for index, annotation in enumerate(annotated.annotations):
                name = annotation.whole or annotation.attributes.get("instance", "")
                part = _Slice(annotated, annotation, known.get(index))
                # A shape that was copied in another tool has the id of the first.
                (single if name in seen else objects[name]).append(part)
                seen.add(name)
            annotated.annotations = []
        for parts in objects.values():
            self._add(parts)
        by_plane = defaultdict(list)
        for part in single:
            by_plane[part.annotated].append(part)
        for annotated, parts in by_plane.items():
            others = [
                s for s in self._sections[annotated.plane] if s.source_id != str(annotated.source)
            ]
            found = pair([part.annotation for part in parts], others)
            for index, part in enumerate(parts):
                self._add([part._replace(known=part.known or found.get(index))])

    def _add(self, parts: list[_Slice]) -> None:
        middle = parts[len(parts) // 2].annotated.plane
        main = max(
            parts,
            key=lambda part: (
                part.known is not None and part.known not in self._main,
                part.known is not None,
                part.annotation.outline.area,
                -abs(part.annotated.plane - middle),
            ),
        )
        said = max((p.annotation for p in [main, *parts]), key=lambda a: (a.edited, bool(a.name)))
        own, others = main.annotation, [part for part in parts if part is not main]
        outline = {key: value for key, value in own.attributes.items() if key == "outline"}
        whole = said._replace(outline=own.outline, attributes={**said.attributes, **outline})
        if main.known in self._main:
            plane, there = self._main[main.known]
            moved = replace(main.annotated, plane=plane, regions=[], annotations=[])
            moved.annotations.append(whole._replace(outline=there))
            self._context.annotated_planes.append(moved)
            others = parts
        elif any(part.known and part.known not in self._main for part in others):
            self._context.note(_NOT_JOINED)
            main.annotated.annotations.append(whole)
        elif any(part.known for part in others):
            main.annotated.annotations.append(whole)
        else:
            body = tuple((part.annotated.plane, part.annotation.outline) for part in others)
            main.annotated.annotations.append(whole._replace(sections=body))
            for plane, shape in body:
                section = MergedInstance(shape, str(main.annotated.source))
                self._main[section] = main.annotated.plane, own.outline
                self._sections[plane].append(section)
            return
        for _, annotation, _ in others:
            exported = annotation.attributes.get("outline")
            if exported and exported != fingerprint(annotation.outline):
                self._context.leave_out(_OTHER_SLICES)

    def _known_on(self, plane: int) -> list[MergedInstance]:
        image = self._images[plane]
        if not image.id:
            return []
        others = sections.on_image(self._db, image.id, State.PRESENT, State.DELETED)
        owners = instances.by_id(self._db, [section.instance for section in others])
        found = []
        for owner, main, shape in zip(
            owners,
            instances.packed_outlines(self._db, owners["outline"]),
            instances.packed_outlines(self._db, [section.outline for section in others]),
            strict=True,
        ):
            if owner["image"] not in self._plane_of:  # it was removed
                continue
            found.append(MergedInstance(shape, None, id=int(owner["id"])))
            self._main[found[-1]] = self._plane_of[owner["image"]], main
        return found + stored_objects(self._db, image)
