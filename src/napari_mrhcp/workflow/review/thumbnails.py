"""Small pictures of instances, all at one scale, cached so that an image is seldom opened."""

import io
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Picture

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.store import instances
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.workflow.review.brightness import display_plane, display_scale
from napari_mrhcp.workflow.review.browsing import Catalogue, Rows
from napari_mrhcp.workflow.workspace import Workspace

_LARGEST = 160
_PIXELS_PER_CUT = 20_000
"""Decoding this many pixels of an image takes about as long as cutting out one picture."""
_INK = np.array([255, 150, 0])


def thumbnails(
    project: Workspace, catalogue: Catalogue, rows: Rows, size: int, *, outlined: bool = True
) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """Each row with its (size, size, 3) picture: those in the cache, then image by image.

    An image that cannot be read raises its error after the others.

    Parameters
    ----------
    catalogue : Catalogue
        A result of `browse`.
    rows : array of int
        Which of its rows.
    size : int
        The pictures' side, in pixels.
    outlined : bool
        Draw each instance's outline.
    """
    stored = catalogue.stored
    cached = project.cache.get("thumbnail", _stamps(project, catalogue, rows))
    shapes = instances.outlines(project.db, stored["outline"][rows])
    wanted = dict(zip(rows.tolist(), shapes, strict=True))
    missing = rows[~np.isin(stored["outline"][rows], list(cached))]

    def finished(part: Rows) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        for row in part.tolist():
            picture = Picture.open(
                io.BytesIO(cached[stored["outline"][row]]["jpeg"].tobytes()), "r", ["JPEG"]
            )
            pixels = np.array(picture.resize((size, size), Picture.Resampling.BICUBIC))
            if outlined and wanted[row].kind != "point":
                line = edge(wanted[row], _box(catalogue, row), size)
                pixels[line] = 0.25 * pixels[line] + 0.75 * _INK
            yield row, pixels

    yield from finished(rows[~np.isin(rows, missing)])
    failures = []
    for image in dict.fromkeys(stored["image"][missing].tolist()):
        part = missing[stored["image"][missing] == image]
        try:
            cached |= _cut_out(project, catalogue, image, part)
        except MrhcpError as error:
            failures.append(error)
        else:
            yield from finished(part)
    if failures:
        raise failures[0]


def square_around(box: Box, side: int) -> Box:
    """The square of this side that has the same middle as a box."""
    top, left = (box[0] + box[2] - side) // 2, (box[1] + box[3] - side) // 2
    return top, left, top + side, left + side


def cut(plane: Plane, box: Box) -> Picture.Image:
    """A box of an image, grey past its edge: mirroring would make a cut object look whole."""
    top, left, bottom, right = box
    seen = max(top, 0), max(left, 0), min(bottom, plane.shape[0]), min(right, plane.shape[1])
    picture = Picture.new("RGB", (right - left, bottom - top), (128, 128, 128))
    picture.paste(Picture.fromarray(plane.rgb(seen)), (seen[1] - left, seen[0] - top))
    return picture


def edge(outline: Outline, box: Box, size: int) -> NDArray[np.bool_]:
    """The pixels just outside an outline, in a (size, size) picture of a box."""
    mask = Picture.fromarray(outline.window(*box) * np.uint8(255))
    inside = np.zeros((size + 2, size + 2), bool)
    inside[1:-1, 1:-1] = np.asarray(mask.resize((size, size), Picture.Resampling.BILINEAR)) > 127
    beside = inside[:-2, 1:-1] | inside[2:, 1:-1] | inside[1:-1, :-2] | inside[1:-1, 2:]
    return beside & ~inside[1:-1, 1:-1]


def _cut_out(project: Workspace, catalogue: Catalogue, image: int, rows: Rows) -> dict[int, Arrays]:
    table = catalogue.tables[image]
    plane = display_plane(project, table.image)
    in_memory = isinstance(project.plane(table.image).data, np.ndarray)
    # Opening a large image costs more than all of its pictures, so do not come back for the rest.
    if in_memory and np.prod(plane.shape) > _PIXELS_PER_CUT * len(table):
        rows = np.flatnonzero(catalogue.stored["image"] == image)
    stamps = _stamps(project, catalogue, rows)
    made = {n: _encoded(plane, _box(catalogue, row)) for n, row in zip(stamps, rows, strict=True)}
    project.cache.put("thumbnail", ((n, stamps[n], arrays) for n, arrays in made.items()))
    return made


def _stamps(project: Workspace, catalogue: Catalogue, rows: Rows) -> dict[int, str]:
    """By outline."""
    owners = catalogue.stored[["outline", "image"]][rows].tolist()
    scale = display_scale(project)
    levels = f"{scale.low}:{scale.high}" if scale and scale.has_other else ""
    return {
        outline: f"{levels}:{catalogue.tables[image].image.look}:{_box(catalogue, row)}"
        for row, (outline, image) in zip(rows, owners, strict=True)
    }


def _box(catalogue: Catalogue, row: int) -> Box:
    one, spec = catalogue.stored[row], catalogue.spec
    top, left, bottom, right = (int(one[side]) for side in ("top", "left", "bottom", "right"))
    image = catalogue.tables[one["image"]].image
    usual = spec.crop if instances.KINDS[one["kind"]] == "point" else catalogue.span
    own = max(bottom - top, right - left)
    side = min(max(usual / spec.zoom(image.pixel_size_um), 1.15 * own), max(image.shape))
    return square_around((top, left, bottom, right), round(side))


def _encoded(plane: Plane, box: Box) -> Arrays:
    picture, stream = cut(plane, box), io.BytesIO()
    picture.thumbnail((_LARGEST, _LARGEST))
    picture.save(stream, "JPEG", quality=93, subsampling=0)
    return {"jpeg": np.frombuffer(stream.getvalue(), np.uint8)}
