"""Label images, in which each object has a value of its own, with a class table or class image."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.formats import provenance, tiff
from napari_mrhcp.formats.annotations import AnnotatedPlane, ImportContext
from napari_mrhcp.formats.class_tables import ClassTable
from napari_mrhcp.formats.dataset import Dataset
from napari_mrhcp.formats.filenames import image_key, image_named_by
from napari_mrhcp.formats.images import is_image, open_values
from napari_mrhcp.formats.reading import each_file, reading
from napari_mrhcp.formats.stack import PlaneView
from napari_mrhcp.formats.tables import write_table

_BINARY = {1, 255, 65535, 2**24 - 1}
_SAYS_CLASSES = re.compile(r"class(es)?(/|$)", re.IGNORECASE)
_VOID = 255
_TOO_SMALL_TO_JUDGE = 64 * 64


def looks_like_labels(path: Path) -> bool:
    """Whether an image is patches of one whole number on a background of 0."""
    try:
        values = whole_numbers(open_values(path)[0][:, :])
    except MrhcpError:
        return False
    return not values.all() and _evenness(values) > 0.7


def whole_numbers(pixels: NDArray) -> NDArray:
    """A label image's values, where each colour counts as a number."""
    if pixels.ndim == 3:
        if pixels.shape[2] != 3 or pixels.dtype != np.uint8:
            raise MrhcpError("a label image must have one channel, or 8-bit colours.")
        grey = (pixels == pixels[..., :1]).all()
        return pixels[..., 0] if grey else pixels @ np.array([2**16, 2**8, 1], np.int32)
    if pixels.dtype.kind == "f":
        if not (np.isfinite(pixels).all() and (pixels == pixels.round()).all()):
            raise MrhcpError("a label image must hold whole numbers.")
        return pixels.astype(np.int64)
    return pixels


def read(paths: list[Path], context: ImportContext) -> None:
    named = {path for path in paths if _SAYS_CLASSES.search(f"{path.parent.name}/{path.stem}")}
    pictures = [path for path in context.class_files if is_image(path)]
    if not context.class_files and 0 < len(named) < len(paths):
        pictures, paths = sorted(named), [path for path in paths if path not in named]
    alone = len(paths) == 1
    table = ClassTable([path for path in context.class_files if not is_image(path)], alone)
    class_images = defaultdict(list)
    for picture in pictures:
        class_images[image_key(picture.name)].append(picture)
    annotated_planes: dict[object, AnnotatedPlane | None] = {}

    def read_one(path: Path) -> None:
        drawn = class_images[image_key(path.name)] or (pictures if alone else [])
        if pictures and len(drawn) != 1:
            raise MrhcpError(f"{len(drawn)} class images have its name, and one must.")
        class_planes = open_values(drawn[0]) if drawn else []
        for plane, view in enumerate(open_values(path)):
            values, rows = whole_numbers(view[:, :]), table.classes(path, plane)
            objects = _objects(values, split=path in drawn or (_binary(values) and not any(rows)))
            place = path.parent, image_named_by(path), plane  # which its files of overlaps share
            annotated = annotated_planes[place] = annotated_planes.get(
                place
            ) or context.plane_named_after(
                path, len(objects), plane=plane, shape=values.shape, alone=alone
            )
            if annotated is None:
                continue
            if values.shape != annotated.shape:
                raise MrhcpError(f"it is not the size of {annotated.path.name}.")
            classes = _class_values(drawn[0], class_planes, plane, annotated) if drawn else None
            for value, outline in objects.items():
                given = next((each.pop(value) for each in rows if value in each), None)
                label, attributes = given or (_commonest(classes, outline), {})
                annotated.add(outline, label, value, attributes)

    each_file(paths, "label images", context.progress, read_one)
    context.leave_out("rows of the class table whose object is in no label image", table.unused)


