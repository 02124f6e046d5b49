"""Going through the queue, from instance to instance and from image to image."""

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_mrhcp import How, Image, InstanceTable, Side
from napari_mrhcp.core.taxonomy import SKIPPED
from napari_mrhcp.display import waiting
from napari_mrhcp.ui.session import Session

_AHEAD = "looking ahead"
DIFFERS = "Saved beside another reader's answer. Settle that under Project > Readers."


class Reviewer(QObject):
    """Asks the queue's questions in turn, and records the answers."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.active = False
        """The review keys are on."""
        self.ahead: Image | None = None
        """Once this image has no question left: the next that has."""
        self._order = np.empty(0, np.intp)
        self._again: set[int] = set()
        self._trail: list[int] = []
        self._asked: set[int] = set()
        self.advancing = False
        """The next question is being fetched."""
        self.poor_outline: tuple[int, ...] = ()
        """The selection whose class, once it is given, is saved with "poor outline"."""
        session.project_changed.connect(self._forget)
        session.table_changed.connect(self._line_up)
        session.rows_changed.connect(self._look_ahead)
        session.selection_changed.connect(self._follow_selection)
        session.said.connect(self._give_up)

    @property
    def left(self) -> int:
        table = self._session.table
        return int(np.count_nonzero(waiting(table))) if table else 0

    @property
    def skipped(self) -> int:
        table = self._session.table
        return int(np.count_nonzero(table.open & table.skipped)) if table else 0

    @property
    def asking(self) -> bool:
        """The card is one that the queue brought, not one that a person picked."""
        return len(chosen := self._session.selection) == 1 and chosen[0] in self._asked

    @property
    def searching(self) -> bool:
        return self._session.loading or self._session.jobs.running(_AHEAD)

    @property
    def can_go_back(self) -> bool:
        return bool(self._trail)

    def advance(self) -> None:
        """Ask the next question. Where there is none yet, it is asked once it has been found."""
        session, table = self._session, self._session.table
        self.active = self.advancing = True
        session.blinding.close_revealing()
        if table is None:
            pass
        elif (row := self._next_row()) is not None:
            self.advancing = False
            self._asked.add(int(table.ids[row]))
            session.go_to(int(table.ids[row]))
        else:
            self.advancing = bool(session.outdated or self.ahead or self.searching)
            session.select([])
            if session.outdated:  # the newest thresholds may flag more here
                session.update()
            elif self.ahead:
                session.show(self.ahead)
            elif not self.advancing:
                session.viewer.reset_view()
        self.changed.emit()

    def ask_skipped(self) -> None:
        table = self._session.table
        assert table
        self._again = set(table.ids[table.open & table.skipped].tolist())
        self.advance()

    def stop(self) -> None:
        self.active = self.advancing = False
        self._session.select([])
        if self._session.outdated:
            self._session.update()
        self.changed.emit()

    def answer(self, label: int) -> None:
        """Label the selection. If it was waiting for that, go on to the next question."""
        session, table, chosen = self._session, self._session.table, self._session.selection
        if not (table and chosen):
            return
        rows = table.rows(chosen)
        onward = self.asking or table.open[rows].all() or label == SKIPPED
        how: How = "bulk" if len(chosen) > 1 else "queue" if self.asking else "picked"
        with session.reporting():
            if label != SKIPPED or table.open[rows].any():
                outcome = _outcome(table, rows, label)
                poor, self.poor_outline = label > 0 and self.poor_outline == chosen, ()
                outcome += " Its outline is left out of sizes." * poor
                change = session.decide(dict.fromkeys(chosen, label), how, poor=poor)
                session.say(DIFFERS if change.disputed and label != SKIPPED else outcome)
            self._again.difference_update(chosen)
            self._trail.append(chosen[-1])
            if onward:
                self.advance()

    def back(self) -> None:
        if self._trail:
            self.advancing = False
            self._session.go_to(self._trail.pop())

    def revert(self, side: Side) -> None:
        """Undo or redo a step, and return to its instance."""
        change = self._session.revert(side)
        if change and change.only_decisions and len(change.instances) == 1:
            [instance] = change.instances
            self._trail = [each for each in self._trail if each != instance]
            self.advancing = False
            self._session.go_to(instance)

    def _next_row(self) -> int | None:
        table = self._session.table
        assert table is not None
        asking = waiting(table)
        if self._again:
            asking |= table.open & np.isin(table.ids, [*self._again])
        if not asking.any():
            return None
        places = asking[self._order]
        # An undo may have opened a row that was not in the queue.
        return int(self._order[places.argmax()] if places.any() else asking.argmax())

    def _line_up(self) -> None:
        table = self._session.table
        self._order = table.queue() if table else np.empty(0, np.intp)
        self._look_ahead()
        self._resume()

    def _look_ahead(self) -> None:
        session, project, image = self._session, self._session.project, self._session.image

        def found(image: Image | None) -> None:
            self.ahead = image
            self._resume()

        self.ahead = None
        session.jobs.drop(_AHEAD)
        if project and image and not self.left:
            session.jobs.start(_AHEAD, lambda p: project.next_to_review(image, p), found)

    def _resume(self) -> None:
        if self.advancing:
            self.advance()
        self.changed.emit()

    def _give_up(self) -> None:
        """The next question may be in an image that cannot be opened."""
        if self.advancing and self._session.failure and not self.searching:
            self.advancing = False
            self._session.select([])

    def _follow_selection(self) -> None:
        if self._session.selection:
            self.active, self.advancing = True, False
        self.changed.emit()

    def _forget(self) -> None:
        self._trail, self._asked, self._again = [], set(), set()
        self.stop()


def _outcome(table: InstanceTable, rows: NDArray[np.intp], label: int) -> str:
    """It names the labels that are replaced: another program may have just given them."""
    if label == SKIPPED:
        return "Skipped."
    name, given = table.taxonomy.name, table.label[rows[table.settled[rows]]]
    replaced = " and ".join(map(name, np.unique(given[given != label]).tolist()))
    return f"{name(label)}: saved{f' in place of {replaced}' if replaced else ''}."
