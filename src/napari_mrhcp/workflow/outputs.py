"""The one check that keeps a file we write from replacing one that the project needs."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.store import records
from napari_mrhcp.workflow.workspace import STORE_NAME, Workspace

_OWN_FOLDERS = "models", "detectors", "backups", "cache"


def remember_inputs(
    project: Workspace, paths: Iterable[str | Path], *, exported: bool = False
) -> None:
    """Note files that the project has read, so that no output replaces them.

    `exported` ones are our own exports that came back. A later export may replace those.
    """
    kind: records.Kind = "returned_export" if exported else "source"
    names = set()
    for path in {Path(path).resolve() for path in paths if Path(path).is_file()}:
        names.add(str(path))
        if path.anchor == project.folder.anchor:  # for when the two are moved together
            names.add(Path(os.path.relpath(path, project.folder)).as_posix())
    with project.db.transaction():
        for name in sorted(names - set(_remembered(project, kind))):
            records.add(project.db, kind, json.dumps(name))


def check_output(project: Workspace, target: str | Path, *, export: bool = False) -> Path:
    """Refuse a target that is, or lies in, an image, an imported file or a project's own files.

    Files are compared by identity, so a link or another spelling is refused too.
    """
    resolved = Path(os.path.realpath(target))
    places = [resolved, *resolved.parents]
    existing = [stat for place in places if (stat := _stat(place))]

    def holds_target(path: Path) -> bool:
        if stat := _stat(path):
            return any(os.path.samestat(stat, other) for other in existing)
        return path == resolved  # an image that is away for now keeps its place

    if any(map(_belongs_to_a_project, places)) or any(map(holds_target, _inputs(project, export))):
        raise MrhcpError("the project is made from this file. Choose another name.", path=target)
    return Path(target)


def writing(
    project: Workspace, target: str | Path, *, export: bool = False
) -> AbstractContextManager[Path]:
    """`atomic` for a path that the user chose, after `check_output`."""
    return atomic(check_output(project, target, export=export))


def _inputs(project: Workspace, export: bool) -> Iterator[Path]:
    yield from (project.folder / name for name in (STORE_NAME, *_OWN_FOLDERS))
    for image in project.images():
        yield from image.reading.files(project.path(image))
    names = _remembered(project, "source")
    names += [] if export else _remembered(project, "returned_export")
    yield from (path for name in names if _stat(path := project.folder / name))


def _belongs_to_a_project(path: Path) -> bool:
    """Whether it is the store of any project, the store's journal, or a folder of its own."""
    name = path.name.casefold()
    own = name.startswith(STORE_NAME) or name in _OWN_FOLDERS
    return own and bool(_stat(path.with_name(STORE_NAME)))


def _remembered(project: Workspace, kind: records.Kind) -> list[str]:
    return [json.loads(record.body) for record in records.every(project.db, kind)]


def _stat(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.stat()
    return None
