"""Finding the data bar and the scale bar that a microscope burns into its pictures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box

MAX_PIXELS = 100_000_000
"""A larger image is a mosaic, which has no burnt-in bars and is not read."""
_FLAT = 0.05
"""How far a JPEG's flat background strays, as a share of the range of values."""
_TALLEST_DATA_BAR = 0.3
_SHORTEST, _LONGEST = 0.02, 0.9
"""A scale bar's length, as a share of the image's width."""
_FEWEST_PIXELS = 16
_LEAST_ASPECT = 4
_LEAST_STEP = 0.25
_VIVID = 1 / 3
"""How far a coloured bar's channels lie apart, as a share of the range of values."""
_LABEL_GAP = 0.02
"""The widest gap between a bar and its label, or within that, as a share of the image's width."""


@dataclass(frozen=True, eq=False)
class ScaleBar:
    """A scale bar in an image."""

    length: float
    """In pixels: between the middles of its end ticks, if it has any."""
    box: Box
    """Around the bar and its label."""
    label: NDArray[np.bool_]
    """The pixels of the text beside it, in their own tight box."""

    def reads_like(self, other: "ScaleBar") -> bool:
        """Whether the two labels are the same text, but for the noise of compression."""
        if self.label.shape != other.label.shape:
            return False
        differing = self.label ^ other.label
        solid = ndimage.binary_erosion(differing, np.ones((2, 2))) if differing.size else differing
        return not solid.any() and bool(differing.sum() <= 0.03 * self.label.sum())

    def is_like(self, other: "ScaleBar") -> bool:
        """Whether the two stand for the same length. With no label to go by, that is unknown."""
        return (
            abs(self.length - other.length) <= 1 and self.label.size > 0 and self.reads_like(other)
        )


def data_bar_rows(plane: Plane) -> int:
    """The height of a flat strip with writing on it at the foot of the image, or 0."""
    height, width = plane.shape
    if height * width > MAX_PIXELS or height < 4 * _FEWEST_PIXELS:
        return 0
    rows = _scaled(plane.read((height - int(_TALLEST_DATA_BAR * height), 0, height, width)))
    rows = rows.mean(axis=2)[::-1]
    background = np.abs(rows - np.median(rows[:_FEWEST_PIXELS])) < _FLAT
    share = background.mean(axis=1)
    ruled = np.maximum((rows < _FLAT).mean(axis=1), (rows > 1 - _FLAT).mean(axis=1)) > 0.97
    # The specimen starts where the background stops for good, all across the image.
    gone = np.convolve((share < 0.3) & ~ruled, np.ones(_FEWEST_PIXELS), "valid") == _FEWEST_PIXELS
    top = int(gone.argmax())
    if top < _FEWEST_PIXELS / 2 or not (share[top - 3 : top] > 0.9).any() | ruled[top - 1]:
        return 0
    writing = np.abs(rows[:top] - np.median(rows[:top])) > 0.4
    return top if writing[~ruled[:top]].any() and share[:top].mean() > 0.6 else 0


def find_scale_bar(plane: Plane) -> ScaleBar | None:
    """The one scale bar in the data bar, or else in the picture. None if unsure."""
    height, width = plane.shape
    if height * width > MAX_PIXELS:
        return None
    if plane.bar_rows:
        top = height - plane.bar_rows
        strip = _scaled(plane.read((top, 0, height, width)))
        contrast = np.abs(strip - np.median(strip, axis=(0, 1))).max(axis=2)
        ink = contrast > contrast.max() / 2
        ink[ink.mean(axis=1) > _LONGEST] = False  # the lines of a frame
        if found := _bars(ink, top):
            return _only(found)
    pixels = _scaled(plane.read(plane.specimen))
    light, dark = pixels.max(axis=2) > 1 - 2 * _FLAT, pixels.max(axis=2) < 2 * _FLAT
    white, vivid = pixels.min(axis=2) > 1 - 2 * _FLAT, np.ptp(pixels, axis=2) > _VIVID
    inks = (white, light, dark, vivid) if plane.depth > 1 else (light, dark)
    found = [
        (line, bar) for ink in inks for line, bar in _bars(ink, 0) if _stands_out(pixels, line)
    ]
    return _only([(line, bar) for line, bar in found if not _runs_on(pixels, line)])


def _stands_out(pixels: NDArray, line: Box) -> bool:
    """Whether both its long edges are sharp, which those of a streak of background are not."""
    top, left, bottom, right = line
    beside = np.clip([top - 2, bottom + 1], 0, len(pixels) - 1)
    steps = np.abs(pixels[beside, left:right] - pixels[(top + bottom) // 2, left:right]).max(axis=2)
    return bottom - top > 1 and bool(np.median(steps, axis=1).min() > _LEAST_STEP)


def _runs_on(pixels: NDArray, line: Box) -> bool:
    """Whether it goes on past an end, as where the specimen shows through a bar and dims a part."""
    top, left, bottom, right = line
    beside = np.clip([top - 2, bottom + 1], 0, len(pixels) - 1)
    steps = pixels[(top + bottom) // 2] - pixels[beside]
    own = np.median(steps[:, left:right], axis=1, keepdims=True)
    alike = ((steps * own).sum(axis=2) > (own**2).sum(axis=2) / 3).all(axis=0)
    return any(past.sum() > 4 for past in (alike[:left][-8:], alike[right:][:8]))


def _scaled(pixels: NDArray) -> NDArray[np.float32]:
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    values -= values.min()
    values /= values.max() or 1
    return values


def _only(found: list[tuple[Box, ScaleBar]]) -> ScaleBar | None:
    """The innermost, where the others are the same bar again or the margins of its panel."""
    if not found:
        return None
    (top, left, bottom, right), bar = min(found, key=lambda each: each[0][3] - each[0][1])
    reach = (right - left) / 2
    around = all(
        c0 <= left and right <= c1 and r0 < bottom + reach and r1 > top - reach
        for (r0, c0, r1, c1), _ in found
    )
    return bar if around else None


def _bars(ink: NDArray[np.bool_], offset: int) -> list[tuple[Box, ScaleBar]]:
    """Each solid horizontal line with clear space above and below, and the box of the line."""
    width = ink.shape[1]
    run = max(int(_SHORTEST * width), _FEWEST_PIXELS) | 1
    solid = ndimage.minimum_filter1d(ink, run, axis=1, mode="constant")
    solid = ndimage.maximum_filter1d(solid, run, axis=1)
    lines = []
    for rows, columns in ndimage.find_objects(ndimage.label(solid)[0]):
        own = solid[rows, columns]
        filled = np.flatnonzero(own.mean(axis=0) > 0.5) + columns.start
        if own.mean() < 0.85 or not _LEAST_ASPECT * len(own) <= len(filled) < _LONGEST * width:
            continue
        left, right = int(filled[0]), int(filled[-1]) + 1
        beside = [row for row in (rows.start - 1, rows.stop) if 0 <= row < len(ink)]
        if ink[beside, left:right].mean(axis=1).max(initial=0) < 0.5:
            lines.append((rows.start, left, rows.stop, right))
    if len(lines) == 2 and lines[0][::2] == lines[1][::2]:
        # Some makers set the label in the middle of the bar, which has a tick at each outer end.
        first, second = (_ticks(ink, line) for line in lines)
        if first[0] and second[1] and not (first[1] or second[0]):
            lines = [(*lines[0][:2], *lines[1][2:])]
    return [(line, _measured(ink, line, offset)) for line in lines]


def _ticks(ink: NDArray[np.bool_], line: Box) -> tuple[int, int]:
    """The widths of the upright strokes at a line's two ends, or 0 where there is none."""
    top, left, bottom, right = line
    above, below = ink[max(top - 3, 0) : top, left:right], ink[bottom : bottom + 3, left:right]
    upright = (above.sum(axis=0) == 3) | (below.sum(axis=0) == 3)
    return int(upright.argmin()), int(upright[::-1].argmin())


def _measured(ink: NDArray[np.bool_], line: Box, offset: int) -> ScaleBar:
    top, left, bottom, right = line
    ticks = _ticks(ink, line)
    length = right - left - (sum(ticks) / 2 if all(ticks) else 0)
    gap = max(int(_LABEL_GAP * ink.shape[1]), _FEWEST_PIXELS)
    r0, c0 = max(top - 4 * gap, 0), max(left - 10 * gap, 0)
    near = ink[r0 : bottom + 4 * gap, c0 : right + 10 * gap]
    own = slice(top - r0, bottom - r0), slice(left - c0, right - c0)
    strokes, clusters = (ndimage.label(m)[0] for m in (near, ndimage.maximum_filter(near, gap)))
    together = near & (clusters == clusters[own].max())
    text = together & ~np.isin(strokes, strokes[own][:, [0, -1]])
    [(rows, columns)] = ndimage.find_objects(together.astype(np.int8))
    box = offset + r0 + rows.start, c0 + columns.start, offset + r0 + rows.stop, c0 + columns.stop
    tight = ndimage.find_objects(text.astype(np.int8))
    return ScaleBar(length, box, text[tight[0]] if tight else np.zeros((0, 0), bool))
