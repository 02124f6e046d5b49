"""How a mask's pixels become numbers: one for each object or class, and 0 for the background."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError

Edges = Literal["hard", "soft", "probabilities"]
_TOO_SMALL_TO_JUDGE = 64 * 64
_FEW_COLOURS = 32
_NOISE = 0.1  # of a mask's range: a JPEG's ringing stays within this
_LEAST_CONTRAST = 32
_EDGE_WIDTH = 4
_SAMPLED = 50_000


@dataclass(frozen=True)
class MaskStyle:
    """The way in which one mask was saved."""

    edges: Edges = "hard"
    background: int = 0
    levels: NDArray | None = None
    """For soft edges: the colours that they fade between, the background's first."""

    @classmethod
    def of(cls, pixels: NDArray, lossy: bool = False, has_background: bool = False) -> "MaskStyle":
        """The style of a mask's plane. With `has_background`, one of its values must be that."""
        if _are_probabilities(pixels):
            values = _likeliest(pixels)
            return cls("probabilities", _background(values, has_background=pixels.ndim == 3))
        values = whole_numbers(pixels)
        if values.size > _TOO_SMALL_TO_JUDGE and _evenness(values) < 0.4 and not lossy:
            raise MrhcpError("it does not look like a label image: its values vary everywhere.")
        if not (lossy or _has_soft_edges(values)):
            return cls("hard", _background(values, has_background))
        colours = np.atleast_3d(pixels).astype(np.float32)
        levels = _levels(colours)
        if levels is None or (lossy and _has_lost_a_level(colours, levels)):
            raise MrhcpError(
                "it has many values between background and objects, which cannot be told apart. "
                "If it is a mask, save it again from its source as PNG or TIFF."
            )
        return cls("soft", levels=levels)

    def values(self, pixels: NDArray) -> NDArray:
        if self.levels is not None:
            return _sharpened(np.atleast_3d(pixels).astype(np.float32), self.levels)
        values = _likeliest(pixels) if self.edges == "probabilities" else whole_numbers(pixels)
        if not self.background:
            return values
        objects = np.where(values == self.background, 0, values)
        drawn_in_black = not objects.any() and (self.edges != "probabilities" or pixels.ndim == 2)
        return (values == 0).astype(np.uint8) if drawn_in_black else objects

    def describe(self) -> list[str]:
        edges = {
            "soft": "soft edges cut at half height",
            "probabilities": "probabilities above 0.5",
        }
        words = edges.get(self.edges), self.background and f"{self.background} as background"
        return [each for each in words if isinstance(each, str)]


def looks_like_mask(pixels: NDArray, lossy: bool, named_so: bool) -> bool:
    """Whether a plane is flat patches on a flat background, or probabilities.

    An image whose background was set to 0 is much like a soft mask, so without a telling name the
    objects must be exactly flat inside.
    """
    try:
        style = MaskStyle.of(pixels, lossy)
    except MrhcpError:
        return False
    channels = np.atleast_3d(pixels)
    if style.edges == "probabilities":
        total = channels.sum(axis=2)
        if named_so or (pixels.ndim == 3 and np.ptp(total) < 0.04 * total.max()):
            return True
        sure = (channels < 0.05) | (channels > 0.95)
        return bool(
            sure.mean() > 0.6 and (channels > 0.95).sum() > 0.4 * (channels > 0.5).sum() > 0
        )
    values = style.values(pixels)
    if style.levels is not None:
        off = _distances(channels, style.levels).min(axis=0) / np.ptp(style.levels, axis=0).max()
        flat = (off < 0.1) if named_so else (off < 0.02) & _solid(whole_numbers(pixels))
        strength = np.abs(channels - style.levels[0]).max(axis=2)[values > 0]
        if not strength.size:
            return named_so
        topmost = np.percentile(strength, 95) <= 1.03 * np.abs(style.levels - style.levels[0]).max()
        clean = (off[values == 0] < 0.02).mean() > 0.3
        return bool(clean and flat[values > 0].mean() > 0.05 and (named_so or topmost))
    inside = values[:, 1:] > 0
    flat = values[:, 1:] == values[:, :-1]
    return _evenness(values) > 0.7 and (not inside.any() or flat[inside].mean() >= 0.5)


