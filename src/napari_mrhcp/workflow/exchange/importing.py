"""Bringing images and annotations into a project, whole or not at all."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_mrhcp.conformal.acceptance import DEFAULT_MAX_ERROR
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.taxonomy import NO_LABEL, fold
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.annotations import AnnotatedPlane, Annotation
from napari_mrhcp.formats.names import read_names
from napari_mrhcp.formats.provenance import is_class
from napari_mrhcp.formats.registry import FORMATS
from napari_mrhcp.store import decisions, measurements, records, sections
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.written_tables import WrittenTables
from napari_mrhcp.workflow.exchange import readings
from napari_mrhcp.workflow.exchange.measuring import match_rows
from napari_mrhcp.workflow.exchange.naming import ClassMapping, map_names
from napari_mrhcp.workflow.exchange.objects_in_3d import combine_slices
from napari_mrhcp.workflow.exchange.options import ImportOptions
from napari_mrhcp.workflow.exchange.readings import PreviewPicture
from napari_mrhcp.workflow.exchange.reconciling import ImageMerge, ImportedLabel
from napari_mrhcp.workflow.exchange.source_reader import Layer, Source, SourceReader, title
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.readers.naming import reader_named
from napari_mrhcp.workflow.regions import with_regions
from napari_mrhcp.workflow.review.reviewing import decision_on, present
from napari_mrhcp.workflow.workspace import Workspace

__all__ = ["ImportOptions", "Imported", "Layer", "Source", "import_", "preview_import"]


_NAMED_FILES = 3


@dataclass
class Imported:
    """What an import did, or would do."""

    formats: list[str]
    images: list[Image] = field(default_factory=list)
    new_images: int = 0
    new_instances: int = 0
    known_instances: int = 0
    labelled: int = 0
    reshaped: int = 0
    names: Counter[str] = field(default_factory=Counter)
    """How many objects have each name in the files."""
    labels: dict[str, str] = field(default_factory=dict)
    """What each of those names becomes: a class, a group, a verdict, or "" for no label."""
    new_classes: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    in_3d: int = 0
    """How many of the instances span slices."""
    regions: int = 0
    excluded: int = 0
    measured: int = 0
    """How many instances were given measurements."""
    absent: list[int] = field(default_factory=list)
    """The instances that a returning export lacks. They stay in the project."""
    files: dict[str, list[Path]] = field(default_factory=dict)
    """Each file, under what it was taken for."""
    notes: list[str] = field(default_factory=list)
    """What was assumed where the files did not say."""
    pictures: list[PreviewPicture] = field(default_factory=list)
    """In a preview: some of the planes, with their outlines."""

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def save_pictures(self, path: str | Path) -> None:
        """Write a preview's pictures side by side into a new PNG file."""
        readings.save_side_by_side(self.pictures, Path(path))

    @property
    def unknown(self) -> list[str]:
        """The names that have to be mapped before the import can go ahead."""
        return [name for name in self.names if name not in self.labels]

    def lines(self) -> list[str]:
        """The sentences that `mrhcp import` prints."""

        def shown(name: str) -> str:
            label = self.labels.get(name, "an unknown class") or "no label"
            becomes = f" ({label})" if fold(label) != fold(name) else ""
            return f"{name} {self.names[name]:,}{becomes}"

        lines = [
            f"Read as {', '.join(self.formats)}: {counted(len(self.images), 'image')} "
            f"({self.new_images:,} new), {counted(self.new_instances, 'new instance')}, "
            f"{counted(self.labelled, 'new label')}.",
            *(
                f"{what[0].upper()}{what[1:]}: {_some(paths)}."
                for what, paths in self.files.items()
            ),
            self.in_3d and f"Objects that span slices: {self.in_3d:,}.",
            self.regions and f"Regions: {self.regions:,}.",
            self.excluded and f"Parts to leave out: {self.excluded:,}.",
            self.measured and f"Instances with measurements: {self.measured:,}.",
            self.known_instances
            and f"Already in the project: {counted(self.known_instances, 'instance')}.",
            self.reshaped and f"Outlines replaced: {self.reshaped:,}.",
            self.names and f"Labels: {', '.join(map(shown, self.names))}.",
            self.new_classes and f"New classes: {', '.join(self.new_classes)}.",
            *(f"Left out {count:,}: {reason}." for reason, count in self.left_out.items()),
            len(self.absent)
            and f"Not in the file: {counted(len(self.absent), 'instance')} ({_some(self.absent)}), "
            "deleted in the other tool or added here since. They stay in the project.",
            *self.notes,
        ]
        return [line for line in lines if isinstance(line, str)]


