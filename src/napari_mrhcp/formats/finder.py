"""Finding an image from the name that another machine knew it by."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.filenames import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    parts_of,
    shared_end,
    spelling,
    stem_of,
    undecorated,
)
from napari_mrhcp.formats.images import is_image
from napari_mrhcp.formats.reading import files_under

_GENERIC_FOLDERS = IMAGE_FOLDERS | LABEL_FOLDERS


class ImageIndex:
    """Image files by name."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = dict.fromkeys(path for path in paths if is_image(path))
        self._by_stem = defaultdict(list)
        """By the stem after the nearest telling folder, and by the stem alone."""
        for path in self.paths:
            stem = stem_of(path.name)
            for home in {(), _distinctive(parts_of(str(path.parent)))[-1:]}:
                self._by_stem[home, stem].append(path)

    @classmethod
    def of(cls, file_or_folder: Path) -> "ImageIndex":
        if not file_or_folder.exists():
            raise MrhcpError(f"{file_or_folder}: there is no such file or folder.")
        return cls([file_or_folder] if is_image(file_or_folder) else files_under(file_or_folder))

    def fitting(self, name: str, home: tuple[str, ...], loosely: bool) -> Iterator[Path]:
        """The files that fit a name. Loosely, its extension and `_mask` do not count."""
        wanted, stem = parts_of(name)[-1], stem_of(name)
        for key in dict.fromkeys([stem, wanted, undecorated(stem)]):
            for path in self._by_stem.get((home, key), ()):
                if loosely or parts_of(path.name)[-1] == wanted:
                    yield path


def _distinctive(folders: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in folders if name not in _GENERIC_FOLDERS)


def _score(path: Path, name: str, source: Path) -> tuple[int, ...]:
    """How well a path agrees with the name that a file gives, and with where that file lies."""
    parts, wanted = parts_of(str(path)), parts_of(name)
    folders, around = _distinctive(parts[:-1]), _distinctive(parts_of(str(source.parent)))
    hints = {*around, *wanted, *re.split(r"[_\-. ]", source.stem)}
    *written, last = spelling(name)
    return (
        shared_end(parts, wanted),
        shared_end(parts[:-1], wanted[:-1]),
        shared_end(folders, around),
        len(hints.intersection(folders)),
        not IMAGE_FOLDERS.isdisjoint(parts[-3:-1]),
        stem_of(path.name) == stem_of(name),
        # Letter case counts last, and only where nothing else tells files apart.
        last in (path.name, path.stem),
        shared_end(path.parent.parts, written or source.parent.parts),
    )


class ImageFinder:
    """Looks in the folder that the user gave, then beside the source, then in the project."""

    def __init__(self, given: Path | None, known: Callable[[], Iterable[Path]]) -> None:
        self.given = ImageIndex.of(given) if given else ImageIndex([])
        self.ignored: set[Path] = set()
        """Files that annotations are never about: the label images being imported."""
        self._known = cache(lambda: ImageIndex(known()))
        self._flat = cache(lambda folder: ImageIndex(_children(folder)))
        self._tree = cache(ImageIndex.of)
        self._image_folders = cache(_image_folders)

    def find(self, name: str, source: Path) -> Path | None:
        found = self.candidates(name, source)
        if len(found) > 1:
            raise MrhcpError(
                f"{name} could be {found[0]} or {found[1]}. Name the right folder with --images."
            )
        return found[0] if found else None

    def has(self, name: str, source: Path) -> bool:
        return any(self._fitting(name, source))

    def candidates(self, name: str, source: Path) -> list[Path]:
        """The files that fit the name best."""
        found = list(self._fitting(name, source))
        if len(found) < 2:
            return found
        scores = [_score(path, name, source) for path in found]
        top = max(scores)
        return [path for path, score in zip(found, scores, strict=True) if score == top]

    def only(self, source: Path) -> Path | None:
        """The image of a file that names none, where there is just one that it can be."""
        for index in (self.given, self._known(), self._flat(source.parent)):
            if paths := [path for path in index.paths if path not in self.ignored]:
                return paths[0] if len(paths) == 1 else None
        return None

    def _fitting(self, name: str, source: Path) -> Iterator[Path]:
        """The files that fit the name, from the first place that has any."""
        *folders, last = parts_of(name)
        # The right folder first, so that a thousand namesakes need not all be scored.
        homes = (_distinctive(folders) or _distinctive(parts_of(str(source.parent))))[-1:], ()
        for loosely in (False, True) if is_image(last) else (True,):
            for index in self._places(name, source):
                for home in homes:
                    found = index.fitting(name, home, loosely)
                    others = (path for path in found if path != source and path not in self.ignored)
                    if first := next(others, None):
                        return chain([first], others)
        return iter(())

    def _places(self, name: str, source: Path) -> Iterator[ImageIndex]:
        home, written = source.parent, name.strip().replace("\\", "/")
        yield self.given
        if not written.startswith("//"):  # Windows would log in to whatever server a file names
            with suppress(OSError, ValueError):
                if (home / written).exists():
                    yield ImageIndex([home / written])
        yield self._flat(home)
        subset = source.stem.rpartition("_")[2] if source.stem.startswith("instances_") else ""
        nested = home.parent.name.casefold() in LABEL_FOLDERS
        for root in home, *home.parents[: 2 if nested else 1]:
            yield from map(self._tree, self._image_folders(root, subset))
        yield self._known()


def _image_folders(root: Path, subset: str) -> list[Path]:
    names = {*IMAGE_FOLDERS, subset}
    return [child for child in _children(root) if child.name.casefold() in names and child.is_dir()]


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []
