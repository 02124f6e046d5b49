"""A compressed TIFF as an array that decodes only the tiles or strips that are sliced."""

from typing import Any

import zarr
from zarr.abc.store import RangeByteRequest
from zarr.storage import WrapperStore


def lazy_array(series: Any) -> Any:
    """The finest level of a tifffile series. It reopens the file as it needs."""
    return zarr.open(_RangedStore(series.aszarr(level=0)), mode="r")


class _RangedStore(WrapperStore):
    """zarr asks for byte ranges of chunks, and tifffile's store gives only whole ones."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if not isinstance(byte_range, RangeByteRequest):
            return await super().get(key, prototype, byte_range)
        chunk = await super().get(key, prototype)
        return None if chunk is None else chunk[byte_range.start : byte_range.end]
