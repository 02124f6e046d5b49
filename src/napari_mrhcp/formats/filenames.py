"""How the names of files compare, and what they may hold, on any system.

An export names its files after their images. Namesakes keep a folder or their extension, a
forbidden character or a device's name is escaped (`12%3A30`, `%6Eul`), and of two names that differ
only by case the second ends in `.twin2`. An import pairs them again.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats.images import SUFFIXES, is_image

Words = tuple[str, ...]

_AFFIX_WORDS = 3
IMAGE_FOLDERS = {"images", "image", "img", "imgs", "jpegimages", "raw"}
LABEL_FOLDERS = {"labels", "masks", "annotations"}
_EXTENSION = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, SUFFIXES))})( [-#(].*)?$|\.ome$")
_WORDS = r"(?:cp_masks|masks?|labels?|seg|instances|class(?:es)?|roi(?:set|s)?|points|annotations)"
_DECORATION = re.compile(rf"^{_WORDS}[_\- ]|[_\-. ]{_WORDS}$")
_EXPORTED = re.compile(r"(.*?)(?:\.twin\d+)?(?:\.plane(\d+))?(?:\.8bit|\.overlap\d+)?$", re.DOTALL)
# What some system refuses in a name, or hides, or takes for a device.
_UNSAFE = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$)).', re.IGNORECASE
)


def portable(name: str) -> str:
    """A name for a file or a folder, with `%3A` and the like for what some system forbids."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


def spelling(name: str) -> list[str]:
    """The folders and the file name of any system's path, without the escapes of `portable`."""
    parts = re.split(r"[/\\]", name.strip())
    return [unquote(part) for part in parts if part not in ("", ".", "..")] or [""]


@lru_cache(maxsize=4096)
def parts_of(name: str) -> tuple[str, ...]:
    """A path's `spelling`, in the form in which names compare."""
    return tuple(map(fold, spelling(name)))


def stem_of(name: str) -> str:
    return _EXTENSION.sub("", parts_of(name)[-1])


def words_of(stem: str) -> Words:
    """A name's runs of letters and of digits, the latter without leading zeros."""
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", stem))


def cores(words: Words) -> Iterator[Words]:
    """A name, and what is left of it without a few words at its ends or one within.

    Such words say what kind of file it is. Numbers say which image, so they always stay.
    """
    for start in range(min(len(words), _AFFIX_WORDS + 1)):
        for stop in range(len(words), max(start, len(words) - _AFFIX_WORDS - 1), -1):
            if all(map(str.isalpha, words[:start] + words[stop:])):
                yield words[start:stop]
    for place in range(1, len(words) - 1):
        if words[place].isalpha():
            yield words[:place] + words[place + 1 :]


def image_key(name: str) -> str:
    """What an image's name shares with those of its label image and its class image."""
    return _DECORATION.sub("", stem_of(name))


def image_named_by(file: Path) -> tuple[str, int | None]:
    """The name of the image that a file of annotations is named after, and any plane."""
    name, plane = _EXPORTED.findall(file.stem)[0]
    return name, int(plane) if plane else None


def is_plain(stem: str) -> bool:
    """Whether a stem cannot be taken for another image's name, or for one of its planes."""
    return not is_image(stem) and _EXPORTED.findall(stem)[0][0] == stem


def shared_end(a: Sequence[str], b: Sequence[str]) -> int:
    """How many last items two lists have in common."""
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next((n for n, (one, other) in enumerate(pairs) if one != other), min(len(a), len(b)))
