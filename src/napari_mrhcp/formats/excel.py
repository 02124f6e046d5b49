"""Excel workbooks, in which text is never a formula.

openpyxl makes the workbook with empty sheets, and the rows are put into those as text: its own
cells take ten times as long.
"""

import io
import re
from collections.abc import Iterable, Mapping
from itertools import chain, count, islice
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from napari_mrhcp.formats.tables import Table

MAX_ROWS = 1_048_576


def write(path: Path, tables: Mapping[str, Table]) -> None:
    """A sheet for each table. One that is too long for Excel goes on in further sheets."""
    empty = _parts(["sheet"])["xl/worksheets/sheet1.xml"]
    head, tail = re.split("<sheetData></sheetData>|<sheetData ?/>", empty.decode())
    titles, scratch = [], path.with_name(f"{path.name}.xml")
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for title, table in tables.items():
            lines = table.lines(_cell, "", ("<c><v>", "</v></c>"))
            header, first = next(lines), list(islice(lines, 1))
            for number in count(1):
                rows = chain([header, *first], islice(lines, MAX_ROWS - 2))
                # By way of a file, since Zip64 is for known sizes that need it: Excel distrusts it.
                with scratch.open("w", encoding="utf-8", newline="") as file:
                    file.write(f"{head}<sheetData>")
                    file.writelines(f'<row r="{n}">{row}</row>' for n, row in enumerate(rows, 1))
                    file.write(f"</sheetData>{tail}")
                titles.append(title if number == 1 else f"{title} {number}")
                archive.write(scratch, f"xl/worksheets/sheet{len(titles)}.xml")
                if not (first := list(islice(lines, 1))):
                    break
        scratch.unlink()
        for name, content in _parts(titles).items():
            if name not in archive.namelist():
                archive.writestr(name, content)


def _parts(titles: Iterable[str]) -> dict[str, bytes]:
    """The files of a workbook whose sheets are empty, with their first rows frozen."""
    workbook, saved = Workbook(write_only=True), io.BytesIO()
    for title in titles:
        workbook.create_sheet(title).freeze_panes = "A2"
    workbook.save(saved)
    with ZipFile(saved) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _cell(value: Any) -> str:
    if value is None or value == "":
        return "<c/>"
    if isinstance(value, str):
        text = escape(ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        return f'<c t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    return f'<c t="b"><v>{value:d}</v></c>' if isinstance(value, bool) else f"<c><v>{value}</v></c>"
