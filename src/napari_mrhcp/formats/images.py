"""Any image file, as numbered 2D planes that know their scene, time point and slice.

A scene is a series, a stage position, a field of a plate or a data set in HDF5. The tiles of a CZI
mosaic are put together, while those of a LIF mosaic are scenes. Previews, thumbnails and slide
labels are no scenes. A wavelength sweep is read as channels, and alpha is dropped. A palette gives
its colours, unless it only says how a channel is shown.
"""

import logging
import pkgutil
import re
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from napari_mrhcp.core.errors import ImageError, MrhcpError, Remedy
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.layout import COLOURS, PlaneLayout, ReadOptions
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.orientation import turn_pixels
from napari_mrhcp.formats.reading import reading
from napari_mrhcp.formats.stack import EAGER_BYTES, MAX_PLANES, UNNAMED, PlaneView, Stack

# Each takes a path and returns the file's series as a list of `Stack`.
_READERS = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".svs", ".lsm"], "tiff:read"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], "bitmap:read"),
    **dict.fromkeys([".jp2", ".j2k"], "bitmap:read_jpeg_2000"),
    **dict.fromkeys([".mrc", ".mrcs", ".map", ".rec", ".st"], "vendor:read_mrc"),
    **dict.fromkeys([".dm3", ".dm4"], "vendor:read_dm"),
    ".czi": "light_microscopes:read_czi",
    ".nd2": "light_microscopes:read_nd2",
    ".lif": "light_microscopes:read_lif",
    **dict.fromkeys([".h5", ".hdf5"], "volumes:read_hdf5"),
    **dict.fromkeys([".nii", ".nii.gz"], "volumes:read_nifti"),
    ".zarr": "ome_zarr:read",
}
SUFFIXES = tuple(_READERS)
_CLOCK_TICK_NS = 50_000_000
_FOLDER_TRUSTED_SECONDS = 5

