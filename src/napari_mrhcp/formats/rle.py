"""COCO's run lengths, to and from a mask in its own box, without ever making the whole image."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline, Packed

MAX_OBJECT_PIXELS = 2**27
MAX_COCO_PIXELS = 2**31 - 1
"""pycocotools counts an image's pixels in 32 bits."""
_DAMAGED, _TOO_LARGE = -1, -2


def check_box(height: int, width: int) -> None:
    if height * width > MAX_OBJECT_PIXELS:
        raise MrhcpError(f"an object spans over {MAX_OBJECT_PIXELS:,} pixels, the limit.")


def decode(counts: str | bytes | list[int], height: int, width: int) -> Outline | None:
    """The outline of runs that go down each column in turn, starting with background."""
    if not (0 < height < 2**31 and 0 < width < 2**31):
        raise MrhcpError(f"a mask cannot have {width} × {height} pixels.")
    if isinstance(counts, list):
        top, left, mask = _paint(np.array(counts, np.int64), height, width)
    else:
        text = counts.encode() if isinstance(counts, str) else counts
        top, left, mask = _decode(text, height, width)
    if top == _DAMAGED:
        raise MrhcpError(f"a mask's run lengths do not add up to its {width} × {height} pixels.")
    if top == _TOO_LARGE:
        check_box(height, width)
    return Outline(top, left, mask) if mask.size else None


def pack(outline: Outline) -> Packed:
    """`Outline.pack` for a mask, in one compiled pass."""
    bits, area, rows, columns = _pack(np.ascontiguousarray(outline.mask))
    top, left = int(outline.top), int(outline.left)
    height, width = outline.mask.shape
    centre = top + rows / area, left + columns / area
    return Packed("mask", (top, left, top + height, left + width), centre, area, bits.tobytes())


def encode(outline: Outline, height: int, width: int) -> list[int]:
    """The runs of an outline in an image, as `decode` takes them."""
    return _runs(outline.mask, outline.top, outline.left, height, width).tolist()


def encode_as_text(outline: Outline, height: int, width: int) -> str:
    return _compress(outline.mask, outline.top, outline.left, height, width).tobytes().decode()


@njit(cache=True, nogil=True)
def _runs(mask: NDArray[np.bool_], top: int, left: int, height: int, width: int) -> NDArray:
    edges = [0]
    for column in range(mask.shape[1]):
        inside = False
        for row in range(mask.shape[0] + 1):
            if inside != (row < mask.shape[0] and mask[row, column]):
                at, inside = (left + column) * height + top + row, not inside
                if at and at == edges[-1]:  # the run goes on from the column before
                    edges.pop()
                else:
                    edges.append(at)
    if edges[-1] < height * width:
        edges.append(height * width)
    return np.diff(np.array(edges))


@njit(cache=True, nogil=True)
def _compress(mask: NDArray[np.bool_], top: int, left: int, height: int, width: int) -> NDArray:
    """The text that `_decode` reads."""
    runs, text = _runs(mask, top, left, height, width), []
    for index, run in enumerate(runs):
        value, more = run - (runs[index - 2] if index > 2 else 0), True
        while more:
            code, value = value & 0x1F, value >> 5
            more = value != (-1 if code & 0x10 else 0)
            text.append(np.uint8(48 + code + 0x20 * more))
    return np.array(text)


@njit(cache=True, nogil=True)
def _pack(mask: NDArray[np.bool_]) -> tuple[NDArray[np.uint8], int, int, int]:
    bits = np.zeros((mask.size + 7) // 8, np.uint8)
    area = rows = columns = at = 0
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            if mask[row, column]:
                bits[at >> 3] |= 128 >> (at & 7)
                area, rows, columns = area + 1, rows + row, columns + column
            at += 1
    return bits, area, rows, columns


@njit(cache=True, nogil=True)
def _decode(text: bytes, height: int, width: int) -> tuple[int, int, NDArray[np.bool_]]:
    runs = np.empty(len(text), np.int64)
    count = value = shift = 0
    for byte in text:
        # Five bits a character. The sixth says that more follow; the last one's fifth is the sign.
        code = byte - 48
        value |= (code & 0x1F) << shift
        shift = min(shift + 5, 55)
        if not code & 0x20:
            if code & 0x10:
                value |= -1 << shift
            runs[count] = value + (runs[count - 2] if count > 2 else 0)
            count, value, shift = count + 1, 0, 0
    return _paint(runs[:count], height, width)


@njit(cache=True, nogil=True)
def _paint(runs: NDArray[np.int64], height: int, width: int) -> tuple[int, int, NDArray[np.bool_]]:
    nothing = np.zeros((0, 0), np.bool_)
    top, left, bottom, right, at = height, width, 0, 0, 0
    for index, run in enumerate(runs):
        if not 0 <= run <= height * width - at:
            return _DAMAGED, 0, nothing
        if index % 2 and run:
            column, row = divmod(at, height)
            wraps = row + run > height
            top, bottom = min(top, 0 if wraps else row), max(bottom, min(row + run, height))
            left, right = min(left, column), (at + run - 1) // height + 1
        at += run
    if at != height * width:
        return _DAMAGED, 0, nothing
    if not right:
        return 0, 0, nothing
    if (bottom - top) * (right - left) > MAX_OBJECT_PIXELS:
        return _TOO_LARGE, 0, nothing

    mask, at = np.zeros((bottom - top, right - left), np.bool_), 0
    for index, run in enumerate(runs):
        end = at + run
        while index % 2 and at < end:
            column, row = divmod(at, height)
            length = min(end - at, height - row)
            mask[row - top : row - top + length, column - left] = True
            at += length
        at = end
    return top, left, mask
