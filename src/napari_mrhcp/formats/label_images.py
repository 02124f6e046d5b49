"""Writing label images, in which each object has a value of its own, with a table of classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.formats import provenance, tiff
from napari_mrhcp.formats.dataset import Dataset
from napari_mrhcp.formats.tables import write_table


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
