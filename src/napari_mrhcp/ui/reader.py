"""What dropping a project, a folder, an annotation file or a vendor's image on napari does."""

import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from napari_mrhcp import STORE_NAME
from napari_mrhcp.core.errors import MrhcpError

Reader = Callable[[str | Sequence[str]], list[tuple[Any, ...]]]
_VENDORS = ".dm3", ".dm4", ".mrc", ".mrcs", ".rec", ".st"
_WITH_SCENES = ".czi", ".nd2", ".lif"
_ANNOTATIONS = ".xml", ".json", ".geojson", ".roi", ".zip"
_NO_LAYER: list[tuple[Any, ...]] = [(None,)]


def get_reader(path: str | Sequence[str]) -> Reader | None:
    """None for whatever is not ours, so that another plugin gets it."""
    paths = _paths(path)
    if len(paths) == 1 and _is_project(paths[0]):
        return _open_project
    if all(map(_is_folder_of_images, paths)):
        return _offer_import
    if all(each.suffix.lower() in _VENDORS and each.is_file() for each in paths):
        return _read_images
    scenes = (each for each in paths if each.suffix.lower() in _WITH_SCENES and each.is_file())
    return _offer_import if all(map(_is_annotation, {*paths} - {*scenes})) else None


def _paths(given: str | Sequence[str]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


def _is_project(path: Path) -> bool:
    return (path if path.name == STORE_NAME else path / STORE_NAME).is_file()


def _is_folder_of_images(path: Path) -> bool:
    """With an image in it or one level down. A Zarr folder is an image itself."""
    from napari_mrhcp.io import is_image

    if not path.is_dir() or is_image(path):
        return False
    return any(map(is_image, chain(path.glob("*"), path.glob("*/*"))))


def _is_annotation(path: Path) -> bool:
    from napari_mrhcp.io import format_of

    with suppress(MrhcpError, OSError, zipfile.BadZipFile):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                return any(name.lower().endswith(".roi") for name in archive.namelist())
        return path.suffix.lower() in _ANNOTATIONS and path.is_file() and bool(format_of(path))
    return False


def _open_project(given: str | Sequence[str]) -> list[tuple[Any, ...]]:
    session = _session()

    def show_its_image() -> None:
        session.look_at(None)  # or the project's own image would wait behind an unrelated one
        session.update()

    session.open_folder(_paths(given)[0], show_its_image)
    return _NO_LAYER


def _offer_import(given: str | Sequence[str]) -> list[tuple[Any, ...]]:
    from napari_mrhcp.ui import toolbox
    from napari_mrhcp.ui.launch import with_project

    session = _session()
    with_project(session, lambda: toolbox.import_(session, _paths(given)))
    return _NO_LAYER


def _session() -> Any:
    import napari

    from napari_mrhcp.ui.launch import session_of

    viewer = napari.current_viewer()
    if viewer is None:
        raise MrhcpError("Projects and annotations open in the dock, which needs napari's window.")
    return session_of(viewer)


def _read_images(given: str | Sequence[str]) -> list[tuple[Any, ...]]:
    return [_image_layer(path) for path in _paths(given)]


def _image_layer(path: Path) -> tuple[Any, dict[str, Any], str]:
    """A stack's planes are read as they are looked at."""
    import dask
    import dask.array

    from napari_mrhcp.io import count_planes, open_image

    first, planes = open_image(path), count_planes(path)
    data = first.read()
    if planes > 1:
        read = dask.delayed(lambda plane: open_image(path, plane).read())
        lazy = (dask.array.from_delayed(read(n), data.shape, data.dtype) for n in range(planes))
        data = dask.array.stack([*lazy])
    options: dict[str, Any] = {"name": path.name}
    if first.pixel_size_um:
        options["scale"] = (1,) * (planes > 1) + (first.pixel_size_um,) * 2
        options["units"] = ("pixel",) * (planes > 1) + ("µm",) * 2
    if first.depth == 1:
        return data[..., 0], options | {"rgb": False}, "image"
    coloured = first.depth == 3 and data.dtype == "uint8"
    return data, options | ({"rgb": True} if coloured else {"channel_axis": -1}), "image"
