"""TIFF, with the places where microscopes and their programs keep the pixel size.

The pixel size comes from OME, ImageJ, FEI, Zeiss, Gatan, TVIPS, Olympus, JEOL or Aperio metadata,
or else from a resolution above 2,540 dpi. It is unknown if its unit is reciprocal, if it is
negative, or if the pixels are not square. FEI's data bar is left out of the work.
"""

import math
import re
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats.stack import (
    EAGER_BYTES,
    UNNAMED,
    FrameArray,
    Stack,
    check_decoded,
    grey_if_possible,
    unnamed_axes,
)
from napari_mrhcp.formats.units import from_resolution, micrometres, square

_TILE = 512
_ONE_PAGE_AT_A_TIME = Lock()
_NOT_SPECIMEN = re.compile(r"(label|macro|overview|thumbnail)( image)?", re.IGNORECASE)
_IMAGEJ_IGNORES_DPI = 72
_GATAN_X, _GATAN_Y = (65009, 65003), (65010, 65004)  # the tags of a scale and of its unit
_ZEISS_REFERENCE_WIDTH = 1024


def read(path: Path) -> list[Stack]:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages or _is_cut_short(tiff):
            raise MrhcpError("the file is cut short.")
        scenes = _scenes(tiff)
        eager = sum(series.nbytes for series in scenes.values()) <= EAGER_BYTES
        described = _ome_pixels(tiff)
        parts = tuple(sorted({name for pixels in described for name in _ome_files(pixels)}))
        if len(parts) > 1 and (lost := [n for n in parts if not (path.parent / n).is_file()]):
            raise MrhcpError(f"it is one file of an OME-TIFF data set, and {lost[0]} is missing.")
        return [
            _stack(
                tiff,
                series,
                series.asarray(maxworkers=1) if eager else _lazy(path, tiff, series),
                described[number]
                if len(described) == len(tiff.series)
                else next(iter(described), None),
                parts if len(parts) > 1 else (),
            )
            for number, series in scenes.items()
        ]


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


def _scenes(tiff: Any) -> dict[int, Any]:
    """The series that show the specimen, by number: no previews, thumbnails or slide labels."""
    every = dict(enumerate(tiff.series))
    # Olympus puts a JPEG preview first, and the measurement after it.
    first = next((n for n, series in every.items() if "OlympusSIS" in series.keyframe.tags), 0)
    main = every[first].keyframe

    def is_scene(series: Any) -> bool:
        page = series.keyframe
        if _NOT_SPECIMEN.fullmatch(series.name) or page.is_reduced or page.is_mask:
            return False
        large = 2 * page.imagewidth > main.imagewidth and page.dtype == main.dtype
        return series.kind in ("ome", "shaped", "mmstack") or (series.kind == "generic" and large)

    return {
        n: series for n, series in every.items() if n == first or (n > first and is_scene(series))
    }


def _stack(tiff: Any, series: Any, array: Any, ome: Any, parts: tuple[str, ...]) -> Stack:
    page, imagej = series.keyframe, tiff.imagej_metadata or {}
    own = (tiff.shaped_metadata or [{}])[0]
    overlay = imagej.get("Overlays", ())
    stack = Stack(
        array,
        _axes(series),
        own.get("pixel_size_um") or (_pixel_size(tiff, page) if ome is None else _ome_size(ome)),
        own.get("bar_rows") or _bar_rows(tiff, page),
        _has_alpha(tiff, page),
        slice_um=_slice_spacing(tiff, ome),
        name=series.name,
        channel_names=_channel_names(tiff, series, ome),
        imagej_scale=_imagej_scale(tiff, page),
        parts=parts,
        colours_guessed=tiff.is_shaped and "axes" not in own and series.axes[-3:] == "SYX",
        overlay=[overlay] if isinstance(overlay, bytes) else overlay,
    )
    if imagej.get("channels") == stack.size("S") > 1:  # a composite, which ImageJ splits
        stack = replace(stack, axes=stack.axes.replace("S", "C"))
    palette = _palette(page)
    if palette is None or (palette.ndim > 1 and stack.depth > 1):
        return stack
    # A ramp from black to one colour only says how a channel is shown.
    ramp = palette.ndim > 1 and (np.diff(palette.astype(int), axis=0) >= 0).all()
    return replace(stack, palette=palette, raw=stack if ramp and (imagej or tiff.is_ome) else None)


