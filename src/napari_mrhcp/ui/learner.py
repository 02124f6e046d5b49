"""The study's rounds: retraining, calibrating and planning, which follow the answers."""

from collections.abc import Collection

from qtpy.QtCore import QObject, Signal

from napari_mrhcp import Change, Image, Project, Upcoming
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.totals import Totals
from napari_mrhcp.ui.widgets import soon

LEARNING = "learning"
_DELAY_MS = 700


class Learner(QObject):
    """Calls `Project.learn` in the background after changes, and keeps the questions it plans."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.totals = Totals(session)
        self.news = ""
        """What the last round changed, or why it failed."""
        self.upcoming = Upcoming()
        self.scope: frozenset[int] | None = None
        """The ids of the images that the review is kept to, or None for all."""
        self._changed_since: set[int] = set()
        """The instances that the running job may have read before they were answered."""
        self._retraining = self._due = False
        self._timer = soon(self, self._learn, _DELAY_MS)
        session.applied.connect(self._note)
        session.decided.connect(lambda rows: self._leave_out({*rows["id"].tolist()}))
        session.outdated.connect(self._schedule)
        session.edits.changed.connect(self._follow_jobs)
        session.project_changed.connect(self._forget)
        session.jobs.changed.connect(self._follow_jobs)
        self.totals.changed.connect(self.changed)

    @property
    def idle(self) -> bool:
        """`upcoming` allows for everything that has happened."""
        return not (self._due or self._session.jobs.running(LEARNING))

    @property
    def training(self) -> bool:
        return self._retraining and self._session.jobs.running(LEARNING)

    def covers(self, image: Image) -> bool:
        return self.scope is None or image.id in self.scope

    def keep_to(self, images: Collection[int] | None) -> None:
        """Keep the review to the images with these ids, or with None open it to all."""
        if (scope := None if images is None else frozenset(images)) != self.scope:
            self.scope, self.upcoming = scope, Upcoming()
            self._session.jobs.drop(LEARNING)
            self._schedule()
            self.changed.emit()

    def _forget(self) -> None:
        self.scope, self.upcoming, self.news, self._due = None, Upcoming(), "", False
        self.changed.emit()

    def _note(self, change: Change) -> None:
        if change.only_decisions:
            self._leave_out(change.instances)
        self._schedule()

    def _leave_out(self, answered: set[int]) -> None:
        self._changed_since |= answered
        self.upcoming = self.upcoming.without(answered)
        self._schedule()

    def _schedule(self) -> None:
        self._due = self._session.project is not None
        if not self.upcoming.planned:
            self._timer.start(0)
        elif not self._timer.isActive():  # not put off again, or a quick reviewer would starve it
            self._timer.start(_DELAY_MS)

    def _follow_jobs(self) -> None:
        session = self._session
        if session.busy:
            self.news = ""  # that work may outdate it
            session.jobs.drop(LEARNING)
        elif self._due and not session.jobs.running(LEARNING):
            self._schedule()

    def _learn(self) -> None:
        session, project, scope = self._session, self._session.project, self.scope
        if project is None or session.busy or session.jobs.running(LEARNING) or not self._due:
            return
        if session.edits.waiting:  # or it would plan to ask about them again
            return

        def work(progress: Progress) -> tuple[str, Upcoming]:
            images = _images(project, scope)
            self._retraining = project.retraining_due()
            session.jobs.post(self._take, project.upcoming(images))
            outcome = project.learn(images, progress=progress) if images else None
            return str(outcome or ""), project.upcoming(images)

        self._retraining = self._due = False
        self._changed_since = set()
        session.jobs.start(LEARNING, work, lambda both: self._learnt(*both), failed=self._failed)

    def _take(self, upcoming: Upcoming) -> None:
        self.upcoming = upcoming.without(self._changed_since)
        self.changed.emit()

    def _learnt(self, news: str, upcoming: Upcoming) -> None:
        if news:
            self.news, due = news, self._due
            self._session.update(quietly=True)
            self._due = due  # this update is no news to the learner
        self._take(upcoming)
        self._session.planned.emit(upcoming)

    def _failed(self, error: MrhcpError) -> None:
        if str(error) != self.news:  # once is enough, though every round fails alike
            self._session.fail(error)
        self.news = str(error)
        self.changed.emit()


def _images(project: Project, scope: frozenset[int] | None) -> list[Image]:
    return [image for image in project.images() if scope is None or image.id in scope]
