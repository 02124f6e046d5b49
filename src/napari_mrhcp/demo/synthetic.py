"""Synthetic electron micrographs of neutrophils, with every granule's outline and class.

Shapes are *depth* maps: the distance in pixels from a shape's edge, positive inside it.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from napari_mrhcp.core.instance import Outline

SIZE = 1024
PIXEL_SIZE_UM = 0.01
_RESIN = 205
"""The grey of a place where nothing took up stain."""
_ATTEMPTS = 40


class _Look(NamedTuple):
    """A class's averages. Each object strays from them, so that similar classes overlap."""

    per_cell: int
    diameter: float
    grey: float
    elongation: float
    filled: float
    """The share of the radius that holds matter; the rest is clear."""


# Largest first, since the small ones fit into the gaps.
_LOOKS = {
    "Vacuole": _Look(7, 50, 170, 1.25, 0.0),
    "Emptying vesicle": _Look(32, 29, 132, 1.2, 0.6),
    "Empty vesicle": _Look(36, 25, 160, 1.25, 0.05),
    "Secondary granule": _Look(50, 26, 116, 1.15, 1.1),
    "Primary granule": _Look(55, 23, 36, 1.1, 1.2),
    "Specific granule": _Look(55, 17, 54, 1.45, 1.2),
    "Tertiary granule": _Look(50, 17, 112, 1.25, 1.1),
}


def micrograph(seed: int) -> tuple[NDArray[np.uint8], list[Outline], list[str]]:
    """A grey image of one cell among its neighbours, its objects' outlines, and their classes."""
    return with_compartments(seed)[:3]


def with_compartments(
    seed: int,
) -> tuple[NDArray[np.uint8], list[Outline], list[str], list[Outline]]:
    """`micrograph`, and then the outlines of the cell and of its nucleus."""
    rng = np.random.default_rng(seed)
    image, room, masks = _tissue(rng)
    crowding = np.exp(0.9 * _noise(rng, 110))
    weights = np.cumsum(crowding * (room > 6), dtype=np.float64)
    outlines, names = [], []
    for name, look in _LOOKS.items():
        for _ in range(rng.poisson(look.per_cell)):
            spots = np.searchsorted(weights, rng.uniform(0, weights[-1], _ATTEMPTS))
            if outline := _add_object(image, room, spots, look, rng):
                outlines.append(outline)
                names.append(name)
    return _photograph(image, rng), outlines, names, [Outline(0, 0, mask) for mask in masks]


def _noise(rng: Generator, grain: float, size: int = SIZE) -> NDArray[np.float32]:
    """Smooth noise of about unit spread, whose blotches are `grain` pixels wide."""
    cells = round(size / grain) + 2
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def _paint(image: NDArray, depth: NDArray, grey: NDArray | float, softness: float = 1.5) -> None:
    image += np.clip(depth / softness + 0.5, 0, 1) * (grey - image)


def _stain_edge(image: NDArray, depth: NDArray, strength: NDArray | float) -> None:
    """Darken a membrane along the line where `depth` is 0."""
    image *= 1 - np.clip(strength, 0, 0.8) * np.clip(1.3 - np.abs(depth), 0, 1)


def _tissue(rng: Generator) -> tuple[NDArray[np.float32], NDArray[np.float32], list[NDArray]]:
    """The grey tissue, the radius that fits at each pixel, and masks of the cell and nucleus."""
    rows, columns = np.indices((SIZE, SIZE), np.float32)
    frame = np.minimum(np.minimum(rows, columns), SIZE - 1 - np.maximum(rows, columns))
    rows, columns = rows + 16 * _noise(rng, 190), columns + 16 * _noise(rng, 190)

    def disc(angle: float, distance: float, radius: float) -> NDArray[np.float32]:
        row, column = (SIZE / 2 + distance * float(f(angle)) for f in (np.sin, np.cos))
        return radius - np.sqrt((rows - row) ** 2 + (columns - column) ** 2)

    ruffles = 5 * _noise(rng, 45) + 1.2 * _noise(rng, 14)
    cells = disc(0, 0, rng.uniform(405, 440)) + ruffles
    nuclei = np.full_like(cells, -SIZE)
    lobes, turn = int(rng.integers(2, 5)), rng.uniform(0, 2 * np.pi)
    for lobe in range(lobes):
        angle = turn + 2 * np.pi * lobe / lobes + rng.normal(0, 0.15)
        distance, radius = rng.uniform(190, 230), rng.uniform(165, 195) / lobes**0.4
        for bend in (-0.13, 0.13):
            nuclei = np.maximum(nuclei, disc(angle + bend, distance, radius))
    nuclei = np.minimum(nuclei, cells - 18)
    room = np.minimum(np.minimum(cells, frame), -nuclei) - 2
    masks = [cells > 0, nuclei > 0]

    gap = np.maximum(14 + 16 * _noise(rng, 130), 4) + 3 * _noise(rng, 30)
    fine, clumps, patches = _noise(rng, 2.5), _noise(rng, 7), _noise(rng, 28)
    flocks = np.clip(0.55 + 0.28 * clumps + 0.3 * fine + 0.25 * patches, 0, 1.4)
    image = _RESIN + 2 * patches
    _paint(image, cells, _RESIN - rng.uniform(60, 85) * flocks)
    for corner in range(4):
        angle = np.pi / 4 + corner * np.pi / 2 + rng.normal(0, 0.25)
        distance = rng.uniform(690, 780)
        body = np.minimum(disc(angle, distance, rng.uniform(300, 420)) - ruffles, -cells - gap)
        _paint(image, body, rng.uniform(150, 190) - rng.uniform(25, 55) * flocks)
        nuclei = np.maximum(nuclei, np.minimum(disc(angle, distance, 170), body - 25))
        cells = np.maximum(cells, body)
    _stain_edge(image, cells - 0.5, 0.5 + 0.12 * patches)

    # Dense chromatin lines the envelope; the loose kind lies deeper.
    inward = np.minimum(nuclei, 72) + 20 * _noise(rng, 50) + 9 * patches - 9 * clumps - 9 * fine
    loose = np.clip((inward - 46) / 34, 0, 1)
    chromatin = rng.uniform(75, 120) + 22 * _noise(rng, 1.7) + 4 * clumps
    _paint(image, nuclei, chromatin + loose * (_RESIN - 65 * flocks - chromatin))
    _stain_edge(image, nuclei, 0.35)
    _stain_edge(image, nuclei + 4 + patches, 0.3 + 0.15 * clumps)
    _add_debris(image, np.minimum(cells, -nuclei), rng)
    return image, room, masks


