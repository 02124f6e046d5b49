"""Excel workbooks, in which text is never a formula."""

import io
from collections.abc import Mapping
from pathlib import Path

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from napari_mrhcp.formats.tables import OutputTable

MAX_ROWS = 1_048_576


def write(path: Path, tables: Mapping[str, OutputTable]) -> None:
    """A sheet for each table. One that is too long for Excel goes on in further sheets."""
    options = {"constant_memory": True, "use_zip64": True, "tmpdir": str(path.parent)}
    zipped = io.BytesIO()  # a zip file that the disk cut short would complain again when freed
    try:
        with Workbook(zipped, options) as workbook:
            for title, table in tables.items():
                sheet = _sheet(workbook, title, table)
                for number, row in enumerate(table.rows()):
                    full, line = divmod(number, MAX_ROWS - 1)
                    if full and not line:
                        sheet = _sheet(workbook, f"{title} {full + 1}", table)
                    sheet.write_row(line + 1, 0, [cell if cell == cell else None for cell in row])
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError behind it
    path.write_bytes(zipped.getbuffer())


def _sheet(workbook: Workbook, title: str, table: OutputTable) -> Worksheet:
    sheet = workbook.add_worksheet(title)
    sheet.add_write_handler(str, _write_text)
    sheet.freeze_panes(1, 0)
    sheet.write_row(0, 0, table.header)
    return sheet


def _write_text(sheet: Worksheet, row: int, column: int, text: str, _: object) -> int:
    """In place of the library's guess that text may be a formula, a link or its own XML."""
    if text.startswith("<r>"):
        return sheet.write_rich_string(row, column, "<", "r", text[2:])
    return sheet.write_string(row, column, text) if text else 0
