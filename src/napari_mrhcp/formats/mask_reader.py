"""Reading label images and masks, with a class table or class images.

A class table has the columns `image`, `id` and `class`. Class images may lie among the masks as
`NAME_classes`, and their values 0 and 255 are no class. A mask is read by its look:

- A value or a colour for each object gives those objects, also if one is in a few pieces.
- One value on a background gives its connected parts.
- Up to 32 values that recur far apart are a class map, as are ilastik's predictions. Each connected
  part then has its value as its class. The masks of one folder are judged together.
- More values that recur far apart are numbers that were used again, so each part is an object.
- Soft edges and JPEGs are cut halfway between the background and the object. A JPEG whose levels
  cannot be told apart is refused.
- Probabilities are cut at 0.5. Of several channels, the one along the border is the background, and
  two or more others are classes.
- A mask of one object belongs to the image after which it or its folder is named, as in `IMAGE_7`.
- A stack gives objects in 3D, unless each slice is numbered anew.

The background is 0, unless another value is one sheet that covers most of the border. Among values
up to 32, 255 is void, as in Pascal VOC.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.annotations import (
    NO_IMAGE,
    AnnotatedPlane,
    Frame,
    ImportContext,
    MaskValues,
)
from napari_mrhcp.formats.catalog import NOWHERE, Position
from napari_mrhcp.formats.class_tables import ClassTable
from napari_mrhcp.formats.filenames import image_key, image_named_by
from napari_mrhcp.formats.images import ImageFile, is_image, open_file
from napari_mrhcp.formats.mask_objects import MAX_CLASSES, MaskObjects, Meaning
from napari_mrhcp.formats.masks import MaskStyle, looks_like_mask, whole_numbers
from napari_mrhcp.formats.orientation import turn_pixels
from napari_mrhcp.formats.reading import each_file, reading
from napari_mrhcp.formats.stack import MAX_CHANNELS, UNNAMED, Stack, check_decoded

SAYS_MASK = re.compile(r"mask|label|(?<![a-z])(seg|gt|prob)|instance|overlap|truth", re.IGNORECASE)
_SAYS_CLASSES = re.compile(r"class(es)?(/|$)", re.IGNORECASE)
_ILASTIK_CLASSES = re.compile(r"(simple.segmentation)|object.predictions", re.IGNORECASE)
_VOID = 255
_SAMPLE = 8
_DESCRIPTIONS: dict[Meaning, str] = {
    "objects": "a value for each object",
    "classes": "a value for each class",
    "foreground": "split into its connected parts",
    "reused": "values used for several objects",
    "by slice": "numbered anew in each slice, so not joined in 3D",
}


class _Content(NamedTuple):
    """One plane of a mask, or the slices of one of its stacks."""

    style: MaskStyle
    objects: MaskObjects


def read(paths: list[Path], context: ImportContext) -> None:
    named = {path for path in paths if _SAYS_CLASSES.search(f"{path.parent.name}/{path.stem}")}
    pictures = [path for path in context.class_files if is_image(path)]
    if not context.class_files and 0 < len(named) < len(paths):
        pictures, paths = sorted(named), [path for path in paths if path not in named]
    context.taken_for |= dict.fromkeys(pictures, "class image")
    MaskReader(paths, context, open_mask, pictures).read("label images")


def open_mask(path: Path) -> ImageFile:
    """A file's numbers as they are stored: palette indices, and not their colours."""

    def stored(stack: Stack) -> Stack:
        check_decoded(tuple(stack.lengths("YXCS")), 4)
        if stack.alpha and stack.axes == "YXS" and not np.ptp(stack.array[..., :-1], (0, 1)).any():
            return replace(stack, array=stack.array[..., -1], axes="YX", alpha=False)  # a cut-out
        return replace(stack, palette=None)

    with reading(path, "a label image"):
        file = open_file(path)
        return file.with_series([[stored(stack)] for stack, *_ in file.series])


def looks_like_labels(path: Path) -> bool:
    try:
        mask = open_mask(path)
        if mask.stack().array.dtype.kind == "f" and mask.stack().is_ambiguous:
            mask = _with_unnamed_as(mask, "C") if _is_fractional(mask) else mask
        if mask.stack().colours_guessed and mask.stack().array.dtype.kind != "f":
            mask = _with_unnamed_as(mask, UNNAMED)
        pixels = _fullest(mask, range(mask.planes))
        return looks_like_mask(
            pixels, _is_lossy(path), bool(SAYS_MASK.search(f"{path.parent.name}/{path.stem}"))
        )
    except MrhcpError:
        return False


