"""Tables as people save them, and tables that a spreadsheet will not run."""

import csv
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import is_
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.reading import (
    check_lines,
    check_size,
    check_table_size,
    open_table,
    reading,
)

_HEADER_WITHIN = 20
_BLOCK_ROWS = 1024
_SAFE_DIGITS = 300  # a float holds any whole number of fewer
_END = "\n" * 4  # turns up inside the last cell if a quote is left open
_DELIMITERS = ",;\t"
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


_Lines = Iterator[tuple[int, list[str]]]
"""The cells of each line that holds anything, with its number."""


@dataclass(slots=True)
class Row:
    """One row of a table that is read."""

    path: Path
    line: int
    cells: dict[str, str]
    """The text of each column asked for that the table has, without stray spaces."""
    decimal: str
    """The decimal mark that the table's delimiter implies, or "" if either may be one."""
    others: dict[str, str] = field(default_factory=dict)
    """If they were asked for, the other cells, by their columns' names as written."""

    def __getitem__(self, column: str) -> str:
        """The cell, or "" if it is empty or its column absent."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        text = self[column]
        if text.isdecimal() and len(text) < _SAFE_DIGITS:
            return float(text)
        if self.decimal not in text and _GROUPED.fullmatch(text):
            plain = re.sub("[.,]", "", text)
            raise self.error(f"{column} is {text!r}: write {plain}, or add a 0 to the decimals.")
        dotted = text.replace(",", ".")
        if not (_NUMBER.fullmatch(dotted) and math.isfinite(value := float(dotted))):
            raise self.error(f"{column} must be a number, not {text[:30]!r}.")
        return value

    def integer(self, column: str) -> int:
        value = self.number(column)
        if not value.is_integer():
            raise self.error(f"{column} must be a whole number, not {self[column]!r}.")
        return int(value)

    def error(self, problem: str) -> MrhcpError:
        """An error to raise, which names the file and this line."""
        return MrhcpError(f"line {self.line}: {problem}", path=self.path)


def read_table(
    path: Path | str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    others: bool = False,
) -> Iterator[Row]:
    """The rows under the first line that names every required column.

    Letter case, spaces and punctuation in a column's name do not count. `aliases` gives other
    names for a column, the best first.
    """
    path = Path(path)
    names = {name: [name, *(aliases or {}).get(name, ())] for name in (*required, *optional)}
    with reading(path, "a table"):
        for delimiter, lines in _readings(path, whole=True):
            for header in _first(lines):
                columns = _columns(header, names)
                if all(name in columns for name in required):
                    yield from _rows(path, lines, header, columns, delimiter, others)
                    return
        raise MrhcpError(f"no line names the columns {', '.join(required)}.")


class TableHead:
    """The first lines of a table, any of which may be its header."""

    def __init__(self, path: Path) -> None:
        with reading(path, "a table"):
            self._lines = [line for _, lines in _readings(path) for line in _first(lines)]

    def find(self, *columns: Sequence[str]) -> list[str] | None:
        """The first line that has a name from each of these lists."""
        names = {choices[0]: choices for choices in columns}
        return next((h for h in self._lines if len(_columns(h, names)) == len(names)), None)

    def row_under(self, header: list[str]) -> list[str]:
        return next(iter(self._lines[self._lines.index(header) + 1 :]), [])


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.replace(",", ".")))


Column = Sequence[Any] | NDArray
"""Values of any kind, or an array of numbers."""


class OutputTable(NamedTuple):
    """A table to write, in blocks of rows. Each is given by its columns, which is much faster."""

    header: Sequence[str]
    blocks: Iterable[Iterable[Column]]

    @classmethod
    def of_rows(cls, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> "OutputTable":
        left = iter(rows)
        blocks = iter(lambda: list(islice(left, _BLOCK_ROWS)), [])
        return cls(header, (zip(*block, strict=True) for block in blocks))

    def rows(self) -> Iterator[tuple[Any, ...]]:
        for block in self.blocks:
            columns = (each.tolist() if isinstance(each, np.ndarray) else each for each in block)
            yield from zip(*columns, strict=True)

    def write_csv(self, file: TextIO) -> None:
        """To a file opened with `newline=""`. None and NaN are empty cells.

        Text that a spreadsheet would run gets a leading apostrophe, which `read_table` takes off.
        """
        cell = lru_cache(_BLOCK_ROWS, typed=True)(_cell)

        def spelled(column: Column) -> Iterable[str]:
            if not len(column):
                return ()
            if isinstance(column, np.ndarray):
                return joined(column.tolist(), ",").replace("null", "").split(",")
            if all(map(is_, column, repeat(column[0]))):  # as are all that describe the image
                return repeat(cell(column[0]), len(column))
            return map(cell, column)

        file.write(f"{','.join(spelled(self.header))}\n")
        for block in self.blocks:
            file.write("\n".join([*map(",".join, zip(*map(spelled, block), strict=True)), ""]))


def write_table(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write rows as CSV, so that a spreadsheet takes none of their text for a formula."""
    OutputTable.of_rows(header, rows).write_csv(file)


