"""Which of an import's image files the project has already."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from napari_mrhcp.core.layout import ReadOptions
from napari_mrhcp.formats import digests
from napari_mrhcp.formats.images import ImageFile
from napari_mrhcp.store import images
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.workspace import Workspace, new_image


class _Folder(NamedTuple):
    """The starts of the two paths that the store keeps of a file in a folder, and its new files."""

    relative: str
    resolved: str
    new: set[str]


class ImageLookup:
    """Answers as `Workspace` does, but resolves each folder once, and not each of its files.

    The project knows a file or a copy of it only under the same name. So a file with an unknown
    name is new, unless it is a link to one with another.
    """

    def __init__(self, project: Workspace) -> None:
        self._project, self._names = project, images.names(project.db)
        self._folder = cache(self._read_folder)

    def stored_reading(self, path: Path) -> ReadOptions | None:
        folder, name = os.path.split(path)
        return None if name in self._folder(folder).new else self._project.stored_reading(path)

    def planes_of(self, file: ImageFile) -> list[Image]:
        folder, name = os.path.split(file.path)
        relative, resolved, new = self._folder(folder)
        if name not in new:
            return self._project.planes_of(file)
        about = name, relative + name, resolved + name, digests.digest(file.path, file.options)
        return [new_image(file, plane, *about) for plane in range(file.planes)]

    def _read_folder(self, folder: str) -> _Folder:
        resolved, new = Path(folder).resolve(), set()
        with suppress(OSError), os.scandir(resolved) as entries:
            new = {e.name for e in entries if e.is_file(follow_symlinks=False)} - self._names
        relative = self._project.relative(resolved)
        start = "" if relative == "." else relative.rstrip("/") + "/"
        return _Folder(start, str(resolved).rstrip(os.sep) + os.sep, new)
