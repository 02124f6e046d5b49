"""Any image file, as 2D planes."""

import logging
import pkgutil
from dataclasses import replace
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats.reading import reading
from napari_mrhcp.formats.stack import EAGER_BYTES, PlaneView, Stack, check_decoded

_READERS = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".svs", ".lsm"], "tiff:read"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], "bitmap:read"),
    **dict.fromkeys([".mrc", ".mrcs", ".map", ".rec", ".st"], "vendor:read_mrc"),
    **dict.fromkeys([".dm3", ".dm4"], "vendor:read_dm"),
    ".zarr": "ome_zarr:read",
}
SUFFIXES = tuple(_READERS)

# Without a handler, their remarks on odd files would be printed around our one line.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def is_image(path: Path | str) -> bool:
    """Whether the name is that of an image which `open_image` reads."""
    return Path(path).suffix.lower() in _READERS


def count_planes(path: Path | str) -> int:
    """The number of slices times that of time points. Channels are not planes."""
    from napari_mrhcp.formats import tiff

    path, reader = Path(path), _READERS.get(Path(path).suffix.lower())
    if reader == "bitmap:read":
        return 1
    with reading(path, "an image"):
        quick = reader == "tiff:read" and path.is_file()
        return (tiff.read(path, blank=True) if quick else _open(path)).planes


def open_image(path: Path | str, plane: int = 0) -> Plane:
    """One plane of an image. A large TIFF, MRC or OME-Zarr is read only where it is sliced."""
    with reading(path, "an image"):
        stack = _open(Path(path))
        view = PlaneView(stack, plane, path)
        small = view.size * view.dtype.itemsize <= EAGER_BYTES
        return Plane(view[:, :] if small else view, stack.pixel_size_um, bar_rows=stack.bar_rows)


def probe_image(path: Path | str, plane: int = 0) -> Plane:
    """What `open_image` would say of a plane's size, for less. Its pixels may be left blank."""
    from napari_mrhcp.formats import bitmap

    with reading(path, "an image"):
        quick = _READERS.get(Path(path).suffix.lower()) == "bitmap:read" and not plane
        header = bitmap.probe(Path(path)) if quick else None
    return header or open_image(path, plane)


def open_values(path: Path | str) -> list[PlaneView]:
    """Each plane's numbers as stored, for label images: palette indices, not their colours."""
    with reading(path, "a label image"):
        stack = replace(_open(Path(path)), palette=None)
        check_decoded(tuple(stack.lengths("YXCS")), 4)
        return [PlaneView(stack, plane, path) for plane in range(stack.planes)]


def save_image(path: Path | str, plane: Plane) -> None:
    """Write a lossless tiled TIFF with the pixel size, holding one tile in memory at a time."""
    from napari_mrhcp.formats import tiff

    with atomic(Path(path)) as draft:
        tiff.write(draft, plane)


def _open(path: Path) -> Stack:
    if not path.exists():
        raise MrhcpError("there is no such file.")
    # A field of an OME-Zarr plate is a folder without the suffix.
    reader = _READERS.get(".zarr" if path.is_dir() else path.suffix.lower())
    if reader is None:
        raise MrhcpError(f"not a known kind of image ({', '.join(SUFFIXES)}).")
    return pkgutil.resolve_name(f"{__package__}.{reader}")(path)
