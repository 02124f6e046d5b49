"""MRC and DigitalMicrograph files, which need the `vendor` extra."""

import warnings
from pathlib import Path

import numpy as np

from napari_mrhcp.core.errors import MrhcpError, require_extra
from napari_mrhcp.formats.stack import Stack, check_decoded, micrometres, square


def read_mrc(path: Path) -> Stack:
    require_extra("mrcfile", "vendor", "Reading MRC files")
    import mrcfile

    # Permissive, since many microscopes leave the header's stamp out.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        if file.data is None:
            raise MrhcpError("the file is cut short, or its header is damaged.")
        data = np.memmap(path, file.data.dtype, "r", file.data.offset, file.data.shape)
        voxel = file.voxel_size
    size = square(micrometres(voxel.x, "angstrom"), micrometres(voxel.y, "angstrom"))
    return Stack(data, "TZYX"[-data.ndim :], size)


def read_dm(path: Path) -> Stack:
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
        return Stack(np.stack([data[name] for name in "RGB"], axis=-1), letters + "S", size)
    return Stack(data, letters, size)
