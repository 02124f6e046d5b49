"""PNG, JPEG and BMP."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats.stack import Stack, from_resolution, grey_if_possible

MAX_PIXELS = 170_000_000  # just under the size at which Pillow refuses
_JPEG_END = b"\xff\xd9"


def probe(path: Path) -> Plane | None:
    """A blank plane of the file's size, if it can be seen to be whole without decoding it."""
    with _open(path) as image:
        blank = Plane(np.broadcast_to(np.uint8(0), image.size[::-1]), _pixel_size(image))
        if image.format == "PNG":
            image.verify()
            return blank
        whole = image.format == "JPEG" and path.read_bytes().endswith(_JPEG_END)
    return blank if whole else None


def read(path: Path) -> Stack:
    with _open(path) as image:
        palette = None
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            import imagecodecs  # Pillow would cut 16-bit colour down to 8 bits

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
        if image.mode == "P":
            colours = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
            palette = grey_if_possible(np.pad(colours, ((0, 256 - len(colours)), (0, 0))))
    alpha = pixels.shape[2:] in ((2,), (4,))
    return Stack(pixels, "YXS"[: pixels.ndim], _pixel_size(image), alpha=alpha, palette=palette)


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path, formats=["JPEG", "PNG", "BMP", "TIFF"])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise MrhcpError(f"it has over {MAX_PIXELS:,} pixels. Save it as a tiled TIFF.")
    return image


def _pixel_size(image: Image.Image) -> float | None:
    x, y = image.info.get("dpi", (0, 0))
    return from_resolution(float(x), float(y), "inch")
