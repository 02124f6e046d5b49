"""Which imported objects an image already has, and what an import may change about them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.taxonomy import NO_LABEL, Taxonomy
from napari_mrhcp.formats.annotations import Annotation, Packed
from napari_mrhcp.store import instances
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State

SAME_IOU = 0.8
_SAME_ID_IOU = 0.3
_DETAIL = {"point": 0, "box": 1, "mask": 2}
_OUTRANKED = "labels that differ from a person's in the project, which stands"


@dataclass(slots=True, eq=False)
class Tracked:
    """An instance, stored or yet to be, as the import will leave it."""

    outline: Packed
    source_id: str | None
    label: int = NO_LABEL
    id: int = 0
    outline_id: int = 0
    first_outline: Packed | None = None
    deleted: bool = False
    machine_made: bool = False
    reason: Reason | None = None
    """Set where the import gives the label. FLAGGED stands for any answer from a review."""
    reshaped: bool = False
    renamed: bool = False


@dataclass(slots=True)
class Said:
    """What a file says of an object's label."""

    label: int
    fair: bool
    edited_from: int | None
    """The label at the export, if a person has changed it since."""


class Scene:
    """One image's instances, as one file after another is laid over them."""

    def __init__(self, db: Database, image: Image) -> None:
        self.image = image
        self.objects = _stored(db, image) if image.id else []
        self.settings: dict[str, object] = {}

    def lay(
        self,
        annotations: Sequence[Annotation],
        labels: Sequence[Said],
        taxonomy: Taxonomy,
        left_out: Counter[str],
    ) -> int:
        """Take in one file's objects, and return how many of them the image had."""
        pairs = _pair(annotations, self.objects) if self.objects else {}
        for index, (annotation, said) in enumerate(zip(annotations, labels, strict=True)):
            tracked = pairs.get(index)
            if tracked is None:
                tracked = Tracked(annotation.outline, annotation.source_id)
                self.objects.append(tracked)
            elif tracked.deleted:
                left_out["deleted in the project"] += 1
                continue
            else:
                _take_outline(tracked, annotation)
            if said.label not in (NO_LABEL, tracked.label):
                _take_label(tracked, annotation, said, taxonomy, left_out)
        return sum(not tracked.deleted for tracked in pairs.values())


def _stored(db: Database, image: Image) -> list[Tracked]:
    roster = instances.roster(db, image.id, State.PRESENT, State.DELETED)
    mended = roster[roster["outline"] != roster["first_outline"]]
    firsts = map(Packed.of, instances.outlines(db, mended["first_outline"]))
    first_of = dict(zip(mended["id"].tolist(), firsts, strict=True))
    return [
        Tracked(
            Packed.of(outline), source_id, label, number, outline_id, first_of.get(number),
            deleted=state == State.DELETED,
            machine_made=origin in (Origin.DETECTOR, Origin.SEGMENTER) and number not in first_of,
        )
        for (number, label, outline_id, state, origin), outline, source_id in zip(
            roster[["id", "label", "outline", "state", "origin"]].tolist(),
            instances.outlines(db, roster["outline"]),
            instances.source_ids(db, roster["id"]),
            strict=True,
        )
    ]  # fmt: skip


def _take_outline(tracked: Tracked, annotation: Annotation) -> None:
    new, old = annotation.outline, tracked.outline
    if new == old:
        return
    finer = _DETAIL[new.kind] - _DETAIL[old.kind]
    if "outline" in annotation.attributes:
        # From an export: the outline was mended there, unless it has been mended here since.
        better = finer >= 0 and annotation.attributes["outline"] == str(tracked.outline_id)
    else:
        better = finer > 0 or (finer == 0 and tracked.machine_made and tracked.label == NO_LABEL)
    if better and new != tracked.first_outline:
        tracked.first_outline = old if finer == 0 else None
        tracked.outline, tracked.reshaped, tracked.machine_made = new, True, False


