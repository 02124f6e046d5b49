"""Writing a planned import into the store, as one entry of the history."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.store import decisions, images, instances, measurements, records, sections
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.exchange.planning import ImportPlan
from napari_mrhcp.workflow.exchange.reconciling import ImageMerge
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.regions import set_regions
from napari_mrhcp.workflow.review.reviewing import decision_on, present
from napari_mrhcp.workflow.workspace import Workspace

_BATCH_ROWS = 4096


def save(project: Workspace, plan: ImportPlan, description: str, progress: Progress) -> None:
    """Store the plan, and put the stored images in its summary."""
    plan.check_names()
    merges, done, taxonomy = plan.merges, plan.summary, plan.taxonomy
    changed = any(
        merge.objects
        or merge.settings
        or merge.second_reading
        or merge.regions != merge.image.regions
        for merge in merges
    )
    if not (changed or done.measured or done.new_images or done.new_classes):
        _remember_sources(project, plan)
        return
    reviewed = {t.id: t.label for m in merges for t in m.objects if t.reason == Reason.FLAGGED}
    owners = set(present(project, reviewed)["image"].tolist())
    seen = {table.image.id: table for table in tables(project, owners, compute=False)}
    with project.entry(description, reader=plan.reader) as entry:
        stored = [merge.image for merge in merges if merge.image.id]
        stale = any(project.image(image).revision != image.revision for image in stored)
        if stale or project.taxonomy != plan.taxonomy_before:
            raise MrhcpError("The project changed during the import. Import again.")
        records.set_taxonomy(entry, taxonomy)
        _remember_sources(project, plan)
        done.images = []
        for batch in track([*_batches(merges)], "Saving", progress):
            owned = _save_images(entry, batch)
            _save_instances(entry, batch, owned)
            done.images += owned
        _save_sections(entry, plan)
        measurements.add(entry, plan.measured)
        answers = [
            decision_on(seen[now["image"]], now, reviewed[now["id"]], "export", taxonomy)
            for now in present(project, reviewed)
        ]
        decisions.add(entry, answers)


def _remember_sources(project: Workspace, plan: ImportPlan) -> None:
    remember_inputs(project, plan.other_inputs())
    remember_inputs(project, plan.exports, exported=True)


def _batches(merges: list[ImageMerge]) -> Iterator[list[ImageMerge]]:
    """Small images are written many at a time, since a statement costs more than a row."""
    start = rows = 0
    for stop, merge in enumerate(merges, 1):
        rows += 1 + len(merge.objects)
        if rows >= _BATCH_ROWS or stop == len(merges):
            yield merges[start:stop]
            start, rows = stop, 0


def _save_images(entry: Entry, merges: list[ImageMerge]) -> list[Image]:
    saved = []
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for merge, image in zip(merges, images.add_many(entry, [m.image for m in merges]), strict=True):
        set_regions(entry, image, merge.regions)
        for column, value in merge.settings.items():
            columns[column][image.id] = value
        saved.append(image._replace(regions=merge.regions, **merge.settings))
    for column, values in columns.items():
        entry.set(f"images.{column}", values)
    return saved


def _save_instances(entry: Entry, merges: list[ImageMerge], saved: list[Image]) -> None:
    """Everything but the answers from a review, which need the predictions."""
    objects = [instance for merge in merges for instance in merge.objects]
    old = [instance for instance in objects if instance.id]
    for as_first in (False, True):
        if changed := [t for t in old if t.reshaped and (t.first_outline is None) == as_first]:
            instances.reshape(entry, {t.id: t.outline for t in changed}, as_first=as_first)
    instances.set_source_ids(entry, {t.id: t.source_id for t in old if t.renamed})
    if new := [instance for instance in objects if not instance.id]:
        owners = [i for m, i in zip(merges, saved, strict=True) for t in m.objects if not t.id]
        outlines, source_ids = [t.outline for t in new], [t.source_id for t in new]
        ids = instances.add(entry, owners, outlines, Origin.IMPORTED, source_ids=source_ids)
        for instance, number in zip(new, ids, strict=True):
            instance.id = number
    imported = (Reason.IMPORTED, Reason.IMPORTED_PICKED)
    given = [Decision(t.id, t.label, t.reason) for t in objects if t.reason in imported]
    second = {n: label for merge in merges for n, label in merge.second_reading.items()}
    given += [
        Decision(number, second[number], Reason.IMPORTED_PICKED, corrects=first)
        for number, first in instances.by_id(entry.db, second)[["id", "answer"]].tolist()
    ]
    decisions.add(entry, given)


def _save_sections(entry: Entry, plan: ImportPlan) -> None:
    """They name the images of other planes, which have ids only now."""
    ids = {(image.path, image.plane): image.id for image in plan.summary.images}
    bodies = {
        instance.id: [(ids[planes[n].path, n], outline) for n, outline in instance.sections]
        for merge, planes in plan.stacks.items()
        for instance in merge.objects
        if instance.sections
    }
    sections.attach(entry, bodies)
