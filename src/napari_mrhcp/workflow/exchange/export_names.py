"""What exports call each image."""

from collections import Counter, defaultdict
from collections.abc import Collection
from posixpath import splitext
from typing import NamedTuple

from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats.filenames import is_plain, portable
from napari_mrhcp.workflow.workspace import Workspace

_Parts = tuple[str, ...]


class ExportName(NamedTuple):
    """What an image is called in exported tables and files."""

    name: str
    """The file's name, after as many of its folders as tell it from the project's others."""
    stem: str
    """A relative path for files about the image, unlike any other's on any system."""


def export_names(project: Workspace) -> dict[int, ExportName]:
    """By the image's id."""
    stored = project.images()
    paths = defaultdict(set)
    for image in stored:
        paths[fold(image.name)].add(image.path)
    files = {
        i.id: (*project.path(i).parts[1:-1], i.name) if len(paths[fold(i.name)]) > 1 else (i.name,)
        for i in stored
    }
    namesakes = defaultdict(list)
    for parts in dict.fromkeys(files.values()):
        namesakes[fold(parts[-1])].append(parts)
    names = {parts: name for group in namesakes.values() for parts, name in _ends(group).items()}
    stems = _stems(names)
    stacks = {
        files[image.id]
        for image in stored
        if image.plane or (image.layout and not image.layout.is_only_plane)
    }
    found = {}
    for image in stored:
        parts = files[image.id]
        plane = f".plane{image.plane}" if parts in stacks else ""
        found[image.id] = ExportName(names[parts], stems[parts] + plane)
    return found


def _ends(namesakes: Collection[_Parts]) -> dict[_Parts, str]:
    """The shortest ends that differ wherever the whole paths differ by more than letter case."""

    def kinds(depth: int) -> int:
        return len({fold("/".join(parts[-depth:])) for parts in namesakes})

    longest = max(map(len, namesakes))
    # Paths that differ only by case must keep the folder that does.
    depth = next(
        n
        for n in range(1, longest + 1)
        if kinds(n) == kinds(longest) and len({p[-n:] for p in namesakes}) == len(namesakes)
    )
    return {parts: "/".join(parts[-depth:]) for parts in namesakes}


def _stems(names: dict[_Parts, str]) -> dict[_Parts, str]:
    """The extension stays where it tells files apart. Where only case would, they are numbered."""
    bare = Counter(fold(splitext(name)[0]) for name in names.values())
    seen: Counter[str] = Counter()
    stems = {}
    for parts, name in names.items():
        short = splitext(name)[0]
        clear = bare[fold(short)] == 1 and is_plain(short)
        stem = "/".join(map(portable, (short if clear else name).split("/")))
        seen[fold(stem)] += 1
        stems[parts] = stem if seen[fold(stem)] == 1 else f"{stem}.twin{seen[fold(stem)]}"
    return stems
