"""Finding an image from the name that another machine knew it by.

A file that is about one image pairs with it by what their names share: `a-GT` with `a`, `a_masks`
with `a_img`, and `man_seg007` with `t007`. Numbers must agree, and so must any word that tells the
image from its neighbours, so `control_1_mask` never goes to `treated_1` beside `sham_2`. Folders in
the name tell namesakes apart, and a tie is an error. A lone file may have any name if there is just
one image. For a file of several scenes, the name must also hold the scene's, as in `a.lif -
Series003.zip`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, combinations, groupby
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.formats.channel_files import without_channel
from napari_mrhcp.formats.filenames import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Words,
    cores,
    image_named_by,
    parts_of,
    shared_end,
    spelling,
    stem_of,
    words_of,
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
        """The files that fit a name. Loosely, its extension does not count."""
        wanted, stem = parts_of(name)[-1], stem_of(name)
        for key in dict.fromkeys([stem, wanted]):
            for path in self._by_stem.get((home, key), ()):
                if loosely or parts_of(path.name)[-1] == wanted:
                    yield path

    @cached_property
    def by_core(self) -> dict[Words, list[tuple[Path, Words]]]:
        """The files under each core of their names, each with the words that the core lacks."""
        found = defaultdict(list)
        for path in self.paths:
            stem = stem_of(path.name)
            for words in {words_of(stem), words_of(without_channel(stem))}:
                for core in set(cores(words)):
                    found[core].append((path, tuple(set(words) - set(core))))
        return found

    @cached_property
    def by_folder(self) -> dict[Path, list[Path]]:
        found = defaultdict(list)
        for path in self.paths:
            found[path.parent].append(path)
        return found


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

    def __init__(
        self,
        given: Path | None,
        known: Callable[[], Iterable[Path]],
        main_file: Callable[[Path], Path],
    ) -> None:
        self._main_file = main_file
        self._common_words = cache(self._words_of_all)
        self._claims: dict[object, Path] = {}
        self.given = ImageIndex.of(given) if given else ImageIndex([])
        self.named = {given} if given and is_image(given) else set()
        self.ignored: set[Path] = set()
        """Files that annotations are never about: the label images being imported."""
        self._known = cache(lambda: ImageIndex(known()))
        self._flat = cache(lambda folder: ImageIndex(_children(folder)))
        self._tree = cache(ImageIndex.of)
        self._image_folders = cache(_image_folders)

    def find(self, name: str, source: Path) -> Path | None:
        return self._best(list(self._fitting(name, source)), name, source)

    def has(self, name: str, source: Path) -> bool:
        return any(self._fitting(name, source))

    def related(self, name: str, source: Path) -> Path | None:
        """The image with which a file's name shares the most, as `a_img` does with `a_masks`.

        What the image's name has besides must not be what tells it from its neighbours.
        """
        image = self._best(self.relatives(name, source, strict=True), name, source)
        kind = image, source.parent, source.suffix, words_of(stem_of(name))[-1:]
        other = self._claims.setdefault(kind, source) if image else source
        if image and image_named_by(other)[0] != image_named_by(source)[0]:
            raise MrhcpError(
                f"it and {other.name} both seem to be about {image.name}. "
                "If they are, import them one at a time.",
                remedy=Remedy.IMAGES,
            )
        return image

    def relatives(self, name: str, source: Path, strict: bool = False) -> list[Path]:
        """The images that share the longest core with a name, from the first place that has any."""
        words = words_of(stem_of(name))
        # An image's whole name may be followed by anything that starts with a word.
        starts = [words[:n] for n in range(1, len(words)) if words[n].isalpha()]
        own = set(cores(words))
        runs = {words[a:b] for a, b in combinations(range(len(words) + 1), 2)}
        keys = sorted({*own, *starts}, key=lambda key: (-len(key), key))
        for whole in (True, False):
            for index in self._places(name, source):
                for _, same in groupby(keys, len):
                    found = [
                        path
                        for key in same
                        for path, rest in index.by_core.get(key, ())
                        if self._may_be(path, source)
                        and (not rest and key in runs if whole else key in own)
                        and (
                            not (strict and rest)
                            or self._common_words(index, path.parent) >= {*rest}
                        )
                    ]
                    if found:
                        return found
        return []

    def owner_of_part(self, source: Path, surely: bool = False) -> Path | None:
        """The image of a file that holds one of its objects: as `a/masks/7.png` or `a_7.png`."""
        if self.has(source.stem, source):
            return None
        words = words_of(stem_of(source.name))
        for folder in _distinctive(parts_of(str(source.parent)))[-1:]:
            own = self.relatives(source.stem, source)
            named = any({*words_of(stem_of(path.name))} <= {*words} for path in own)
            if not named and (image := self.find(folder, source)):
                return image
        if surely:
            return None
        last = max((n for n, word in enumerate(words) if word.isdecimal()), default=0)
        before = self.relatives("_".join(words[:last]), source, strict=True) if last else []
        nested = source.parent.name.casefold() in LABEL_FOLDERS
        return self._best(before, source.stem, source) or (self.only(source) if nested else None)

    def only(self, source: Path) -> Path | None:
        """The image of a file that names none, where there is just one that it can be."""
        beside = map(self._tree, self._image_folders(source.parent.parent, ""))
        for index in (self.given, self._known(), self._flat(source.parent), *beside):
            paths = (path for path in index.paths if self._may_be(path, source))
            images = map(self._main_file, paths)
            if first := next(images, None):
                return first if all(image == first for image in images) else None
        return None

    def _may_be(self, path: Path, source: Path) -> bool:
        return path != source and path not in self.ignored

    def _words_of_all(self, index: ImageIndex, folder: Path) -> set[str]:
        images = (path for path in index.by_folder[folder] if path not in self.ignored)
        return IMAGE_FOLDERS | set.intersection(*({*words_of(stem_of(p.name))} for p in images))

    def _best(self, found: list[Path], name: str, source: Path) -> Path | None:
        if len(found) > 1:
            scores = [_score(path, name, source) for path in found]
            top = max(scores)
            found = [path for path, score in zip(found, scores, strict=True) if score == top]
        images = list(dict.fromkeys(map(self._main_file, found)))
        if len(images) > 1:
            raise MrhcpError(f"{name} could be {images[0]} or {images[1]}.", remedy=Remedy.IMAGES)
        return images[0] if images else None

    def _fitting(self, name: str, source: Path) -> Iterator[Path]:
        """The files that fit the name, from the first place that has any."""
        *folders, last = parts_of(name)
        # The right folder first, so that a thousand namesakes need not all be scored.
        homes = (_distinctive(folders) or _distinctive(parts_of(str(source.parent))))[-1:], ()
        for loosely in (False, True) if is_image(last) else (True,):
            for index in self._places(name, source):
                for home in homes:
                    found = index.fitting(name, home, loosely)
                    others = (path for path in found if self._may_be(path, source))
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
