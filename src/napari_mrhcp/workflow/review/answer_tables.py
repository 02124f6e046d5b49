"""Taking a person's answers from a table: a queue, an export, or one written by hand."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import NO_LABEL, SKIPPED, Taxonomy, fold
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import decisions, instances, records
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.store.written_tables import WrittenTables
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.review.reviewing import decide
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.tables import Row

_UNDECIDED = ("unclassified", "auto", "flagged")
_MANY_AUTOMATIC = 20
"""Nobody writes down this many labels, just those that were auto-accepted, and all as they are."""
_POSITION_TOLERANCE = 2


class RecordedAnswers(int):
    """How many new answers a table held, and how many of its rows were left out.

    Attributes
    ----------
    automatic : int
        The rows that held an auto-accepted label, just as it was exported.
    outdated : int
        The rows about objects that were decided otherwise after the table was written.
    """

    automatic: int
    outdated: int

    def __new__(cls, new: int, automatic: int = 0, outdated: int = 0) -> Self:
        self = super().__new__(cls, new)
        self.automatic, self.outdated = automatic, outdated
        return self

    def lines(self) -> list[str]:
        reasons = {
            "auto-accepted labels that are as they were exported": self.automatic,
            "objects that were decided otherwise after this table was written": self.outdated,
        }
        left_out = (f"Left out {count:,}: {reason}." for reason, count in reasons.items() if count)
        return [f"Recorded {counted(int(self), 'decision')}.", *left_out]


def decide_from(
    project: Workspace, table: str | Path, *, as_written: bool = False
) -> RecordedAnswers:
    """Record the `label` of each `instance` in a table, as one undoable step.

    Rows of an export that nobody changed are no answers, even if its other columns were deleted,
    and no row takes back a later correction. A table about another project's objects is refused.

    Parameters
    ----------
    table : str or Path
        A CSV file.
    as_written : bool
        Take every filled row as a person's answer.

    Returns
    -------
    RecordedAnswers
        The number of new answers.
    """
    from napari_mrhcp.formats.tables import read_table

    taxonomy = project.taxonomy
    optional = ["status", "label_set", "audit", "image", "x", "y"]
    rows, labels = _filled(read_table(Path(table), ["instance", "label"], optional), taxonomy)
    stored = instances.by_id(project.db, labels)
    _check_same_objects(project, rows, stored)
    now = {
        number: (label, skipped)
        for number, label, skipped in stored[["id", "label", "skipped"]].tolist()
    }
    new = {
        number: label
        for number, label in labels.items()
        if taxonomy.resolve(label) != taxonomy.resolve(now[number][0])
        and not (label == SKIPPED and now[number][1])
    }
    automatic: set[int] = set()
    outdated: set[int] = set()
    if new and not as_written:
        automatic, outdated = (n & new.keys() for n in _no_answers(project, rows, labels, stored))
    answers = {n: label for n, label in new.items() if n not in automatic and n not in outdated}
    if gone := answers.keys() & set(stored["id"][stored["state"] != State.PRESENT].tolist()):
        raise rows[min(gone)].error(f"the project has no instance {min(gone)} any more.")
    if answers:
        remember_inputs(project, [table], exported=True)
        change = decide(project, answers)
        records.add(project.db, "answer_table", json.dumps(change.entry))
    return RecordedAnswers(len(answers), len(automatic), len(outdated - automatic))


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
    if unknown := rows.keys() - set(stored["id"].tolist()):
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


def _no_answers(
    project: Workspace, rows: dict[int, "Row"], labels: dict[int, int], stored: StoredInstances
) -> tuple[set[int], set[int]]:
    """The instances whose rows hold the model's label, and those whose rows are outdated."""
    db, taxonomy = project.db, project.taxonomy
    status = {number: fold(row["status"]) for number, row in rows.items() if row["status"]}
    export = WrittenTables(db, taxonomy).match(labels, {n: s == "auto" for n, s in status.items()})
    automatic = export.automatic if export else _as_predicted(project, labels, status, stored)
    for number, row in rows.items():
        if status.get(number) == "auto" and taxonomy.find(row["label_set"]) == labels[number]:
            automatic.add(number)

    outdated = set(export.unchanged) if export else set()
    earlier = decisions.labels_ever_given(db, labels)
    tabled = {json.loads(record.body) for record in records.every(db, "answer_table")}
    for number, (label, entry) in decisions.current(db, labels).items():
        row, given = rows[number], taxonomy.resolve(labels[number])
        was_open = status[number] in _UNDECIDED if number in status else "audit" in row.cells
        seen = export.decided[number] if export else NO_LABEL if was_open else None
        refines = set(taxonomy.allowed(given) or [given]) < set(taxonomy.allowed(label))
        if seen == label or refines:
            continue
        # A table may be corrected and handed in again, but it brings back no replaced label.
        reverts = given in map(taxonomy.resolve, earlier[number])
        if reverts or (seen is not None and entry not in tabled):
            outdated.add(number)
    return automatic, outdated


def _as_predicted(
    project: Workspace, labels: dict[int, int], status: dict[int, str], stored: StoredInstances
) -> set[int]:
    """The model's labels in an export that the project has no record of, such as an older one."""
    owners = set(stored["image"][stored["state"] == State.PRESENT].tolist())
    accepted: dict[int, int] = {}
    audits = 0
    for table in tables(project, owners, compute=False):
        auto = np.flatnonzero(table.status == Status.AUTO)
        accepted |= dict(zip(table.ids[auto].tolist(), table.label[auto].tolist(), strict=True))
        audits += int(table.audit[auto].sum())
    same = {number for number, label in accepted.items() if labels.get(number) == label}
    if status:
        return {number for number in same if status.get(number) == "auto"}
    return same if len(same) == len(accepted) >= audits + _MANY_AUTOMATIC else set()
