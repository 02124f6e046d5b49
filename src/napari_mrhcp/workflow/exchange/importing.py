"""Bringing images and annotations into a project, whole or not at all."""

import gc
import json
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
from napari_mrhcp.formats.annotations import Annotation, Canvas
from napari_mrhcp.formats.marks import is_class
from napari_mrhcp.formats.names import read_names
from napari_mrhcp.store import decisions, records
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.exchange.gathering import Gatherer, Layer, Source, title
from napari_mrhcp.workflow.exchange.naming import Naming, place_names
from napari_mrhcp.workflow.exchange.reconciling import Said, Scene
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.review.reviewing import decision_on, present
from napari_mrhcp.workflow.workspace import Workspace

__all__ = ["Imported", "Layer", "Options", "Source", "import_", "preview_import"]


@dataclass(frozen=True)
class Options:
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
    """Import images, annotation files, folders and layers in one step. See `Options`."""
    with _gathering(project) as gatherer:
        plan = _Plan(project, gatherer, sources, Options(**options), within(progress, 0, 0.7))
        plan.store(f"Import {', '.join(map(title, sources))}"[:200], within(progress, 0.7, 1))
        return plan.summary


def preview_import(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """What `import_` would do. Unknown classes are listed in the result, not raised."""
    with _gathering(project) as gatherer:
        return _Plan(project, gatherer, sources, Options(**options), progress).summary


@contextmanager
def _gathering(project: Workspace) -> Iterator[Gatherer]:
    # Searching millions of new objects for cycles would take a quarter of a large import.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with closing(Gatherer(project)) as gatherer:
            yield gatherer
    finally:
        if collecting:
            gc.enable()


class _Plan:
    """Reads and reconciles everything first, so that the store is locked only for writing."""

    def __init__(
        self,
        project: Workspace,
        gatherer: Gatherer,
        sources: Sequence[Source],
        options: Options,
        progress: Progress,
    ) -> None:
        if options.labels not in ("all", "groups", "none"):
            raise MrhcpError(f"Labels must be all, groups or none, not {options.labels!r}.")
        self._project, self._options, self._before = project, options, project.taxonomy
        self._intake = intake = gatherer.read(
            sources, progress, options.images, options.classes, options.format
        )
        names = Counter(a.name for canvas in intake.canvases for a in canvas.annotations if a.name)
        self.summary = summary = Imported(intake.formats, names=names, left_out=intake.left_out)
        self._naming = taxonomy, labels, _ = self._name(list(names))
        summary.labels = {name: taxonomy.name(label) for name, label in labels.items()}
        summary.new_classes = [c.name for c in taxonomy.classes if c.id >= self._before.next_id]

        by_image = defaultdict(list)
        for canvas in intake.canvases:
            image = gatherer.images[canvas.path, canvas.plane]
            by_image[image.path, image.plane].append((image, canvas))
        self._scenes = []
        for pairs in by_image.values():
            progress("Comparing with the project", 1)
            self._scenes.append(self._scene(pairs[0][0], [canvas for _, canvas in pairs]))

    def store(self, description: str, progress: Progress) -> None:
        project, scenes, done = self._project, self._scenes, self.summary
        taxonomy, _, problem = self._naming
        if problem:
            first, canvases = done.unknown[0], self._intake.canvases
            source = next(c.source for c in canvases for a in c.annotations if a.name == first)
            raise MrhcpError(f"{source}: {problem}")
        changed = any(scene.objects or scene.settings for scene in scenes)
        if not (changed or done.new_images or done.new_classes):
            return
        reviewed = {t.id: t.label for s in scenes for t in s.objects if t.reason == Reason.FLAGGED}
        owners = set(present(project, reviewed)["image"].tolist())
        seen = {table.image.id: table for table in tables(project, owners, compute=False)}
        with project.entry(description, undoable=False) as entry:
            stored = [scene.image for scene in scenes if scene.image.id]
            stale = any(project.image(image).revision != image.revision for image in stored)
            if stale or project.taxonomy != self._before:
                raise MrhcpError("The project changed during the import. Import again.")
            records.set_taxonomy(entry, taxonomy)
            for source in self._foreign_sources():
                records.add(project.db, "source", json.dumps(str(source.resolve())))
            done.images = [scene.store(entry) for scene in track(scenes, "Saving", progress)]
            answers = [
                decision_on(seen[now["image"]], now, reviewed[now["id"]], "queue", taxonomy)
                for now in present(project, reviewed)
            ]
            decisions.add(entry, answers)

    def _foreign_sources(self) -> set[Path]:
        """The annotation files that are not our own exports."""
        return {
            canvas.source
            for canvas in self._intake.canvases
            if canvas.annotations and "instance" not in canvas.annotations[0].attributes
        }

    def _name(self, used: list[str]) -> Naming:
        options, before = self._options, self._before
        mapping = {fold(name): target for name, target in (options.mapping or {}).items()}
        if options.class_names:
            numbered = read_names(Path(options.class_names))
            mapping = {n: mapping.get(fold(name), name) for n, name in numbered.items()} | mapping
            self._intake.declare({n: None for n, name in numbered.items() if is_class(name)})
        grow = options.add_classes or not before.classes
        naming = place_names(before, self._intake.classes, used, mapping, grow=grow)
        taxonomy, labels, _ = naming
        if options.labels == "none":
            # One name for everything is a placeholder, not a taxonomy.
            kept = taxonomy if len(taxonomy.classes) > 1 else before
            return Naming(kept, dict.fromkeys(used, NO_LABEL), "")
        if options.labels == "groups":
            group_of = {entry.id: entry.group for entry in taxonomy.classes}
            labels = {name: group_of.get(label, label) for name, label in labels.items()}
        return naming._replace(labels=labels)

    def _scene(self, image: Image, canvases: list[Canvas]) -> Scene:
        """Lay the files over an image, and add what changes to the summary."""
        summary, taxonomy = self.summary, self._naming.taxonomy
        scene = Scene(self._project.db, image, any(canvas.annotations for canvas in canvases))
        outlined = {"complete": True} if self._options.complete else {}
        for canvas in canvases:
            fair = canvas.source not in self._intake.picked
            said = [self._said(annotation, fair) for annotation in canvas.annotations]
            known = scene.lay(canvas.annotations, said, taxonomy, summary.left_out)
            summary.known_instances += known
            settings = outlined if canvas.settings is None else canvas.settings
            scene.settings |= {k: v for k, v in settings.items() if getattr(image, k) != v}
        scene.keep_only_changes()
        summary.images.append(image)
        summary.new_images += not image.id
        summary.new_instances += sum(not tracked.id for tracked in scene.objects)
        summary.labelled += sum(tracked.reason is not None for tracked in scene.objects)
        summary.reshaped += sum(bool(tracked.id and tracked.reshaped) for tracked in scene.objects)
        return scene

    def _said(self, annotation: Annotation, fair: bool) -> Said:
        label = self._naming.labels.get(annotation.name, NO_LABEL)
        attributes = annotation.attributes
        if annotation.edited:
            before = self._naming.taxonomy.find(attributes.get("exported_as", ""))
            return Said(label, False, before or NO_LABEL)
        if "fair" in attributes:
            fair = fold(attributes["fair"]) == "true"
        return Said(label, fair and not self._options.picked)