# Without a handler, their remarks on odd files would be printed around our one line.
for _library in ("tifffile", "imagecodecs", "liffile", "roifile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class ImageFile:
    """An opened image file. Its planes are numbered through all of its series."""

    def __init__(self, path: Path, options: ReadOptions, series: Sequence[Sequence[Stack]]) -> None:
        """`series` has, for each series, its stack in this file and in each channel file."""
        self.path, self.options, self.series = path, options, series
        self._first_planes, self._first_scenes = [0], [0]
        for stack, *_ in series:
            self._first_planes.append(self._first_planes[-1] + stack.planes)
            self._first_scenes.append(self._first_scenes[-1] + stack.scenes)
        self.planes = self._first_planes[-1]
        self._layouts: dict[int, PlaneLayout] = {}

    def layout(self, plane: int) -> PlaneLayout:
        if plane not in self._layouts:
            series, within = self._place(plane)
            stacks, scenes = self.series[series], self._first_scenes
            (scene, t, z), (_, last_t, last_z) = (
                stacks[0].positions[within],
                stacks[0].positions[-1],
            )
            self._layouts[plane] = PlaneLayout(
                scenes[series] + scene, t, z, scenes[-1], last_t + 1, last_z + 1,
                _channel_names(stacks), stacks[0].orientation,
            )  # fmt: skip
        return self._layouts[plane]

    def with_series(self, series: Sequence[Sequence[Stack]]) -> "ImageFile":
        return ImageFile(self.path, self.options, series)

    def stack(self, plane: int = 0) -> Stack:
        """The series that holds a plane."""
        return self.series[self._place(plane)[0]][0]

    def view(self, plane: int) -> PlaneView:
        series, within = self._place(plane)
        return PlaneView(self.series[series], within, self.path)

    def read(self, plane: int) -> Plane:
        """One plane. A large one is read only where it is sliced, if the format allows that."""
        view, stack = self.view(plane), self.stack(plane)
        small = view.size * view.dtype.itemsize <= EAGER_BYTES
        return Plane(view[:, :] if small else view, stack.pixel_size_um, bar_rows=stack.bar_rows)

    def plane_at(self, scene: int, t: int, z: int) -> int | None:
        return self._numbers.get((scene, t, z))

    def scene_names(self) -> dict[int, str]:
        """The name of each series that has one, by the number of its first scene."""
        firsts = zip(self._first_scenes, self.series, strict=False)
        return {scene: stacks[0].name for scene, stacks in firsts if stacks[0].name}

    def check_axes(self) -> None:
        """Ask for the axes of a file that leaves them open."""
        for stack, *_ in self.series:
            if stack.is_ambiguous:
                sizes = " × ".join(str(length) for _, length in stack.long_axes)
                letters = "".join(axis for axis, _ in stack.long_axes)
                one = letters.count(UNNAMED) == 1
                choices = (letters.replace(UNNAMED, axis) for axis in "CZT")
                example = "{} for channels, {} for slices or {} for time points".format(*choices)
                raise MrhcpError(
                    f"it does not say what its axes of {sizes} are. "
                    f"They may be {example if one else 'ZCYX or TZYX, for example'}.",
                    path=self.path,
                    remedy=Remedy.AXES,
                )

    def without_pixels(self) -> "ImageFile":
        """A description that takes no memory and keeps no file open. Its pixels are all 0."""
        blank = [[stack.without_pixels() for stack in stacks] for stacks in self.series]
        return self if blank == self.series else self.with_series(blank)

    def _place(self, plane: int) -> tuple[int, int]:
        """A plane's series, and its number within that."""
        if not 0 <= plane < self.planes:
            problem = f"it has {counted(self.planes, 'plane')}, so no plane {plane}."
            raise ImageError(problem, path=self.path)
        series = bisect_right(self._first_planes, plane) - 1
        return series, plane - self._first_planes[series]

    @cached_property
    def _numbers(self) -> dict[tuple[int, ...], int]:
        return {self.layout(plane)[:3]: plane for plane in range(self.planes)}


def is_image(path: Path | str) -> bool:
    """Whether the name is that of an image which `open_file` reads."""
    return _suffix(Path(path) if isinstance(path, str) else path) in _READERS


def open_file(
    path: Path | str,
    options: ReadOptions | None = None,
    *,
    axes: str = "",
    channel_files: Sequence[str] = (),
    header_only: bool = False,
) -> ImageFile:
    """Open a file as `options` say, or else as a new import would, with the other arguments.

    The last few files stay open, so reading each plane of a stack decodes it once.
    With `header_only`, the pixels may be left blank.
    """
    path = Path(path) if isinstance(path, str) else path
    with reading(path, "an image", ImageError):
        own = _series(path, header_only)
        if not own:
            raise MrhcpError("it holds no 2D image.")
        if options is None:
            parts = tuple(name for name in own[0].parts if name != path.name)
            raw = any(stack.raw for stack in own)
            options = ReadOptions(axes, own[0].orientation, raw, parts, tuple(channel_files))
        others = [_series(path.with_name(name), header_only) for name in options.channel_files]
        series = [
            [_with_options(stack, options) for stack in stacks]
            for stacks in zip(own, *others, strict=True)
        ]
        if others:
            names = channel_labels([path.name, *options.channel_files])
            series = [
                [replace(stack, channel_names=[n]) for stack, n in zip(stacks, names, strict=True)]
                for stacks in series
            ]
        if (planes := sum(stacks[0].planes for stacks in series)) > MAX_PLANES:
            raise MrhcpError(f"it has {planes:,} planes, and the limit is {MAX_PLANES:,}.")
        return ImageFile(path, options, series)


def count_planes(path: Path | str) -> int:
    """The number of slices and time points in all scenes. Channels are not planes."""
    return open_file(path, header_only=True).planes


def open_image(path: Path | str, plane: int = 0) -> Plane:
    """One plane of an image, as a new import would read it."""
    return open_file(path).read(plane)


def save_image(path: Path | str, plane: Plane) -> None:
    """Write a lossless tiled TIFF with the pixel size, holding one tile in memory at a time."""
    from napari_mrhcp.formats import tiff

    with atomic(Path(path)) as draft:
        tiff.write(draft, plane)


def channel_labels(names: Sequence[str]) -> list[str]:
    """The words in which the names of an image's channel files differ."""
    words = [re.split(r"[\W_]+", name) for name in names]
    return [" ".join(w for w in own if not all(w in each for each in words)) for own in words]


def stamp(path: Path) -> object:
    """Differs once a file may have changed. A file written just now can change within a tick."""
    status = path.stat()
    if path.is_dir():  # whose own times say nothing of the files deep in it
        return status.st_mtime_ns, time.monotonic() // _FOLDER_TRUSTED_SECONDS
    if abs(time.time_ns() - status.st_mtime_ns) < _CLOCK_TICK_NS:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    return ".nii.gz" if suffix == ".gz" and path.stem.lower().endswith(".nii") else suffix


def _series(path: Path, header_only: bool) -> list[Stack]:
    is_folder = not path.is_file()
    if is_folder and not path.is_dir():
        raise MrhcpError("there is no such file.", path=path)
    # A field of an OME-Zarr plate is a folder without the suffix.
    reader = _READERS.get(".zarr" if is_folder else _suffix(path))
    if reader is None:
        raise MrhcpError(f"not a known kind of image ({', '.join(SUFFIXES)}).")
    if header_only and reader == "bitmap:read":
        from napari_mrhcp.formats import bitmap

        if header := bitmap.probe(path):
            return [header]
    series = _read(reader, path, object() if is_folder else stamp(path))
    if series and series[0].parts:
        parts = map(path.with_name, series[0].parts)
        return _read(reader, path, tuple(part.exists() and stamp(part) for part in parts))
    return series


@lru_cache(maxsize=4)
def _read(reader: str, path: Path, _stamp: object) -> list[Stack]:
    return pkgutil.resolve_name(f"{__package__}.{reader}")(path)


def _with_options(stack: Stack, options: ReadOptions) -> Stack:
    stack = stack.raw if options.raw and stack.raw else stack
    if options.orientation != 1:
        stack = replace(stack, array=turn_pixels(stack.array, options.orientation))
    return stack.with_axes(options.axes) if options.axes else stack


def _channel_names(stacks: Sequence[Stack]) -> tuple[str, ...]:
    if len(stacks) == 1 and stacks[0].is_picture:
        return COLOURS if stacks[0].depth == 3 else ()
    depth = sum(stack.depth for stack in stacks)
    given = [name for stack in stacks for name in stack.channel_names]
    if len(given) == len(set(given)) == depth and all(given):
        return tuple(given)
    return tuple(f"channel {number}" for number in range(depth))
