"""How a mask's pixels become numbers: one for each object or class, and 0 for the background."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError

Edges = Literal["hard", "soft", "blended", "probabilities"]
_TOO_SMALL_TO_JUDGE = 64 * 64
_FEW_COLOURS = 32
_JPEG_NOISE = 0.15  # of the range: less than this from both levels is a JPEG's ringing


@dataclass(frozen=True)
class MaskStyle:
    """The way in which one mask was saved."""

    edges: Edges = "hard"
    """Soft edges fade between two levels, and blended ones between several colours."""
    background: int = 0
    levels: tuple[NDArray, float] | None = None
    """For soft edges: the background's colour, and how far from it an object's is."""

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
        kept = np.unique(values[_solid(values)])
        if not lossy and 2 < len(kept) <= _FEW_COLOURS and _far_apart(pixels, values, kept):
            return cls("blended", _background(_sharpened(pixels, values), has_background))
        colours = np.atleast_3d(pixels).astype(np.float32)
        behind = np.median(_border(colours), axis=0)
        distance = np.abs(colours - behind).max(axis=2)
        full = float(distance.max())
        if _is_murky(distance, full):
            raise MrhcpError(
                "it does not look like a mask: it has many values between background and objects. "
                "If it is one, save it as PNG or TIFF."
            )
        # Where objects cover most of the border, the background is still the black.
        bright = _background((colours.max(axis=2) > colours.max() / 2).astype(np.uint8), False)
        if behind.min() > full / 2 and not bright:
            behind = np.zeros_like(behind)
        return cls("soft", levels=(behind, full))

    def values(self, pixels: NDArray) -> NDArray:
        if self.levels:
            behind, full = self.levels
            distance = np.abs(np.atleast_3d(pixels) - behind).max(axis=2)
            return (distance > max(full / 2, 16)).astype(np.uint8)
        values = _likeliest(pixels) if self.edges == "probabilities" else whole_numbers(pixels)
        values = _sharpened(pixels, values) if self.edges == "blended" else values
        if not self.background:
            return values
        objects = np.where(values == self.background, 0, values)
        drawn_in_black = not objects.any() and (self.edges != "probabilities" or pixels.ndim == 2)
        return (values == 0).astype(np.uint8) if drawn_in_black else objects

    def describe(self) -> list[str]:
        edges = {
            "hard": [],
            "soft": ["soft edges cut at half height"],
            "blended": ["soft edges sharpened"],
            "probabilities": ["probabilities above 0.5"],
        }
        return edges[self.edges] + [f"{self.background} as background"] * bool(self.background)


def looks_like_mask(pixels: NDArray, lossy: bool) -> bool:
    """Whether a plane is flat patches on a flat background, or probabilities that are."""
    try:
        style = MaskStyle.of(pixels, lossy)
    except MrhcpError:
        return False
    if style.edges == "probabilities":
        scaled = np.atleast_3d(pixels)
        return bool(np.mean((scaled < 0.1) | (scaled > 0.9)) > 0.7 and scaled.max() > 0.9)
    if style.levels:
        behind, full = style.levels
        distance = np.abs(np.atleast_3d(pixels) - behind).max(axis=2)
        return bool(np.mean(distance < 3) > 0.3 and full > 100)
    values = style.values(pixels)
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
    """0, unless another value is one sheet that surrounds the rest."""
    from scipy.ndimage import label

    found, counts = np.unique(_border(values), return_counts=True)
    value = int(found[counts.argmax()])
    if has_background or value <= 0:
        return max(value, 0)
    if (values == value).all():
        return value if value in (255, 65535, 2**24 - 1) else 0  # an empty white page
    sheets, _ = label(values == value)
    sizes = np.bincount(sheets.ravel())[1:]
    sheet = sheets == sizes.argmax() + 1
    sides = sum(side.any() for side in (sheet[0], sheet[-1], sheet[:, 0], sheet[:, -1]))
    around = sides == 4 and _border(sheet).mean() > 0.5 and sizes.max() > 0.8 * sizes.sum()
    return value if around else 0


def _has_soft_edges(values: NDArray) -> bool:
    """Whether most values are only specks along the edges of flat patches."""
    if values.dtype != np.uint8 and values.max() < 2**15:
        return False
    found, counts = np.unique(values, return_counts=True)
    if len(found) < 4 or found[-1] < 128:
        return False
    stray = ~np.isin(found, values[_solid(values)])
    if stray.sum() <= len(found) / 2:
        return False
    # Tiny objects have no flat middle either, but they do not lie between two other values.
    from scipy.ndimage import maximum_filter, minimum_filter

    between = (minimum_filter(values, 3) < values) & (values < maximum_filter(values, 3))
    return bool(between[np.isin(values, found[stray])].sum() > 0.6 * counts[stray].sum())


def _solid(values: NDArray) -> NDArray[np.bool_]:
    """The pixels whose eight neighbours have their value."""
    same = np.zeros(values.shape, bool)
    across = (values[:, :-2] == values[:, 1:-1]) & (values[:, 2:] == values[:, 1:-1])
    down = (values[:-2, 1:-1] == values[1:-1, 1:-1]) & (values[2:, 1:-1] == values[1:-1, 1:-1])
    same[1:-1, 1:-1] = across[:-2] & across[1:-1] & across[2:] & down
    return same


def _far_apart(pixels: NDArray, values: NDArray, kept: NDArray) -> bool:
    """Whether flat patches have colours of their own, and are not only the ends of a blur."""
    colours = np.array([np.atleast_3d(pixels)[values == value][0] for value in kept], float)
    gaps = np.abs(colours[:, None] - colours).max(axis=2)
    return bool(gaps[np.triu_indices(len(kept), 1)].min() > colours.max() / 16)


def _sharpened(pixels: NDArray, values: NDArray) -> NDArray:
    """Each pixel goes to the nearest flat object or to the background, whichever it is like."""
    from scipy.ndimage import distance_transform_edt

    solid = _solid(values)
    found, counts = np.unique(values[solid], return_counts=True)
    if len(found) < 2:
        return np.full_like(values, found[0] if len(found) else 0)
    background, colours = found[counts.argmax()], np.atleast_3d(pixels).astype(np.int32)
    nearest = tuple(distance_transform_edt(~solid | (values == background), None, False, True))
    to_object = np.abs(colours - colours[nearest]).sum(axis=2)
    to_background = np.abs(colours - colours[values == background][0]).sum(axis=2)
    return np.where(to_object < to_background, values[nearest], background)


def _is_murky(distance: NDArray, full: float) -> bool:
    """Whether values in the middle of the range also lie away from every edge."""
    from scipy.ndimage import maximum_filter, minimum_filter

    if full < 32:  # an empty JPEG
        return False
    middle = (distance > _JPEG_NOISE * full) & (distance < (1 - 2 * _JPEG_NOISE) * full)
    steep = maximum_filter(distance, 5) - minimum_filter(distance, 5) > _JPEG_NOISE * full
    return bool((middle & ~steep).sum() > 0.05 * (distance > _JPEG_NOISE * full).sum())


def _border(pixels: NDArray) -> NDArray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _evenness(values: NDArray) -> float:
    """The share of pixels that equal their neighbour."""
    return float(np.mean(values[:, 1:] == values[:, :-1])) if values.shape[1] > 1 else 1.0