def _lazy(path: Path, tiff: Any, series: Any) -> Any:
    if series.dataoffset is not None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(tiff.byteorder)
        return np.memmap(path, dtype, "r", series.dataoffset, series.shape)
    page = series.keyframe
    outer = series.shape[: series.ndim - page.ndim]
    by_page = page.axes.startswith("Y") and series.shape == (*outer, *page.shape)
    whole = len(series) == math.prod(outer) and not series.is_multifile
    if by_page and whole and page.nbytes * series.sizes.get("channel", 1) <= EAGER_BYTES:
        return FrameArray(
            series.shape, series.dtype, len(outer), partial(_read_page, series, outer)
        )
    from napari_mrhcp.formats.tiff_store import lazy_array

    check_decoded(series.keyframe.chunks, series.dtype.itemsize)
    return lazy_array(series)


def _read_page(
    series: Any, outer: tuple[int, ...], index: tuple[int, ...], *spans: slice
) -> NDArray:
    """Quicker than through zarr, for a long stack of small planes."""
    file = series.parent.filehandle
    with _ONE_PAGE_AT_A_TIME:  # the series of a file share its handle
        file.open()
        try:
            page = series[int(np.ravel_multi_index(index, outer)) if outer else 0]
            blank = np.zeros(series.keyframe.shape, series.dtype)
            return (blank if page is None else page.asarray(maxworkers=1))[spans]
        finally:
            file.close()


def _axes(series: Any) -> str:
    """Pages that are only a sequence have no name either."""
    return (
        unnamed_axes(series.shape)
        if series.axes == "QYX" and min(series.shape) > 1
        else series.axes.replace("I", UNNAMED)
    )


def _channel_names(tiff: Any, series: Any, ome: Any) -> list[str]:
    if ome is not None:
        return [each.get("Name") or each.get("Fluor", "") for each in ome.iterfind("{*}Channel")]
    labels = (tiff.imagej_metadata or {}).get("Labels", [])
    count = series.sizes.get("channel", 0)
    names = (
        [label.partition("\n")[0] for label in labels[:count]] if isinstance(labels, list) else []
    )
    return [] if any(name.startswith("c:") for name in names) else names  # Bio-Formats' positions


def _slice_spacing(tiff: Any, ome: Any) -> float | None:
    if ome is not None:
        return micrometres(ome.get("PhysicalSizeZ"), ome.get("PhysicalSizeZUnit", "µm"))
    if tiff.is_lsm:
        return micrometres(tiff.lsm_metadata.get("VoxelSizeZ"), "m")
    imagej = tiff.imagej_metadata or {}
    return micrometres(abs(imagej.get("spacing", 0)), imagej.get("zunit", imagej.get("unit")))


def _imagej_scale(tiff: Any, page: Any) -> tuple[float, float] | None:
    """ImageJ takes even a printer's resolution for a calibration, and then measures in inches."""
    across, down = page.resolution
    stated = "unit" in (tiff.imagej_metadata or {}) or page.resolutionunit != tifffile.RESUNIT.NONE
    usable = across > 0 and down > 0 and across not in (1, _IMAGEJ_IGNORES_DPI)
    return (1 / across, 1 / down) if stated and usable else None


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


def _ome_pixels(tiff: Any) -> list[Any]:
    """The element that describes each series of an OME-TIFF."""
    from defusedxml.ElementTree import fromstring

    return fromstring(tiff.ome_metadata).findall(".//{*}Pixels") if tiff.is_ome else []


def _ome_files(pixels: Any) -> list[str]:
    names = (each.get("FileName", "") for each in pixels.iterfind("{*}TiffData/{*}UUID"))
    return [name for name in names if name and name == Path(name).name]


def _ome_size(pixels: Any) -> float | None:
    keys = "PhysicalSizeX", "PhysicalSizeY"
    return square(*(micrometres(pixels.get(key), pixels.get(f"{key}Unit", "µm")) for key in keys))


def _jeol_magnification(description: str) -> float:
    """JEOL's resolution is that of the print. In diffraction mode there is no length: 0."""
    found = re.search(r"<ModeString>MAG<.*?<SelectorValue>([\d.]+)<", description, re.DOTALL)
    return float(found[1]) if found else 0
