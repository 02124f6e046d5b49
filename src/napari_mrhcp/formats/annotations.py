"""The annotations that an import has read, in a form that is the same for every format.

A reader asks its `ImportContext` for an `AnnotatedPlane` for each image, and adds its objects.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import MAX_MASK_PIXELS, Outline, Packed
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.formats import orientation
from napari_mrhcp.formats.catalog import FIRST_PLANE, NOWHERE, ImageCatalog, Position
from napari_mrhcp.formats.filenames import image_named_by, parts_of, shared_end
from napari_mrhcp.formats.finder import ImageFinder
from napari_mrhcp.formats.orientation import Frame
from napari_mrhcp.formats.provenance import Attributes, fingerprint, human_label, is_class
from napari_mrhcp.formats.reading import each_file

Shape = tuple[int, int]
Role = Literal["images", "objects", "regions", "excluded", "measurements"]
"""What the user says that an import's files hold."""
Units = Literal["px", "um", "nm"]
MaskValues = Literal["objects", "classes"]

MAX_OBJECTS = 2_000_000
MAX_PIXELS_IN_ALL = 2**33
NO_IMAGE = "on an image that was not found"
NO_AREA = "lines and other shapes without an area"
OUTSIDE = "empty, or outside the image"
MODEL_LABELS = "labels that a model gave (the objects themselves are kept)"
_NO_ATTRIBUTES: Attributes = {}


class Annotation(NamedTuple):
    """One object in an imported file, or one slice of an object in 3D."""

    outline: Packed
    name: str
    """What a person called it, or ""."""
    edited: bool
    """They did so after a project exported it."""
    source_id: str
    attributes: Attributes
    whole: str = ""
    """The same for all slices of one object."""
    sections: tuple[tuple[int, Packed], ...] = ()
    """Once those are combined: the object's outline on each other plane."""


class RegionAnnotation(NamedTuple):
    """A region in an imported file, or a part that is left out."""

    name: str
    shape: Any
    """An `Outline`, or a shapely polygon as in `core.regions`."""
    excluded: bool


class MeasuredRow(NamedTuple):
    """The user's measurements of one object, with whatever tells which object it is."""

    source: Path
    values: dict[str, float]
    instance: int | None = None
    image: Path | None = None
    plane: int | None = None
    source_id: str = ""
    centre: tuple[float, float] | None = None


@dataclass(eq=False)
class AnnotatedPlane:
    """What one file says about one plane of one image."""

    context: "ImportContext"
    source: Path
    path: Path
    plane: int
    shape: Shape
    """The rows and columns as the file sees them."""
    turn: int = 1
    """The EXIF orientation that takes the file's coordinates to the project's."""
    annotations: list[Annotation] = field(default_factory=list)
    regions: list[RegionAnnotation] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    """Subject, condition and pixel size. None where the file is about the image's objects."""
    _pixels: int = 0

    def add(
        self,
        outline: Outline | None,
        label: object,
        source_id: object,
        attributes: Attributes = _NO_ATTRIBUTES,
        whole: str = "",
    ) -> None:
        context = self.context
        if outline is None:
            context.leave_out(OUTSIDE)
            return
        size = outline.mask.size
        self._pixels += size
        if self._pixels > MAX_MASK_PIXELS:
            raise MrhcpError(f"the masks on {self.path.name} span over 2^30 pixels in all.")
        context.count(size)
        # An export from before rotations were applied has the stored outline as it is.
        if self.turn != 1 and attributes.get("outline") != fingerprint(outline.pack()):
            outline = orientation.turn_outline(outline, self.shape, self.turn)
        name, edited, predicted = human_label("" if label is None else str(label), attributes)
        if context.as_regions:
            if outline.kind == "point":
                context.leave_out(NO_AREA)
            else:
                self.regions.append(RegionAnnotation(name, outline, context.role == "excluded"))
            return
        if predicted:
            context.leave_out(MODEL_LABELS)
        if name and not edited and "fair" in attributes:
            context.declare({name: attributes.get("group")})
        packed = context.pack(outline) if outline.kind == "mask" else outline.pack()
        self.annotations.append(Annotation(packed, name, edited, str(source_id), attributes, whole))

    def add_each(
        self, parts: list[Outline | None], label: object, source_id: object, attributes: Attributes
    ) -> None:
        """A shape that may be several objects, such as many points. Those are ID.1, ID.2..."""
        for number, outline in enumerate(parts, 1):
            name = f"{source_id}.{number}" if len(parts) > 1 else source_id
            self.add(outline, label, name, attributes)

    def add_region(self, polygon: Any, name: str, excluded: bool) -> None:
        """A shapely polygon that is no object, and so is kept exactly as it is."""
        import shapely

        inside = shapely.make_valid(polygon).intersection(shapely.box(0, 0, *self.shape[::-1]))
        if inside.area:
            turned = orientation.turn_polygon(polygon, self.shape, self.turn)
            self.regions.append(RegionAnnotation(name, turned, excluded))
        else:
            self.context.leave_out(OUTSIDE)