def whole_numbers(pixels: NDArray) -> NDArray:
    """A label image's values, where each colour counts as a number."""
    if pixels.ndim == 3:
        if pixels.shape[2] != 3 or pixels.dtype != np.uint8:
            raise MrhcpError("a label image must have one channel, or 8-bit colours.")
        grey = (pixels == pixels[..., :1]).all()
        return pixels[..., 0] if grey else pixels @ np.array([2**16, 2**8, 1], np.int32)
    if pixels.dtype.kind == "f":
        if not (np.isfinite(pixels).all() and (pixels == pixels.round()).all()):
            raise MrhcpError("a label image must hold whole numbers, or probabilities from 0 to 1.")
        return pixels.astype(np.int64)
    return pixels


def _are_probabilities(pixels: NDArray) -> bool:
    """Fractions, or channels that add up to 1 or to their type's largest value."""
    if pixels.dtype.kind == "f":
        fractions = pixels.ndim == 3 or (pixels != pixels.round()).any()
        return bool(fractions and pixels.min() >= -0.01 and pixels.max() <= 1.01)
    if pixels.ndim == 2:
        return False
    return bool((np.abs(pixels.sum(axis=2) / np.iinfo(pixels.dtype).max - 1) < 0.02).all())


def _likeliest(pixels: NDArray) -> NDArray[np.uint8]:
    """The channel, from 1, whose probability is above 0.5, or else 0."""
    half = 0.5 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max / 2
    channels = np.atleast_3d(pixels)
    return ((channels.argmax(axis=2) + 1) * (channels.max(axis=2) > half)).astype(np.uint8)


def _background(values: NDArray, has_background: bool) -> int:
    """0, unless another value is one connected area that surrounds the rest."""
    from scipy.ndimage import label

    found, counts = np.unique(_border(values), return_counts=True)
    value = int(found[counts.argmax()])
    if has_background or value <= 0:
        return max(value, 0)
    if (values == value).all():
        return value if value in (255, 65535, 2**24 - 1) else 0  # an empty white page
    parts, _ = label(values == value)
    sizes = np.bincount(parts.ravel())[1:]
    largest = parts == sizes.argmax() + 1
    sides = sum(side.any() for side in (largest[0], largest[-1], largest[:, 0], largest[:, -1]))
    around = sides == 4 and _border(largest).mean() > 0.5 and sizes.max() > 0.8 * sizes.sum()
    return value if around else 0


def _has_soft_edges(values: NDArray) -> bool:
    """Whether most values are only specks, scattered along the edges of flat patches."""
    from scipy.ndimage import maximum_filter, minimum_filter
    from skimage.measure import label

    found, flat = np.unique(values), np.unique(values[_solid(values)])
    if len(found) < 4 or 2 * len(flat) >= len(found):
        return False
    # Tiny objects have no flat middle either, but each is in one place, and not on a slope.
    stray = ~np.isin(values, flat)
    between = (minimum_filter(values, 3) < values) & (values < maximum_filter(values, 3))
    specks = label(np.where(stray, values, 0), connectivity=1).max()
    return bool(between[stray].mean() > 0.6 and specks > 1.5 * (len(found) - len(flat)))


def _solid(values: NDArray) -> NDArray[np.bool_]:
    """The pixels whose eight neighbours have their value."""
    same = np.zeros(values.shape, bool)
    across = (values[:, :-2] == values[:, 1:-1]) & (values[:, 2:] == values[:, 1:-1])
    down = (values[:-2, 1:-1] == values[1:-1, 1:-1]) & (values[2:, 1:-1] == values[1:-1, 1:-1])
    same[1:-1, 1:-1] = across[:-2] & across[1:-1] & across[2:] & down
    return same


