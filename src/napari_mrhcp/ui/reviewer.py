"""Going through the queue, from question to question and from image to image."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_mrhcp import Change, How, InstanceTable, Side, Turn
from napari_mrhcp.core.taxonomy import SKIPPED
from napari_mrhcp.display import waiting
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import soon

DIFFERS = "Saved beside another reader's answer. Settle that under Project > Readers."
_PATIENCE_MS = 300
"""How long a new round may keep a person waiting, before the open image is asked about."""


class Reviewer(QObject):
    """Asks the questions of the study's rounds in turn, and records the answers."""

    changed = Signal()

    def __init__(self, session: Session, learner: Learner) -> None:
        super().__init__(session)
        self._session, self._learner = session, learner
        self.active = False
        """The review keys are on."""
        self.advancing = False
        """The next question is being fetched."""
        self.poor_outline: tuple[int, ...] = ()
        """The selection whose class, once it is given, is saved with "poor outline"."""
        self._again: list[Turn] = []
        self._trail: list[int] = []
        self._asked: set[int] = set()
        self._opening: int | None = None
        self._unopened: set[int] = set()
        """The images that failed to open. Their questions come last."""
        self._patient = True
        self._patience = soon(self, self._lose_patience, _PATIENCE_MS)
        session.project_changed.connect(self._forget)
        session.table_changed.connect(self._follow_table)
        session.selection_changed.connect(self._follow_selection)
        session.said.connect(self._give_up)
        learner.changed.connect(self._resume)

    @property
    def has_questions(self) -> bool:
        return bool(self._again or self._learner.upcoming.turns or self._open_here().any())

    @property
    def asking(self) -> bool:
        """The card is one that the queue brought, not one that a person picked."""
        return len(chosen := self._session.selection) == 1 and chosen[0] in self._asked

    @property
    def can_go_back(self) -> bool:
        return bool(self._trail)

    def advance(self) -> None:
        """Ask the next question. Where there is none yet, it is asked once it has been found."""
        session, turn = self._session, next(self._turns(), None)
        self.active = self.advancing = True
        session.blinding.close_revealing()
        if turn:
            self._patient = True
            self._patience.stop()
        elif not (session.loading or (self._patient and not self._learner.idle)):
            turn = self._least_certain_here()
        if turn:
            self._ask(turn)
        else:
            self.advancing = session.loading or not self._learner.idle
            if self.advancing and not self._patience.isActive() and self._patient:
                self._patience.start()
            session.select([])
            if not self.advancing:
                session.viewer.reset_view()
        self.changed.emit()

    def ask_skipped(self) -> None:
        self._again = list(self._learner.upcoming.skipped)
        self.advance()

    def stop(self) -> None:
        self.active = self.advancing = False
        self._again = []
        self._session.select([])
        self.changed.emit()

    def answer(self, label: int) -> None:
        """Label the selection. If it was waiting for that, go on to the next question."""
        session, table, chosen = self._session, self._session.table, self._session.selection
        if not (table and chosen):
            return
        rows = table.rows(chosen)
        onward, was_open = self.asking or label == SKIPPED, table.open[rows].all()
        how: How = "bulk" if len(chosen) > 1 else "queue" if self.asking else "picked"
        if label != SKIPPED or table.open[rows].any():
            poor, self.poor_outline = label > 0 and self.poor_outline == chosen, ()
            outcome = _outcome(table, rows, label) + " Its outline is left out of sizes." * poor

            def saved(change: Change) -> None:
                if not (session.failure and session.edits.refused):
                    session.say(DIFFERS if change.disputed and label != SKIPPED else outcome)

            edit = session.decide(dict.fromkeys(chosen, label), how, saved, poor=poor)
            if edit.error:
                return
            if edit.late:
                session.say(
                    "Skipped." if label == SKIPPED else f"{table.taxonomy.name(label)}: saving…"
                )
        self._again = [turn for turn in self._again if turn.instance not in chosen]
        self._trail.append(chosen[-1])
        # Someone who picks objects by hand is not taken to another image.
        turn = next(self._turns(), None)
        if onward or (was_open and turn and turn.image.id == table.image.id):
            self.advance()

    def back(self) -> None:
        if self._trail:
            self.advancing = False
            self._session.go_to(self._trail.pop())

    def revert(self, side: Side) -> None:
        """Undo or redo a step, and return to its instance."""
        edits, shown = self._session.edits, False

        def stored(change: Change | None) -> None:
            if change and change.only_decisions and not (shown or edits.waiting):
                self._return_to(change.instances)

        edit = edits.revert(side, stored)
        if edit.late and edit.after is not None:
            shown = True
            self._return_to(edit.after["id"].tolist())

    def _return_to(self, instances: Collection[int]) -> None:
        if len(instances) == 1:
            [instance] = instances
            self._trail = [each for each in self._trail if each != instance]
            self.advancing = False
            self._session.go_to(instance)

    def _turns(self) -> Iterator[Turn]:
        """The table on screen may know of answers and deletions that the learner has yet to see."""
        table, turns = self._session.table, (*self._again, *self._learner.upcoming.turns)
        if self._unopened:
            turns = tuple(sorted(turns, key=lambda turn: turn.image.id in self._unopened))
        for turn in turns:
            here = table is not None and turn.image.id == table.image.id
            if not (here and table is not None) or turn.instance in table.ids[~table.settled]:
                yield turn

    def _open_here(self) -> NDArray[np.bool_]:
        table = self._session.table
        if table is None or table.provisional or not self._learner.covers(table.image):
            return np.zeros(0, bool)
        return waiting(table)

    def _least_certain_here(self) -> Turn | None:
        """For when no round is ready: it would most likely be asked anyway."""
        table, rows = self._session.table, self._open_here()
        if table is None or not rows.any():
            return None
        order = table.queue()
        return Turn(int(table.ids[order[rows[order]][0]]), table.image)

    def _ask(self, turn: Turn) -> None:
        """If its image or its table has to be read first, `_resume` comes back to it."""
        session, table = self._session, self._session.table
        if table is None or table.image.id != turn.image.id:
            if not (session.loading and self._opening == turn.image.id):
                session.show(turn.image)
            self._opening = turn.image.id
            session.select([])
        elif table.provisional or (turn.audit and not table.audit[table.rows([turn.instance])[0]]):
            if not session.loading:  # a table from before the draw would show its prediction
                session.update(quietly=True)
            session.select([])
        else:
            self.advancing, self._opening = False, None
            self._unopened.discard(turn.image.id)
            self._asked.add(turn.instance)
            session.go_to(turn.instance)
            self.advancing = session.loading and not session.selection  # another image was arriving
            self._load_ahead()

    def _load_ahead(self) -> None:
        self._session.load_ahead(turn.image for turn in self._learner.upcoming.turns)

    def _lose_patience(self) -> None:
        self._patient = False
        self._resume()

    def _follow_table(self) -> None:
        if self._session.table is not None:  # there is none for a moment between two images
            self._resume()
        elif self._session.slice is None and not self._session.loading:  # it was closed
            self.advancing = False

    def _resume(self) -> None:
        if self.advancing:
            self.advance()
        elif self.active:
            self._load_ahead()
        self.changed.emit()

    def _give_up(self) -> None:
        """The next question may be in an image that cannot be opened."""
        if self.advancing and self._session.failure and not self._session.loading:
            self._unopened |= {self._opening} if self._opening else set()
            self.advancing, self._opening = False, None
            self._session.select([])

    def _follow_selection(self) -> None:
        if self._session.selection:
            self.active, self.advancing = True, False
        self.changed.emit()

    def _forget(self) -> None:
        self._trail, self._asked, self._unopened, self._patient = [], set(), set(), True
        self.stop()


def _outcome(table: InstanceTable, rows: NDArray[np.intp], label: int) -> str:
    """It names the labels that are replaced: another program may have just given them."""
    if label == SKIPPED:
        return "Skipped."
    name, given = table.taxonomy.name, table.label[rows[table.settled[rows]]]
    replaced = " and ".join(map(name, np.unique(given[given != label]).tolist()))
    return f"{name(label)}: saved{f' in place of {replaced}' if replaced else ''}."
