"""What is measured of each object, and at what scale."""

import hashlib
import statistics
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.extractors import EXTRACTORS, extractor
from napari_mrhcp.features.intensity import IntensityScale, choose_scale

Sample = tuple[Plane, Sequence[Outline]]
Recipe = Literal["default", "reference"]
NETWORK: Literal["resnet18.a1_in1k"] = "resnet18.a1_in1k"
EMBEDDING_WIDTH = 4 * (64 + 128 + 256)

_VERSION = 3
"""Raise it whenever a measured value changes, so that caches are not reused."""
_POINTS_LOOKED_AT = 12
_IMAGES_LOOKED_AT = 48
_SIZE_TOLERANCE = 1.4
_OUTDATED = "the model is from an earlier version, which cannot compare its intensities"


class _Features(NamedTuple):
    extractors: Iterable[str]
    network: str | None


_RECIPES = {
    "default": _Features(EXTRACTORS, NETWORK),
    "reference": _Features(("regionprops", "scene"), None),
}
_FORMAT_1_EXTRACTORS = {
    "default": ("regionprops", "scene", "profiles"),
    "reference": ("regionprops", "scene"),
}


class FeatureSpec(BaseModel):
    """Which features a model takes, and the scales of length and intensity that they are on."""

    model_config = ConfigDict(frozen=True)
    recipe: Recipe = "default"
    """What the spec was chosen for. Measuring goes by `extractors` and `network` alone."""
    extractors: tuple[str, ...] = ()
    """Keys of `EXTRACTORS`."""
    network: Literal["resnet18.a1_in1k"] | None = None
    eight_bit: bool = False
    """The network computes in 8 bits. A model keeps the precision that it was trained with."""
    diameter: float = Field(32, ge=1, le=4096)
    """Of a usual object, in pixels of `pixel_size_um`."""
    crop: float = Field(64, ge=1, le=4096)
    """The side of the square around each object that is looked at, in the same pixels."""
    setting: float = Field(160, ge=1, le=4096)
    """The side of a wider square, for what the object lies in."""
    channels: int = Field(3, ge=1, le=256)
    pixel_size_um: float | None = Field(None, gt=0)
    """Images are compared at this scale. One that has no pixel size is taken to have this one."""
    intensity: IntensityScale | None = None
    """None in models of format 1, which stretch each image that is not 8-bit by itself."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Those specs name only their recipe."""
        if isinstance(stored, dict) and "extractors" not in stored:
            return stored | {
                "extractors": _FORMAT_1_EXTRACTORS.get(stored.get("recipe", "default"))
            }
        return stored

    @field_validator("extractors")
    @classmethod
    def _registered(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := set(names) - set(EXTRACTORS):
            raise ValueError(f"this version has no feature extractor {min(unknown)!r}")
        return names

    @property
    def key(self) -> str:
        """Names the cache of features."""
        return hashlib.sha256(f"{_VERSION}{self.model_dump_json()}".encode()).hexdigest()[:12]

    @property
    def names(self) -> tuple[str, ...]:
        """The first columns of the features. The network's follow them."""
        return _names(self.extractors, self.channels)

    @property
    def width(self) -> int:
        return len(self.names) + (EMBEDDING_WIDTH if self.network else 0)

    def zoom(self, pixel_size_um: float | None) -> float:
        """What turns an image's lengths into the common pixels."""
        return pixel_size_um / self.pixel_size_um if pixel_size_um and self.pixel_size_um else 1.0

    def rescale(self, plane: Plane) -> Plane:
        """The image with the grey levels that features are measured on, as its `read8`."""
        return self.intensity.apply(plane) if self.intensity else plane

    def why_incomparable(self, plane: Plane) -> str:
        """Why the image's intensities cannot be compared with those of training, or ""."""
        if self.intensity:
            return self.intensity.why_incomparable(plane)
        return _OUTDATED if self.is_outdated([plane]) else ""

    def is_outdated(self, planes: Iterable[Plane]) -> bool:
        """Whether a model needs retraining, since it stretches some of these images one by one.

        `planes` is read only for a spec of format 1, and only up to the first such image.
        """
        return self.intensity is None and any(plane.data.dtype != np.uint8 for plane in planes)


@cache
def _names(extractors: tuple[str, ...], channels: int) -> tuple[str, ...]:
    return tuple(name for each in extractors for name in extractor(each).names(channels))


def choose_spec(
    recipe: str,
    samples: Sequence[Sample],
    *,
    embeddings: bool = True,
    previous: FeatureSpec | None = None,
) -> FeatureSpec:
    """The spec that suits these images. It is `previous` while that does, to keep the cache."""
    if recipe not in _RECIPES:
        raise MrhcpError(f"Unknown recipe {recipe!r}. Choose 'default' or 'reference'.")
    samples = [(plane, outlines) for plane, outlines in samples if len(outlines)]
    if not samples:
        raise MrhcpError("There are no objects to learn from. Import or detect some first.")
    sizes = [plane.pixel_size_um for plane, _ in samples]
    known = [size for size in sizes if size]
    scale = statistics.median_low(known) if known else None
    if previous and previous.pixel_size_um and None not in sizes:
        scale = previous.pixel_size_um  # any scale serves where every image has its own
    network = _RECIPES[recipe].network if embeddings else None
    spec = FeatureSpec.model_validate(
        {
            "recipe": recipe,
            "extractors": tuple(_RECIPES[recipe].extractors),
            "network": network,
            "eight_bit": network is not None,
            "channels": max(plane.depth for plane, _ in samples),
            "pixel_size_um": scale,
            "intensity": choose_scale(samples, previous.intensity if previous else None),
        }
    )
    for name, length in zip(("diameter", "crop", "setting"), _lengths(spec, samples), strict=True):
        kept = getattr(previous, name, None)
        if not (kept and 1 / _SIZE_TOLERANCE < length / kept < _SIZE_TOLERANCE):
            kept = float(np.clip(round(2 ** (round(4 * np.log2(length)) / 4)), 2, 4096))
        spec = spec.model_copy(update={name: kept})
    return spec


def _lengths(spec: FeatureSpec, samples: Sequence[Sample]) -> tuple[float, ...]:
    """The usual diameter, a crop that holds most objects with some surround, and a setting."""
    from napari_mrhcp.features.guess import diameter_at

    diameters, sides, pointed = [], [], []
    for plane, outlines in samples:
        zoom = spec.zoom(plane.pixel_size_um)
        sides.append(zoom * max(plane.shape))
        diameters += [zoom * max(o.mask.shape) for o in outlines if o.kind != "point"]
        if points := [outline for outline in outlines if outline.kind == "point"]:
            pointed.append((zoom, plane, points[:_POINTS_LOOKED_AT]))
    if diameters:
        usual, large = np.percentile(diameters, [50, 90])
    else:  # each image's estimate is rough, so their spread is not the objects'
        some = pointed[:: -(-len(pointed) // _IMAGES_LOOKED_AT)]
        usual = np.median([zoom * diameter_at(plane, points) for zoom, plane, points in some])
        large = 1.4 * usual
    crop, whole = max(2 * large, usual + 48), statistics.median(sides)
    return usual, min(crop, whole), min(2.5 * crop, whole)