class MaskReader:
    """Reads one import's masks onto their images."""

    def __init__(
        self,
        paths: list[Path],
        context: ImportContext,
        opener: Callable[[Path], ImageFile],
        class_images: Sequence[Path] = (),
        frame: Frame | None = None,
        values: MaskValues | None = None,
    ) -> None:
        self._paths, self._context, self._open, self._frame = paths, context, opener, frame
        self._values = context.values or values
        self._alone, self._pictures = len(paths) == 1, list(class_images)
        tables = [path for path in context.class_files if not is_image(path)]
        context.taken_for |= dict.fromkeys(tables, "table of classes")
        self._table = ClassTable(tables, self._alone)
        self._class_images = defaultdict(list)
        for picture in class_images:
            self._class_images[image_key(picture.name)].append(picture)
        self._folders = defaultdict(list)
        for path in paths:
            self._folders[path.parent].append(path)
        self._planes: dict[object, AnnotatedPlane] = {}
        self._plain_content = lru_cache(_SAMPLE)(self._read_plain)
        self._holds_classes = lru_cache(None)(self._folder_holds_classes)

    def read(self, what: str) -> None:
        each_file(self._paths, what, self._context.progress, self._read_file)
        unused = "rows of the class table whose object is in no label image"
        self._context.leave_out(unused, self._table.unused)

    def _read_file(self, path: Path) -> None:
        context, mask = self._context, self._open(path)
        # A number in the name of one object's file counts objects, and is shared only by chance.
        owner = None if self._alone else context.finder.owner_of_part(path, surely=True)
        if owner and mask.planes == 1 and self._plain_content(path).objects.is_one_object():
            image, named_plane = None, None
        else:
            image, named_plane = context.image_named_after(path, alone=self._alone)
        one_object = image is None
        if image is None:
            objects = self._plain_content(path).objects
            image = context.finder.owner_of_part(path) if objects.is_one_object() else None
            if image is None:
                context.leave_out(NO_IMAGE, len(objects))
                return
        mask = self._settle_axes(mask, image, named_plane)
        planes = self._image_planes(mask, image, named_plane)
        file, stacks = context.images.open(image), defaultdict(list)
        for own, plane in enumerate(planes):
            stacks[file.layout(plane)[:2]].append((own, plane))
        for stack in stacks.values():
            self._read_stack(mask, image, stack, one_object)

    def _read_stack(
        self, mask: ImageFile, image: Path, planes: list[tuple[int, int]], one_object: bool
    ) -> None:
        path, context, own = mask.path, self._context, [number for number, _ in planes]
        rows = [self._table.classes(path, n) or self._table.classes(image, p) for n, p in planes]
        listed = any(map(any, rows))
        if listed or mask.planes > 1:
            style, objects = self._content(mask, own, as_it_is=listed)
        else:
            style, objects = self._plain_content(path)
        drawn = self._class_image(path)
        if one_object or listed:
            meaning: Meaning = "objects"
        else:
            meaning = "classes" if drawn == path else self._meaning(path, style, objects)
            if 0 < max(objects.by_value.keys() - {_VOID}, default=0) <= MAX_CLASSES:
                void = objects.by_value.pop(_VOID, ())
                context.leave_out("patches of 255, which is void as in Pascal VOC", len(void))
        words = ["one object" if one_object else _DESCRIPTIONS[meaning], *style.describe()]
        if objects.by_value or not own[0]:
            context.taken_for[path] = f"{'3D ' * (len(planes) > 1)}mask ({', '.join(words)})"

        targets = [self._target(mask, style, image, *pair, one_object) for pair in planes]
        class_planes = lru_cache(None)(lambda file, z: _class_values(file, own[z], targets[z]))
        for number, (name, piece) in enumerate(objects.objects(meaning)):
            sections, given = piece.sections(), None
            for z in sections if listed else ():
                row = next((each.pop(piece.value) for each in rows[z] if piece.value in each), None)
                given = given or row
            if given is None and drawn and meaning != "classes":
                z = max(sections, key=lambda z: sections[z].area)
                given = _commonest(class_planes(drawn, z), sections[z]), {}
            label, attributes = given or (piece.value if meaning == "classes" else "", {})
            whole = f"{path}:{number}" if len(sections) > 1 else ""
            for z, outline in sections.items():
                targets[z].add(outline, label, path.stem if one_object else name, attributes, whole)

    def _meaning(self, path: Path, style: MaskStyle, objects: MaskObjects) -> Meaning:
        if self._values:
            return self._values
        found, several = objects.meaning(), len(objects.by_value) > 1
        ilastik = _ILASTIK_CLASSES.search(path.stem)
        if ilastik or style.edges == "probabilities":
            return "classes" if several or (ilastik and not ilastik[1]) else "foreground"
        if self._class_image(path):
            return "objects" if found == "classes" else found
        few = len(objects.by_value) <= MAX_CLASSES
        return "classes" if few and not self._alone and self._holds_classes(path.parent) else found

    def _folder_holds_classes(self, folder: Path) -> bool:
        """A class map with one object of each class looks like objects. Its neighbours tell."""
        paths, votes = self._folders[folder], Counter[str]()
        for path in paths[:: -(-len(paths) // _SAMPLE)]:
            with reading(path, "a label image"):
                if self._open(path).planes == 1:
                    votes[self._plain_content(path).objects.meaning()] += 1
        return 2 * votes["classes"] > votes["objects"] + votes["reused"]

    def _read_plain(self, path: Path) -> _Content:
        mask = self._open(path)
        if mask.stack().is_ambiguous and _is_fractional(mask):
            mask = _with_unnamed_as(mask, "C")
        return self._content(mask, range(mask.planes))

    def _content(self, mask: ImageFile, planes: Sequence[int], as_it_is: bool = False) -> _Content:
        ilastik = _ILASTIK_CLASSES.search(mask.path.stem)
        style = MaskStyle()
        if not as_it_is:
            background = bool(ilastik and ilastik[1])
            style = MaskStyle.of(_fullest(mask, planes), _is_lossy(mask.path), background)
            if self._context.as_regions and not background and style.edges == "hard":
                style = MaskStyle()  # a region may well surround its holes
        return _Content(style, MaskObjects(style.values(mask.view(n)[:, :]) for n in planes))

    def _class_image(self, path: Path) -> Path | None:
        drawn = self._class_images[image_key(path.name)] or (self._pictures if self._alone else [])
        if self._pictures and len(drawn) != 1:
            raise MrhcpError(f"{len(drawn)} class images have its name, and one must.")
        return drawn[0] if drawn else None

    def _settle_axes(self, mask: ImageFile, image: Path, named_plane: int | None) -> ImageFile:
        """An axis without a name is slices if the mask has it too, and channels if not."""
        images = self._context.images
        if images.has_open_axes(image):
            one_plane = named_plane is not None or images.plane is not None
            letters = _implied_axes(images.open(image).stack(), mask.stack(), one_plane)
            if letters:
                images.settle(image, letters)
        stack, file = mask.stack(), images.open(image)
        if stack.colours_guessed or stack.size(UNNAMED) > 1:
            layout = file.layout(0)
            length = stack.planes * (stack.size("S") if stack.colours_guessed else 1)
            if length in (file.planes, layout.times * layout.slices):
                return _with_unnamed_as(mask, UNNAMED)
            if _is_fractional(mask):
                return _with_unnamed_as(mask, "C")
        return mask

    def _image_planes(self, mask: ImageFile, image: Path, named_plane: int | None) -> list[int]:
        """The image's plane for each of the mask's."""
        images, hint = self._context.images, mask.path.stem
        file = images.open(image)
        if mask.planes == 1 and (named_plane is not None or images.plane is not None):
            return [images.locate(image, Position(named_plane))]
        layout, own = file.layout(images.locate(image, Position(0))), mask.layout(0)
        if mask.planes == file.planes and (own.times, own.slices) != (layout.times, layout.slices):
            return list(range(file.planes))
        if mask.planes == file.planes:
            found = (file.plane_at(*mask.layout(n)[:3]) for n in range(mask.planes))
            return [n if plane is None else plane for n, plane in enumerate(found)]
        scene = file.layout(images.locate(image, NOWHERE, hint)).scene
        planes = [n for n in range(file.planes) if file.layout(n).scene == scene]
        if mask.planes != len(planes):
            raise MrhcpError(
                f"it has {counted(mask.planes, 'plane')}, but {image.name} has {len(planes)}.",
                remedy=Remedy.PLANE if mask.planes == 1 else Remedy.AXES,
            )
        return planes

    def _target(
        self, mask: ImageFile, style: MaskStyle, image: Path, own: int, plane: int, is_part: bool
    ) -> AnnotatedPlane:
        """The files of one folder that are about one plane are one set, in which none pair up."""
        path, shape = mask.path, mask.stack(own).shape
        name = image_named_by(path)[0]
        place = path.parent, image, plane, "" if is_part else name
        if place not in self._planes:
            frame = self._frame or self._better_frame(mask, style, image)
            self._planes[place] = self._context.plane_of(path, image, plane, shape, frame)
        if self._planes[place].shape != shape:
            raise MrhcpError(f"it is not the size of {image.name}.")
        return self._planes[place]

    def _better_frame(self, mask: ImageFile, style: MaskStyle, image: Path) -> Frame:
        """A mask does not say if its tool applied EXIF. Its objects stand out where it fits."""
        file = self._context.images.open(image)
        turn = file.layout(0).orientation
        if turn == 1:
            return "project"
        stored = open_file(image, file.options._replace(orientation=1)).read(0).read().mean(axis=2)
        inside = style.values(mask.view(0)[:, :]) > 0

        def contrast(pixels: NDArray) -> float:
            if pixels.shape != inside.shape or inside.all() or not inside.any():
                return 0
            return abs(pixels[inside].mean() - pixels[~inside].mean())

        return "stored" if contrast(stored) > contrast(turn_pixels(stored, turn)) else "upright"


def _implied_axes(image: Stack, mask: Stack, one_plane: bool) -> str:
    """Letters for an image's long axes, or "" where its mask does not settle them."""

    def is_open(stack: Stack, axis: str) -> bool:
        return axis == UNNAMED or (axis == "S" and stack.colours_guessed)

    theirs = [(a, n) for a, n in mask.long_axes if a not in "YXCS" or is_open(mask, a)]
    letters = ""
    for axis, length in image.long_axes:
        shared = theirs.pop(0)[0] if theirs and theirs[0][1] == length and axis not in "YXC" else ""
        if is_open(image, axis) and (shared or (one_plane and axis == UNNAMED)):
            axis = shared if shared in ("T", "Z") else "T" if image.size("Z") > 1 else "Z"
        elif axis == UNNAMED:
            axis = "C" if length <= MAX_CHANNELS and image.depth == 1 else UNNAMED
        letters += axis
    return "" if UNNAMED in letters or len(set(letters)) < len(letters) else letters


def _with_unnamed_as(mask: ImageFile, letter: str) -> ImageFile:
    stack = mask.stack()
    open_axes = f"[{UNNAMED}S]" if stack.colours_guessed else UNNAMED
    axes = re.sub(open_axes, letter, stack.axes)
    return mask.with_series([[replace(stack, axes=axes, alpha=False, colours_guessed=False)]])


def _is_fractional(mask: ImageFile) -> bool:
    pixels = mask.view(0)[:, :]
    return pixels.dtype.kind == "f" and bool((pixels != pixels.round()).any())


def _is_lossy(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")


def _fullest(mask: ImageFile, planes: Sequence[int]) -> NDArray:
    """Of some planes, the one with the most edges."""
    sample = (mask.view(plane)[:, :] for plane in planes[:: -(-len(planes) // _SAMPLE)])
    return max(sample, key=lambda pixels: np.count_nonzero(pixels[:, 1:] != pixels[:, :-1]))


def _class_values(path: Path, plane: int, annotated: AnnotatedPlane) -> NDArray:
    with reading(path, "a class image"):
        file = open_mask(path)
        file = _with_unnamed_as(file, UNNAMED) if file.planes <= plane else file
        values = whole_numbers(file.view(plane)[:, :])
        if values.shape != annotated.shape:
            raise MrhcpError(f"it is not the size of {annotated.path.name}.")
    return values


def _commonest(classes: NDArray, outline: Outline) -> str:
    """The class under most of an outline. 0 is background and 255 void, as in Pascal VOC."""
    under = classes[outline.slices][outline.mask]
    values, counts = np.unique(under[(under != 0) & (under != _VOID)], return_counts=True)
    return str(values[counts.argmax()]) if len(values) else ""
