"""Finding an image from the name that another machine knew it by."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats.images import SUFFIXES, is_image
from napari_mrhcp.formats.reading import files_under

IMAGE_FOLDERS = {"images", "image", "img", "imgs", "jpegimages", "raw"}
LABEL_FOLDERS = {"labels", "masks", "annotations"}
_EXTENSION = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, SUFFIXES))})( - .*)?$|\.ome$")
_WORDS = r"(?:cp_masks|masks?|labels?|seg|instances|class(?:es)?|roi(?:set|s)?|points|annotations)"
_DECORATION = re.compile(rf"^{_WORDS}[_\- ]|[_\-. ]{_WORDS}$")
_EXPORTED = re.compile(r"^(.*?)(?:\.plane(\d+))?(?:\.8bit|\.overlap\d+)?$", re.DOTALL)


def parts_of(name: str) -> list[str]:
    """The folders and the file name of any system's path, in the form in which they compare."""
    folded = fold(name)
    return [part for part in re.split(r"[/\\]", folded) if part not in ("", ".", "..")] or [""]


def stem_of(name: str) -> str:
    return _EXTENSION.sub("", parts_of(name)[-1])


def undecorated(stem: str) -> str:
    """A stem without the `_mask` or the like that says what kind of file it is."""
    return _DECORATION.sub("", stem)


def image_named_by(file: Path) -> tuple[str, int]:
    """The name and the plane of the image that a file of annotations is named after."""
    name, plane = _EXPORTED.findall(file.stem)[0]
    return name, int(plane or 0)


class Index:
    """Image files by name."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = list(dict.fromkeys(path for path in paths if is_image(path)))
        self._by_stem = defaultdict(list)
        for path in self.paths:
            self._by_stem[stem_of(path.name)].append(path)

    @classmethod
    def of(cls, file_or_folder: Path) -> "Index":
        if not file_or_folder.exists():
            raise MrhcpError(f"{file_or_folder}: there is no such file or folder.")
        return cls([file_or_folder] if is_image(file_or_folder) else files_under(file_or_folder))

    def best(self, name: str, source: Path, ignored: set[Path], loosely: bool) -> list[Path]:
        """The files that fit a name best. Loosely, its extension and `_mask` do not count."""
        wanted, stem = parts_of(name), stem_of(name)
        stems = dict.fromkeys([stem, wanted[-1], undecorated(stem)])
        found = [path for key in stems for path in self._by_stem.get(key, ())]
        found = [path for path in found if path != source and path not in ignored]
        if not loosely:
            found = [path for path in found if parts_of(path.name) == wanted[-1:]]
        if len(found) < 2:
            return found
        scores = [_score(path, wanted, source) for path in found]
        top = max(scores)
        return [path for path, score in zip(found, scores, strict=True) if score == top]


def _score(path: Path, wanted: list[str], source: Path) -> tuple[int, ...]:
    """How well a path agrees with the name that a file gives, and with where that file lies."""
    parts = parts_of(str(path))
    folders, around = (
        [name for name in names if name not in IMAGE_FOLDERS | LABEL_FOLDERS]
        for names in (parts[:-1], parts_of(str(source.parent)))
    )
    hints = {*around, *wanted, *re.split(r"[_\-. ]", source.stem)}
    return (
        shared_end(parts, wanted),
        shared_end(parts[:-1], wanted[:-1]),
        shared_end(folders, around),
        len(hints.intersection(folders)),
        not IMAGE_FOLDERS.isdisjoint(parts[-3:-1]),
        stem_of(path.name) == stem_of(wanted[-1]),
    )


def shared_end(a: Sequence[str], b: Sequence[str]) -> int:
    """How many last items two lists have in common."""
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next((n for n, (one, other) in enumerate(pairs) if one != other), min(len(a), len(b)))


class Finder:
    """Looks in the folder that the user gave, then beside the source, then in the project."""

    def __init__(self, given: Path | None, known: Iterable[Path]) -> None:
        self.given = Index.of(given) if given else Index([])
        self.ignored: set[Path] = set()
        """Files that annotations are never about: the label images being imported."""
        self._known = Index(known)
        self._near: dict[tuple[Path, str], list[Index]] = {}
        self._trees: dict[Path, Index] = {}

    def find(self, name: str, source: Path) -> Path | None:
        found = self.candidates(name, source)
        if len(found) > 1:
            raise MrhcpError(
                f"{name} could be {found[0]} or {found[1]}. Name the right folder with --images."
            )
        return found[0] if found else None

    def candidates(self, name: str, source: Path) -> list[Path]:
        named_in_full = is_image(parts_of(name)[-1])
        for loosely in (False, True) if named_in_full else (True,):
            for index in self._places(name, source):
                if found := index.best(name, source, self.ignored, loosely):
                    return found
        return []

    def only(self, source: Path) -> Path | None:
        """The image of a file that names none, where there is just one that it can be."""
        for index in (self.given, self._known, *self._beside(source)[:1]):
            if paths := [path for path in index.paths if path not in self.ignored]:
                return paths[0] if len(paths) == 1 else None
        return None

    def _places(self, name: str, source: Path) -> Iterator[Index]:
        yield self.given
        written = name.strip().replace("\\", "/")
        if not written.startswith("//"):  # Windows would log in to whatever server a file names
            with suppress(OSError, ValueError):
                if (source.parent / written).exists():
                    yield Index([source.parent / written])
        yield from self._beside(source)
        yield self._known

    def _beside(self, source: Path) -> list[Index]:
        """The source's own folder, then folders of images in it and next to it."""
        home = source.parent
        subset = source.stem.rpartition("_")[2] if source.stem.startswith("instances_") else ""
        if (home, subset) not in self._near:
            nested = home.parent.name.casefold() in LABEL_FOLDERS
            roots = [home, *home.parents[: 2 if nested else 1]]
            folders = [
                child
                for root in roots
                for child in _children(root)
                if child.name.casefold() in {*IMAGE_FOLDERS, subset} and child.is_dir()
            ]
            self._near[home, subset] = [Index(_children(home)), *map(self._tree, folders)]
        return self._near[home, subset]

    def _tree(self, folder: Path) -> Index:
        if folder not in self._trees:
            self._trees[folder] = Index.of(folder)
        return self._trees[folder]


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []
