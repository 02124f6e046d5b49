"""The top of the dock: the next step, or the progress of the work that is running."""

from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_mrhcp.store.images import Image
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import LOADING, Session
from napari_mrhcp.ui.steps import Action, next_step
from napari_mrhcp.ui.widgets import Button, column, literal, row, text
from napari_mrhcp.workflow.review.guiding import untouched

_TICK_MS = 150
_STEPS = 1000


class Guide(QWidget):
    def __init__(self, session: Session, reviewer: Reviewer, learner: Learner) -> None:
        super().__init__()
        self._session, self._reviewer, self._learner = session, reviewer, learner
        self._untouched: list[Image] = []
        self._actions: list[Action] = []
        self.sentence = text()
        self.first = Button("", lambda: self._take(0))
        self.first.setObjectName("primary")
        self.second = Button("", lambda: self._take(1))
        self.bar = QProgressBar(textVisible=False, maximumHeight=12)
        self.cancel = Button("Cancel", self._cancel)
        self.setLayout(column(self.sentence, row(self.first, self.second, self.bar, self.cancel)))
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._tick)
        session.project_updated.connect(self._count)
        session.sheet_changed.connect(self._count)
        for signal in (
            session.rows_changed,
            session.jobs.changed,
            reviewer.changed,
            learner.changed,
        ):
            signal.connect(self._show)
        layers = session.viewer.layers.events
        for event in (layers.inserted, layers.removed):
            session.listen(event, self._show)
        session.listen(layers, self._layer_changed)
        self._show()

    def _take(self, place: int) -> None:
        with self._session.reporting():
            self._actions[place].do()

    def _layer_changed(self, event: Any) -> None:
        if event.type in ("visible", "name"):
            self._show()

    def _count(self) -> None:
        project = self._session.project
        self._untouched = untouched(project) if project else []
        self._show()

    def _show(self) -> None:
        session = self._session
        if not session.alive:
            return
        if session.jobs.shown:
            if not self._timer.isActive():
                self._timer.start()
            # A quick reload is over before the first tick, and should not make the dock flicker.
            if session.busy or session.sheet is None:
                self._tick()
            return
        self._timer.stop()
        sentence, self._actions = next_step(session, self._reviewer, self._learner, self._untouched)
        self.sentence.setText(sentence)
        self._swap(working=False)

    def _tick(self) -> None:
        jobs = sorted(self._session.jobs.shown, key=lambda job: job.key == LOADING)
        if jobs:
            job = jobs[0]
            self.sentence.setText(
                "Cancelling…" if job.cancelled else f"{job.message or job.title}…"
            )
            self.bar.setMaximum(0 if job.share is None else _STEPS)
            self.bar.setValue(round(_STEPS * (job.share or 0)))
            self._swap(working=True)

    def _swap(self, *, working: bool) -> None:
        self.bar.setVisible(working)
        self.cancel.setVisible(working)
        for place, button in enumerate((self.first, self.second)):
            button.setVisible(not working and place < len(self._actions))
            if place < len(self._actions):
                button.setText(literal(self._actions[place].words))

    def _cancel(self) -> None:
        for job in self._session.jobs.shown:
            self._session.jobs.cancel(job.key)
        self._tick()
