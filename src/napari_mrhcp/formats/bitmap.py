"""PNG, JPEG, BMP and JPEG 2000."""

import os
import struct
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from PIL import Image, ImageFile

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats import orientation
from napari_mrhcp.formats.stack import Stack, grey_if_possible
from napari_mrhcp.formats.units import from_resolution

MAX_PIXELS = 170_000_000  # just under the size at which Pillow refuses
_DEPTHS = {"L": 1, "I;16": 1, "LA": 2, "RGB": 3, "RGBA": 4}
_JPEG_END = b"\xff\xd9"


def probe(path: Path) -> Stack | None:
    """A blank stack like the file's, if it can be seen to be whole without decoding it."""
    with _open(path) as image:
        depth = _DEPTHS.get(image.mode)
        if depth is None or image.format not in ("PNG", "JPEG"):
            return None
        deep = image.format == "PNG" and "16" in str(image.tile[0][3])
        header = _blank(*image.size, depth, deep, _pixel_size(image), _turn(image))
        if image.format == "PNG":
            image.verify()
            return header
        file = cast(BinaryIO, image.fp)
        file.seek(-len(_JPEG_END), os.SEEK_END)
        return header if file.read() == _JPEG_END else None


@lru_cache(maxsize=4096)  # many crops are alike
def _blank(width: int, height: int, depth: int, deep: bool, size: float | None, turn: int) -> Stack:
    shape = (height, width, *[depth] * (depth > 1))
    zeros = np.broadcast_to(np.uint16(0) if deep else np.uint8(0), shape)
    return Stack(zeros, "YXS"[: zeros.ndim], size, alpha=depth in (2, 4), orientation=turn)


def read(path: Path) -> list[Stack]:
    with _open(path) as image:
        palette, turn = None, _turn(image)
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            import imagecodecs  # Pillow would cut 16-bit colour down to 8 bits

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
        if image.mode == "P":
            colours = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
            palette = grey_if_possible(np.pad(colours, ((0, 256 - len(colours)), (0, 0))))
    alpha = pixels.shape[2:] in ((2,), (4,))
    axes, size = "YXS"[: pixels.ndim], _pixel_size(image)
    return [Stack(pixels, axes, size, alpha=alpha, palette=palette, orientation=turn)]


def read_jpeg_2000(path: Path) -> list[Stack]:
    import imagecodecs

    with _open(path):  # for the limit on its size
        pixels = imagecodecs.jpeg2k_decode(path.read_bytes())
    alpha = pixels.shape[2:] in ((2,), (4,)) and pixels.dtype == np.uint8
    return [Stack(pixels, "YXS"[: pixels.ndim], alpha=alpha)]


def _turn(image: Image.Image) -> int:
    """The EXIF orientation, from the header: `getexif` would decode a PNG to look behind it."""
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, struct.error):
        exif.load(image.info["exif"])  # damaged EXIF data is no damaged image
    return orientation.valid(exif.get(orientation.EXIF_TAG))


def _open(path: Path) -> ImageFile.ImageFile:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path, formats=["JPEG", "PNG", "BMP", "TIFF", "JPEG2000"])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise MrhcpError(f"it has over {MAX_PIXELS:,} pixels. Save it as a tiled TIFF.")
    return image


def _pixel_size(image: Image.Image) -> float | None:
    x, y = image.info.get("dpi", (0, 0))
    return from_resolution(float(x), float(y), "inch")
