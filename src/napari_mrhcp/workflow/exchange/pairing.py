"""Which of the objects in a file are instances that an image already has."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from napari_mrhcp.core.instance import Box, Outline, Packed
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.formats.annotations import Annotation
from napari_mrhcp.formats.provenance import fingerprint
from napari_mrhcp.store.decisions import Reason

SAME_IOU = 0.5
"""Above this, an outline can match only one of several that do not overlap each other."""
_SAME_ID_IOU = 0.3


@dataclass(slots=True, eq=False)
class MergedInstance:
    """An instance, stored or yet to be, as the import will leave it."""

    outline: Packed
    source_id: str | None
    label: int = NO_LABEL
    id: int = 0
    first_outline: Packed | None = None
    """What it was before it was mended."""
    deleted: bool = False
    machine_made: bool = False
    reason: Reason | None = None
    """Set where the import gives the label. FLAGGED stands for any answer from a review."""
    reshaped: bool = False
    renamed: bool = False
    sections: tuple[tuple[int, Packed], ...] = ()
    """The outlines on other planes that the import gives it."""


_Found = Iterator[tuple[int, MergedInstance]]


def pair(
    annotations: Sequence[Annotation], objects: list[MergedInstance]
) -> dict[int, MergedInstance]:
    """One to one, by the surest sign first. A deleted instance is known only by a sure one."""
    pairs: dict[int, MergedInstance] = {}
    present = [instance for instance in objects if not instance.deleted]
    for find, among in [
        (_by_equality, objects),
        (_by_id, objects),
        (_by_overlap, present),
        (_by_box, present),
        (_by_containment, present),
    ]:
        taken = set(pairs.values())
        waiting = [index for index in range(len(annotations)) if index not in pairs]
        free = [instance for instance in among if instance not in taken]
        if waiting and free:
            for row, instance in find([annotations[index] for index in waiting], free):
                pairs[waiting[row]] = instance
    return pairs


def _by_id(annotations: list[Annotation], objects: list[MergedInstance]) -> _Found:
    """An export's ids may be another project's, so the place has to agree as well."""
    by_id = {str(instance.id): instance for instance in objects if instance.id}
    for row, annotation in enumerate(annotations):
        instance = by_id.get(annotation.attributes.get("instance", ""))
        if instance and _same_place(annotation.outline, instance.outline):
            yield row, by_id.pop(str(instance.id))


def _by_equality(annotations: list[Annotation], objects: list[MergedInstance]) -> _Found:
    """The same outline: as it is, or as it was before it was mended here or after an export."""
    by_outline = defaultdict(list)
    for instance in reversed(objects):
        for outline in filter(None, {instance.outline, instance.first_outline}):
            by_outline[fingerprint(outline)].append(instance)
    taken = set()
    for row, annotation in enumerate(annotations):
        own = by_outline.get(fingerprint(annotation.outline))
        equal = own or by_outline.get(annotation.attributes.get("outline", ""), [])
        while equal and equal[-1] in taken:
            equal.pop()
        if equal:
            taken.add(equal[-1])
            yield row, equal.pop()


def _by_overlap(annotations: list[Annotation], objects: list[MergedInstance]) -> _Found:
    from napari_mrhcp.detection.matching import match

    rows, others, _ = match(_unpacked(annotations), _unpacked(objects), SAME_IOU)
    return zip(rows.tolist(), (objects[other] for other in others), strict=True)


def _by_box(annotations: list[Annotation], objects: list[MergedInstance]) -> _Found:
    """A box, and the mask that it was drawn around."""
    from napari_mrhcp.detection.matching import match

    new, old = _packed(annotations), _packed(objects)
    if any(outline.kind == "box" for outline in new + old):
        boxes = [[Outline.of_box(*outline.box) for outline in side] for side in (new, old)]
        for row, other, _ in zip(*match(boxes[0], boxes[1], SAME_IOU), strict=True):
            if {new[row].kind, old[other].kind} == {"box", "mask"}:
                yield row, objects[other]


def _by_containment(annotations: list[Annotation], objects: list[MergedInstance]) -> _Found:
    """A point and an outline that holds it. Of several points, the one nearest its centre."""
    from napari_mrhcp.detection.matching import overlaps

    new, old = _packed(annotations), _packed(objects)
    if not any(outline.kind == "point" for outline in new + old):
        return
    pairs = [
        (math.dist(new[row].centre, old[other].centre), row, other)
        for row, other, _ in zip(*overlaps(_unpacked(annotations), _unpacked(objects)), strict=True)
        if (new[row].kind == "point") != (old[other].kind == "point")
    ]
    rows, others = set(), set()
    for _, row, other in sorted(pairs):
        if row not in rows and other not in others:
            rows.add(row)
            others.add(other)
            yield row, objects[other]


def _packed(items: Sequence[Annotation | MergedInstance]) -> list[Packed]:
    return [item.outline for item in items]


def _unpacked(items: Sequence[Annotation | MergedInstance]) -> list[Outline]:
    return [item.outline.unpack() for item in items]


def _same_place(one: Packed, other: Packed) -> bool:
    a, b = one.box, other.box
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    least = 0 if "point" in (one.kind, other.kind) else _SAME_ID_IOU
    return shared > least * (_area(a) + _area(b) - shared)


def _area(box: Box) -> int:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
