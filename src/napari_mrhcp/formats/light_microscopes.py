"""Zeiss CZI, Nikon ND2 and Leica LIF files, which need the `vendor` extra."""

import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError, require_extra
from napari_mrhcp.formats.stack import MAX_CHANNELS, FrameArray, Stack, check_decoded
from napari_mrhcp.formats.units import micrometres, square

_CZI_TYPES = {
    "Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4",
    "Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4",
}  # fmt: skip
_WAVELENGTHS = "λΛ"


class _Open:
    """Holds a library's file, and closes it when no array reads from it any more."""

    def __init__(self, file: Any) -> None:
        self.file = file
        weakref.finalize(self, file.close)


def read_czi(path: Path) -> list[Stack]:
    """Each scene, with the tiles of a mosaic put together."""
    require_extra("pylibCZIrw", "vendor", "Reading CZI files", "pylibCZIrw")
    from pylibCZIrw.czi import CziReader

    opened = _Open(CziReader(str(path.absolute())))
    file = opened.file
    metadata = file.metadata["ImageDocument"]["Metadata"]
    distances = _entries(metadata, "Scaling", "Items", "Distance")
    sizes = {entry.get("@Id"): micrometres(entry.get("Value"), "m") for entry in distances}
    dimensions = "Information", "Image", "Dimensions"
    channels = [c.get("@Name", "") for c in _entries(metadata, *dimensions, "Channels", "Channel")]
    scenes = [s.get("@Name", "") for s in _entries(metadata, *dimensions, "S", "Scenes", "Scene")]
    ranges = {a: r for a, r in file.total_bounding_box_no_pyramid.items() if a not in "XY"}
    order = sorted(ranges, key=lambda axis: "TZC".find(axis))
    kinds = set(file.pixel_types.values())
    colours = [3] if all(kind.startswith("Bgr") for kind in kinds) else []
    if not colours and any(kind.startswith("Bgr") for kind in kinds):
        raise MrhcpError("it mixes colour and grey channels. Export those that you need from ZEN.")
    dtype = np.result_type(*(_CZI_TYPES[kind] for kind in kinds))

    def read(scene: int | None, area: Any, index: tuple[int, ...], *spans: slice) -> NDArray:
        rows, columns = (range(n)[s] for n, s in zip((area.h, area.w), spans, strict=True))
        height, width = rows.stop - rows.start, columns.stop - columns.start
        check_decoded((height, width, *colours), dtype.itemsize)
        plane = {axis: ranges[axis][0] + i for axis, i in zip(order, index, strict=True)}
        window = area.x + columns.start, area.y + rows.start, width, height
        pixels = opened.file.read(window, plane, scene)[:: rows.step, :: columns.step]
        return (pixels[..., ::-1] if colours else pixels[..., 0]).astype(dtype, copy=False)

    areas = file.scenes_bounding_rectangle_no_pyramid or {None: file.total_bounding_rectangle}
    lengths = [ranges[axis][1] - ranges[axis][0] for axis in order]
    return [
        Stack(
            FrameArray(
                (*lengths, area.h, area.w, *colours), dtype, len(order), partial(read, scene, area)
            ),
            _letters(order) + "YX" + "S" * len(colours),
            square(sizes.get("X"), sizes.get("Y")),
            slice_um=sizes.get("Z"),
            name=scenes[number] if len(scenes) == len(areas) else "",
            channel_names=channels,
        )
        for number, (scene, area) in enumerate(areas.items())
    ]


def read_nd2(path: Path) -> list[Stack]:
    """One series, in which the stage positions are scenes."""
    require_extra("nd2", "vendor", "Reading ND2 files")
    import nd2

    opened = _Open(nd2.ND2File(path))
    file = opened.file
    sizes = dict(file.sizes)
    loops = {axis: length for axis, length in sizes.items() if axis not in "CYXS"}
    channels, colours = sizes.get("C", 1), [sizes["S"]] if "S" in sizes else []
    frame = channels, sizes["Y"], sizes["X"], *colours
    check_decoded(frame, file.dtype.itemsize)

    def read(index: tuple[int, ...], rows: slice, columns: slice) -> NDArray:
        number = np.ravel_multi_index(index[:-1], [*loops.values()]) if loops else 0
        pixels = opened.file.read_frame(number).reshape(frame)[index[-1], rows, columns]
        return pixels[..., ::-1] if colours else pixels  # stored as blue, green, red

    described = [] if file.is_legacy else file.metadata.channels or []
    calibrated = described[0].volume.axesCalibrated if described else (False,) * 3
    x, y, z = (
        micrometres(size, "um") if known else None
        for size, known in zip(file.voxel_size(), calibrated, strict=True)
    )
    return [
        Stack(
            FrameArray((*loops.values(), *frame), file.dtype, len(loops) + 1, read),
            _letters([*loops]) + "CYX" + "S" * len(colours),
            square(x, y),
            slice_um=z,
            channel_names=[each.channel.name for each in described],
        )
    ]


def read_lif(path: Path) -> list[Stack]:
    """Each image of the file. The steps of a wavelength sweep are channels."""
    require_extra("liffile", "vendor", "Reading LIF files")
    import liffile

    opened = _Open(liffile.LifFile(path))
    pictures = [i for i in opened.file.images if not i.is_flim and {"Y", "X"} <= set(i.sizes)]
    return [_lif_series(opened, image) for image in pictures]


def _lif_series(opened: _Open, image: Any) -> Stack:
    sizes, frame = image.sizes, image.frames.frame_sizes
    if [*frame][:2] != ["Y", "X"]:
        raise MrhcpError(f"its image {image.name!r} was not scanned row by row.")
    check_decoded(tuple(frame.values()), image.dtype.itemsize)
    outer = {axis: length for axis, length in sizes.items() if axis not in frame}

    def read(index: tuple[int, ...], rows: slice, columns: slice, _: _Open = opened) -> NDArray:
        return image.frame(**dict(zip(outer, index, strict=True)))[rows, columns]

    def step(axis: str) -> float | None:
        places = image.coords.get(axis, ())
        return micrometres(abs(places[1] - places[0]), "m") if len(places) > 1 else None

    swept = [axis for axis in outer if axis in _WAVELENGTHS]
    as_channels = np.prod([outer.get(axis, 1) for axis in [*swept, "C"]]) <= MAX_CHANNELS
    names = [c.get("LUTName", "") for c in image.xml_element.iterfind("./Data/Image/*/Channels/*")]
    if swept:
        names = [f"{metres * 1e9:.0f} nm" for metres in image.coords.get(swept[0], ())]
    return Stack(
        FrameArray((*outer.values(), *frame.values()), image.dtype, len(outer), read),
        _letters(["C" if as_channels and axis in swept else axis for axis in outer])
        + "".join(frame),
        square(step("X"), step("Y")),
        slice_um=step("Z"),
        name=image.name,
        channel_names=names,
    )


def _letters(axes: list[str]) -> str:
    """Any axis but time, depth and channels counts scenes."""
    return "".join(axis if axis in ("T", "Z", "C") else "P" for axis in axes)


def _entries(tree: Any, *keys: str) -> list[dict[str, Any]]:
    """The elements at a path in XML that was turned into dictionaries."""
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return [each for each in (tree if isinstance(tree, list) else [tree]) if isinstance(each, dict)]
