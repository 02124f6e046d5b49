"""Showing how an import has read its files, and stopping a reading that cannot be right.

An import stops if an object fills over 90% of its image, if eight or more objects of an image would
each have a new class of their own, or if most objects lie outside their image. The role "objects"
accepts those three readings.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.regions import as_polygon, rings
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.annotations import OUTSIDE, AnnotatedPlane, ImportContext
from napari_mrhcp.formats.images import ImageFile, open_file
from napari_mrhcp.formats.stack import UNNAMED

_FILLS = 0.9
_FEWEST_FOR_OWN_CLASSES = 8
_PICTURES = 4
_PICTURE_SIDE = 512
_TITLE_ROWS = 20
_LARGEST_SHOWN = 4096
_OBJECT, _REGION = (255, 220, 0), (0, 220, 255)


class PreviewPicture(NamedTuple):
    """A plane with the outlines that an import would put on it."""

    title: str
    pixels: NDArray[np.uint8]
    """(rows, columns, 3), at most 512 a side."""


def check_plausible(context: ImportContext, named_classes: Collection[str] | None) -> None:
    """Raise the cause of a reading that is most likely a mistake, unless the user confirmed it.

    `named_classes` are the folded names that the user knows of, or None if labels are not kept.
    """
    if context.role == "objects":
        return
    planes = [each for each in context.annotated_planes if each.annotations]
    for annotated in planes:
        _check_sizes(annotated, context)
    kept, outside = sum(len(each.annotations) for each in planes), context.left_out[OUTSIDE]
    if planes and outside > kept:
        raise MrhcpError(
            f"{outside:,} of {outside + kept:,} objects are empty or lie outside their image. They "
            "may be in another unit, or belong to a larger image.",
            path=planes[0].source,
            remedy=Remedy.UNITS,
        )
    if named_classes is None:
        return
    known = (
        {*named_classes, *map(fold, context.classes)}
        if len(context.classes) < kept
        else set(named_classes)
    )
    names = Counter(a.name for each in planes for a in each.annotations if a.name)
    largest = max((len(each.annotations) for each in planes), default=0)
    new = [name for name in names if fold(name) not in known]
    repeated = any(
        len({a.name for a in each.annotations}) < _FILLS * len(each.annotations) for each in planes
    )
    if min(len(new), largest) >= _FEWEST_FOR_OWN_CLASSES and not repeated:
        raise MrhcpError(
            f"each object would have a class of its own, such as {new[0][:50]!r} and "
            f"{new[1][:50]!r}. These look like the objects' names or numbers.",
            path=planes[0].source,
            remedy=Remedy.CLASSES,
        )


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


def preview_pictures(context: ImportContext) -> Iterator[PreviewPicture]:
    """Some planes with their outlines, the fullest first."""
    by_plane = defaultdict(list)
    for annotated in context.annotated_planes:
        by_plane[annotated.path, annotated.plane].append(annotated)

    def fullness(place: tuple[Path, int]) -> int:
        return sum(len(each.annotations) + len(each.regions) for each in by_plane[place])

    for path, plane in sorted(by_plane, key=fullness, reverse=True)[:_PICTURES]:
        file = open_file(path, context.images.open(path).options)
        title = ", ".join(filter(None, [path.name, file.layout(plane).describe()]))
        yield PreviewPicture(title, _drawn(file, plane, by_plane[path, plane], context))


def save_side_by_side(pictures: list[PreviewPicture], path: Path) -> None:
    from PIL import Image, ImageDraw

    if path.exists() or not pictures:
        problem = (
            "this file exists. Choose a new name." if pictures else "there is nothing to draw."
        )
        raise MrhcpError(problem, path=path)
    sheet = Image.new("RGB", (_PICTURE_SIDE * len(pictures), _PICTURE_SIDE + _TITLE_ROWS))
    for place, (title, pixels) in enumerate(pictures):
        sheet.paste(Image.fromarray(pixels), (place * _PICTURE_SIDE, _TITLE_ROWS))
        ImageDraw.Draw(sheet).text((place * _PICTURE_SIDE + 4, 4), title)
    with atomic(path) as draft:
        sheet.save(draft, "PNG")


def _check_sizes(annotated: AnnotatedPlane, context: ImportContext) -> None:
    """A crop is one object, and our own exports hold what a person has seen."""
    whole, alone = annotated.shape[0] * annotated.shape[1], len(annotated.annotations) == 1
    largest = max(annotated.annotations, key=lambda annotation: annotation.outline.area)
    crop = alone and largest.outline.kind == "box"
    if largest.outline.area > _FILLS * whole and not (crop or "instance" in largest.attributes):
        raise MrhcpError(
            f"one of its objects fills {largest.outline.area / whole:.0%} of "
            f"{annotated.path.name}. It may be a region, or the background.",
            path=annotated.source,
            remedy=Remedy.ROLE,
        )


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


def _drawn(
    file: ImageFile, plane: int, own: list[AnnotatedPlane], context: ImportContext
) -> NDArray[np.uint8]:
    from PIL import Image, ImageDraw

    from napari_mrhcp.formats.tracing import traced

    shapes = [annotation.outline for each in own for annotation in each.annotations]
    for other in context.annotated_planes:
        if other.path == file.path:
            shapes += [s for a in other.annotations for at, s in a.sections if at == plane]
    pixels = file.read(plane)
    size = np.minimum(pixels.shape, _LARGEST_SHOWN)  # of a larger image, the part around an object
    centre = shapes[len(shapes) // 2].centre if shapes else np.divide(pixels.shape, 2)
    corner = np.clip(centre - size // 2, 0, pixels.shape - size).astype(int)
    zoom = _PICTURE_SIDE / size.max()
    picture = Image.fromarray(pixels.rgb((*corner, *(corner + size))))
    picture = picture.resize(tuple(np.ceil(size[::-1] * zoom).astype(int).tolist()))
    pen = ImageDraw.Draw(picture)

    def line(xy: NDArray, color: tuple[int, int, int]) -> None:
        pen.line(((xy - corner[::-1]) * zoom).ravel().tolist(), color, 2)

    for shape in shapes:
        if shape.kind == "point":
            y, x = (np.add(shape.centre, 0.5) - corner) * zoom
            pen.ellipse((x - 3, y - 3, x + 3, y + 3), _OBJECT, "black")
        for ring in (ring for part in traced(shape.unpack()) for ring in part):
            line(ring, _OBJECT)
    for region in (region for each in own for region in each.regions):
        for ring in rings(as_polygon(region.shape)):
            line(ring[:, ::-1] + 0.5, _REGION)
    return np.asarray(picture)
