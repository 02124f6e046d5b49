"""The annotations that an import has read, in a form that is the same for every format.

A reader asks its `ImportContext` for an `AnnotatedPlane` for each image, and adds its objects.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import MAX_MASK_PIXELS, Outline, Packed
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.formats.filenames import image_named_by, parts_of, shared_end
from napari_mrhcp.formats.finder import ImageFinder
from napari_mrhcp.formats.images import count_planes
from napari_mrhcp.formats.provenance import Attributes, human_label, is_class
from napari_mrhcp.formats.reading import each_file

Shape = tuple[int, int]
MAX_OBJECTS = 2_000_000
MAX_PIXELS_IN_ALL = 2**33
NO_IMAGE = "on an image that was not found (name its folder with --images)"
NO_AREA = "lines and other shapes without an area"
MODEL_LABELS = "labels that a model gave (the objects themselves are kept)"
_NO_ATTRIBUTES: Attributes = {}


class Annotation(NamedTuple):
    """One object in an imported file."""

    outline: Packed
    name: str
    """What a person called it, or ""."""
    edited: bool
    """They did so after a project exported it."""
    source_id: str
    attributes: Attributes


@dataclass(eq=False)
class AnnotatedPlane:
    """What one file says about one plane of one image."""

    context: "ImportContext"
    source: Path
    path: Path
    plane: int
    shape: Shape
    annotations: list[Annotation] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    """Subject, condition and pixel size. None where the file is about the image's objects."""
    _pixels: int = 0

    def add(
        self,
        outline: Outline | None,
        label: object,
        source_id: object,
        attributes: Attributes = _NO_ATTRIBUTES,
    ) -> None:
        if outline is None:
            self.context.leave_out("empty, or outside the image")
            return
        size = outline.mask.size
        self._pixels += size
        if self._pixels > MAX_MASK_PIXELS:
            raise MrhcpError(f"the masks on {self.path.name} span over 2^30 pixels in all.")
        self.context.count(size)
        name, edited, predicted = human_label("" if label is None else str(label), attributes)
        if predicted:
            self.context.leave_out(MODEL_LABELS)
        if name and not edited and "fair" in attributes:
            self.context.declare({name: attributes.get("group")})
        packed = self.context.pack(outline) if outline.kind == "mask" else outline.pack()
        self.annotations.append(Annotation(packed, name, edited, str(source_id), attributes))

    def add_each(
        self, parts: list[Outline | None], label: object, source_id: object, attributes: Attributes
    ) -> None:
        """A shape that may be several objects, such as many points. Those are ID.1, ID.2..."""
        for number, outline in enumerate(parts, 1):
            name = f"{source_id}.{number}" if len(parts) > 1 else source_id
            self.add(outline, label, name, attributes)


@dataclass(eq=False)
class ImportContext:
    """What the readers of one import share: how to find images, and all that was read so far."""

    finder: ImageFinder
    shape_of: Callable[[Path, int], Shape]
    """The rows and columns of a plane of an image file."""
    extract: Callable[[str, bytes], Path]
    """Gives a file to an image that an annotation file embeds."""
    progress: Progress = silent
    known_classes: Sequence[str] = ()
    formats: list[str] = field(default_factory=list)
    annotated_planes: list[AnnotatedPlane] = field(default_factory=list)
    classes: dict[str, str | None] = field(default_factory=dict)
    """The classes that the files declare, used or not, each with its group if it has one."""
    class_files: list[Path] = field(default_factory=list)
    """The class tables and class images that go with label images."""
    picked: set[Path] = field(default_factory=set)
    """The files that say that their labels are no fair sample."""
    left_out: Counter[str] = field(default_factory=Counter)
    _folders: dict[tuple[Path, Path], Sequence[str]] = field(default_factory=dict)
    _objects: int = 0
    _pixels: int = 0

    def plane_named(
        self,
        source: Path,
        name: str,
        objects: int,
        *,
        plane: int = 0,
        shape: Shape | None = None,
    ) -> AnnotatedPlane | None:
        """Start annotating the image that `source` calls `name`. None if it is not found."""
        path = self.finder.find(name, source)
        if path is None:
            self.leave_out(NO_IMAGE, objects)
            return None
        folders = parts_of(name)[:-1]
        other = self._folders.setdefault((source, path), folders)
        if shared_end(folders, other) < min(len(folders), len(other)):
            raise MrhcpError(f"it has two images named {path.name}, and only {path} was found.")
        return self.plane_of(source, path, plane, shape)

    def plane_named_after(
        self,
        source: Path,
        objects: int,
        *,
        plane: int = 0,
        shape: Shape | None = None,
        alone: bool = False,
        flatten: bool = False,
    ) -> AnnotatedPlane | None:
        """Start annotating the image that a file is named after.

        A file that comes `alone` may have any name, if there is only one image. With `flatten`,
        an image of one plane takes the objects of any.
        """
        name, named_plane = image_named_by(source)
        if path := self.finder.find(name, source):
            plane = named_plane or plane
        elif name != source.stem and (path := self.finder.find(source.stem, source)):
            plane = 0  # an export's own copy of the plane
        elif not (alone and (path := self.finder.only(source))):
            self.leave_out(NO_IMAGE, objects)
            return None
        flat = plane and flatten and count_planes(path) == 1
        return self.plane_of(source, path, 0 if flat else plane, shape)

    def plane_of(
        self, source: Path, path: Path, plane: int = 0, shape: Shape | None = None
    ) -> AnnotatedPlane:
        """Start annotating an image file. `shape` is the size that `source` expects."""
        found = self.shape_of(path, plane)
        if shape and all(shape) and shape != found:
            raise MrhcpError(
                f"it is for an image of {shape[1]} × {shape[0]} pixels, "
                f"but {path} has {found[1]} × {found[0]}."
            )
        self.annotated_planes.append(AnnotatedPlane(self, source, path, plane, found))
        return self.annotated_planes[-1]

    def declare(self, classes: Mapping[str, str | None]) -> None:
        for name, group in classes.items():
            if not self.classes.get(name) and is_class(name):
                self.classes[name] = group or None

    @cached_property
    def pack(self) -> Callable[[Outline], Packed]:
        from napari_mrhcp.formats.rle import pack  # which loads numba

        return pack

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
