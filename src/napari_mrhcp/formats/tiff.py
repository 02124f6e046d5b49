"""TIFF, with the places where microscopes and their programs keep the pixel size."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats.stack import (
    EAGER_BYTES,
    Stack,
    check_decoded,
    from_resolution,
    grey_if_possible,
    micrometres,
    square,
)

_TILE = 512
_MOST_UNNAMED_CHANNELS = 8
_GATAN_X, _GATAN_Y = (65009, 65003), (65010, 65004)  # the tags of a scale and of its unit
_ZEISS_REFERENCE_WIDTH = 1024


def read(path: Path, blank: bool = False) -> Stack:
    """With `blank`, only the header is read, and the pixels are all 0."""
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages or _is_cut_short(tiff):
            raise MrhcpError("the file is cut short.")
        # Olympus puts a JPEG preview first, and the measurement after it.
        series = next((s for s in tiff.series if "OlympusSIS" in s.keyframe.tags), tiff.series[0])
        page = series.keyframe
        own = (tiff.shaped_metadata or [{}])[0]
        return Stack(
            np.broadcast_to(np.uint8(0), series.shape) if blank else _array(path, tiff, series),
            _axes(series),
            own.get("pixel_size_um") or _pixel_size(tiff, page),
            own.get("bar_rows") or _bar_rows(tiff, page),
            _has_alpha(tiff, page),
            _palette(page),
        )


def write(path: Path, plane: Plane) -> None:
    data, (height, width), size = plane.data, plane.shape, plane.pixel_size_um
    depth = data.shape[2] if len(data.shape) == 3 else 1
    shape = (height, width, depth) if depth > 1 else (height, width)
    tiles = (
        np.asarray(data[top : top + _TILE, left : left + _TILE])
        for top in range(0, height, _TILE)
        for left in range(0, width, _TILE)
    )
    tiled = max(height, width) > _TILE  # a tile is padded to its full size
    tifffile.imwrite(
        path,
        tiles if tiled else next(tiles).reshape(shape),
        shape=shape,
        dtype=data.dtype,
        tile=(_TILE, _TILE) if tiled else None,
        bigtiff=height * width * depth * data.dtype.itemsize > 2**31,
        compression="zlib",
        compressionargs={"level": 1},
        photometric="rgb" if depth == 3 else "minisblack",
        planarconfig="contig" if depth > 1 else None,
        extrasamples=None if depth in (1, 3) else ["unspecified"] * (depth - 1),
        resolution=(1e4 / size, 1e4 / size) if size else None,
        resolutionunit="centimeter" if size else None,
        metadata={"pixel_size_um": size, "bar_rows": plane.bar_rows},
        maxworkers=1,
    )


def _is_cut_short(tiff: Any) -> bool:
    """tifffile would give the pages that are left, and zeros for the rest."""
    file, last = tiff.filehandle, tiff.pages[-1]
    file.seek(tiff.pages.next_page_offset)
    [following] = struct.unpack(tiff.tiff.offsetformat, file.read(tiff.tiff.offsetsize))
    return max(following + 1, *np.add(last.dataoffsets, last.databytecounts)) > file.size


def _array(path: Path, tiff: Any, series: Any) -> Any:
    if series.nbytes <= EAGER_BYTES:
        return series.asarray(maxworkers=1)
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(tiff.byteorder)
        return np.memmap(path, dtype, "r", series.dataoffset, series.shape)
    from napari_mrhcp.formats.tiff_store import lazy_array

    check_decoded(series.keyframe.chunks, series.dtype.itemsize)
    return lazy_array(series)


def _axes(series: Any) -> str:
    """An array saved without names for its axes has its channels last, if that axis is short."""
    unnamed = series.axes == "QYX"
    if unnamed and series.shape[2] <= _MOST_UNNAMED_CHANNELS < min(series.shape[:2]):
        return "YXC"
    return series.axes


def _has_alpha(tiff: Any, page: Any) -> bool:
    # tifffile calls any fourth channel alpha unless told otherwise. Past 8 bits, it is a stain.
    stain = tiff.is_shaped and page.dtype != np.uint8
    last = page.axes.endswith("S") and page.extrasamples and page.extrasamples[-1]
    return last in (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA) and not stain


def _palette(page: Any) -> NDArray | None:
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        return grey_if_possible((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8))
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and page.dtype in (np.uint8, np.uint16):
        return np.arange(2**page.bitspersample, dtype=page.dtype)[::-1]
    return None


def _bar_rows(tiff: Any, page: Any) -> int:
    scanned = (tiff.fei_metadata or {}).get("Image", {}).get("ResolutionY")
    return max(page.imagelength - int(scanned), 0) if scanned else 0


def _pixel_size(tiff: Any, page: Any) -> float | None:
    tag, (across, down) = page.tags.valueof, page.resolution
    if tiff.is_ome:
        return _ome_size(tiff.ome_metadata)
    if tiff.is_imagej and "unit" in tiff.imagej_metadata and tag("XResolution"):
        return from_resolution(across, down, tiff.imagej_metadata["unit"])
    if tag(_GATAN_X[0]):
        return square(*(micrometres(tag(scale), tag(unit)) for scale, unit in (_GATAN_X, _GATAN_Y)))
    for values, x, y, unit in [
        (tiff.is_fei and tiff.fei_metadata.get("Scan", {}), "PixelWidth", "PixelHeight", "m"),
        (tiff.is_lsm and tiff.lsm_metadata, "VoxelSizeX", "VoxelSizeY", "m"),
        (tiff.is_tvips and tiff.tvips_metadata, "PixelSizeX", "PixelSizeY", "nm"),
        (tag("OlympusSIS"), "pixelsizex", "pixelsizey", "m"),
    ]:
        if values and x in values:
            return square(micrometres(values[x], unit), micrometres(values.get(y), unit))
    if tiff.is_sem:
        return micrometres(tiff.sem_metadata[""][3] * _ZEISS_REFERENCE_WIDTH / page.imagewidth, "m")
    if tiff.is_svs and (stated := re.search(r"\|MPP = ([\d.]+)", page.description)):
        return micrometres(stated[1], "um")
    zoom = _jeol_magnification(page.description) if tag("Make") == "JEOL Ltd." else 1
    unit = tifffile.RESUNIT(page.resolutionunit).name.lower()
    return from_resolution(across * zoom, down * zoom, unit)


def _ome_size(xml: str) -> float | None:
    from defusedxml.ElementTree import fromstring

    pixels = fromstring(xml).find(".//{*}Pixels")
    if pixels is None:
        return None
    keys = "PhysicalSizeX", "PhysicalSizeY"
    return square(*(micrometres(pixels.get(key), pixels.get(f"{key}Unit", "µm")) for key in keys))


def _jeol_magnification(description: str) -> float:
    """JEOL's resolution is that of the print. In diffraction mode there is no length: 0."""
    found = re.search(r"<ModeString>MAG<.*?<SelectorValue>([\d.]+)<", description, re.DOTALL)
    return float(found[1]) if found else 0