def _levels(colours: NDArray) -> NDArray | None:
    """The colours of a soft mask's plateaus, the background's first. None if it has too many."""
    from scipy.ndimage import maximum_filter, minimum_filter

    span = max(float(np.ptp(colours, axis=(0, 1)).max()), _LEAST_CONTRAST)
    steps = maximum_filter(colours, (3, 3, 1)) - minimum_filter(colours, (3, 3, 1))
    left = colours[steps.max(axis=2) < _NOISE * span]
    left, least, spread = left[:: len(left) // _SAMPLED + 1], 0.0, 0
    levels: list[NDArray] = []
    while len(left) and len(levels) <= _FEW_COLOURS:
        _, which, counts = np.unique(
            left // (span / 32), return_inverse=True, return_counts=True, axis=0
        )
        level = np.median(left[which.ravel() == counts.argmax()], axis=0)
        offsets = np.abs(left - level).max(axis=1)
        near = offsets < 2 * _NOISE * span
        if near.sum() >= least:
            levels.append(level)
        least = least or 0.02 * (~near).sum()
        spread += int((offsets[near] > _NOISE * span / 2).sum())
        left = left[~near]
    if (
        not levels
        or len(levels) > _FEW_COLOURS
        or spread > 0.1 * min(colours[..., 0].size, _SAMPLED)
    ):
        return None
    if len(levels) == 1:  # its objects are too small to have plateaus, or it has none
        away = np.abs(colours - levels[0]).max(axis=2)
        farthest = colours.reshape(-1, colours.shape[2])[away.argmax()]
        levels.append(farthest if away.max() >= _LEAST_CONTRAST else levels[0] + span)
    levels.sort(key=sum)
    behind = _background(_distances(colours, np.array(levels)).argmin(axis=0), False)
    return np.array([levels.pop(behind), *levels])


def _has_lost_a_level(colours: NDArray, levels: NDArray) -> bool:
    """Whether patches away from all edges have a colour that is none of the levels."""
    from scipy.ndimage import binary_erosion

    values = _sharpened(colours, levels)
    off = _distances(colours, levels).min(axis=0) > 2 * _NOISE * np.ptp(levels, axis=0).max()
    return bool((binary_erosion(_solid(values)) & off).sum() > 0.02 * np.count_nonzero(values))


def _distances(colours: NDArray, levels: NDArray) -> NDArray:
    """(levels, rows, columns)."""
    return np.stack([np.abs(colours - level).max(axis=2) for level in levels])


def _sharpened(colours: NDArray, levels: NDArray) -> NDArray:
    """Each pixel goes to the nearest object or to the background, whichever it is more like."""
    from scipy.ndimage import distance_transform_edt

    distances = _distances(colours, levels)
    nearest = distances.argmin(axis=0)
    if len(levels) == 2:
        return nearest.astype(np.uint8)
    # An edge of white on black passes through grey, which may be a level of its own.
    seeds = _solid(nearest) & (nearest > 0)
    if not seeds.any():
        return np.zeros(nearest.shape, np.uint8)
    gaps, places = distance_transform_edt(~seeds, return_indices=True)
    owner = np.where(gaps <= _EDGE_WIDTH, nearest[tuple(places)], nearest)
    inside = np.take_along_axis(distances, owner[None], 0)[0] < distances[0]
    # Rounded, so that a class has one number in all files despite a JPEG's noise.
    rounded = (levels / 17).round().astype(int) * 17
    grey = (rounded == rounded[:, :1]).all()
    numbers = rounded[:, 0] if grey else rounded @ (2**16, 2**8, 1)
    return numbers.clip(1)[owner] * inside


def _border(pixels: NDArray) -> NDArray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _evenness(values: NDArray) -> float:
    """The share of pixels that equal their neighbour."""
    return float(np.mean(values[:, 1:] == values[:, :-1])) if values.shape[1] > 1 else 1.0