def joined(numbers: list[Any], between: str) -> str:
    """The numbers as one text, several times faster than by `str`. NaN is `null`."""
    return to_json(numbers, inf_nan_mode="null").decode()[1:-1].replace(",", between)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        if value.isalnum():
            return value
        text = "'" + value if _FORMULA.match(value) else value
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None or value != value else str(value)


def _text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _readings(path: Path, whole: bool = False) -> Iterator[tuple[str, _Lines]]:
    """A table's lines under each delimiter in turn, or each sheet of a workbook."""
    if path.suffix.lower() == ".xlsx":
        yield from (("", lines) for lines in _sheets(path))
        return
    with open_table(path) as file:
        if whole:
            check_lines(file, _DELIMITERS)
        for delimiter in _DELIMITERS:
            file.seek(0)
            text = chain(file, _END) if whole else file.read(2**16).splitlines(keepends=True)
            yield delimiter, _lines(text, delimiter)


def _sheets(path: Path) -> Iterator[_Lines]:
    from openpyxl import load_workbook

    def lines(sheet: Any) -> _Lines:
        sheet.reset_dimensions()  # some programs state them wrongly
        cells = 0
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            check_table_size(number, cells := cells + len(row))
            texts = ["" if cell is None else str(cell) for cell in row]
            if "".join(texts).strip():
                yield number, texts

    check_size(path.stat().st_size)
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter
            workbook = load_workbook(file, read_only=True, data_only=True)
        yield from map(lines, workbook.worksheets)


def _lines(text: Iterable[str], delimiter: str) -> _Lines:
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


def _first(lines: _Lines) -> Iterator[list[str]]:
    return (cells for _, cells in islice(lines, _HEADER_WITHIN))


@lru_cache(1024)
def column_key(name: str) -> str:
    """The form in which the names of columns compare."""
    return re.sub(r"[\W_]", "", name.casefold().replace("μ", "u"))


def _columns(header: list[str], names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    keys = [column_key(cell) for cell in header]
    found = {}
    for name, choices in names.items():
        if key := next((key for key in map(column_key, choices) if key in keys), None):
            found[name] = keys.index(key)
    return found


def _rows(
    path: Path,
    lines: _Lines,
    header: list[str],
    columns: dict[str, int],
    delimiter: str,
    others: bool,
) -> Iterator[Row]:
    keys = [column_key(cell) for cell in header]
    for name, index in columns.items():
        if keys.count(keys[index]) > 1:
            raise MrhcpError(f"it has two columns named {name}.")
    # A table's area is a measurement as well.
    read = {index for name, index in columns.items() if name != "area"}
    rest = {
        i: cell.strip() for i, cell in enumerate(header) if others and keys[i] and i not in read
    }
    if len(set(rest.values())) < len(rest):
        raise MrhcpError("two of its columns have the same name.")
    decimal = "," if delimiter == ";" else "."
    for line, cells in lines:
        if cells == header:  # repeated where tables were joined
            continue
        padded = cells + [""] * (len(header) - len(cells))
        text = _text if "'" in "".join(cells) else str.strip
        row = Row(path, line, {name: text(padded[i]) for name, i in columns.items()}, decimal)
        if rest:
            row.others = {name: text(padded[i]) for i, name in rest.items()}
        if cells[-1].endswith(_END):
            raise MrhcpError(f"a quote is never closed, after {', '.join(cells)[:30]!r}.")
        if "".join(cells[len(header) :]).strip():
            raise row.error(f"more cells than columns. Quote any cell that holds {delimiter!r}.")
        yield row
