"""Copying a project that is open."""

import shutil
from pathlib import Path

from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.workflow.workspace import STORE_NAME, Workspace


def copy_to(project: Workspace, folder: str | Path, *, progress: Progress = silent) -> None:
    """Make a copy that can be written to, even of a read-only project.

    Parameters
    ----------
    folder : str or Path
        A new or empty folder.
    """
    # File by file, since a copied folder would be read-only too.
    source = project.folder
    files = [p for p in source.rglob("*") if p.is_file() and not p.name.startswith(STORE_NAME)]
    with atomic(Path(folder)) as draft:
        draft.mkdir()
        project.db.copy_to(draft / STORE_NAME)
        for path in track(files, "Copying the project", progress):
            copy = draft / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
