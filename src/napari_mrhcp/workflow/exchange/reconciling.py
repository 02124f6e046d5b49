"""What an import may change about an image's instances."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from napari_mrhcp.core.taxonomy import NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.formats.annotations import MODEL_LABELS, Annotation
from napari_mrhcp.formats.provenance import fingerprint
from napari_mrhcp.store import answers, instances
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.store.written_tables import WrittenTables
from napari_mrhcp.workflow.exchange.pairing import MergedInstance, pair

_DETAIL = {"point": 0, "box": 1, "mask": 2}
_ROUNDING = 0.501  # a point is read as the pixel that it lies in
_OUTRANKED = "labels that differ from a person's in the project (name their reader to keep both)"


class ImportedLabel(NamedTuple):
    """What a file says of an object's label."""

    label: int
    is_random_sample: bool
    edited_from: int | None = None
    """The label at the export, if a person has changed it since."""


class ImageMerge:
    """One image's instances, into which one imported file after another is merged."""

    def __init__(
        self, db: Database, image: Image, with_instances: bool, reader: str | None = None
    ) -> None:
        """A `reader`'s labels of objects that others have labelled are a second reading."""
        self.image = image
        self.settings: dict[str, Any] = {}
        self.regions = image.regions
        self.seen: set[MergedInstance] = set()
        """The instances that some file has."""
        self.objects = stored_objects(db, image) if image.id and with_instances else []
        self._read_by_others: set[int] = set()
        if reader and self.objects:
            given = answers.standing(db, [t.id for t in self.objects if t.label != NO_LABEL])
            self._read_by_others = {n for n in given if all(a.reader != reader for a in given[n])}
        self.second_reading: dict[int, int] = {}

    def absent(self) -> list[int]:
        """The ids of the objects that the project has and no file does."""
        others = (t for t in self.objects if t not in self.seen)
        return [t.id for t in others if not (t.deleted or t.label == NOT_OBJECT)]

    def keep_only_changes(self) -> None:
        """After the last file, forget the instances that stay as they are."""
        self.seen.clear()
        self.objects = [
            t for t in self.objects if not t.id or t.reshaped or t.sections or t.reason is not None
        ]

    def add(
        self,
        annotations: Sequence[Annotation],
        labels: Sequence[ImportedLabel],
        taxonomy: Taxonomy,
        left_out: Counter[str],
        written: WrittenTables,
    ) -> int:
        """Take in one file's objects, and return how many of them the image had."""
        pairs = pair(annotations, self.objects) if annotations and self.objects else {}
        if pairs:
            labels = _without_exported(annotations, labels, pairs, written, left_out)
        specimen_rows = self.image.height - self.image.bar_rows
        for index, (annotation, given) in enumerate(zip(annotations, labels, strict=True)):
            instance = pairs.get(index)
            if instance is None and annotation.outline.centre[0] >= specimen_rows:
                left_out["in the data bar"] += 1
                continue
            if instance is None:
                instance = MergedInstance(annotation.outline, annotation.source_id)
                self.objects.append(instance)
            elif instance.deleted:
                left_out["deleted in the project"] += 1
                continue
            else:
                _take_outline(instance, annotation)
            self.seen.add(instance)
            instance.sections = instance.sections or annotation.sections
            # In one of our exports, a label that was left as it is is not this reader's.
            own = given.edited_from is None and "instance" not in annotation.attributes
            if own and given.label != NO_LABEL and instance.id in self._read_by_others:
                self.second_reading[instance.id] = given.label
            elif given.label not in (NO_LABEL, instance.label):
                _take_label(instance, annotation, given, taxonomy, left_out)
        return sum(not instance.deleted for instance in pairs.values())


def _without_exported(
    annotations: Sequence[Annotation],
    labels: Sequence[ImportedLabel],
    pairs: dict[int, MergedInstance],
    written: WrittenTables,
    left_out: Counter[str],
) -> Sequence[ImportedLabel]:
    """In an exported table that has lost its `status` column, only changed rows are a person's."""

    def could_be_a_row(annotation: Annotation, instance: MergedInstance) -> bool:
        point, attributes = annotation.outline, annotation.attributes
        if point.kind != "point" or "status" in attributes or not instance.id:
            return False
        offsets = (abs(a - b) for a, b in zip(point.centre, instance.outline.centre, strict=True))
        return "instance" in attributes or max(offsets) <= _ROUNDING

    rows = {
        i: instance.id for i, instance in pairs.items() if could_be_a_row(annotations[i], instance)
    }
    given = {number: labels[i].label for i, number in rows.items() if labels[i].label != NO_LABEL}
    export = written.match(given, {}) if given and len(rows) == len(pairs) else None
    if export is None:
        return labels
    left_out.update([MODEL_LABELS] * len(export.automatic))
    edited = given.keys() - export.automatic - export.unchanged
    return [
        ImportedLabel(label.label, False, export.decided[rows[index]])
        if rows.get(index) in edited
        else ImportedLabel(NO_LABEL if index in rows else label.label, False)
        for index, label in enumerate(labels)
    ]


def stored_objects(db: Database, image: Image) -> list[MergedInstance]:
    """An image's instances, the deleted ones included."""
    stored = instances.of_image(db, image.id, State.PRESENT, State.DELETED)
    mended = stored[stored["outline"] != stored["first_outline"]]
    firsts = instances.packed_outlines(db, mended["first_outline"])
    first_of = dict(zip(mended["id"].tolist(), firsts, strict=True))
    return [
        MergedInstance(
            outline, source_id, label, number, first_of.get(number),
            deleted=state == State.DELETED,
            machine_made=origin in (Origin.DETECTOR, Origin.SEGMENTER) and number not in first_of,
        )
        for (number, label, state, origin), outline, source_id in zip(
            stored[["id", "label", "state", "origin"]].tolist(),
            instances.packed_outlines(db, stored["outline"]),
            instances.source_ids(db, stored["id"]),
            strict=True,
        )
    ]  # fmt: skip


def _take_outline(instance: MergedInstance, annotation: Annotation) -> None:
    new, old = annotation.outline, instance.outline
    if new == old:
        return
    finer = _DETAIL[new.kind] - _DETAIL[old.kind]
    if "outline" in annotation.attributes:
        # From an export: the outline was mended there, unless it has been mended here since.
        better = finer >= 0 and annotation.attributes["outline"] == fingerprint(old)
    else:
        better = finer > 0 or (finer == 0 and instance.machine_made and instance.label == NO_LABEL)
    if better and new != instance.first_outline:
        instance.first_outline = old if finer == 0 else None
        instance.outline, instance.reshaped, instance.machine_made = new, True, False


def _take_label(
    instance: MergedInstance,
    annotation: Annotation,
    given: ImportedLabel,
    taxonomy: Taxonomy,
    left_out: Counter[str],
) -> None:
    if instance.label != NO_LABEL:
        old, new, exported = (
            set(taxonomy.allowed(label) or [label])
            for label in (instance.label, given.label, given.edited_from or NO_LABEL)
        )
        # A label may be refined, or changed by a person who had it before them.
        if not new < old and (exported != old or new == old):
            if not new >= old:
                left_out[_OUTRANKED] += 1
            return
    instance.label = given.label
    if given.edited_from is not None and instance.id:
        instance.reason = Reason.FLAGGED
        return
    instance.reason = Reason.IMPORTED if given.is_random_sample else Reason.IMPORTED_PICKED
    if annotation.outline.kind == instance.outline.kind or instance.source_id is None:
        instance.renamed = instance.source_id != annotation.source_id
        instance.source_id = annotation.source_id
