"""MRC and DigitalMicrograph files, which need the `vendor` extra."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mrhcp.core.errors import MrhcpError, require_extra
from napari_mrhcp.formats.stack import Stack, check_decoded
from napari_mrhcp.formats.units import micrometres, square

_IMOD_STAMP = 1146047817
_IMOD_FIELDS = 152  # the header's offset of that stamp, and of flags whose first says "signed"


def read_mrc(path: Path) -> list[Stack]:
    require_extra("mrcfile", "vendor", "Reading MRC files")
    import mrcfile

    # Permissive, since many microscopes leave the header's stamp out.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        if file.data is None:
            raise MrhcpError("the file is cut short, or its header is damaged.")
        data = np.memmap(path, file.data.dtype, "r", file.data.offset, file.data.shape)
        voxel, unsigned = file.voxel_size, data.dtype == np.int8 and _unsigned(file.header)
    size = square(micrometres(voxel.x, "angstrom"), micrometres(voxel.y, "angstrom"))
    stack = Stack(data, "TZYX"[-data.ndim :], size, slice_um=micrometres(voxel.z, "angstrom"))
    return [replace(stack, raw=replace(stack, array=data.view(np.uint8))) if unsigned else stack]


def _unsigned(header: Any) -> bool:
    """Whether bytes run to 255, as IMOD and older programs write them against the standard."""
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_FIELDS)
    return not flags & 1 if stamp == _IMOD_STAMP else bool(header.dmax > 127)


def read_dm(path: Path) -> list[Stack]:
    require_extra("rsciio", "vendor", "Reading DM3 and DM4 files")
    from rsciio.digitalmicrograph import file_reader

    check_decoded((path.stat().st_size,), 1)
    signal = file_reader(str(path))[0]
    data, axes = signal["data"], signal["axes"]
    if sum(not axis["navigate"] for axis in axes) != 2:
        raise MrhcpError("it holds spectra, not an image.")
    size = square(*(micrometres(axis.get("scale"), axis.get("units")) for axis in axes[-2:]))
    letters = "TZYX"[-data.ndim :]
    if data.dtype.names:
        return [Stack(np.stack([data[name] for name in "RGB"], axis=-1), letters + "S", size)]
    return [Stack(data, letters, size)]