def write(target: Path, dataset: Dataset) -> None:
    def rows() -> Iterator[tuple[object, ...]]:
        for item in dataset.items:
            records = dataset.without(item, "point", "box")
            for number, apart in enumerate(_without_overlaps([r.outline for r in records])):
                path = item.file(target / "masks", f".overlap{number}.tif" if number else ".tif")
                tiff.write(path, Plane(LazyLabelImage(apart, item.shape)))
            for value, record in enumerate(records, 1):
                yield item.name, item.plane, value, record.label, *record.attributes.values()

    with (target / "classes.csv").open("w", encoding="utf-8", newline="") as file:
        write_table(file, ["image", "plane", "id", "class", *provenance.ATTRIBUTES], rows())


def _without_overlaps(outlines: list[Outline]) -> list[list[tuple[int, Outline]]]:
    """The outlines, numbered from 1, in as many lists as it takes for none in one to overlap."""
    from napari_mrhcp.detection.matching import neighbours

    earlier = defaultdict(list)
    for one, other in neighbours(outlines, outlines).T.tolist():
        if other < one and outlines[one].overlap(outlines[other]):
            earlier[one].append(other)
    layers: dict[int, list[tuple[int, Outline]]] = {0: []}
    layer_of: list[int] = []
    for index, outline in enumerate(outlines):
        taken = {layer_of[other] for other in earlier.get(index, ())}
        layer_of.append(next(layer for layer in count() if layer not in taken))
        layers.setdefault(layer_of[-1], []).append((index + 1, outline))
    return list(layers.values())


class LazyLabelImage:
    """A label image that is painted where it is sliced. Later outlines cover earlier ones."""

    def __init__(self, objects: Sequence[tuple[int, Outline]], shape: tuple[int, int]) -> None:
        self._objects = objects
        self._boxes = np.array([outline.box for _, outline in objects]).reshape(-1, 4)
        self.shape = shape
        largest = max((value for value, _ in objects), default=0)
        self.dtype = np.dtype(np.uint16 if largest < 2**16 else np.uint32)

    def __getitem__(self, key: tuple[slice, slice]) -> NDArray:
        (top, bottom, _), (left, right, _) = (
            k.indices(n) for k, n in zip(key, self.shape, strict=True)
        )
        pixels = np.zeros((bottom - top, right - left), self.dtype)
        near = (self._boxes[:, :2] < (bottom, right)) & (self._boxes[:, 2:] > (top, left))
        for index in np.flatnonzero(near.all(axis=1)).tolist():
            value, outline = self._objects[index]
            r0, c0 = max(outline.top - top, 0), max(outline.left - left, 0)
            mask = outline.mask[
                top + r0 - outline.top : bottom - outline.top,
                left + c0 - outline.left : right - outline.left,
            ]
            pixels[r0 : r0 + mask.shape[0], c0 : c0 + mask.shape[1]][mask] = value
        return pixels


def _evenness(values: NDArray) -> float:
    """The share of pixels that equal their neighbour."""
    return float(np.mean(values[:, 1:] == values[:, :-1])) if values.shape[1] > 1 else 1.0


def _binary(values: NDArray) -> bool:
    largest = int(values.max())
    return largest in _BINARY and bool(((values == 0) | (values == largest)).all())


def _objects(values: NDArray, split: bool) -> dict[int, Outline]:
    if values.size > _TOO_SMALL_TO_JUDGE and _evenness(values) < 0.4:
        raise MrhcpError("it does not look like a label image: its values vary everywhere.")
    if split:
        from skimage.measure import label

        void = values.dtype == np.uint8 and not _binary(values)
        values = label(np.where(values == _VOID, 0, values) if void else values)
    return outlines_of_labels(values)


def _class_values(
    path: Path, planes: list[PlaneView], plane: int, annotated: AnnotatedPlane
) -> NDArray:
    with reading(path, "a class image"):
        values = whole_numbers(planes[plane][:, :])
        if values.shape != annotated.shape:
            raise MrhcpError(f"it is not the size of {annotated.path.name}.")
    return values


def _commonest(classes: NDArray | None, outline: Outline) -> str:
    """The class under most of an outline. 0 is background and 255 void, as in Pascal VOC."""
    if classes is None:
        return ""
    under = classes[outline.slices][outline.mask]
    values, counts = np.unique(under[(under != 0) & (under != _VOID)], return_counts=True)
    return str(values[counts.argmax()]) if len(values) else ""
