"""Cellpose's `_seg.npy` files and its text files of outlines.

A `_seg.npy` file is a pickle, and is read without running any code that it holds.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.layout import ReadOptions
from napari_mrhcp.formats import geometry
from napari_mrhcp.formats.annotations import ImportContext, Shape
from napari_mrhcp.formats.images import ImageFile
from napari_mrhcp.formats.mask_reader import MaskReader
from napari_mrhcp.formats.reading import check_size, each_file, read_lines
from napari_mrhcp.formats.stack import UNNAMED, Stack


def read(paths: list[Path], context: ImportContext) -> None:
    def read_outlines(path: Path) -> None:
        lines = read_lines(path)
        target = context.plane_named_after(path, len(lines), alone=len(paths) == 1, frame="stored")
        if target is None:
            return
        for number, line in lines:
            corners = np.array(re.findall(r'[^\s,;"]+', line), float).reshape(-1, 2)
            target.add(_outline(corners, target.shape), None, number)

    arrays = [path for path in paths if path.suffix.lower() == ".npy"]
    if arrays:
        MaskReader(arrays, context, _open_masks, frame="stored", values="objects").read("Cellpose")
    texts = [path for path in paths if path.suffix.lower() != ".npy"]
    each_file(texts, "Cellpose outlines", context.progress, read_outlines)


class _Inert:
    """Stands in for every class and function that a pickle names, and only keeps its arguments."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing and calls nothing, not even numpy."""

    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {})  # a class of its own, since a pickle can alter it


def _open_masks(path: Path) -> ImageFile:
    check_size(path.stat().st_size)
    with path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)
        [saved] = _InertUnpickler(file).load().state[-1]
    _, shape, kind, by_columns, content = saved["masks"].state
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    if dtype.kind not in "iuf" or not isinstance(content, bytes):
        raise MrhcpError("its masks are not an array of numbers.")
    masks = np.frombuffer(content, dtype).reshape(shape, order="F" if by_columns else "C")
    return ImageFile(path, ReadOptions(), [[Stack(masks, UNNAMED * (masks.ndim - 2) + "YX")]])


def _outline(corners: np.ndarray, shape: Shape) -> Outline | None:
    """The corners are the object's outermost pixels, so the polygon's edge belongs to it."""
    from skimage.draw import line

    inside = geometry.polygon(corners + 0.5, shape)  # which also checks their size
    xy = corners.round().astype(int).clip(0, (shape[1] - 1, shape[0] - 1))
    left, top = xy.min(axis=0).tolist()
    steps = (xy - (left, top))[:, ::-1]
    edge = np.zeros(steps.max(axis=0) + 1, bool)
    for start, end in zip(steps.tolist(), np.roll(steps, -1, axis=0).tolist(), strict=True):
        edge[line(*start, *end)] = True
    return geometry.joined([inside, Outline(top, left, edge)])