def _some(items: Sequence[Path] | Sequence[int]) -> str:
    names = [each.name if isinstance(each, Path) else str(each) for each in items[:_NAMED_FILES]]
    more = len(items) - len(names)
    return ", ".join(names) + (f" and {more:,} more" if more else "")


def import_(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """Import images, annotations, folders and layers, as one undoable step.

    An object that has the same outline as an instance, or an IoU of 0.5 with it, is that instance.
    So is a point that its outline holds, or a box that it fits, and the finer shape is kept. Labels
    go to instances that have none or only a group, and never replace a person's. Deleted instances
    stay deleted, and an object whose centre lies in the data bar is left out.

    If a file leaves over 5% of an image's objects without a label, that image's labels count as
    `picked`.

    Parameters
    ----------
    *sources : str, Path or Layer
        Files, folders and layers. Their formats are known from their content.
    progress : callable, optional
        Told how far the import is.
    **options
        Any of the following, by name.
    images : str or Path, optional
        Where to look for the images first: a folder, or the one image.
    role : {"images", "objects", "regions", "excluded", "measurements"}, optional
        What the sources hold, in place of the guess. "objects" also accepts a reading that
        looks implausible.
    labels : {"all", "groups", "none"}
        Keep the labels, only their groups, or only the outlines.
    complete : bool
        Every object in these images is outlined.
    picked : bool
        The labelled objects are no random sample.
    mapping : mapping, optional
        The class for a name in the file. None keeps those objects without a label.
    add_classes : bool
        Add unknown names to a taxonomy that already has classes.
    classes : str or Path, optional
        For label images: a table of classes, a class image, or a folder of either.
    class_names : str or Path, optional
        A list of the names of classes 0, 1, 2 and so on.
    format : str, optional
        The format's name, in place of the guess.
    axes : str, optional
        The images' axes, such as "ZCYX".
    plane, scene : int, optional
        The plane, or the scene, that all objects are on, counted from 0.
    units : {"px", "um", "nm"}, optional
        The unit of a table's positions.
    values : {"objects", "classes"}, optional
        What a mask's values stand for.
    channel_files : {"auto", "join", "separate"}
        Whether files whose names differ only in a channel are one image.
    reader : str, optional
        Who gave the labels. Those of objects that another reader has labelled are then kept too,
        as a second reading.

    Returns
    -------
    Imported
    """
    with _source_reader(project) as reader:
        plan = _ImportPlan(
            project, reader, sources, ImportOptions(**options), within(progress, 0, 0.7)
        )
        plan.store(f"Import {', '.join(map(title, sources))}"[:200], within(progress, 0.7, 1))
        return plan.summary


def preview_import(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """Say what `import_` would do, and draw it on some of the images. Nothing changes.

    Parameters
    ----------
    *sources, progress, **options
        As for `import_`.

    Returns
    -------
    Imported
        Unknown classes are listed in it, not raised.
    """
    with _source_reader(project) as reader:
        plan = _ImportPlan(project, reader, sources, ImportOptions(**options), progress)
        plan.summary.pictures = list(readings.preview_pictures(plan.context))
        return plan.summary


@contextmanager
def _source_reader(project: Workspace) -> Iterator[SourceReader]:
    # Searching millions of new objects for cycles would take a quarter of a large import.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with closing(SourceReader(project)) as reader:
            yield reader
    finally:
        if collecting:
            gc.enable()


class _ImportPlan:
    """Reads and reconciles everything first, so that the store is locked only for writing."""

    def __init__(
        self,
        project: Workspace,
        reader: SourceReader,
        sources: Sequence[Source],
        options: ImportOptions,
        progress: Progress,
    ) -> None:
        self._project, self._options, self._before = project, options, project.taxonomy
        self._reader = options.reader and reader_named(project, options.reader)
        self.context = context = reader.read(sources, options, progress)
        known = [*(entry.name for entry in self._before.classes), *(options.mapping or ())]
        named = options.labels != "none" and not options.class_names
        readings.check_plausible(context, set(map(fold, known)) if named else None)
        self._exports = {
            annotated.source
            for annotated in context.annotated_planes
            if annotated.annotations and "instance" in annotated.annotations[0].attributes
        }
        combine_slices(project, context, reader.planes_of)
        self._measured = match_rows(project, context, reader.planes_of)
        names = Counter(
            a.name
            for annotated in context.annotated_planes
            for a in annotated.annotations
            if a.name
        )
        self.summary = summary = Imported(context.formats, names=names, left_out=context.left_out)
        self._naming = taxonomy, labels, _ = self._name(list(names))
        summary.labels = {name: taxonomy.name(label) for name, label in labels.items()}
        summary.new_classes = [c.name for c in taxonomy.classes if c.id >= self._before.next_id]

        by_image = defaultdict(list)
        for annotated in context.annotated_planes:
            image = reader.planes_of(annotated.path)[annotated.plane]
            by_image[image.path, image.plane].append((image, annotated))
        self._merges, self._written = [], WrittenTables(project.db, taxonomy)
        self._planes_of, self._paths = reader.planes_of, {}
        for pairs in by_image.values():
            progress("Comparing with the project", 1)
            self._merges.append(self._merge(pairs[0][0], [annotated for _, annotated in pairs]))
            self._paths[self._merges[-1]] = pairs[0][1].path
        summary.measured, summary.notes = len(self._measured), list(context.notes)
        summary.files = readings.files_by_reading(context)

    def store(self, description: str, progress: Progress) -> None:
        project, merges, done = self._project, self._merges, self.summary
        taxonomy, _, problem = self._naming
        if problem:
            first, annotated_planes = done.unknown[0], self.context.annotated_planes
            source = next(
                c.source for c in annotated_planes for a in c.annotations if a.name == first
            )
            raise MrhcpError(problem.problem, path=source, remedy=problem.remedy)
        changed = any(merge.objects or merge.settings or merge.second_reading for merge in merges)
        changed |= any(merge.regions != merge.image.regions for merge in merges)
        if not (changed or done.measured or done.new_images or done.new_classes):
            self._remember_sources()
            return
        reviewed = {t.id: t.label for s in merges for t in s.objects if t.reason == Reason.FLAGGED}
        owners = set(present(project, reviewed)["image"].tolist())
        seen = {table.image.id: table for table in tables(project, owners, compute=False)}
        with project.entry(description, reader=self._reader) as entry:
            stored = [merge.image for merge in merges if merge.image.id]
            stale = any(project.image(image).revision != image.revision for image in stored)
            if stale or project.taxonomy != self._before:
                raise MrhcpError("The project changed during the import. Import again.")
            records.set_taxonomy(entry, taxonomy)
            self._remember_sources()
            done.images = [merge.store(entry) for merge in track(merges, "Saving", progress)]
            self._store_sections(entry)
            measurements.add(entry, self._measured)
            answers = [
                decision_on(seen[now["image"]], now, reviewed[now["id"]], "export", taxonomy)
                for now in present(project, reviewed)
            ]
            decisions.add(entry, answers)

    def _store_sections(self, entry: Entry) -> None:
        """They name the images of other planes, which have ids only now."""
        ids = {(image.path, image.plane): image.id for image in self.summary.images}
        bodies = {}
        for merge, path in self._paths.items():
            planes = self._planes_of(path)
            for instance in (each for each in merge.objects if each.sections):
                parts = ((planes[plane], outline) for plane, outline in instance.sections)
                bodies[instance.id] = [(ids[i.path, i.plane], outline) for i, outline in parts]
        sections.attach(entry, bodies)

    def _remember_sources(self) -> None:
        context, names = self.context, self._options.class_names
        read = {p.source for p in context.annotated_planes if p.source != p.path}
        read |= {row.source for row in context.measured}
        others = [*(read - self._exports), *context.class_files, *filter(None, [names])]
        remember_inputs(self._project, others)
        remember_inputs(self._project, self._exports, exported=True)

    def _name(self, used: list[str]) -> ClassMapping:
        options, before = self._options, self._before
        mapping = {fold(name): target for name, target in (options.mapping or {}).items()}
        if options.class_names:
            numbered = read_names(Path(options.class_names))
            mapping = {n: mapping.get(fold(name), name) for n, name in numbered.items()} | mapping
            self.context.declare({n: None for n, name in numbered.items() if is_class(name)})
        grow = options.add_classes or not before.classes
        naming = map_names(before, self.context.classes, used, mapping, grow=grow)
        taxonomy, labels, _ = naming
        if options.labels == "none":
            # One name for everything is a placeholder, not a taxonomy.
            kept = taxonomy if len(taxonomy.classes) > 1 else before
            return ClassMapping(kept, dict.fromkeys(used, NO_LABEL), None)
        if options.labels == "groups":
            group_of = {entry.id: entry.group for entry in taxonomy.classes}
            labels = {name: group_of.get(label, label) for name, label in labels.items()}
        return naming._replace(labels=labels)

    def _merge(self, image: Image, annotated_planes: list[AnnotatedPlane]) -> ImageMerge:
        """Merge the files into an image's instances, and add what changes to the summary."""
        summary, taxonomy = self.summary, self._naming.taxonomy
        about_objects = [each for each in annotated_planes if each.settings is None]
        # Only where people can delete shapes does a missing one mean anything.
        formats = (FORMATS.get(name) for name in self.context.formats)
        returned = about_objects and self._exports and any(f and f.for_review for f in formats)
        with_instances = returned or any(annotated.annotations for annotated in annotated_planes)
        merge = ImageMerge(self._project.db, image, bool(with_instances), self._reader)
        if regions := [region for each in annotated_planes for region in each.regions]:
            kept = [region for region in regions if not region.excluded]
            excluded = [region.shape for region in regions if region.excluded]
            shapes, names = [r.shape for r in kept], [r.name for r in kept]
            merge.regions = with_regions(image, shapes, names, excluded)
            summary.regions += len(kept)
            summary.excluded += len(excluded)
        outlined = {"complete": True} if self._options.complete else {}
        if not self._exports:  # which also list the images that nobody has searched
            outlined["searched"] = True
        for annotated in annotated_planes:
            sampled = annotated.source not in self.context.picked and self._all_named(annotated)
            given = [
                self._imported_label(annotation, sampled) for annotation in annotated.annotations
            ]
            known = merge.add(
                annotated.annotations, given, taxonomy, summary.left_out, self._written
            )
            summary.known_instances += known
            only_regions = self.context.as_regions or (
                annotated.regions and not annotated.annotations
            )
            settings = {} if only_regions else outlined
            settings = settings if annotated.settings is None else annotated.settings
            merge.settings |= {k: v for k, v in settings.items() if getattr(image, k) != v}
        summary.absent += merge.absent() if returned else []
        summary.in_3d += sum(bool(instance.sections) for instance in merge.objects)
        merge.keep_only_changes()
        summary.images.append(image)
        summary.new_images += not image.id
        summary.new_instances += sum(not instance.id for instance in merge.objects)
        summary.labelled += sum(instance.reason is not None for instance in merge.objects)
        summary.labelled += len(merge.second_reading)
        summary.reshaped += sum(
            bool(instance.id and instance.reshaped) for instance in merge.objects
        )
        return merge

    def _all_named(self, annotated: AnnotatedPlane) -> bool:
        """Whether nearly every object has a label. Else the hard ones may have been left out."""
        labels = [self._naming.labels.get(each.name, NO_LABEL) for each in annotated.annotations]
        return labels.count(NO_LABEL) <= DEFAULT_MAX_ERROR * len(labels)

    def _imported_label(self, annotation: Annotation, sampled: bool) -> ImportedLabel:
        label = self._naming.labels.get(annotation.name, NO_LABEL)
        attributes = annotation.attributes
        if annotation.edited:
            before = self._naming.taxonomy.find(attributes.get("exported_as", ""))
            return ImportedLabel(label, False, before or NO_LABEL)
        if "fair" in attributes:
            sampled = fold(attributes["fair"]) == "true"
        return ImportedLabel(label, sampled and not self._options.picked)
