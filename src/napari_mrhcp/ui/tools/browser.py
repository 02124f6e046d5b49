"""The catalogue that the gallery and the plot share, kept in step with the project."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Catalogue, Change, Side, Upcoming
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.display import Rows
from napari_mrhcp.ui.reviewer import DIFFERS
from napari_mrhcp.ui.session import Session, in_place
from napari_mrhcp.ui.widgets import soon

_LOADING, _WRITING = "browsing", "bulk"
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
        self._decided: set[int] = set()
        self._audits: list[int] = []
        self._writes: list[Callable[[], Change | None]] = []
        self._timer = soon(self, self._catch_up, _SETTLE_MS)
        session.project_changed.connect(self.deleteLater)
        session.planned.connect(self._hide_audits)
        session.applied.connect(self._note)
        session.project_updated.connect(self._outdate)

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
            self._take,
            title="Sorting the objects",
            failed=self._fail,
        )
        self.state_changed.emit()

    def label(self, rows: Rows, labels: int | np.ndarray) -> None:
        """Give one label to all of these rows, or one to each, as one undoable step."""
        assert self.catalogue is not None
        given = np.broadcast_to(labels, len(rows)).tolist()
        answers = dict(zip(self.catalogue.ids[rows].tolist(), given, strict=True))
        seen = list(self.catalogue.tables.values())
        self._write(lambda: self.project.decide(answers, how="bulk", shown=seen, recalibrate=False))

    def revert(self, side: Side) -> None:
        self._write(partial(self.session.reverter(side), others=False))

    def _write(self, write: Callable[[], Change | None]) -> None:
        """Steps are saved off the GUI thread, and in the order in which they were made."""
        self._writes.append(write)
        if len(self._writes) == 1:
            self._write_next()

    def _write_next(self) -> None:
        def finished(outcome: Change | MrhcpError | None) -> None:
            del self._writes[0]
            if isinstance(outcome, Change):
                self.session.apply(outcome)
                self.session.say(f"{outcome.summary}." + f" {DIFFERS}" * outcome.disputed)
                if self._watched:
                    (self._catch_up if in_place(outcome) else self.reload)()
            elif outcome is None:
                self.session.say("There is no such step.")
            else:  # maybe for what another program did, which must then be seen
                self.reload()
                self.session.fail(outcome)
            if self._writes:
                self._write_next()

        self.session.jobs.start(_WRITING, lambda _: self._writes[0](), finished, failed=finished)

    def _note(self, change: Change) -> None:
        if in_place(change):
            self._decided |= change.instances
            if self._watched:
                self._timer.start()

    def _catch_up(self) -> None:
        current = self.session.project is self.project and not self.session.jobs.running(_LOADING)
        if current and self.catalogue is not None and self._decided:
            self.catalogue.update(self._decided)
            self._decided = set()
            self.changed.emit()

    def _hide_audits(self, upcoming: Upcoming) -> None:
        """These cannot wait for F5: an audit must not be seen with its prediction."""
        self._audits = [turn.instance for turn in upcoming.turns if turn.audit]
        if self.catalogue is not None and self.catalogue.hide(self._audits):
            self.changed.emit()

    def _outdate(self) -> None:
        self.stale = True
        self.state_changed.emit()

    def _take(self, catalogue: Catalogue) -> None:
        self.catalogue, self.colors = catalogue, label_colors(catalogue.taxonomy)
        catalogue.hide(self._audits)
        self.notice = next(iter(catalogue.failures), "")
        self.loaded.emit()
        self.state_changed.emit()
        self._catch_up()

    def _fail(self, error: MrhcpError) -> None:
        self.notice = error
        self._outdate()
