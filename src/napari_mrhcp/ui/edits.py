"""Every gesture that changes the project goes through one queue, so none blocks the window.

An edit is mostly stored before its gesture returns. If the store is busy or slow, it waits its turn
in the background, and its labels are shown meanwhile as they are expected to be.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_mrhcp import Change, InstanceTable, MrhcpError, Project, Side
from napari_mrhcp.ui.answers import (
    AnswerWriter,
    OutdatedAnswerError,
    PendingAnswer,
    SpareCopy,
    StoredRows,
    latest,
)
from napari_mrhcp.ui.widgets import soon

if TYPE_CHECKING:
    from napari_mrhcp.ui.session import Session

MOST_IN_PLACE = 2_000
"""After more decisions than this at once, the views read everything again."""
_OVERDUE_MS = 500
_OPPOSITE: dict[Side, Side] = {"undo": "redo", "redo": "undo"}


def in_place(change: Change) -> bool:
    """Whether views can take a change in at once, without reading everything again."""
    return change.only_decisions and len(change.instances) <= MOST_IN_PLACE


@dataclass(eq=False)
class Edit:
    """One gesture's write to the store, and what has become of it."""

    work: Callable[[], Any]
    done: Callable[[Any], object] | None = None
    failed: Callable[[MrhcpError], object] | None = None
    answer: PendingAnswer | None = None
    before: StoredRows | None = None
    after: StoredRows | None = None
    """The rows of the instances that it labels, as they were and as they should become."""
    is_revert: bool = False
    reverts: "Edit | None" = None
    """For an undo or a redo: the gesture that it is about, if that was waiting too."""
    undone: bool = False
    late: bool = False
    """Its gesture returned before it was stored, so the person may have moved on."""
    stored: bool = False
    outcome: Any = None
    error: MrhcpError | None = None


