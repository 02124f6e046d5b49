"""One scale of grey levels for all images of a model, so that their intensities can be compared.

Features are measured on 256 grey levels. 8-bit images have those already. Other data states no
range, as 12-bit data in a 16-bit file shows, so the scale is fitted to the training images.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.windows import windows

_IMAGES_LOOKED_AT = 24
_OBJECTS_LOOKED_AT = 48
_PIXELS_LOOKED_AT = 16_384
_BESIDE_DARK_OBJECTS, _BESIDE_BRIGHT_OBJECTS = 95, 25
"""The percentile of an image's pixels that is background, whatever the objects' intensity."""
_PERCENTILES = 0.05, 0.5, _BESIDE_BRIGHT_OBJECTS, 50, _BESIDE_DARK_OBJECTS, 99.95
_FEWEST_FOR_OFFSETS = 5
_BRIGHT_BACKGROUND = 0.4
"""A background is bright if the median is at least this share of the brightest values."""
_HEADROOM = 2
"""A fixed scale is this much wider than the values seen, so that brighter objects still differ."""
_EXPOSURE_TOLERANCE = 4
"""Past this factor, another exposure cannot be told from a dim or bright specimen."""


class IntensityScale(BaseModel):
    """How raw values become grey levels: `low` is black and `high` is white, in each channel.

    The mode follows from how the images were formed:

    - `absolute`, on a dark background such as that of fluorescence: a raw value means the same in
      every image. Levels go with its square root, which evens out photon noise and keeps dim
      objects apart beside bright ones.
    - `exposure`, on a bright background such as that of electron micrographs: values are first
      divided by their image's background, which removes the exposure and keeps the contrast.
    - `contrast`, likewise, but where zero is not black, as after a detector's brightness was set
      for each image: values count down from the background, in units of the image's own range.
      The rest of the specimen sets a least range, so an image with no dark objects stays pale.
    - `stretch`: only 8-bit images on a dark background were seen, which say nothing of other data.
      That is stretched image by image, and is not comparable.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    mode: Literal["absolute", "exposure", "contrast", "stretch"]
    low: tuple[float, ...] = Field(min_length=1)
    high: tuple[float, ...]
    background_percentile: float = Field(ge=0, le=100)
    backgrounds: tuple[float, float] | None = None
    """In the mode `exposure`, the lowest and highest of the training images that are not 8-bit."""
    least_range: float = Field(default=1, ge=1)
    """In the mode `contrast`, in multiples of the step from an image's median to its background."""
    has_8_bit: bool
    """Some training images are 8-bit."""
    has_other: bool
    """Some are not."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not all(low < high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("black must lie below white")
        return self

    def apply(self, plane: Plane) -> Plane:
        """The image on this scale. Its pixels are converted when they are read."""
        if plane.data.dtype == np.uint8 or self.mode == "stretch":
            return plane
        low, high = (np.resize(limits, plane.depth) for limits in (self.low, self.high))
        if self.mode == "exposure":
            low, high = (low, high) * self._background(plane)
        elif self.mode == "contrast":
            dark, median, white = np.percentile(_pixels(plane), _PERCENTILES, axis=0)[[1, 3, 4]]
            low, high = white + (low, high) * _range(dark, median, white, self.least_range)
        levels = _GreyLevels(plane, low, high, root=self.mode == "absolute")
        return Plane(levels, plane.pixel_size_um, bar_rows=plane.bar_rows)

    def why_incomparable(self, plane: Plane) -> str:
        """Why the image's grey levels do not mean what those of training did, or ""."""
        is_8_bit = plane.data.dtype == np.uint8
        if self.mode != "exposure" and not (self.has_8_bit if is_8_bit else self.has_other):
            return "its bit depth differs from that of the calibration images"
        if self.backgrounds and not is_8_bit:
            (lowest, highest), own = self.backgrounds, self._background(plane).mean()
            if not lowest / _EXPOSURE_TOLERANCE <= own <= highest * _EXPOSURE_TOLERANCE:
                return "its exposure is far from that of the calibration images"
        return ""

    def _background(self, plane: Plane) -> NDArray[np.float64]:
        level = np.percentile(_pixels(plane), self.background_percentile, axis=0)
        return np.where(level > 0, level, 1)


