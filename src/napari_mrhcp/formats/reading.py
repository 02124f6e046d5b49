"""What every reader shares: the limits on a file, and one line for whatever is wrong with it."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeVar
from xml.etree.ElementTree import Element, iterparse

from pydantic_core import from_json

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress, track

T = TypeVar("T")

MAX_TEXT_BYTES = 400 * 2**20
MAX_LINES = 2_000_000
MAX_CELLS = 60_000_000
MAX_JSON_BRACKETS = 6_000_000
MAX_JSON_VALUES = 30_000_000
MAX_XML_ELEMENTS = 6_000_000
MAX_XML_ELEMENTS_HELD = 2_000_000
MAX_XML_DEPTH = 20
MAX_YAML_BYTES = 2**18


@contextmanager
def reading(path: Path | str, what: str, kind: type[MrhcpError] = MrhcpError) -> Iterator[None]:
    """Turn whatever reading `path` as `what` raises into an error of this kind that names it."""
    try:
        yield
    except MrhcpError as error:
        if error.path or isinstance(error, Cancelled):
            raise
        raise kind(error.problem, path=path, remedy=error.remedy) from error
    except Exception as error:  # on a damaged file, libraries raise errors of every type
        raise kind(f"cannot be read as {what} ({_cause(error)}).", path=path) from error


def each_file(
    paths: Sequence[Path], what: str, progress: Progress, read: Callable[[Path], T]
) -> list[T]:
    results = []
    for path in track(paths, f"Reading {what}", progress):
        with reading(path, what):
            results.append(read(path))
    return results


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text; save it as UTF-8"
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())[:200].rstrip(".")


def check_size(size: int, limit: int = MAX_TEXT_BYTES) -> None:
    if size > limit:
        raise MrhcpError(f"it holds {size / 2**20:,.1f} MB, and the limit is {limit / 2**20:g} MB.")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    check_size(path.stat().st_size, limit)
    return path.read_text(encoding="utf-8-sig")


def open_table(path: Path) -> TextIO:
    """A text file in UTF-8, in UTF-16 with its byte-order mark, or in Windows-1252."""
    from bs4 import UnicodeDammit

    check_size(path.stat().st_size)
    content = path.read_bytes() or b"\n"  # the library logs a complaint about nothing at all
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return io.TextIOWrapper(io.BytesIO((text or "").encode()), "utf-8")  # a quarter of a StringIO


def check_table_size(lines: int, cells: int) -> None:
    if lines > MAX_LINES or cells > MAX_CELLS:
        raise MrhcpError(f"it has more than {MAX_LINES:,} lines or {MAX_CELLS:,} cells.")


def check_lines(file: TextIO, separators: str) -> None:
    """Refuse a text with too many lines or cells."""
    lines = cells = 0
    while piece := file.read(2**20):
        lines += piece.count("\n")
        cells += sum(map(piece.count, separators))
        check_table_size(lines, cells)
    file.seek(0)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold anything, each with its number."""
    with open_table(path) as file:
        check_lines(file, " \t")
        return [(number, line) for number, line in enumerate(file, 1) if line.strip().strip(",;")]


def read_json(path: Path) -> Any:
    text = read_text(path)
    # An empty list takes 2 bytes in the file and 60 in memory, so size alone is no bound.
    if text.count("[") + text.count("{") > MAX_JSON_BRACKETS:
        raise MrhcpError(f"it holds more than {MAX_JSON_BRACKETS:,} lists and objects.")
    if text.count(",") > MAX_JSON_VALUES:
        raise MrhcpError(f"it holds more than {MAX_JSON_VALUES:,} values.")
    return from_json(text)


def read_xml(path: Path, tag: str) -> Iterator[Element]:
    """The children of a root named `tag`, one in memory at a time. Entities are refused."""
    from defusedxml import ElementTree as guarded

    check_size(path.stat().st_size)
    with path.open("rb") as file:
        # Entities are defined before the root. From there on the faster parser is as safe.
        if next(guarded.iterparse(file, ("start",)))[1].tag != tag:
            raise MrhcpError(f"it is XML, but does not start with <{tag}>.")
        file.seek(0)
        events = iterparse(file, ("start", "end"))
        _, root = next(events)
        depth, elements, limit = 1, 1, MAX_XML_ELEMENTS_HELD
        for event, element in events:
            if event == "start":
                depth, elements = depth + 1, elements + 1
                if depth > MAX_XML_DEPTH:
                    raise MrhcpError(f"it is nested more than {MAX_XML_DEPTH} deep.")
                if elements > limit:
                    raise MrhcpError(
                        f"it holds more than {MAX_XML_ELEMENTS:,} elements, "
                        f"or {MAX_XML_ELEMENTS_HELD:,} for one image."
                    )
            elif (depth := depth - 1) == 1:
                yield element
                root.clear()
                limit = min(elements + MAX_XML_ELEMENTS_HELD, MAX_XML_ELEMENTS)


def read_yaml(path: Path) -> Any:
    """Lists, mappings and text only: `no`, `1` and `null` stay as they were written."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                keys = [key.value for key, _ in node.value]
                twice = next(key for key in mapping if keys.count(key) > 1)
                raise MrhcpError(f"{twice!r} is given twice.")
            return mapping

        def compose_node(self, parent: Any, index: Any) -> Any:
            if self.check_event(yaml.AliasEvent):  # a few nested aliases expand to gigabytes
                raise MrhcpError("YAML aliases (*name) are not read. Write the entries out.")
            return super().compose_node(parent, index)

    return yaml.load(read_text(path, MAX_YAML_BYTES), Loader)


def files_under(folder: Path, without: Path | None = None) -> list[Path]:
    """The files in and below a folder, less hidden ones and those in the subfolder `without`.

    A Zarr folder counts as one file.
    """
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: os.path.normcase(entry.name))
    found = []
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        path = folder / entry.name
        is_folder = path.is_dir() if entry.is_symlink() else entry.is_dir()
        if not is_folder or path.suffix.lower() == ".zarr":
            found.append(path)
        elif path != without and not (
            entry.is_symlink() and folder.resolve().is_relative_to(path.resolve())
        ):
            found += files_under(path, without)
    return found
