"""Working out all that an import will change, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_mrhcp.conformal.acceptance import DEFAULT_MAX_ERROR
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import NO_LABEL, fold
from napari_mrhcp.formats.annotations import AnnotatedPlane, Annotation
from napari_mrhcp.formats.names import read_names
from napari_mrhcp.formats.provenance import is_class
from napari_mrhcp.formats.registry import FORMATS
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.written_tables import WrittenTables
from napari_mrhcp.workflow.exchange.measuring import match_rows
from napari_mrhcp.workflow.exchange.naming import ClassMapping, map_names
from napari_mrhcp.workflow.exchange.objects_in_3d import combine_slices
from napari_mrhcp.workflow.exchange.options import ImportOptions
from napari_mrhcp.workflow.exchange.plausibility import check_plausible
from napari_mrhcp.workflow.exchange.reconciling import ImageMerge, ImportedLabel
from napari_mrhcp.workflow.exchange.source_reader import Source, SourceReader
from napari_mrhcp.workflow.exchange.summary import Imported, files_by_reading
from napari_mrhcp.workflow.readers.naming import reader_named
from napari_mrhcp.workflow.regions import with_regions
from napari_mrhcp.workflow.workspace import Workspace


class ImportPlan:
    """Reads and reconciles everything first, so that the store is locked only for writing."""

    def __init__(
        self,
        project: Workspace,
        reader: SourceReader,
        sources: Sequence[Source],
        options: ImportOptions,
        progress: Progress,
    ) -> None:
        self._project, self._options, self.taxonomy_before = project, options, project.taxonomy
        self.reader = options.reader and reader_named(project, options.reader)
        self.context = context = reader.read(sources, options, progress)
        known = [*(entry.name for entry in self.taxonomy_before.classes), *(options.mapping or ())]
        named = options.labels != "none" and not options.class_names
        check_plausible(context, set(map(fold, known)) if named else None)
        self.exports = {
            annotated.source
            for annotated in context.annotated_planes
            if annotated.annotations and "instance" in annotated.annotations[0].attributes
        }
        """The files that are a project's own exports, coming back."""
        combine_slices(project, context, reader.planes_of)
        self.measured = match_rows(project, context, reader.planes_of)
        names = Counter(
            a.name
            for annotated in context.annotated_planes
            for a in annotated.annotations
            if a.name
        )
        self.summary = summary = Imported(context.formats, names=names, left_out=context.left_out)
        self._naming = taxonomy, labels, _ = self._name(list(names))
        self.taxonomy = taxonomy
        summary.labels = {name: taxonomy.name(label) for name, label in labels.items()}
        summary.new_classes = [
            c.name for c in taxonomy.classes if c.id >= self.taxonomy_before.next_id
        ]

        by_image = defaultdict(list)
        for annotated in context.annotated_planes:
            image = reader.planes_of(annotated.path)[annotated.plane]
            by_image[image.path, image.plane].append((image, annotated))
        # Only where people can delete shapes does a missing one mean anything.
        formats = (FORMATS[name] for name in context.formats if name in FORMATS)
        self._returning = bool(self.exports) and any(form.for_review for form in formats)
        self._written = WrittenTables(project.db, taxonomy)
        self.merges: list[ImageMerge] = []
        self.stacks: dict[ImageMerge, list[Image]] = {}
        """For each merge that has objects in 3D, all planes of its file."""
        for pairs in by_image.values():
            progress("Comparing with the project", 1)
            merge = self._merge(pairs[0][0], [annotated for _, annotated in pairs])
            self.merges.append(merge)
            if any(instance.sections for instance in merge.objects):
                self.stacks[merge] = reader.planes_of(pairs[0][1].path)
        summary.measured, summary.notes = len(self.measured), list(context.notes)
        summary.files = files_by_reading(context)

    def check_names(self) -> None:
        """Raise what is wrong with the class names, if any of them has no place."""
        if problem := self._naming.problem:
            first, planes = self.summary.unknown[0], self.context.annotated_planes
            source = next(p.source for p in planes for a in p.annotations if a.name == first)
            raise MrhcpError(problem.problem, path=source, remedy=problem.remedy)

    def other_inputs(self) -> list[str | Path]:
        """The files that were read, less the images and the `exports`."""
        context, names = self.context, self._options.class_names
        read = {p.source for p in context.annotated_planes if p.source != p.path}
        read |= {row.source for row in context.measured}
        return [*(read - self.exports), *context.class_files, *filter(None, [names])]

    def _name(self, used: list[str]) -> ClassMapping:
        options, before = self._options, self.taxonomy_before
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
        summary, taxonomy = self.summary, self.taxonomy
        returned = self._returning and any(each.settings is None for each in annotated_planes)
        with_instances = returned or any(annotated.annotations for annotated in annotated_planes)
        merge = ImageMerge(self._project.db, image, with_instances, self.reader)
        if regions := [region for each in annotated_planes for region in each.regions]:
            kept = [region for region in regions if not region.excluded]
            excluded = [region.shape for region in regions if region.excluded]
            shapes, names = [r.shape for r in kept], [r.name for r in kept]
            merge.regions = with_regions(image, shapes, names, excluded)
            summary.regions += len(kept)
            summary.excluded += len(excluded)
        outlined = {"complete": True} if self._options.complete else {}
        if not self.exports:  # which also list the images that nobody has searched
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
        merge.keep_only_changes()
        summary.images.append(image)
        summary.new_images += not image.id
        summary.labelled += len(merge.second_reading)
        for instance in merge.objects:
            summary.in_3d += bool(instance.sections)
            summary.new_instances += not instance.id
            summary.labelled += instance.reason is not None
            summary.reshaped += bool(instance.id and instance.reshaped)
        return merge

    def _all_named(self, annotated: AnnotatedPlane) -> bool:
        """Whether nearly every object has a label. Else the hard ones may have been left out."""
        labels = [self._naming.labels.get(each.name, NO_LABEL) for each in annotated.annotations]
        return labels.count(NO_LABEL) <= DEFAULT_MAX_ERROR * len(labels)

    def _imported_label(self, annotation: Annotation, sampled: bool) -> ImportedLabel:
        label = self._naming.labels.get(annotation.name, NO_LABEL)
        attributes = annotation.attributes
        if annotation.edited:
            before = self.taxonomy.find(attributes.get("exported_as", ""))
            return ImportedLabel(label, False, before or NO_LABEL)
        if "fair" in attributes:
            sampled = fold(attributes["fair"]) == "true"
        return ImportedLabel(label, sampled and not self._options.picked)
