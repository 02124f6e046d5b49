"""Finding images that have moved."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from napari_mrhcp.core.errors import ImageError
from napari_mrhcp.core.layout import ReadOptions
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.digests import digest, matches
from napari_mrhcp.store import images
from napari_mrhcp.workflow.workspace import Workspace


def relink(
    project: Workspace,
    folder: str | Path,
    *,
    accept_changed: bool = False,
    progress: Progress = silent,
) -> list[str]:
    """Find moved images by their content, and return the names of those still missing.

    Parameters
    ----------
    folder : str or Path
        Where to search, with its subfolders.
    accept_changed : bool
        Take a file of the same name and size in pixels, although its content differs.
    """
    from napari_mrhcp.formats.images import is_image, open_file

    sound = cache(_sound)
    every = track(project.images(), "Checking the images", within(progress, 0, 0.5))
    lost = [image for image in every if not sound(project.path(image), image.reading, image.digest)]
    if not lost:
        return []
    files = [path for path in sorted(Path(folder).resolve().rglob("*")) if is_image(path)]
    by_name, by_content = defaultdict(list), defaultdict(list)
    for path in track(files, "Looking for the images", within(progress, 0.5, 1)):
        by_name[path.name].append(path)
        by_content[digest(path)].append(path)

    found = {}
    for image in lost:
        fitting, named = by_content[image.digest], by_name[image.name]
        # An image of several files, or an older Zarr folder, has another digest.
        fitting = fitting or [path for path in named if sound(path, image.reading, image.digest)]
        if not fitting and accept_changed and len(named) == 1:
            fitting = [
                path
                for path in named
                if open_file(path, image.reading).stack(image.plane).shape == image.shape
            ]
        if fitting:
            path = next((path for path in fitting if path.name == image.name), fitting[0])
            found[image.id] = project.located(image, path)
    if found:
        with project.entry(f"Relink {counted(len(found), 'image')}", undoable=False) as entry:
            for moved in found.values():
                images.relocate(project.db, moved)
            entry.change.images.update(found)
    return [image.name for image in lost if image.id not in found]


def _sound(path: Path, reading: ReadOptions, content: str) -> bool:
    try:
        return path.exists() and matches(path, reading, content)
    except ImageError:
        return False
