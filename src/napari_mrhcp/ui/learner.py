"""Recalibration and retraining that follow the decisions by themselves."""

from qtpy.QtCore import QObject, Signal

from napari_mrhcp import InstanceTable
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.display import waiting
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import soon

LEARNING = "learning"
_DELAY_MS = 700


class Learner(QObject):
    """Calls `Project.learn` in the background after changes, and shows what comes of it."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.news = ""
        """What the last round changed, or why it failed."""
        self._retraining = False
        self._timer = soon(self, self._learn, _DELAY_MS)
        session.applied.connect(self._schedule)
        session.project_updated.connect(self._schedule)
        session.project_changed.connect(lambda: self._report(""))
        session.jobs.changed.connect(self._give_way)

    @property
    def idle(self) -> bool:
        return not (self._timer.isActive() or self._session.jobs.running(LEARNING))

    @property
    def training(self) -> bool:
        return self._retraining and self._session.jobs.running(LEARNING)

    def _schedule(self) -> None:
        if not self._timer.isActive():  # not put off again, or a quick reviewer would starve it
            self._timer.start()

    def _give_way(self) -> None:
        if self._session.busy:
            self.news = ""  # that work may outdate it
            self._session.jobs.drop(LEARNING)

    def _learn(self) -> None:
        session, project, image = self._session, self._session.project, self._session.image
        if project is None or session.busy:
            return
        if session.jobs.running(LEARNING):
            self._schedule()
            return

        def work(progress: Progress) -> tuple[str | None, InstanceTable | None]:
            self._retraining = project.retraining_due()
            session.jobs.post(self.changed.emit)
            outcome = project.learn(progress=progress)
            news = None if outcome is None else str(outcome)
            return news, project.sheet(image, progress=progress) if news and image else None

        self._retraining = False
        session.jobs.start(LEARNING, work, lambda both: self._learnt(*both), failed=self._failed)

    def _learnt(self, news: str | None, fresh: InstanceTable | None) -> None:
        session = self._session
        if not news:
            return
        if session.table is not None and _must_replace(session.table, fresh):
            session.update()
            if not session.failure:  # which may tell of an answer that was not saved
                session.say(news)
        else:
            session.announce()
        self._report(news)

    def _failed(self, error: MrhcpError) -> None:
        if str(error) != self.news:  # once is enough, though every round fails alike
            self._session.fail(error)
        self._report(str(error))

    def _report(self, news: str) -> None:
        self.news = news
        self.changed.emit()


def _must_replace(shown: InstanceTable, fresh: InstanceTable | None) -> bool:
    """What is on screen stays as it is, unless it would mislead or has nothing to lose."""
    if fresh is None or fresh.image.id != shown.image.id:
        return True
    accepted, accepts = ((table.status == Status.AUTO).any() for table in (shown, fresh))
    if accepted != accepts or not waiting(shown).any():
        return True
    return not accepted and (shown.model != fresh.model or shown.stopped != fresh.stopped)