@dataclass(eq=False)
class ImportContext:
    """What the readers of one import share: how to find images, and all that was read so far."""

    finder: ImageFinder
    images: ImageCatalog
    extract: Callable[[str, bytes], Path]
    """Gives a file to an image that an annotation file embeds."""
    stored_pixel_size: Callable[[Path, int], float | None]
    progress: Progress = silent
    known_classes: Sequence[str] = ()
    role: Role | None = None
    units: Units | None = None
    values: MaskValues | None = None
    formats: list[str] = field(default_factory=list)
    annotated_planes: list[AnnotatedPlane] = field(default_factory=list)
    measured: list[MeasuredRow] = field(default_factory=list)
    classes: dict[str, str | None] = field(default_factory=dict)
    """The classes that the files declare, used or not, each with its group if it has one."""
    class_files: list[Path] = field(default_factory=list)
    """The class tables and class images that go with label images."""
    pixel_sizes: dict[tuple[Path, int], float] = field(default_factory=dict)
    """Those that sample sheets give, by image and plane."""
    picked: set[Path] = field(default_factory=set)
    """The files that say that their labels are no random sample."""
    taken_for: dict[Path, str] = field(default_factory=dict)
    """What each file was read as."""
    notes: dict[str, None] = field(default_factory=dict)
    """Sentences on what was assumed, each once."""
    left_out: Counter[str] = field(default_factory=Counter)
    _folders: dict[tuple[Path, Path], Sequence[str]] = field(default_factory=dict)
    _objects: int = 0
    _pixels: int = 0

    @property
    def as_regions(self) -> bool:
        return self.role in ("regions", "excluded")

    def plane_named(
        self,
        source: Path,
        name: str,
        objects: int,
        position: Position = FIRST_PLANE,
        shape: Shape | None = None,
        frame: Frame = "project",
    ) -> AnnotatedPlane | None:
        """Start annotating the image that `source` calls `name`. None if it is not found."""
        original, plane = image_named_by(Path(name))
        folders = parts_of(name)[:-1]
        # An export names a plane of a stack after the picture that it made of it.
        if plane is not None and (path := self.finder.find("/".join([*folders, original]), source)):
            position = Position(plane)
        elif path := self.finder.find(name, source):
            position = FIRST_PLANE if plane is not None else position
        else:
            self.leave_out(NO_IMAGE, objects)
            return None
        other = self._folders.setdefault((source, path), folders)
        if shared_end(folders, other) < min(len(folders), len(other)):
            raise MrhcpError(f"it has two images named {path.name}, and only {path} was found.")
        return self.plane_of(source, path, self.locate(path, position, name, objects), shape, frame)

    def plane_named_after(
        self,
        source: Path,
        objects: int,
        position: Position = NOWHERE,
        shape: Shape | None = None,
        *,
        alone: bool = False,
        flatten: bool = False,
        frame: Frame = "project",
    ) -> AnnotatedPlane | None:
        """Start annotating the image that a file is named after.

        With `flatten`, an image of one plane takes the objects of any.
        """
        path, plane = self.image_named_after(source, alone)
        if path is None:
            self.leave_out(NO_IMAGE, objects)
            return None
        if plane is not None:
            position = Position(plane)
        elif flatten and self.images.open(path).planes == 1:
            position = NOWHERE
        plane = self.locate(path, position, source.stem, objects)
        return self.plane_of(source, path, plane, shape, frame)

    def image_named_after(self, source: Path, alone: bool) -> tuple[Path | None, int | None]:
        """The image that a file is named after, and the plane if the name gives one.

        A file that comes `alone` may have any name, if there is only one image.
        """
        name, plane = image_named_by(source)
        if path := self.finder.find(name, source):
            return path, plane
        if name != source.stem and (path := self.finder.find(source.stem, source)):
            return path, 0  # an export's own copy of the plane
        path = self.finder.related(name, source) or (self.finder.only(source) if alone else None)
        return path, plane

    def locate(self, path: Path, position: Position, hint: str, objects: int) -> int:
        plane = self.images.locate(path, position, hint)
        layout = self.images.open(path).layout(plane)
        unplaced = position == NOWHERE and self.images.plane is None
        if objects and unplaced and layout.times * layout.slices > 1:
            self.note(f"Objects that name no slice were put on the first plane of {path.name}.")
        return plane

    def plane_of(
        self,
        source: Path,
        path: Path,
        plane: int = 0,
        shape: Shape | None = None,
        frame: Frame = "project",
    ) -> AnnotatedPlane:
        """Start annotating an image file. `shape` is the size that `source` expects."""
        file = self.images.open(path)
        turns = orientation.to_project(file.layout(plane).orientation, file.options.orientation)
        found = file.stack(plane).shape
        # A stated size tells a quarter turn better than the tool's habit does.
        for turn in turns[frame], *turns.values():
            seen = orientation.turn_shape(found, turn)
            if not (shape and all(shape)) or shape == seen:
                self.annotated_planes.append(AnnotatedPlane(self, source, path, plane, seen, turn))
                return self.annotated_planes[-1]
        raise MrhcpError(
            "it is for an image of {1} × {0} pixels, ".format(*shape or ())
            + f"but {path} has {found[1]} × {found[0]}."
        )

    def declare(self, classes: Mapping[str, str | None]) -> None:
        for name, group in classes.items():
            if not (self.classes.get(name) or self.as_regions) and is_class(name):
                self.classes[name] = group or None

    @cached_property
    def pack(self) -> Callable[[Outline], Packed]:
        from napari_mrhcp.formats.rle import pack  # which loads numba

        return pack

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def leave_out(self, reason: str, count: int = 1) -> None:
        if count:
            self.left_out[reason] += count

    def count(self, pixels: int) -> None:
        self._objects += 1
        self._pixels += pixels
        if self._objects > MAX_OBJECTS or self._pixels > MAX_PIXELS_IN_ALL:
            raise MrhcpError(
                f"one import takes at most {MAX_OBJECTS:,} objects, whose masks span 2^33 pixels."
            )
        if not self._objects % 4096:
            self.progress(f"Read {self._objects:,} objects", None)


Reader = Callable[[list[Path], ImportContext], object]


def file_by_file(what: str) -> Callable[[Callable[[Path, ImportContext], None]], Reader]:
    """Make a format's reader from a function that reads one file."""
    return lambda read: (
        lambda paths, context: each_file(
            paths, what, context.progress, lambda path: read(path, context)
        )
    )
