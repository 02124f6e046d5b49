"""OME-Zarr, versions 0.1 to 0.5, at its finest level."""

import math
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import zarr

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.stack import Stack, check_decoded
from napari_mrhcp.formats.units import micrometres, square


def read(path: Path) -> list[Stack]:
    group = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and "plate" not in attributes:
        numbers = takewhile(lambda number: (path / str(number)).is_dir(), count())
        return [stack for number in numbers for stack in read(path / str(number))]
    if "plate" in attributes or "well" in attributes:
        inside = (
            attributes["plate"]["wells"] if "plate" in attributes else attributes["well"]["images"]
        )
        folders = [
            group[entry["path"]].path for entry in inside
        ]  # zarr refuses paths that lead out
        return [
            replace(stack, name=f"{folder}/{stack.name}".rstrip("/"))
            for folder in folders
            for stack in read(path / folder)
        ]
    if "multiscales" not in attributes:
        raise MrhcpError("it holds no OME-Zarr image.")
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
    sizes = {
        letter: micrometres(math.prod(scale[i] for scale in scales), axes[i].get("unit"))
        for i, letter in enumerate(letters)
        if scales
    }
    names = [
        str(each.get("label") or "") for each in attributes.get("omero", {}).get("channels", [])
    ]
    size = square(sizes.get("X"), sizes.get("Y"))
    return [Stack(array, letters, size, slice_um=sizes.get("Z"), channel_names=names)]
