"""What is measured of each object, and at what scale."""

import hashlib
import statistics
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.names import REFERENCE_NAMES, rich_names, scene_names

Sample = tuple[Plane, Sequence[Outline]]
Recipe = Literal["default", "reference"]
NETWORK: Literal["resnet18.a1_in1k"] = "resnet18.a1_in1k"
EMBEDDING_WIDTH = 4 * (64 + 128 + 256)

_VERSION = 3
"""Raise it whenever a measured value changes, so that caches are not reused."""
_POINTS_LOOKED_AT = 12
_IMAGES_LOOKED_AT = 48
_SIZE_TOLERANCE = 1.4


class FeatureSpec(BaseModel):
    model_config = ConfigDict(frozen=True)
    recipe: Recipe = "default"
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

    @property
    def key(self) -> str:
        """Names the cache of features."""
        return hashlib.sha256(f"{_VERSION}{self.model_dump_json()}".encode()).hexdigest()[:12]

    @property
    def names(self) -> tuple[str, ...]:
        """The first columns of the features. The network's follow them."""
        rich = rich_names(self.channels) if self.recipe == "default" else ()
        return (*REFERENCE_NAMES, *scene_names(self.channels), *rich)

    @property
    def width(self) -> int:
        return len(self.names) + (EMBEDDING_WIDTH if self.network else 0)

    def zoom(self, pixel_size_um: float | None) -> float:
        """What turns an image's lengths into the common pixels."""
        return pixel_size_um / self.pixel_size_um if pixel_size_um and self.pixel_size_um else 1.0


def choose_spec(
    recipe: str,
    samples: Sequence[Sample],
    *,
    embeddings: bool = True,
    previous: FeatureSpec | None = None,
) -> FeatureSpec:
    """The spec that suits these images. It is `previous` while that does, to keep the cache."""
    if recipe not in ("default", "reference"):
        raise MrhcpError(f"Unknown recipe {recipe!r}. Choose 'default' or 'reference'.")
    samples = [(plane, outlines) for plane, outlines in samples if len(outlines)]
    if not samples:
        raise MrhcpError("There are no objects to learn from. Import or detect some first.")
    sizes = [plane.pixel_size_um for plane, _ in samples]
    known = [size for size in sizes if size]
    scale = statistics.median_low(known) if known else None
    if previous and previous.pixel_size_um and None not in sizes:
        scale = previous.pixel_size_um  # any scale serves where every image has its own
    network = NETWORK if embeddings and recipe == "default" else None
    spec = FeatureSpec.model_validate(
        {
            "recipe": recipe,
            "network": network,
            "eight_bit": network is not None,
            "channels": max(plane.depth for plane, _ in samples),
            "pixel_size_um": scale,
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