def _take_label(
    tracked: Tracked, annotation: Annotation, said: Said, taxonomy: Taxonomy, left_out: Counter[str]
) -> None:
    if tracked.label != NO_LABEL:
        old, new = (set(taxonomy.allowed(x) or [x]) for x in (tracked.label, said.label))
        shown = said.edited_from and set(taxonomy.allowed(said.edited_from) or [said.edited_from])
        if new == old or (new > old and shown != old):
            return
        if not new < old and shown != old:
            left_out[_OUTRANKED] += 1
            return
    tracked.label = said.label
    if said.edited_from is not None and tracked.id:
        tracked.reason = Reason.FLAGGED
        return
    tracked.reason = Reason.IMPORTED if said.fair else Reason.IMPORTED_PICKED
    if annotation.outline.kind == tracked.outline.kind or tracked.source_id is None:
        tracked.renamed = tracked.source_id != annotation.source_id
        tracked.source_id = annotation.source_id


def _pair(annotations: Sequence[Annotation], objects: list[Tracked]) -> dict[int, Tracked]:
    """One to one, by the surest sign first."""
    pairs: dict[int, Tracked] = {}
    for find in (_by_id, _by_equality, _by_overlap, _by_box, _by_containment):
        taken = set(pairs.values())
        waiting = [index for index in range(len(annotations)) if index not in pairs]
        free = [
            t
            for t in objects
            if t not in taken and (find is _by_equality or find is _by_id or not t.deleted)
        ]
        if waiting and free:
            for row, tracked in find([annotations[index] for index in waiting], free):
                pairs[waiting[row]] = tracked
    return pairs


_Found = Iterator[tuple[int, Tracked]]


def _by_id(annotations: list[Annotation], objects: list[Tracked]) -> _Found:
    """An export's ids may be another project's, so the place has to agree as well."""
    by_id = {str(tracked.id): tracked for tracked in objects if tracked.id}
    for row, annotation in enumerate(annotations):
        tracked = by_id.get(annotation.attributes.get("instance", ""))
        if tracked and _same_place(annotation.outline, tracked.outline):
            yield row, by_id.pop(str(tracked.id))


def _by_equality(annotations: list[Annotation], objects: list[Tracked]) -> _Found:
    by_outline = defaultdict(list)
    for tracked in objects:
        for outline in filter(None, {tracked.outline, tracked.first_outline}):
            by_outline[outline].append(tracked)
    taken = set()
    for row, annotation in enumerate(annotations):
        equal = [t for t in by_outline.get(annotation.outline, ()) if t not in taken]
        if equal:
            tracked = min(equal, key=lambda t: (t.source_id != annotation.source_id, t.deleted))
            taken.add(tracked)
            yield row, tracked


def _by_overlap(annotations: list[Annotation], objects: list[Tracked]) -> _Found:
    from napari_mrhcp.detection.matching import match

    rows, others, _ = match(_unpacked(annotations), _unpacked(objects), SAME_IOU)
    return zip(rows.tolist(), (objects[other] for other in others), strict=True)


def _by_box(annotations: list[Annotation], objects: list[Tracked]) -> _Found:
    """A box, and the mask that it was drawn around."""
    from napari_mrhcp.detection.matching import match

    new, old = ([Outline.of_box(*x.outline.box) for x in side] for side in (annotations, objects))
    if any(x.outline.kind == "box" for x in (*annotations, *objects)):
        for row, other, _ in zip(*match(new, old, SAME_IOU), strict=True):
            if {annotations[row].outline.kind, objects[other].outline.kind} == {"box", "mask"}:
                yield row, objects[other]


def _by_containment(annotations: list[Annotation], objects: list[Tracked]) -> _Found:
    """A point and the one outline that holds it. Of several points, that nearest its centre."""
    from napari_mrhcp.detection.matching import overlaps

    if not any(x.outline.kind == "point" for x in (*annotations, *objects)):
        return
    new, old = _unpacked(annotations), _unpacked(objects)
    pairs = [
        (math.dist(new[row].centre, old[other].centre), row, other)
        for row, other, _ in zip(*overlaps(new, old), strict=True)
        if (new[row].kind == "point") != (old[other].kind == "point")
    ]
    rows, others = set(), set()
    for _, row, other in sorted(pairs):
        if row not in rows and other not in others:
            rows.add(row)
            others.add(other)
            yield row, objects[other]


def _unpacked(items: Sequence[Annotation | Tracked]) -> list[Outline]:
    return [item.outline.unpack() for item in items]


def _same_place(one: Packed, other: Packed) -> bool:
    a, b = one.box, other.box
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    least = 0 if "point" in (one.kind, other.kind) else _SAME_ID_IOU
    return shared > least * (_area(a) + _area(b) - shared)


def _area(box: Box) -> int:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
