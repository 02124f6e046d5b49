"""OME-Zarr, versions 0.1 to 0.5, at its finest level."""

import math
from pathlib import Path

import zarr

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.stack import Stack, check_decoded, micrometres, square


def read(path: Path) -> Stack:
    group = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and "plate" not in attributes:
        return read(path / "0")
    if "multiscales" not in attributes:
        raise MrhcpError("it holds no OME-Zarr image. Of a plate, name one field's folder.")
    pyramid = attributes["multiscales"][0]
    finest = pyramid["datasets"][0]
    array = group[finest["path"]]
    check_decoded(array.chunks, array.dtype.itemsize)
    axes = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    letters = "".join("C" if a.get("type") == "channel" else a["name"][0].upper() for a in axes)
    scales = [
        step["scale"]
        for level in (finest, pyramid)
        for step in level.get("coordinateTransformations") or []
        if "scale" in step
    ]
    x, y = (
        micrometres(math.prod(scale[i] for scale in scales), axes[i].get("unit"))
        for i in (letters.index("X"), letters.index("Y"))
    )
    return Stack(array, letters, square(x, y) if scales else None)
