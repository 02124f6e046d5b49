"""What an import reports."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.annotations import ImportContext
from napari_mrhcp.formats.images import ImageFile
from napari_mrhcp.formats.stack import UNNAMED
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.exchange.previews import PreviewPicture, save_side_by_side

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
        save_side_by_side(self.pictures, Path(path))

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


def files_by_reading(context: ImportContext) -> dict[str, list[Path]]:
    """Each file under what it was taken for."""
    found: dict[str, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(annotated.path for annotated in context.annotated_planes):
        if path not in context.taken_for:
            file = context.images.open(path)
            companions = file.options.parts + file.options.channel_files
            found[_describe(file)] += [path, *map(path.with_name, companions)]
    for path, what in context.taken_for.items():
        found[what].append(path)
    return dict(found)


def _describe(file: ImageFile) -> str:
    layout, options = file.layout(0), file.options
    sizes = {
        "scene": layout.scenes, "time point": layout.times,
        "slice": layout.slices, "channel": len(layout.stains),
    }  # fmt: skip
    facts = [counted(count, noun) for noun, count in sizes.items() if count > 1]
    facts += ["a file for each channel"] * bool(options.channel_files)
    facts += ["in several files"] * bool(options.parts)
    facts += ["its unnamed axis taken for depth"] * (file.stack().size(UNNAMED) > 1)
    facts += ["turned as its EXIF says"] * (options.orientation != 1)
    return f"image ({', '.join(facts)})" if facts else "image"


def _some(items: Sequence[Path] | Sequence[int]) -> str:
    names = [each.name if isinstance(each, Path) else str(each) for each in items[:_NAMED_FILES]]
    more = len(items) - len(names)
    return ", ".join(names) + (f" and {more:,} more" if more else "")