def _blob(rng: Generator, radius: float, elongation: float, wobble: float) -> NDArray[np.float32]:
    """The depth map of an uneven ellipse, in a square of odd width with space around it."""
    half = int(radius * elongation**0.5 * 1.3) + 4
    rows, columns = np.mgrid[-half : half + 1, -half : half + 1]
    turned = (columns + 1j * rows) * np.exp(1j * rng.uniform(0, np.pi))
    rounded = turned.real / elongation**0.5 + 1j * turned.imag * elongation**0.5
    angle = np.angle(rounded)
    bumps = sum(
        rng.normal(0, wobble / k) * np.cos(k * angle + rng.uniform(0, 7)) for k in (3, 4, 6)
    )
    return (radius * (1 + bumps) - np.abs(rounded)).astype(np.float32)


def _around(row: int, column: int, depth: NDArray) -> tuple[slice, slice] | None:
    """Where a blob lies when it is centred on a pixel, or None if it would leave the image."""
    half = len(depth) // 2
    if min(row, column) < half or max(row, column) + half >= SIZE:
        return None
    return slice(row - half, row + half + 1), slice(column - half, column + half + 1)


def _add_debris(image: NDArray, cytoplasm: NDArray, rng: Generator) -> None:
    """Scraps of membrane and grazed organelles, which nobody would label."""
    for row, column in rng.choice(np.argwhere(cytoplasm > 8), 750):
        depth = _blob(rng, rng.uniform(2.5, 9), rng.uniform(1, 3.5), 0.3)
        if (where := _around(row, column, depth)) and cytoplasm[where][depth > 0].min() > 0:
            _paint(image[where], depth, image[where] * rng.uniform(0.72, 1.12), 3)
            _stain_edge(image[where], depth, 0.2 + 0.2 * _noise(rng, 7, len(depth)))


def _add_object(
    image: NDArray, room: NDArray, spots: NDArray, look: _Look, rng: Generator
) -> Outline | None:
    """Draw an object at the first of the flat indices `spots` that has room, and take that room."""
    radius = look.diameter / 2 * rng.lognormal(0, 0.13)
    elongation = 1 + rng.exponential(look.elongation - 1)
    filled = look.filled + rng.normal(0, 0.17)
    depth = _blob(rng, radius, min(elongation, 3), 0.06 if filled > 0.85 else 0.13)
    inside, width = depth > 0, len(depth)
    places = (_around(*divmod(int(spot), SIZE), depth) for spot in spots)
    where = next((at for at in places if at and room[at][inside].min() > 0), None)
    if where is None:
        return None
    room[where] = np.minimum(room[where], -depth)

    grey = max(rng.normal(look.grey, 16), 12)
    mottle = _noise(rng, 5, width)
    matter = grey + grey * (0.08 * _noise(rng, 2, width) + rng.uniform(0.02, 0.11) * mottle)
    if filled < 0.95:
        _paint(image[where], depth, rng.normal(_RESIN - 8, 6) + 4 * mottle)
        core = depth - radius * (1 - filled) + 0.16 * radius * _noise(rng, 8, width)
        _paint(image[where], np.minimum(core + mottle, depth), matter, 4)
    else:
        _paint(image[where], depth, matter, 1.5 + rng.exponential(1.2))
    _stain_edge(image[where], depth - 0.6, rng.uniform(0.35, 0.65) + 0.15 * _noise(rng, 12, width))
    return Outline.of_mask(inside, where[0].start, where[1].start)


def _photograph(image: NDArray, rng: Generator) -> NDArray[np.uint8]:
    """Blur, exposure and grain, which differ from one micrograph to the next."""
    exposed = gaussian_filter(image, 0.55) * (rng.uniform(0.92, 1.06) + 0.02 * _noise(rng, 400))
    grain = rng.standard_normal(image.shape, np.float32) * rng.uniform(0.45, 0.7)
    return (exposed + grain * np.sqrt(exposed.clip(0))).clip(0, 255).astype(np.uint8)