class Edits(QObject):
    """Stores edits in the order in which they were made, and keeps those that fail."""

    changed = Signal()
    """See `waiting`, `overdue` and `refused`."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self.waiting: list[Edit] = []
        self.overdue = False
        """Edits have been waiting for long enough to say so."""
        self._failed: list[Edit] = []
        self._stacks: dict[Side, list[Edit]] = {"undo": [], "redo": []}
        """What undo and redo will meet among the edits made since none was waiting."""
        self._last_revert: tuple[Side, int] = "undo", 0
        self._spare: SpareCopy | None = None
        self._timer = soon(self, self._be_overdue, _OVERDUE_MS)

    @property
    def refused(self) -> list[Edit]:
        """The edits that failed after the person had moved on."""
        return [edit for edit in self._failed if not edit.undone]

    @property
    def unsaved(self) -> list[Edit]:
        return [*self.refused, *self.waiting]

    @property
    def expected(self) -> StoredRows | None:
        """The rows that the waiting edits should lead to."""
        alive = (edit for edit in self.waiting if not (edit.reverts and edit.reverts.error))
        parts = [edit.after for edit in alive if edit.after is not None]
        return latest(parts) if parts else None

    def begin(self, project: Project | None) -> None:
        """Start on a project, with the answers that were unsaved when it was last closed."""
        self._spare = SpareCopy(project) if project else None
        error = MrhcpError("The project was closed before they could be stored.")
        for answer in self._spare.adopt() if self._spare else ():
            self._failed.append(Edit(lambda: None, answer=answer, error=error))
        self.changed.emit()

    def end(self) -> Callable[[], None]:
        """Leave the project. Call the result, in any thread, once its jobs have ended."""
        keep = partial(_keep, self._spare, self.unsaved)
        self.waiting, self._failed, self.overdue, self._spare = [], [], False, None
        keep()
        return keep

    def save(
        self,
        work: Callable[[], Any],
        done: Callable[[Any], object] | None = None,
        *,
        failed: Callable[[MrhcpError], object] | None = None,
        undoable: bool = True,
    ) -> Edit:
        """Call `work`, a short write, in its turn. It runs in a thread, so it must read no widget.

        A `Change` that it returns is shown, and then `done` gets its result.
        """
        edit = Edit(work, done, failed)
        return self._gesture(edit) if undoable else self._submit(edit)

    def answer(
        self,
        answer: PendingAnswer,
        tables: Mapping[int, InstanceTable],
        before: StoredRows | None = None,
        done: Callable[[Change], object] | None = None,
        failed: Callable[[MrhcpError], object] | None = None,
    ) -> Edit:
        """Store labels. `tables` are on screen, and `before` are the instances' rows in them."""
        assert self._session.project
        work = AnswerWriter(self._session.project, answer, tables, before)
        after = None if before is None else answer.expected(before, self._session.snapshot.taxonomy)
        return self._gesture(Edit(work, done, failed, answer, before, after))

    def revert(
        self,
        side: Side,
        done: Callable[[Change | None], object] | None = None,
        *,
        only_after: Edit | None = None,
        insist: bool = False,
    ) -> Edit:
        """Undo or redo a step.

        Another program's step is refused, but with `insist` not the one that was refused last.
        With `only_after`, it is refused unless that edit is the last in the history.
        """
        session, project = self._session, self._session.project
        assert project
        stack = self._stacks[side] if self.waiting else []
        target = stack.pop() if stack else None
        gesture = target and (target.reverts if target.is_revert else target)

        def work() -> Change | None:
            if gesture and not gesture.stored:  # or the step before it would be taken back
                return None
            last = project.revision().last_entry
            if only_after and last != (only_after.outcome and only_after.outcome.entry):
                raise MrhcpError("The last step was not an answer in this window.")
            others, self._last_revert = insist and self._last_revert == (side, last), (side, last)
            return getattr(project, side)(others=others, recalibrate=False)

        def finish(change: Change | None) -> None:
            if change or not gesture:
                session.say(f"{change.summary}." if change else f"There is nothing to {side}.")
            if done:
                done(change)

        edit = Edit(work, finish, is_revert=True, reverts=gesture)
        if target:
            edit.before, edit.after = target.after, target.before
        if gesture:
            gesture.undone = side == "undo"
        return self._submit(edit, _OPPOSITE[side])

    def insist(self) -> None:
        """Revert the step that was refused, unless a later one has taken its place."""
        self.revert(self._last_revert[0], insist=True)

    def retry(self) -> None:
        """Try the refused edits again, in their order."""
        session, refused = self._session, self.refused
        assert session.project
        self._failed = []
        session.say("")
        for old in refused:
            work = AnswerWriter(session.project, old.answer, {}, None) if old.answer else old.work
            self._gesture(Edit(work, answer=old.answer, late=True))
        self._keep()

    def discard(self) -> None:
        self._failed = []
        self._keep()

    def _gesture(self, edit: Edit) -> Edit:
        self._stacks["redo"].clear()
        return self._submit(edit, "undo")

    def _submit(self, edit: Edit, stack: Side | None = None) -> Edit:
        session, project, blind = self._session, self._session.project, self._session.blinding.on
        assert project

        def work() -> StoredRows | None:
            if not edit.stored:  # the store may have been busy only for the read that follows
                project.names_hidden = blind
                edit.outcome, edit.stored = edit.work(), True
            small = isinstance(edit.outcome, Change) and in_place(edit.outcome)
            return project.stored_rows(edit.outcome.instances) if small else None

        if not self.waiting:
            self._stacks = {"undo": [], "redo": []}
        if stack:
            self._stacks[stack].append(edit)
        self.waiting.append(edit)
        session.jobs.in_turn(work, partial(self._stored, edit), failed=partial(self._fail, edit))
        if edit in self.waiting:
            edit.late = True
            if edit.after is not None:
                session.take_rows(edit.after)
            self._follow()
        return edit

    def _stored(self, edit: Edit, rows: StoredRows | None) -> None:
        self.waiting.remove(edit)
        if isinstance(edit.outcome, Change):
            self._session.apply(edit.outcome, None if rows is None else self._as_expected(rows))
        self._follow()
        if edit.done:
            edit.done(edit.outcome)

    def _fail(self, edit: Edit, error: MrhcpError) -> None:
        session, edit.error = self._session, error
        self.waiting.remove(edit)
        if edit.late and not (edit.stored or edit.is_revert or type(error) is OutdatedAnswerError):
            self._failed.append(edit)
        if edit.late and edit.before is not None:
            session.take_rows(self._as_expected(edit.before))
        if edit.answer or edit.late:  # maybe for what another program did, which must be seen
            session.update(keep_rules=True)
        self._follow()
        (edit.failed or session.fail)(error)

    def _as_expected(self, rows: StoredRows) -> StoredRows:
        """The rows, but for those that a waiting edit changes again."""
        if (expected := self.expected) is None:
            return rows
        return latest([rows, expected[np.isin(expected["id"], rows["id"])]])

    def _follow(self) -> None:
        if not self.waiting:
            self.overdue = False
            self._timer.stop()
            self._keep()
            return
        if not self._timer.isActive():
            self._timer.start()
        self.changed.emit()

    def _be_overdue(self) -> None:
        self.overdue = bool(self.waiting)
        self._keep()

    def _keep(self) -> None:
        _keep(self._spare, self.unsaved)
        self.changed.emit()


def _keep(spare: SpareCopy | None, edits: list[Edit]) -> None:
    if spare:
        spare.keep([e.answer for e in edits if e.answer and not (e.stored or e.undone)])
