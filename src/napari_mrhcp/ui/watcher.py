"""Noticing what other programs do to the project."""

import os
from functools import partial
from typing import NamedTuple

from qtpy.QtCore import QObject, QTimer

from napari_mrhcp import STORE_NAME, Project
from napari_mrhcp.core.errors import BusyStoreError, MrhcpError, ProjectNotFoundError
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.session import Session

_LOOKING, _COMPARING = "looking", "comparing the table"
_EVERY_MS = 1500


class _Stamp(NamedTuple):
    file: os.stat_result
    version: int


class Watcher(QObject):
    """Polls the store for changes, from a thread since a network drive or a writer may stall it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._jobs = Jobs(self)  # not the session's, whose panels react to every job
        self._seen: _Stamp | None = None
        self.timer = QTimer(self, interval=_EVERY_MS)
        self.timer.timeout.connect(self._look)
        self.timer.start()
        session.project_changed.connect(self._start_over)

    def _start_over(self) -> None:
        project = self._session.project
        self._jobs.drop(_LOOKING)
        self._seen = None
        if project:
            seen = partial(setattr, self, "_seen")
            self._jobs.briefly(_LOOKING, partial(_stamp, project), seen, failed=self._fail)

    def _look(self) -> None:
        project = self._session.project
        if project and not self._jobs.running(_LOOKING):
            done = partial(self._compare, project)
            self._jobs.start(_LOOKING, lambda _: _stamp(project), done, failed=self._fail)

    def _compare(self, project: Project, now: _Stamp | None) -> None:
        session, before = self._session, self._seen
        if session.project is not project or session.busy or session.loading:
            return
        self._seen = now
        with session.reporting():
            if now is None:
                session.open(None)
                gone = "it has moved, or its drive is gone."
                session.fail(ProjectNotFoundError(gone, path=project.folder))
            elif before and not os.path.samestat(before.file, now.file):
                session.open(None)
                words = "Another program has restored the project from a backup."
                session.open_folder(project.folder, partial(session.say, words))
            elif before and before.version != now.version:
                self._catch_up(project)

    def _catch_up(self, project: Project) -> None:
        session, table = self._session, self._session.table
        if not session.failure:  # which may be an answer that was refused for this very change
            session.say("Another program has changed the project.")
        session.jobs.briefly(
            _COMPARING,
            lambda: bool(table and project.is_current(table)),
            lambda same: (
                session.announce() if same and table is session.table else session.update()
            ),
            failed=lambda error: session.update(),  # its image may be gone
        )

    def _fail(self, error: MrhcpError) -> None:
        if self._session.project and not isinstance(error, BusyStoreError):
            self._session.fail(error)


def _stamp(project: Project) -> _Stamp | None:
    try:
        return _Stamp((project.folder / STORE_NAME).stat(), project.revision().others)
    except OSError:
        return None
