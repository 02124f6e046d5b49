"""Bringing images and annotations into a project, whole or not at all."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.taxonomy import NO_LABEL, fold
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.annotations import AnnotatedPlane, Annotation
from napari_mrhcp.formats.names import read_names
from napari_mrhcp.formats.provenance import is_class
from napari_mrhcp.store import decisions, records
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.written_tables import WrittenTables
from napari_mrhcp.workflow.exchange.naming import ClassMapping, map_names
from napari_mrhcp.workflow.exchange.reconciling import ImageMerge, ImportedLabel
from napari_mrhcp.workflow.exchange.source_reader import Layer, Source, SourceReader, title
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.review.reviewing import decision_on, present
from napari_mrhcp.workflow.workspace import Workspace

__all__ = ["ImportOptions", "Imported", "Layer", "Source", "import_", "preview_import"]


@dataclass(frozen=True)
class ImportOptions:
    """The keyword arguments of an import."""

    images: str | Path | None = None
    """Where to look for the images first: a folder, or the one image."""
    labels: Literal["all", "groups", "none"] = "all"
    complete: bool = False
    """Every object in these images is outlined."""
    picked: bool = False
    """The labelled objects are no fair sample."""
    mapping: Mapping[str, str | None] | None = None
    """The class for a name in the file. None keeps those objects without a label."""
    add_classes: bool = False
    """Add unknown names to a taxonomy that already has classes."""
    classes: str | Path | None = None
    """For label images: a table of classes, a class image, or a folder of either."""
    class_names: str | Path | None = None
    """A list of the names of classes 0, 1, 2 and so on."""
    format: str | None = None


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

    @property
    def unknown(self) -> list[str]:
        """The names that have to be mapped before the import can go ahead."""
        return [name for name in self.names if name not in self.labels]

    def lines(self) -> list[str]:
        def shown(name: str) -> str:
            label = self.labels.get(name, "an unknown class") or "no label"
            becomes = f" ({label})" if fold(label) != fold(name) else ""
            return f"{name} {self.names[name]:,}{becomes}"

        lines = [
            f"Read as {', '.join(self.formats)}: {counted(len(self.images), 'image')} "
            f"({self.new_images:,} new), {counted(self.new_instances, 'new instance')}, "
            f"{counted(self.labelled, 'new label')}.",
            self.known_instances
            and f"Already in the project: {counted(self.known_instances, 'instance')}.",
            self.reshaped and f"Outlines replaced: {self.reshaped:,}.",
            self.names and f"Labels: {', '.join(map(shown, self.names))}.",
            self.new_classes and f"New classes: {', '.join(self.new_classes)}.",
            *(f"Left out {count:,}: {reason}." for reason, count in self.left_out.items()),
        ]
        return [line for line in lines if isinstance(line, str)]


def import_(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """Import images, annotations, folders and layers as one undoable step. See `ImportOptions`."""
    with _source_reader(project) as reader:
        plan = _ImportPlan(
            project, reader, sources, ImportOptions(**options), within(progress, 0, 0.7)
        )
        plan.store(f"Import {', '.join(map(title, sources))}"[:200], within(progress, 0.7, 1))
        return plan.summary


def preview_import(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """What `import_` would do. Unknown classes are listed in the result, not raised."""
    with _source_reader(project) as reader:
        return _ImportPlan(project, reader, sources, ImportOptions(**options), progress).summary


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
        if options.labels not in ("all", "groups", "none"):
            raise MrhcpError(f"Labels must be all, groups or none, not {options.labels!r}.")
        self._project, self._options, self._before = project, options, project.taxonomy
        self._context = context = reader.read(
            sources, progress, options.images, options.classes, options.format
        )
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

        self._exports = {
            annotated.source
            for annotated in context.annotated_planes
            if annotated.annotations and "instance" in annotated.annotations[0].attributes
        }
        by_image = defaultdict(list)
        for annotated in context.annotated_planes:
            image = reader.images[annotated.path, annotated.plane]
            by_image[image.path, image.plane].append((image, annotated))
        self._merges, self._written = [], WrittenTables(project.db, taxonomy)
        for pairs in by_image.values():
            progress("Comparing with the project", 1)
            self._merges.append(self._merge(pairs[0][0], [annotated for _, annotated in pairs]))

    def store(self, description: str, progress: Progress) -> None:
        project, merges, done = self._project, self._merges, self.summary
        taxonomy, _, problem = self._naming
        if problem:
            first, annotated_planes = done.unknown[0], self._context.annotated_planes
            source = next(
                c.source for c in annotated_planes for a in c.annotations if a.name == first
            )
            raise MrhcpError(f"{source}: {problem}")
        changed = any(merge.objects or merge.settings for merge in merges)
        if not (changed or done.new_images or done.new_classes):
            self._remember_sources()
            return
        reviewed = {t.id: t.label for s in merges for t in s.objects if t.reason == Reason.FLAGGED}
        owners = set(present(project, reviewed)["image"].tolist())
        seen = {table.image.id: table for table in tables(project, owners, compute=False)}
        with project.entry(description) as entry:
            stored = [merge.image for merge in merges if merge.image.id]
            stale = any(project.image(image).revision != image.revision for image in stored)
            if stale or project.taxonomy != self._before:
                raise MrhcpError("The project changed during the import. Import again.")
            records.set_taxonomy(entry, taxonomy)
            self._remember_sources()
            done.images = [merge.store(entry) for merge in track(merges, "Saving", progress)]
            answers = [
                decision_on(seen[now["image"]], now, reviewed[now["id"]], "queue", taxonomy)
                for now in present(project, reviewed)
            ]
            decisions.add(entry, answers)

    def _remember_sources(self) -> None:
        context, names = self._context, self._options.class_names
        read = {p.source for p in context.annotated_planes if p.source != p.path}
        others = [*(read - self._exports), *context.class_files, *filter(None, [names])]
        remember_inputs(self._project, others)
        remember_inputs(self._project, self._exports, exported=True)

    def _name(self, used: list[str]) -> ClassMapping:
        options, before = self._options, self._before
        mapping = {fold(name): target for name, target in (options.mapping or {}).items()}
        if options.class_names:
            numbered = read_names(Path(options.class_names))
            mapping = {n: mapping.get(fold(name), name) for n, name in numbered.items()} | mapping
            self._context.declare({n: None for n, name in numbered.items() if is_class(name)})
        grow = options.add_classes or not before.classes
        naming = map_names(before, self._context.classes, used, mapping, grow=grow)
        taxonomy, labels, _ = naming
        if options.labels == "none":
            # One name for everything is a placeholder, not a taxonomy.
            kept = taxonomy if len(taxonomy.classes) > 1 else before
            return ClassMapping(kept, dict.fromkeys(used, NO_LABEL), "")
        if options.labels == "groups":
            group_of = {entry.id: entry.group for entry in taxonomy.classes}
            labels = {name: group_of.get(label, label) for name, label in labels.items()}
        return naming._replace(labels=labels)

    def _merge(self, image: Image, annotated_planes: list[AnnotatedPlane]) -> ImageMerge:
        """Merge the files into an image's instances, and add what changes to the summary."""
        summary, taxonomy = self.summary, self._naming.taxonomy
        merge = ImageMerge(
            self._project.db, image, any(annotated.annotations for annotated in annotated_planes)
        )
        outlined = {"complete": True} if self._options.complete else {}
        if not self._exports:  # which also list the images that nobody has searched
            outlined["searched"] = True
        for annotated in annotated_planes:
            fair = annotated.source not in self._context.picked
            given = [self._imported_label(annotation, fair) for annotation in annotated.annotations]
            known = merge.add(
                annotated.annotations, given, taxonomy, summary.left_out, self._written
            )
            summary.known_instances += known
            settings = outlined if annotated.settings is None else annotated.settings
            merge.settings |= {k: v for k, v in settings.items() if getattr(image, k) != v}
        merge.keep_only_changes()
        summary.images.append(image)
        summary.new_images += not image.id
        summary.new_instances += sum(not instance.id for instance in merge.objects)
        summary.labelled += sum(instance.reason is not None for instance in merge.objects)
        summary.reshaped += sum(
            bool(instance.id and instance.reshaped) for instance in merge.objects
        )
        return merge

    def _imported_label(self, annotation: Annotation, fair: bool) -> ImportedLabel:
        label = self._naming.labels.get(annotation.name, NO_LABEL)
        attributes = annotation.attributes
        if annotation.edited:
            before = self._naming.taxonomy.find(attributes.get("exported_as", ""))
            return ImportedLabel(label, False, before or NO_LABEL)
        if "fair" in attributes:
            fair = fold(attributes["fair"]) == "true"
        return ImportedLabel(label, fair and not self._options.picked)
