"""The top of the dock: the next step, or the progress of the work that is running."""

from typing import Any

from qtpy.QtWidgets import QWidget

from napari_mrhcp import Image
from napari_mrhcp.ui.activity import Activity
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import Action, next_step
from napari_mrhcp.ui.widgets import Button, column, literal, row, text


class Guide(QWidget):
    """The sentence and the buttons that say what to do next."""

    def __init__(self, session: Session, reviewer: Reviewer, learner: Learner) -> None:
        super().__init__()
        self._session, self._reviewer, self._learner = session, reviewer, learner
        self._unsearched: list[Image] = []
        self._actions: list[Action] = []
        self.sentence = text()
        self.first = Button("", lambda: self._take(0))
        self.first.setObjectName("primary")
        self.second = Button("", lambda: self._take(1))
        self.activity, step = Activity(session), QWidget()
        step.setLayout(column(self.sentence, row(self.first, self.second)))
        self.setLayout(column(step, self.activity))
        self.activity.toggled.connect(step.setHidden)
        session.project_updated.connect(self._count)
        for signal in (
            session.table_changed,
            session.rows_changed,
            session.jobs.changed,
            reviewer.changed,
            learner.changed,
        ):
            signal.connect(self._show)
        session.listen(session.viewer.layers.events, self._layers_changed)
        self._show()

    def _take(self, place: int) -> None:
        with self._session.reporting():
            self._actions[place].do()

    def _layers_changed(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "visible", "name"):
            self._show()

    def _count(self) -> None:
        project = self._session.project
        with self._session.reporting():
            self._unsearched = project.unsearched_images() if project else []
        self._show()

    def _show(self) -> None:
        session = self._session
        if not session.alive or session.jobs.shown:
            return
        sentence, self._actions = next_step(
            session, self._reviewer, self._learner, self._unsearched
        )
        self.sentence.setText(sentence)
        for place, button in enumerate((self.first, self.second)):
            button.setVisible(place < len(self._actions))
            if place < len(self._actions):
                button.setText(literal(self._actions[place].words))
