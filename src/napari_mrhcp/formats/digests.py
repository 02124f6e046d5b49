"""Hashes that tell whether an image's files still hold the pixels that were imported."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_mrhcp.core.errors import ImageError
from napari_mrhcp.core.layout import ReadOptions

_END = 16 << 20
_CHUNK = re.compile(r"(c\.)?\d+(\.\d+)*|\.zarray")
_ZARR_METADATA = {".zattrs", ".zgroup", ".zmetadata", "zarr.json", "METADATA.ome.xml"}
_DERIVED_GROUPS = {"labels", "tables"}


def digest(path: Path, options: ReadOptions = ReadOptions()) -> str:  # noqa: B008
    """A hash of an image's files, or of a Zarr folder's pixels. Huge files give their ends."""
    return next(_digests(path, options))


def matches(path: Path, options: ReadOptions, expected: str) -> bool:
    return expected in _digests(path, options)


def _digests(path: Path, options: ReadOptions) -> Iterator[str]:
    """The hash, and then those that format 1 of the store may have taken of the same pixels."""
    try:
        if not path.is_dir():
            files = options.files(path)
            hashes = [_hash(file, [file]) for file in files]
            yield (
                hashlib.sha256("".join(hashes).encode()).hexdigest()[:32]
                if files[1:]
                else hashes[0]
            )
            return
        every = sorted(file for file in path.rglob("*") if file.is_file())
        own = [file for file in every if _DERIVED_GROUPS.isdisjoint(file.relative_to(path).parts)]
        yield _hash(path, [file for file in own if _CHUNK.fullmatch(file.name)])
        for files in own, every:
            yield _hash(
                path, [f for f in files if _CHUNK.fullmatch(f.name) or f.name in _ZARR_METADATA]
            )
        yield _hash(path, every)
    except OSError as error:
        problem = f"cannot be read ({error.strerror})."
        raise ImageError(problem, path=error.filename or path) from error


def _hash(root: Path, files: Sequence[Path]) -> str:
    content, sizes = hashlib.sha256(), [file.stat().st_size for file in files]
    for file, size in zip(files, sizes, strict=True):
        name = "." if file is root else file.relative_to(root).as_posix()
        content.update(f"{name}:{size}".encode())
    for place in range(0, len(files), max(1, len(files) // 8)):
        with files[place].open("rb") as stream:
            if sizes[place] > 2 * _END:
                content.update(stream.read(_END))
                stream.seek(sizes[place] - _END)
            content.update(stream.read())
    return content.hexdigest()[:32]
