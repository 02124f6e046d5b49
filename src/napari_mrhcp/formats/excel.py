"""Excel workbooks, in which text is never a formula."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from napari_mrhcp.core.errors import MrhcpError

MAX_ROWS = 1_048_576


def write_workbook(path: Path, sheets: Mapping[str, Iterable[Sequence[Any]]]) -> None:
    """Write each sheet's rows, the first of which is its header."""
    workbook = Workbook(write_only=True)
    try:
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            sheet.freeze_panes = "A2"
            for number, row in enumerate(rows, 1):
                if number > MAX_ROWS:
                    raise MrhcpError(f"{path.name}: Excel holds {MAX_ROWS:,} rows. Export a CSV.")
                sheet.append([_cell(sheet, value) for value in row])
    finally:
        workbook.save(path)  # which also removes the sheets' temporary files


def _cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return None if value != value or value == "" else value
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
    cell.data_type = "s"
    return cell
