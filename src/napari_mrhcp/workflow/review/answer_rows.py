"""Reading a table of answers, and checking that it is about this project's objects."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import Taxonomy, fold
from napari_mrhcp.store import instances
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.tables import Row

_OPTIONAL = "status", "label_set", "audit", "image", "x", "y", "reader", "answers"
_POSITION_TOLERANCE = 2


class AnswerRows(NamedTuple):
    """A table's filled rows, by instance."""

    rows: dict[int, "Row"]
    labels: dict[int, int]
    status: dict[int, str]
    """Where the table has that column."""
    stored: StoredInstances
    listed: set[int]
    """All its instances, also those whose labels were left blank."""
    columns: Collection[str]


def read_answers(project: Workspace, path: Path) -> AnswerRows:
    """Read the table whole, or fail with the line at fault."""
    from napari_mrhcp.formats.tables import read_table

    every = list(read_table(path, ["instance", "label"], _OPTIONAL))
    rows, labels = _filled(every, project.taxonomy)
    stored = instances.by_id(project.db, labels)
    _check_same_objects(project, rows, stored)
    status = {number: fold(row["status"]) for number, row in rows.items() if row["status"]}
    listed = {int(row["instance"]) for row in every if row["instance"].isdecimal()} | rows.keys()
    return AnswerRows(rows, labels, status, stored, listed, every[0].cells.keys() if every else ())


def _filled(table: Iterable["Row"], taxonomy: Taxonomy) -> tuple[dict[int, "Row"], dict[int, int]]:
    """The rows that have a label, and those labels, by instance."""
    rows: dict[int, Row] = {}
    labels: dict[int, int] = {}
    known: dict[str, int] = {}
    for row in table:
        if name := row["label"]:
            number = row.integer("instance")
            try:
                label = known[name] = known.get(name) or taxonomy.label(name)
            except MrhcpError as error:
                raise row.error(error.problem) from None
            if labels.setdefault(number, label) != label:
                raise row.error(f"instance {number} is given two different labels.")
            rows[number] = row
    return rows, labels


def _check_same_objects(
    project: Workspace, rows: dict[int, "Row"], stored: StoredInstances
) -> None:
    """Every project counts its ids from 1, so a row's image and position have to agree too."""
    if unknown := rows.keys() - set(stored["id"][stored["state"] != State.PROBE].tolist()):
        raise rows[min(unknown)].error(f"the project has no instance {min(unknown)}.")
    names = {image.id: fold(image.name) for image in project.images()}
    places = stored[["id", "image", "first_outline", "top", "left", "bottom", "right"]]
    for number, image, first_outline, *box in places.tolist():
        row = rows[number]
        name = fold(row["image"])
        elsewhere = bool(name) and names.get(image, name) != name
        if not (elsewhere or _lies_in(row, box)):
            [first] = instances.packed_outlines(project.db, [first_outline])
            elsewhere = not _lies_in(row, first.box)
        if elsewhere:
            raise row.error(
                f"instance {number} is not in this image and at this position. "
                "Is the table from another project?"
            )


def _lies_in(row: "Row", box: Iterable[int]) -> bool:
    top, left, bottom, right = box
    with suppress(MrhcpError):  # a position that is absent or unclear is no evidence
        y, x = row.number("y"), row.number("x")
        return max(top - y, y - bottom, left - x, x - right) <= _POSITION_TOLERANCE
    return True
