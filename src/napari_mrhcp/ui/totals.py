"""How far the study's counts could still move, kept up to date in the background."""

import time

from qtpy.QtCore import QObject, Signal

from napari_mrhcp import ClassTotal
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import soon

_JOB = "totals"
_REST = 10
"""After counting, rest this many times as long, so that review keeps the processor."""


class Totals(QObject):
    """Each class's count in the whole study, with its 95% interval."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.by_class: dict[str, ClassTotal] = {}
        self._timer = soon(self, self._count)
        session.planned.connect(self._schedule)
        session.project_changed.connect(lambda: self._take({}))

    @property
    def margin(self) -> int:
        """The furthest that any class's interval reaches from its count."""
        reaches = (max(n - low, high - n) for n, low, high in self.by_class.values())
        return round(max(reaches, default=0))

    def _schedule(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _count(self) -> None:
        project, jobs, start = self._session.project, self._session.jobs, time.monotonic()

        def take(found: dict[str, ClassTotal]) -> None:
            self._timer.setInterval(round(1000 * min(_REST * (time.monotonic() - start), 120)))
            self._take(found)

        if jobs.running(_JOB):
            self._timer.start(max(self._timer.interval(), 200))
        elif project:
            jobs.start(_JOB, lambda p: project.class_totals(progress=p), take, failed=lambda _: 0)

    def _take(self, found: dict[str, ClassTotal]) -> None:
        self.by_class = found
        self.changed.emit()
