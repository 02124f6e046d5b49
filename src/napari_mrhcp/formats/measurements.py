"""Tables of the user's own measurements, whose rows name objects by id or by position.

A row joins an object by `instance`, if the table is one of the project's own, else by position,
else by `id`, `label` or `ObjectNumber`, which is the object's `source_id`. The import stops if over
half of the rows fit no object. Columns of text are left out, and a name that is taken gets
"(imported)" after it.
"""

import math
from collections import Counter
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.annotations import NO_IMAGE, ImportContext, MeasuredRow
from napari_mrhcp.formats.catalog import NOWHERE
from napari_mrhcp.formats.columns import MISSING
from napari_mrhcp.formats.orientation import turn_position
from napari_mrhcp.formats.points import image_name, placed, position
from napari_mrhcp.formats.reading import each_file
from napari_mrhcp.formats.table_dialects import dialect_of
from napari_mrhcp.formats.tables import Row, is_number

MAX_COLUMNS = 2000


def read(paths: list[Path], context: ImportContext) -> None:
    def read_one(path: Path) -> None:
        dialect = dialect_of(path, "x", "y") or dialect_of(path, "id")
        if dialect is None:
            raise MrhcpError("no line names the columns x and y, or id, which tell the objects.")
        rows = list(dialect.rows(path, others=True))
        names = _numeric_columns(rows, context)
        if rows and all(row["instance"] for row in rows):  # one of the project's own tables
            for row in rows:
                image = context.finder.find(name, path) if (name := image_name(row)) else None
                own = MeasuredRow(path, _values(row, names), row.integer("instance"), image)
                context.measured.append(own)
        elif "x" in dialect.required:
            for at, entries in placed(path, rows, dialect, context, len(paths) == 1):
                context.annotated_planes.remove(at)
                for _, row, (x, y) in entries:
                    x, y = turn_position(x, y, at.shape, at.turn)
                    where = at.path, at.plane, row["id"], (y - 0.5, x - 0.5)
                    context.measured.append(MeasuredRow(path, _values(row, names), None, *where))
        else:
            own_image, _ = context.image_named_after(path, len(paths) == 1)
            for row in rows:
                name, said = image_name(row), position(row, dialect)
                image = context.finder.find(name, path) if name else own_image
                if image is None:
                    context.leave_out(NO_IMAGE)
                    continue
                plane = None if said == NOWHERE else context.images.locate(image, said, name)
                number = row["id"].removesuffix(".0")
                context.measured.append(
                    MeasuredRow(path, _values(row, names), None, image, plane, number)
                )
        context.taken_for[path] = "table of measurements"

    each_file(paths, "measurements", context.progress, read_one)


def _numeric_columns(rows: list[Row], context: ImportContext) -> list[str]:
    """Those that hold mostly numbers. Any other text in them is then an error."""
    balance: Counter[str] = Counter()
    for row in rows:
        for name, text in row.others.items():
            balance[name] += 0 if text in MISSING else 1 if is_number(text) else -1
    names = [name for name, count in balance.items() if count > 0]
    if not 0 < len(names) <= MAX_COLUMNS:
        raise MrhcpError(
            f"it has {len(names):,} columns of measurements, not 1 to {MAX_COLUMNS:,}."
        )
    if texts := [name for name in balance if name not in names]:
        context.note(f"These columns hold no numbers, and were not kept: {', '.join(texts)}.")
    return names


def _values(row: Row, names: list[str]) -> dict[str, float]:
    cells = Row(row.path, row.line, row.others, row.decimal)
    return {name: math.nan if cells[name] in MISSING else cells.number(name) for name in names}
