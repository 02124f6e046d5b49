"""A person's labels on their way to the store: how they will look, and a copy for safety."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp import Change, How, InstanceTable, MrhcpError, Project, Taxonomy
from napari_mrhcp.core.taxonomy import SKIPPED
from napari_mrhcp.ui import preferences

StoredRows = NDArray[np.void]
"""Rows like those of `InstanceTable.stored`."""


class PendingAnswer(NamedTuple):
    """The labels that one gesture gives to one instance or to many."""

    ids: NDArray
    labels: NDArray
    how: How
    seen: NDArray | None = None
    """The labels that the instances had on screen, if any were shown."""
    reader: str | None = None
    poor: bool = False
    """Their outlines are marked as poor too."""

    def expected(self, before: StoredRows, taxonomy: Taxonomy) -> StoredRows:
        """The instances' rows as they should be once this is stored."""
        after, skipped = before.copy(), self.labels == SKIPPED
        groups = [g.id for g in taxonomy.groups if len(taxonomy.allowed(g.id)) > 1]
        after["label"][~skipped] = self.labels[~skipped]
        # To answer a question with only a group is to skip it.
        after["skipped"] |= skipped | (np.isin(self.labels, groups) & (self.how == "queue"))
        after["poor_outline"] |= self.poor
        return after


class AnswerWriter:
    """Stores an answer when it is called. If the store was busy, it can be called again."""

    def __init__(
        self,
        project: Project,
        answer: PendingAnswer,
        tables: Mapping[int, InstanceTable],
        before: StoredRows | None,
    ) -> None:
        """`tables` are those on screen, by image, and `before` their rows at the key press."""
        self._project, self._answer, self._tables, self._before = project, answer, tables, before
        self._change: Change | None = None

    def __call__(self) -> Change:
        project, answer = self._project, self._answer
        ids, labels = self._to_store()
        self._change = self._change or project.decide(
            dict(zip(ids.tolist(), labels.tolist(), strict=True)),
            how=answer.how,
            shown=self._shown(),
            recalibrate=False,  # the learner does that
            reader=answer.reader,
        )
        if answer.poor:
            project.mark_poor_outlines(ids.tolist(), part_of=self._change)
        return self._change

    def _to_store(self) -> tuple[NDArray, NDArray]:
        """With no table to compare, as for a second try, a label given since is not replaced."""
        ids, labels, _, seen, *_ = self._answer
        if self._tables or self._change or seen is None:
            return ids, labels
        now = dict(self._project.stored_rows(ids.tolist())[["id", "label"]].tolist())
        same = np.array([now.get(number) for number in ids.tolist()]) == seen
        if not same.any():
            raise OutdatedAnswerError
        return ids[same], labels[same]

    def _shown(self) -> list[InstanceTable]:
        """The tables as the person saw them. By now they may show this very answer."""
        if self._before is None:
            return [*self._tables.values()]
        shown = []
        for image in np.unique(self._before["image"]).tolist():
            table, own = self._tables[image], self._before[self._before["image"] == image]
            shown.append(table.under(table.state, table.rows(own["id"])))
            shown[-1].update(own)
        return shown


class OutdatedAnswerError(MrhcpError):
    """Every object of an answer has been labelled or deleted since it was given."""

    def __init__(self) -> None:
        super().__init__("An answer was left out: its object has been labelled or deleted since.")


class SpareCopy:
    """A project's unsaved answers, kept in the user's settings so that they outlast napari."""

    def __init__(self, project: Project) -> None:
        self._project, self._group = project, _group(project.folder)
        self._key = uuid4().hex  # another window may have answers for the same project
        self._replaces: list[str] = []
        self._empty = True

    def adopt(self) -> list[PendingAnswer]:
        """The answers that earlier windows left. The next `keep` takes their place."""
        settings = preferences.saved_settings()
        settings.beginGroup(self._group)
        self._replaces = settings.childKeys()
        self._empty = not self._replaces
        return [_decoded(one) for key in self._replaces for one in json.loads(settings.value(key))]

    def keep(self, answers: Sequence[PendingAnswer]) -> None:
        if self._empty and not answers:
            return
        settings = preferences.saved_settings()
        settings.beginGroup(self._group)
        for key in (*self._replaces, self._key):
            settings.remove(key)
        if answers:
            named = [a._replace(reader=a.reader or self._project.reader) for a in answers]
            settings.setValue(self._key, json.dumps(named, default=np.ndarray.tolist))
        settings.sync()
        self._replaces, self._empty = [], not answers


def latest(parts: Sequence[StoredRows]) -> StoredRows:
    """The last row that each instance has in these."""
    rows = np.concatenate(parts)[::-1]
    return rows[np.unique(rows["id"], return_index=True)[1]]


def _group(folder: Path) -> str:
    return f"unsaved answers/{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"


def _decoded(fields: list[Any]) -> PendingAnswer:
    return PendingAnswer._make(
        np.array(each) if isinstance(each, list) else each for each in fields
    )
