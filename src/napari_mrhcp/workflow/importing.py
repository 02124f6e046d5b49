"""Bringing images and annotations into a project, whole or not at all."""

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.taxonomy import NO_LABEL, Taxonomy, fold
from napari_mrhcp.formats import marks
from napari_mrhcp.formats.annotations import Annotation, Intake
from napari_mrhcp.formats.finder import Finder
from napari_mrhcp.formats.images import count_planes, is_image
from napari_mrhcp.formats.names import read_names
from napari_mrhcp.formats.reading import reading
from napari_mrhcp.formats.sources import OTHER_FILES, listed, read_sources
from napari_mrhcp.store import decisions, images, instances, records
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.classifying import sheets
from napari_mrhcp.workflow.naming import Naming, place_names
from napari_mrhcp.workflow.reconciling import Said, Scene
from napari_mrhcp.workflow.reviewing import decision_on, present
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerData


class Layer(NamedTuple):
    """A Labels, Shapes or Points layer as a source, in the pixels of a project's image."""

    image: ImageRef
    data: "LayerData"


Source = str | Path | Layer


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
            return f"{name} {self.names[name]:,}" + (
                f" ({label})" if fold(label) != fold(name) else ""
            )

        lines = [
            f"Read as {', '.join(self.formats)}: {len(self.images):,} images "
            f"({self.new_images:,} new), {self.new_instances:,} new instances, "
            f"{self.labelled:,} new labels.",
            self.known_instances and f"Already in the project: {self.known_instances:,} instances.",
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
    with _Job(project, Options(**options)).reading(sources, within(progress, 0, 0.7)) as job:
        if job.naming.problem:
            raise MrhcpError(f"{job.first_unknown()}: {job.naming.problem}")
        job.store(f"Import {', '.join(map(_title, sources))}"[:200], within(progress, 0.7, 1))
        return job.summary


def preview_import(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """What `import_` would do. Unknown classes are listed in the result, not raised."""
    with _Job(project, Options(**options)).reading(sources, progress) as job:
        return job.summary


class _Job:
    """Reads and reconciles everything first, so that the store is locked only for writing."""

    summary: Imported
    naming: Naming

    def __init__(self, project: Workspace, options: Options) -> None:
        if options.labels not in ("all", "groups", "none"):
            raise MrhcpError(f"Labels must be all, groups or none, not {options.labels!r}.")
        self._project, self._options = project, options
        self._taxonomy = project.taxonomy
        self._stored = project.images()
        self._by_content = {(image.name, image.key): image for image in self._stored}
        self._images: dict[tuple[Path, int], Image] = {}
        self._scenes: dict[tuple[str, int], Scene] = {}
        self._extracted: list[Path] = []
        self._count_planes = cache(count_planes)

    @contextmanager
    def reading(self, sources: Sequence[Source], progress: Progress) -> Iterator["_Job"]:
        try:
            self._read(sources, progress)
            self._reconcile()
            yield self
        finally:
            for folder in self._extracted:
                shutil.rmtree(folder, ignore_errors=True)

    def first_unknown(self) -> Path:
        unknown = self.summary.unknown[0]
        return next(
            canvas.source
            for canvas in self._intake.canvases
            if any(marks.claim(a.label, a.attributes).name == unknown for a in canvas.annotations)
        )

    def store(self, summary: str, progress: Progress) -> None:
        project, scenes, done = self._project, list(self._scenes.values()), self.summary
        if not (
            done.new_images or done.new_instances or done.labelled or done.reshaped
            or done.new_classes or any(scene.settings for scene in scenes)
        ):  # fmt: skip
            return
        reviewed = {t.id: t.label for s in scenes for t in s.objects if t.reason == Reason.FLAGGED}
        with project.entry(summary, undoable=False) as entry:
            revisions = {image.id: image.revision for image in project.images()}
            stale = any(revisions.get(s.image.id, 0) != s.image.revision for s in scenes)
            if stale or project.taxonomy != self._taxonomy:
                raise MrhcpError("The project changed during the import. Import again.")
            answers = decisions_for(project, reviewed, self.naming.taxonomy)
            records.set_taxonomy(entry, self.naming.taxonomy)
            done.images = [_store(entry, scene) for scene in track(scenes, "Saving", progress)]
            decisions.add(entry, answers)
        self._extracted.clear()

    def _read(self, sources: Sequence[Source], progress: Progress) -> None:
        project, options = self._project, self._options
        if not sources:
            raise MrhcpError("Name something to import.")
        files = listed([_absolute(s) for s in sources if not isinstance(s, Layer)], project.folder)
        known = [*map(project.path, self._stored), *(p for paths in files.values() for p in paths)]
        finder = Finder(_absolute(options.images) if options.images else None, known)
        names = [entry.name for entry in self._taxonomy.classes]
        self._intake = intake = Intake(finder, self._shape, self._extract, progress, names)
        classes = _absolute(options.classes) if options.classes else None
        formats = read_sources(files, intake, options.format, classes)
        for layer in (source for source in sources if isinstance(source, Layer)):
            from napari_mrhcp.formats import layers

            image = project.image(layer.image)
            self._images[project.path(image), image.plane] = image
            with reading(_title(layer), "a layer"):
                canvas = intake.canvas_on(Path(_title(layer)), project.path(image), image.plane)
                layers.read(layer.data, canvas)
            formats.append(f"{layer.data[2]} layer")
        self.summary = Imported(formats, left_out=intake.left_out)

        found = any(canvas.annotations or canvas.settings for canvas in intake.canvases)
        lost = {k: n for k, n in intake.left_out.items() if k != OTHER_FILES}
        plain = "images" in formats
        if not intake.canvases or (lost and not found and not plain):
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in lost.items())
            raise MrhcpError(
                f"{sources[0] if files else _title(sources[0])}: it holds nothing that can be "
                f"imported. {f'Left out: {reasons}' if lost else 'No image of it was found'}."
            )

    def _shape(self, path: Path, plane: int) -> tuple[int, int]:
        if (path, plane) not in self._images:
            first = self._images.get((path, 0))
            if first and not first.id and 0 < plane < self._count_planes(path):
                image = first._replace(plane=plane)  # a stack is not read again for each plane
            else:
                image = self._project.inspect(path, plane)
            # A second copy of an image would put the same objects on both sides of a fold.
            copy_of = self._by_content.get((image.name, image.key))
            self._images[path, plane] = image if image.id else copy_of or image
        return self._images[path, plane].shape

    def _extract(self, name: str, content: bytes) -> Path:
        name = re.sub(r"[^\w\-. ]", "_", PureWindowsPath(name).name).lstrip(".")[-100:]
        folder = (
            self._project.folder
            / "images"
            / hashlib.sha256(name.encode() + content).hexdigest()[:12]
        )
        path = folder / (name if is_image(name) else f"{name}.png")
        if not folder.exists():
            self._extracted.append(folder if folder.parent.exists() else folder.parent)
            with atomic(path) as draft:
                draft.write_bytes(content)
        return path

    def _reconcile(self) -> None:
        intake, options, summary = self._intake, self._options, self.summary
        claims = [
            [marks.claim(a.label, a.attributes) for a in canvas.annotations]
            for canvas in intake.canvases
        ]
        summary.names.update(claim.name for each in claims for claim in each if claim.name)
        for canvas, each in zip(intake.canvases, claims, strict=True):
            intake.declare(
                {
                    claim.name: a.attributes.get("group")
                    for a, claim in zip(canvas.annotations, each, strict=True)
                    if "fair" in a.attributes and claim.name and not claim.edited
                }
            )
        self.naming = naming = self._name()
        taxonomy = naming.taxonomy
        summary.labels = {name: taxonomy.name(label) for name, label in naming.labels.items()}
        summary.new_classes = [c.name for c in taxonomy.classes if c.id >= self._taxonomy.next_id]

        for canvas, each in zip(intake.canvases, claims, strict=True):
            intake.progress("Comparing with the project", 1)
            image = self._images[canvas.path, canvas.plane]
            key = image.path, image.plane
            if key not in self._scenes:
                self._scenes[key] = Scene(self._project.db, image)
            scene = self._scenes[key]
            fair = not options.picked and canvas.source not in intake.picked
            labels = [
                self._said(a, claim, fair)
                for a, claim in zip(canvas.annotations, each, strict=True)
            ]
            summary.known_instances += scene.lay(
                canvas.annotations, labels, taxonomy, summary.left_out
            )
            outlined = {"complete": True} if options.complete else {}
            settings = outlined if canvas.settings is None else canvas.settings
            scene.settings |= {k: v for k, v in settings.items() if getattr(image, k) != v}

        objects = [tracked for scene in self._scenes.values() for tracked in scene.objects]
        summary.images = [scene.image for scene in self._scenes.values()]
        summary.new_images = sum(not image.id for image in summary.images)
        summary.new_instances = sum(not tracked.id for tracked in objects)
        summary.labelled = sum(tracked.reason is not None for tracked in objects)
        summary.reshaped = sum(bool(tracked.id and tracked.reshaped) for tracked in objects)

    def _name(self) -> Naming:
        intake, options, used = self._intake, self._options, list(self.summary.names)
        mapping = dict(options.mapping or {})
        if options.class_names:
            numbered = read_names(Path(options.class_names))
            renamed = {fold(name): target for name, target in mapping.items()}
            mapping = {n: renamed.get(fold(name), name) for n, name in numbered.items()} | mapping
            intake.declare(dict.fromkeys(numbered))
        grow = options.add_classes or not self._taxonomy.classes
        naming = place_names(self._taxonomy, intake.classes, used, mapping, grow=grow)
        taxonomy, labels = naming.taxonomy, naming.labels
        if options.labels == "none":
            # One name for everything is a placeholder, not a taxonomy.
            kept = taxonomy if len(taxonomy.classes) > 1 else self._taxonomy
            return Naming(kept, dict.fromkeys(used, NO_LABEL), "")
        if options.labels == "groups":
            group_of = {entry.id: entry.group for entry in taxonomy.classes}
            labels = {name: group_of.get(label, label) for name, label in labels.items()}
        return naming._replace(labels=labels)

    def _said(self, annotation: Annotation, claim: marks.Claim, fair: bool) -> Said:
        label, attributes = self.naming.labels.get(claim.name, NO_LABEL), annotation.attributes
        if claim.edited:
            before = self.naming.taxonomy.find(attributes.get("exported_as", ""))
            return Said(label, False, before or NO_LABEL)
        if "fair" in attributes:
            fair = fold(attributes["fair"]) == "true" and not self._options.picked
        return Said(label, fair, None)


def decisions_for(project: Workspace, labels: dict[int, int], taxonomy: Taxonomy) -> list[Decision]:
    roster = present(project, labels)
    seen = {s.image.id: s for s in sheets(project, set(roster["image"].tolist()), compute=False)}
    return [decision_on(seen[r["image"]], r, labels[r["id"]], "queue", taxonomy) for r in roster]


def _store(entry: Entry, scene: Scene) -> Image:
    image = images.add(entry, scene.image)
    images.update(entry, image.id, **scene.settings)
    old = [tracked for tracked in scene.objects if tracked.id]
    new = [tracked for tracked in scene.objects if not tracked.id]
    for as_first in (False, True):
        changed = [t for t in old if t.reshaped and (t.first_outline is None) == as_first]
        if changed:
            instances.reshape(entry, {t.id: t.outline.unpack() for t in changed}, as_first=as_first)
    if renamed := {t.id: t.source_id for t in old if t.renamed}:
        entry.db.write_many("UPDATE instances SET source_id = ?2 WHERE id = ?1", renamed.items())
    if new:
        outlines, source_ids = [t.outline.unpack() for t in new], [t.source_id for t in new]
        ids = instances.add(entry, image, outlines, Origin.IMPORTED, source_ids=source_ids)
        for tracked, number in zip(new, ids, strict=True):
            tracked.id = number
    given = (Reason.IMPORTED, Reason.IMPORTED_PICKED)
    decisions.add(
        entry, [Decision(t.id, t.label, t.reason) for t in scene.objects if t.reason in given]
    )
    return image._replace(**scene.settings)


def _absolute(path: str | Path) -> Path:
    """A link to a file keeps its own name and neighbours."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _title(source: Source) -> str:
    return (
        source.data[1].get("name", "the layer")
        if isinstance(source, Layer)
        else _absolute(source).name
    )