def choose_scale(
    samples: Sequence[tuple[Plane, Sequence[Outline]]], previous: IntensityScale | None
) -> IntensityScale:
    """The scale that suits these images. It is `previous` while that does, to keep the cache."""
    depth = max(plane.depth for plane, _ in samples)
    eight_bit = [sample for sample in samples if sample[0].data.dtype == np.uint8]
    other = [sample for sample in samples if sample[0].data.dtype != np.uint8]
    seen = _Levels.of(other or eight_bit, depth)
    dark_objects = np.median(seen.objects - seen.median) < 0
    background, floor = seen.background(dark_objects), seen.low.clip(max=0)
    margins = seen.median - floor - _BRIGHT_BACKGROUND * (seen.high - floor)
    # Where objects shine, one image with a dark background shows that the others are just dim.
    bright = ((np.median if dark_objects else np.min)(margins, axis=0) >= 0).all()
    low, high, backgrounds, least_range = np.zeros(depth), np.ones(depth), None, 1.0
    positive = (background > -10 * floor).all()  # noise may dip a little below zero
    if bright and dark_objects and other and (not positive or _offsets_differ(seen)):
        mode, ranges = "contrast", _range(seen.dark, seen.median, background, 1)
        least_range = 1 / np.clip(((background - seen.median) / ranges).max(), 0.01, 1)
        low = ((seen.low - background) / ranges).min(axis=0)
        high = np.median((seen.high - background) / ranges, axis=0)
    elif bright and positive:
        mode = "exposure"
        if eight_bit:  # other images are made to look like these
            greys = _Levels.of(eight_bit, depth).background(dark_objects) if other else background
            high = 255 / np.median(greys, axis=0).clip(1)
        else:
            low = (seen.low / background).min(axis=0)
            high = (np.median if dark_objects else np.max)(seen.high / background, axis=0)
        if other:
            backgrounds = background.mean(axis=1).min(), background.mean(axis=1).max()
    elif not other:
        mode = "stretch"
    else:
        mode, low = "absolute", seen.low.min(axis=0)
        high = low + _HEADROOM * (seen.high.max(axis=0) - low)
    percentile = _BESIDE_DARK_OBJECTS if dark_objects else _BESIDE_BRIGHT_OBJECTS
    scale = IntensityScale.model_validate(
        {
            "mode": mode,
            "low": low,
            "high": np.where(high > low, high, low + np.maximum(abs(low), 1)),
            "background_percentile": percentile,
            "backgrounds": backgrounds,
            "least_range": least_range,
            "has_8_bit": bool(eight_bit),
            "has_other": bool(other),
        }
    )
    return previous if previous and _are_alike(previous, scale) else scale


def _offsets_differ(seen: "_Levels") -> bool:
    """Whether the images' black levels differ, and not just how dark their objects are.

    Either changes the contrast of the darkest pixels to the background. Only an offset changes that
    of the median pixel with it: the slope of one logarithm on the other is then 1, and else 0.
    """
    white = seen.beside_dark.mean(axis=1)
    darkest, typical = (1 - levels.mean(axis=1) / white for levels in (seen.dark, seen.median))
    if len(white) < _FEWEST_FOR_OFFSETS or typical.min() <= 0 or np.log(darkest).std() < 0.05:
        return False
    [slope, _], covariance = np.polyfit(np.log(darkest), np.log(typical), 1, cov=True)
    return slope > max(0.5, 3 * np.sqrt(covariance[0, 0]))


def _range(dark: NDArray, median: NDArray, white: NDArray, least_range: float) -> NDArray:
    span = np.maximum(white - dark, least_range * (white - median))
    return np.where(span > 0, span, 1)


