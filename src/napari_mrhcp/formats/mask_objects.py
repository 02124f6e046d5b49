"""The objects in a mask's planes, whether its values number objects, number classes or neither."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.formats import geometry

Meaning = Literal["objects", "classes", "foreground", "reused", "by slice"]
"""What a mask's values stand for. Reused ones number several objects that lie far apart."""
MAX_CLASSES = 32
_SPECK = 0.1  # of a value's largest piece
_SCATTERED = 4  # the box around a value's pieces, over their own boxes


class Piece(NamedTuple):
    """Pixels of one value that hang together, also through the slices."""

    value: int
    parts: list[tuple[int, Outline]]
    """Each with the number of its slice."""

    @property
    def size(self) -> int:
        return sum(outline.area for _, outline in self.parts)

    def sections(self) -> dict[int, Outline]:
        if len(self.parts) == 1:
            return dict(self.parts)
        by_slice = defaultdict(list)
        for z, outline in self.parts:
            by_slice[z].append(outline)
        return {z: whole for z, parts in by_slice.items() if (whole := geometry.joined(parts))}


class MaskObjects:
    """The pieces of a mask: one plane, or the slices of one stack."""

    def __init__(self, planes: Iterable[NDArray]) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components
        from skimage.measure import label

        parts: list[tuple[int, int, Outline]] = []
        links, below = [np.empty((2, 0), np.int64)], None
        for z, values in enumerate(planes):
            numbers = label(np.maximum(values, 0))
            first = len(parts) - 1
            for outline in outlines_of_labels(numbers).values():
                value = values[outline.top, outline.left + outline.mask[0].argmax()]
                parts.append((int(value), z, outline))
            if below:
                same = (values == below[0]) & (numbers > 0)
                width = np.int64(len(parts) + 1)
                pairs = np.unique((below[1][same] + below[2]) * width + numbers[same] + first)
                links.append(np.array(np.divmod(pairs, width)))
            below = values, numbers, first
        edges = np.hstack(links)
        graph = coo_array((np.ones(edges.shape[1], bool), edges), (len(parts) + 1,) * 2)
        pieces: dict[int, Piece] = {}
        for piece, (value, z, outline) in zip(
            connected_components(graph)[1].tolist(), parts, strict=False
        ):
            pieces.setdefault(piece, Piece(value, [])).parts.append((z, outline))
        self.by_value: dict[int, list[Piece]] = {}
        for piece in sorted(pieces.values(), key=lambda piece: piece.value):
            self.by_value.setdefault(piece.value, []).append(piece)

    def __len__(self) -> int:
        return sum(map(len, self.by_value.values()))

    def is_one_object(self) -> bool:
        values = list(self.by_value.values())
        return len(values) <= 1 and not any(_are_scattered(_without_specks(v)) for v in values)

    def meaning(self) -> Meaning:
        """An object may be in a few pieces, but only a class is in many that lie far apart."""
        count = len(self.by_value)
        if count <= 1:
            return "foreground"
        if len(self) == count:
            return "objects"
        large = [_without_specks(pieces) for pieces in self.by_value.values()]
        repeats, scattered = sum(map(len, large)) / count, sum(map(_are_scattered, large))
        parts = [(piece.value, z) for pieces in large for piece in pieces for z, _ in piece.parts]
        in_depth = len({z for _, z in parts}) > 1
        if in_depth and scattered > 0.3 * count and len(parts) < 1.1 * len(set(parts)):
            return "by slice"
        if count <= MAX_CLASSES:
            return "classes" if repeats >= 1.5 and scattered else "objects"
        overflowed = scattered and count >= 254 and max(self.by_value) <= 255
        return "reused" if overflowed or scattered > 0.3 * count else "objects"

    def objects(self, meaning: Meaning) -> Iterator[tuple[object, Piece]]:
        """Each object with its id: its value if that is its own, or else its number."""
        if meaning in ("classes", "foreground"):
            every = (piece for pieces in self.by_value.values() for piece in pieces)
            yield from enumerate(sorted(every, key=_first_pixel), 1)
            return
        for value, pieces in self.by_value.items():
            if len(pieces) == 1 and meaning != "by slice":
                yield value, pieces[0]
                continue
            whole = Piece(value, [part for piece in pieces for part in piece.parts])
            if meaning == "by slice":
                yield from ((value, Piece(value, [each])) for each in whole.sections().items())
            elif meaning == "reused" and _are_scattered(_without_specks(pieces)):
                yield from ((f"{value}.{n}", piece) for n, piece in enumerate(pieces, 1))
            else:
                yield value, whole


def _first_pixel(piece: Piece) -> tuple[int, int, int]:
    z, outline = piece.parts[0]
    return z, outline.top, outline.left + int(outline.mask[0].argmax())


def _without_specks(pieces: list[Piece]) -> list[Piece]:
    if len(pieces) == 1:
        return pieces
    sizes = [piece.size for piece in pieces]
    least = _SPECK * max(sizes)
    return [piece for piece, size in zip(pieces, sizes, strict=True) if size >= least]


def _are_scattered(pieces: list[Piece]) -> bool:
    def span(parts: list[tuple[int, Outline]]) -> int:
        boxes = np.array([outline.box for _, outline in parts])
        return int(np.prod(boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)))

    if len(pieces) == 1:
        return False
    around = span([part for piece in pieces for part in piece.parts])
    return len(pieces) > 4 or around > _SCATTERED * sum(span(piece.parts) for piece in pieces)
