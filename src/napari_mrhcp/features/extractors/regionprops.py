"""The 19 descriptors of shape, intensity and texture that MR-HCP was published with."""

from typing import TYPE_CHECKING

from numpy.typing import NDArray

from napari_mrhcp.features.names import REFERENCE_NAMES

if TYPE_CHECKING:
    from napari_mrhcp.features.patches import ObjectPatches


def names(channels: int) -> tuple[str, ...]:
    return REFERENCE_NAMES


def extract(objects: "ObjectPatches") -> NDArray:
    from napari_mrhcp.features.reference import describe_8_bit

    return describe_8_bit(objects.plane, objects.masks)
