"""Pictures of what an import would put on its images."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.regions import as_polygon, rings
from napari_mrhcp.formats.annotations import AnnotatedPlane, ImportContext
from napari_mrhcp.formats.images import ImageFile, open_file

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
