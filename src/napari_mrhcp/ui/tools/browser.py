"""The catalogue that the gallery and the plot share, kept in step with the project."""

from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Catalogue, Change, Side, Upcoming
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.display import Rows
from napari_mrhcp.ui.answers import PendingAnswer, StoredRows, latest
from napari_mrhcp.ui.edits import MOST_IN_PLACE, in_place
from napari_mrhcp.ui.reviewer import DIFFERS
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import soon

_LOADING, _UPDATING = "browsing", "updating the catalogue"
_SETTLE_MS = 600
"""Answers from review wait for a pause this long, since a large gallery is slow to rearrange."""


class Browser(QObject):
    """Keeps the catalogue of the gallery and the plot up to date, and saves their bulk labels.

    Decisions always show. A new model waits until a window is entered or F5 is pressed, so that
    tiles never move, and suggestions never change, under a person's hand.
    """

    loaded = Signal()
    """There is a new `catalogue`, with other rows."""
    changed = Signal()
    """Some rows have new labels."""
    state_changed = Signal()
    """See `stale` and `notice`."""
    chosen = Signal(object, object)
    """Rows that were selected, and the window in which."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        assert session.project
        self.session, self.project = session, session.project
        self.catalogue: Catalogue | None = None
        self.colors: dict[int, str] = {}
        self.stale = True
        self.notice: str | MrhcpError = ""
        """Why there is no catalogue, or what it lacks."""
        self._windows: list[QWidget] = []
        self._decided: list[StoredRows] = []
        self._audits: list[int] = []
        self._timer = soon(self, self._catch_up, _SETTLE_MS)
        session.project_changed.connect(self.deleteLater)
        session.planned.connect(self._hide_audits)
        session.decided.connect(self._note)
        session.outdated.connect(self._outdate)

    @classmethod
    def of(cls, session: Session, window: QWidget) -> "Browser":
        """The session's one browser, which works only while one of its windows shows."""
        known = [each for each in session.findChildren(cls) if each.project is session.project]
        browser = known[0] if known else cls(session)
        browser._windows.append(window)
        window.installEventFilter(browser)
        return browser

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.WindowActivate):
            (self.reload if self.stale else self._catch_up)()
        return False

    @property
    def _watched(self) -> bool:
        return any(window.isVisible() for window in self._windows)

    def reload(self) -> None:
        if self.session.project is not self.project:
            return
        self.stale, self.notice = False, "Looking at every object…"
        self.session.jobs.start(
            _LOADING,
            lambda progress: self.project.browse(progress=progress),
            partial(self._take, len(self._decided)),
            title="Sorting the objects",
            failed=self._fail,
        )
        self.state_changed.emit()

    def label(self, rows: Rows, labels: int | np.ndarray) -> None:
        """Give one label to all of these rows, or one to each, as one undoable step."""
        catalogue, session = self.catalogue, self.session
        assert catalogue is not None

        def saved(change: Change) -> None:
            session.say(f"{change.summary}." + f" {DIFFERS}" * change.disputed)
            self._follow(change)

        def failed(error: MrhcpError) -> None:
            self.reload()  # maybe for what another program did, which must then be seen
            session.fail(error)

        given, seen = np.broadcast_to(labels, len(rows)), catalogue.stored["label"][rows]
        before = catalogue.stored[rows] if len(rows) <= MOST_IN_PLACE else None
        answer = PendingAnswer(catalogue.ids[rows], given, "bulk", seen)
        session.edits.answer(answer, catalogue.tables, before, saved, failed)
        self._catch_up()

    def revert(self, side: Side) -> None:
        self.session.edits.revert(side, self._follow)
        self._catch_up()

    def _follow(self, change: Change | None) -> None:
        """A step that was made in one of the windows shows there without a pause."""
        if change and self._watched:
            (self._catch_up if in_place(change) else self.reload)()

    def _note(self, rows: StoredRows) -> None:
        self._decided.append(rows)
        if self._watched:
            self._timer.start()

    def _catch_up(self) -> None:
        """In a job, since the rows may lie in a thousand images."""
        jobs, catalogue = self.session.jobs, self.catalogue
        busy = jobs.running(_LOADING) or jobs.running(_UPDATING)
        if (
            busy
            or catalogue is None
            or not self._decided
            or self.session.project is not self.project
        ):
            return

        def done(_: None) -> None:
            self.changed.emit()
            self._catch_up()

        rows, self._decided = latest(self._decided), []
        jobs.briefly(_UPDATING, partial(catalogue.update, rows), done)

    def _hide_audits(self, upcoming: Upcoming) -> None:
        """These cannot wait for F5: an audit must not be seen with its prediction."""
        self._audits = [turn.instance for turn in upcoming.turns if turn.audit]
        if self.catalogue is not None and self.catalogue.hide(self._audits):
            self.changed.emit()

    def _outdate(self) -> None:
        self.stale = True
        self.state_changed.emit()

    def _take(self, included: int, catalogue: Catalogue) -> None:
        """The first `included` of the decided rows were noted before the catalogue was read."""
        expected = self.session.edits.expected
        self._decided = self._decided[included:] + ([] if expected is None else [expected])
        self.catalogue, self.colors = catalogue, label_colors(catalogue.taxonomy)
        catalogue.hide(self._audits)
        self.notice = next(iter(catalogue.failures), "")
        self.loaded.emit()
        self.state_changed.emit()
        self._catch_up()

    def _fail(self, error: MrhcpError) -> None:
        self.notice = error
        self._outdate()
