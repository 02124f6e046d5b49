"""Taking a person's answers from a table: a queue, an export, or one written by hand."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import NO_LABEL, SKIPPED
from napari_mrhcp.core.words import counted, listed
from napari_mrhcp.store import answers, instances, records
from napari_mrhcp.store.answers import Answer
from napari_mrhcp.store.instances import State
from napari_mrhcp.store.written_tables import WrittenTables
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.readers.naming import reader_named
from napari_mrhcp.workflow.review.answer_rows import AnswerRows, read_answers
from napari_mrhcp.workflow.review.reviewing import How, decide
from napari_mrhcp.workflow.workspace import Workspace

_UNDECIDED = ("unclassified", "auto", "flagged")
_MANY_AUTOMATIC = 20
"""Nobody writes down this many labels, just those that were auto-accepted, and all as they are."""


class RecordedAnswers(int):
    """How many new answers a table held, and how many of its rows were left out.

    Attributes
    ----------
    automatic : int
        The rows that held an auto-accepted label, just as it was exported.
    outdated : int
        The rows about objects that were decided otherwise after the table was written.
    differing : int
        The new answers that differ from another reading, and wait to be settled.
    deleted : list of int
        The instances whose rows were left out, since their outlines are no longer there.
    """

    automatic: int
    outdated: int
    differing: int
    deleted: list[int]

    def __new__(
        cls,
        new: int,
        automatic: int = 0,
        outdated: int = 0,
        differing: int = 0,
        deleted: Iterable[int] = (),
    ) -> Self:
        self = super().__new__(cls, new)
        self.automatic, self.outdated, self.differing = automatic, outdated, differing
        self.deleted = sorted(deleted)
        return self

    def lines(self) -> list[str]:
        """The sentences that `mrhcp decide` prints."""
        ids = listed([*map(str, self.deleted)])
        reasons = {
            "auto-accepted labels that are as they were exported": self.automatic,
            "objects that were decided otherwise after this table was written": self.outdated,
            f"objects that have been deleted or replaced (instance {ids})": len(self.deleted),
        }
        left_out = (f"Left out {count:,}: {reason}." for reason, count in reasons.items() if count)
        lines = [f"Recorded {counted(int(self), 'decision')}.", *left_out]
        if self.differing:
            lines.append(f"Differences from an earlier reading, to be settled: {self.differing:,}.")
        return lines


def decide_from(
    project: Workspace,
    table: str | Path,
    *,
    reader: str | None = None,
    settle: bool = False,
    as_written: bool = False,
) -> RecordedAnswers:
    """Record the `label` of each `instance` in a table, as one undoable step.

    Rows of an export that nobody changed are no answers, even if its other columns were deleted,
    and no row takes back a later correction or brings back a deleted object. A table about another
    project's objects is refused.

    Parameters
    ----------
    table : str or Path
        A CSV file.
    reader : str, optional
        Who filled it in. Their answers are then recorded also where another reader gave the same.
    settle : bool
        The labels settle `differences`. A table with an `answers` column always does.
    as_written : bool
        Take every filled row as a person's answer.

    Returns
    -------
    RecordedAnswers
        The number of new answers.
    """
    name, found = reader_named(project, reader), read_answers(project, Path(table))
    reading = _TableReading(project, found, name, reader is not None, settle, as_written)
    new = {number: label for number, label in found.labels.items() if reading.is_new(number)}
    automatic: set[int] = set()
    outdated: set[int] = set()
    if new and not as_written and reading.how != "settle":
        automatic = reading.automatic() & new.keys()
        outdated = reading.outdated(new.keys() - automatic)
    new = {n: label for n, label in new.items() if n not in automatic and n not in outdated}
    gone = new.keys() & {*found.stored["id"][found.stored["state"] != State.PRESENT].tolist()}
    new = {number: label for number, label in new.items() if number not in gone}
    if new:
        remember_inputs(project, [table], exported=True)
        how: How = "export" if any(map(reading.in_sight, new)) else reading.how
        change = decide(project, new, how=how, reader=name)
        records.add(project.db, "answer_table", json.dumps(change.entry))
    differing = int(instances.by_id(project.db, new)["disputed"].sum())
    return RecordedAnswers(len(new), len(automatic), len(outdated), differing, gone)


class _TableReading:
    """What kind of table this is, and so what each of its rows means."""

    def __init__(
        self,
        project: Workspace,
        table: AnswerRows,
        reader: str,
        named: bool,
        settle: bool,
        as_written: bool,
    ) -> None:
        self._project, self._table, self._reader = project, table, reader
        self._taxonomy = project.taxonomy
        self._standing = answers.standing(project.db, table.labels)
        self._counting = answers.counting(project.db, table.labels)
        self._disputed, self._skipped = (
            set(table.stored["id"][table.stored[name]].tolist()) for name in ("disputed", "skipped")
        )
        written = WrittenTables(project.db, self._taxonomy)
        sample = None if table.status else written.reading_of(table.listed)
        if sample == "repeat" and not all(map(self._own, table.labels)):
            sample = "second"
        self.how: How = "settle" if settle or "answers" in table.columns else sample or "queue"
        self._own_reading = self.how != "settle" and (named or sample is not None)
        self._export, self._shows_labels = None, False
        if self.how == "queue" and not as_written:
            automatic = {number: status == "auto" for number, status in table.status.items()}
            self._export = written.match(table.labels, automatic)
            marked = bool(table.status) or "reader" in table.columns
            self._shows_labels = marked or self._is_filled_in_export()

    def is_new(self, number: int) -> bool:
        label = self._table.labels[number]
        if label == SKIPPED:
            return number not in self._skipped and number not in self._standing
        if self.how == "settle" and number in self._disputed:
            return True
        own = self._own(number) if self.how in ("queue", "second") else None
        said = (answer.label for answer in (self._replaced(number), own) if answer)
        return self._taxonomy.resolve(label) not in map(self._taxonomy.resolve, said)

    def in_sight(self, number: int) -> bool:
        """Whether the row showed a person's label to whoever filled in the table."""
        return self._shows_labels and number in self._standing and self._shown(number) != NO_LABEL

    def automatic(self) -> set[int]:
        """The instances whose rows still hold the model's label."""
        table, find = self._table, self._taxonomy.find
        auto = (number for number, status in table.status.items() if status == "auto")
        marked = {n for n in auto if find(table.rows[n]["label_set"]) == table.labels[n]}
        return marked | (self._export.automatic if self._export else self._as_predicted())

    def outdated(self, ids: set[int]) -> set[int]:
        """Those of the instances whose rows would take back what was done after the table."""
        db, taxonomy = self._project.db, self._taxonomy
        replaced = {number: answer for number in ids if (answer := self._replaced(number))}
        earlier = answers.by_id(db, {n for answer in replaced.values() for n in answer.follows})
        tabled = {json.loads(record.body) for record in records.every(db, "answer_table")}
        # A further reader's first answer replaces nothing, so it cannot be outdated.
        further = ids & self._standing.keys() - replaced.keys()
        outdated = (ids - further) & self._export.unchanged if self._export else set()
        for number, answer in replaced.items():
            given, shown = taxonomy.resolve(self._table.labels[number]), self._shown(number)
            refines = set(taxonomy.allowed(given) or [given]) < set(taxonomy.allowed(answer.label))
            if shown == answer.label or refines:
                continue
            # A table may be corrected and handed in again, but it brings back no replaced label.
            past = filter(answer.replaces, map(earlier.__getitem__, answer.follows))
            reverts = any(taxonomy.resolve(each.label) == given for each in past)
            if reverts or (shown is not None and answer.entry not in tabled):
                outdated.add(number)
        return outdated

    def _own(self, number: int, reading: int = 1) -> Answer | None:
        given = (a for a in self._standing.get(number, ()) if not a.settles)
        own = [a for a in given if (a.reader, a.reading) == (self._reader, reading)]
        return max(own, key=answers.age, default=None)

    def _replaced(self, number: int) -> Answer | None:
        """What the row is compared with: in a reading of their own, the reader's own answer."""
        if self._own_reading and not self.in_sight(number):
            return self._own(number, 2 if self.how == "repeat" else 1)
        return self._counting.get(number)

    def _shown(self, number: int) -> int | None:
        """The label that a person had given when the table was written, where that is known."""
        if self._export:
            return self._export.decided[number]
        status = self._table.status.get(number)
        was_open = status in _UNDECIDED if status else "audit" in self._table.columns
        return NO_LABEL if was_open else None

    def _is_filled_in_export(self) -> bool:
        """Whether it is an export with its gaps filled, rather than a reader's own labels."""
        if (export := self._export) is None:
            return False
        known = {number for number, label in export.decided.items() if label != NO_LABEL}
        return bool(export.automatic) or known <= export.unchanged < export.decided.keys()

    def _as_predicted(self) -> set[int]:
        """The model's labels in an export of which the project has no record, as of an old one."""
        _, labels, status, stored, *_ = self._table
        if status and "auto" not in status.values():
            return set()
        owners = set(stored["image"][stored["state"] == State.PRESENT].tolist())
        accepted: dict[int, int] = {}
        audits = 0
        for table in tables(self._project, owners, compute=False):
            auto = np.flatnonzero(table.status == Status.AUTO)
            if not (status or labels.keys() >= set(table.ids[auto].tolist())):
                return set()  # an export would list them all
            accepted |= dict(zip(table.ids[auto].tolist(), table.label[auto].tolist(), strict=True))
            audits += int(table.audit[auto].sum())
        same = {number for number, label in accepted.items() if labels.get(number) == label}
        if status:
            return {number for number in same if status.get(number) == "auto"}
        return same if len(same) == len(accepted) >= audits + _MANY_AUTOMATIC else set()
