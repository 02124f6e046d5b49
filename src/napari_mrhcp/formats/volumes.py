"""HDF5 and NIfTI files, which need the `vendor` extra."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from napari_mrhcp.core.errors import MrhcpError, require_extra
from napari_mrhcp.formats.stack import FEW_CHANNELS, UNNAMED, Stack, check_decoded, unnamed_axes
from napari_mrhcp.formats.units import micrometres, square


def read_hdf5(path: Path) -> list[Stack]:
    """Each data set that can be an image, by name. Data in other files is not followed."""
    require_extra("h5py", "vendor", "Reading HDF5 files", "h5py")
    import h5py

    found = []

    def visit(_: str, item: Any) -> None:
        own = isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external)
        if (
            own
            and item.dtype.kind in "buif"
            and sum(n > FEW_CHANNELS for n in item.shape or ()) > 1
        ):
            found.append(item)

    h5py.File(path, "r", locking=False).visititems(visit)  # it closes with its last data set
    return [_hdf5_series(dataset) for dataset in found]


def read_nifti(path: Path) -> list[Stack]:
    """The array as it is stored: its first axis is the columns, as in Fiji and ITK."""
    require_extra("nibabel", "vendor", "Reading NIfTI files")
    import nibabel

    image: Any = nibabel.load(path)
    proxy = image.dataobj
    if path.suffix.lower() == ".gz" or (proxy.slope, proxy.inter) != (1, 0):
        check_decoded(
            image.shape, 8 if (proxy.slope, proxy.inter) != (1, 0) else proxy.dtype.itemsize
        )
    elif (
        path.stat().st_size
        < proxy.offset + np.prod(image.shape, dtype=float) * proxy.dtype.itemsize
    ):
        raise MrhcpError("the file is cut short.")
    data, axes = np.asanyarray(proxy), "XYZTC"[: len(image.shape)]
    if data.dtype.names:
        data, axes = np.stack([data[name] for name in "RGB"]), "S" + axes
    unit = image.header.get_xyzt_units()[0]
    x, y, z, *_ = (micrometres(size, unit) for size in (*image.header.get_zooms(), 0, 0))
    return [Stack(data.T, axes[::-1], square(x, y), slice_um=z)]


def _hdf5_series(dataset: Any) -> Stack:
    check_decoded(dataset.chunks or (), dataset.dtype.itemsize)
    names = [dimension.label for dimension in dataset.dims]
    if "axistags" in dataset.attrs:  # ilastik's
        names = [axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"]]
    axes = "".join(name.upper() if name.upper() in tuple("TZCYX") else UNNAMED for name in names)
    sizes = (micrometres(size, "um") for size in np.ravel(dataset.attrs.get("element_size_um", ())))
    z, y, x = (None, None, None, *sizes)[-3:]
    return Stack(
        dataset,
        axes if {"Y", "X"} <= set(axes) else unnamed_axes(dataset.shape),
        square(x, y),
        slice_um=z,
        name=dataset.name.lstrip("/"),
    )