def _are_alike(old: IntensityScale, new: IntensityScale) -> bool:
    kinds = {(each.mode, each.has_8_bit, each.has_other, len(each.low)) for each in (old, new)}
    if len(kinds) > 1:
        return False
    if not new.has_other:  # the limits then touch no image that is measured for training
        return True
    if not np.isclose(old.least_range, new.least_range, 0.2):
        return False
    if old.backgrounds and new.backgrounds:
        stops = abs(np.log2(np.divide(old.backgrounds, new.backgrounds))).max()
        if stops > 1 or old.background_percentile != new.background_percentile:
            return False
    # Black matters most: under a square root, a small shift of it is many grey levels.
    span = np.subtract(new.high, new.low)
    black = span / (50 if new.mode == "absolute" else 10)
    return np.allclose([old.low, old.high], [new.low, new.high], 0, [black, span / 5])


class _Levels(NamedTuple):
    """Raw values that sum up some images, each as (images, channels)."""

    low: NDArray
    dark: NDArray
    beside_bright: NDArray
    median: NDArray
    beside_dark: NDArray
    high: NDArray
    objects: NDArray
    """The median of the objects' medians."""

    @classmethod
    def of(cls, samples: Sequence[tuple[Plane, Sequence[Outline]]], depth: int) -> Self:
        some = samples[:: -(-len(samples) // _IMAGES_LOOKED_AT)]
        levels = [_levels(*sample)[:, np.arange(depth) % sample[0].depth] for sample in some]
        return cls(*np.stack(levels, axis=1))

    def background(self, dark_objects: bool) -> NDArray:
        return self.beside_dark if dark_objects else self.beside_bright


def _levels(plane: Plane, outlines: Sequence[Outline]) -> NDArray:
    """One image's `_Levels`. Objects count too: sparse spots escape any percentile of an image."""
    levels = np.percentile(_pixels(plane), _PERCENTILES, axis=0)
    some, medians = outlines[:: -(-len(outlines) // _OBJECTS_LOOKED_AT)], []
    for index, pixels in windows(plane.read, [outline.box for outline in some]):
        inside = np.sort(_finite(pixels[some[index].mask]), axis=0)
        low, median, high = inside[np.multiply(len(inside), [1, 5, 9]) // 10]
        levels[0], levels[-1] = np.minimum(levels[0], low), np.maximum(levels[-1], high)
        medians.append(median)
    return np.vstack([levels, np.median(medians, axis=0)])


def _pixels(plane: Plane) -> NDArray:
    """(pixels, channels). The step is odd, so that it does not fall on a few columns."""
    return _finite(plane.sample[:: len(plane.sample) // _PIXELS_LOOKED_AT | 1])


def _finite(pixels: NDArray) -> NDArray[np.float64]:
    kept = pixels[np.isfinite(pixels).all(axis=1)].astype(np.float64)
    return kept if len(kept) else np.zeros((1, pixels.shape[1]))


class _GreyLevels:
    """A plane's channels in use as 8-bit values, which are computed when sliced."""

    dtype = np.dtype(np.uint8)

    def __init__(self, plane: Plane, low: NDArray, high: NDArray, *, root: bool) -> None:
        self.shape = (*plane.shape, plane.depth)
        self._plane, self._root = plane, root
        self._low, self._gain = low.astype(np.float32), (1 / (high - low)).astype(np.float32)

    def __getitem__(self, key: tuple[slice, slice]) -> NDArray[np.uint8]:
        rows, columns = (range(size)[part] for size, part in zip(self.shape, key, strict=False))
        raw = self._plane.read((rows.start, columns.start, rows.stop, columns.stop))
        shares = np.nan_to_num(((raw - self._low) * self._gain).clip(0, 1), copy=False)
        return (255 * (np.sqrt(shares) if self._root else shares)).round().astype(np.uint8)
