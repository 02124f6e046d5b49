"""PNG, JPEG and BMP."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.stack import Stack, from_resolution, grey_if_possible

MAX_PIXELS = 170_000_000  # just under the size at which Pillow refuses


def read(path: Path) -> Stack:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        opened = Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"])
    with opened as image:
        if image.width * image.height > MAX_PIXELS:
            raise MrhcpError(f"it has over {MAX_PIXELS:,} pixels. Save it as a tiled TIFF.")
        palette = None
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            import imagecodecs  # Pillow would cut 16-bit colour down to 8 bits

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
        if image.mode == "P":
            colours = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
            palette = grey_if_possible(np.pad(colours, ((0, 256 - len(colours)), (0, 0))))
        x, y = image.info.get("dpi", (0, 0))
    return Stack(
        pixels,
        "YXS"[: pixels.ndim],
        from_resolution(float(x), float(y), "inch"),
        alpha=pixels.shape[2:] in ((2,), (4,)),
        palette=palette,
    )
