"""The top of the dock: the next step, or the progress of the work that is running."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_mrhcp.ui.activity import Activity
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import Action, Stage, enter, next_step
from napari_mrhcp.ui.widgets import Button, column, literal, row, text, tip

_LINES = 2


class Guide(QWidget):
    """The sentence and the buttons that say what to do next."""

    def __init__(self, session: Session, reviewer: Reviewer, learner: Learner) -> None:
        super().__init__()
        self._session, self._reviewer, self._learner = session, reviewer, learner
        self._actions: list[Action] = []
        self.stages = {
            stage: Button(stage.name.title(), partial(self._enter, stage), stage.value)
            for stage in Stage
        }
        self._stage: Stage | None = None
        self._trail = QWidget()
        self._trail.setLayout(row())
        for place, button in enumerate(self.stages.values()):
            button.setObjectName("stage")
            button.setCheckable(True)
            if place:
                self._trail.layout().addWidget(text("›", "hint"))
            self._trail.layout().addWidget(button, 1)
        self.sentence = text()
        self.sentence.setStyleSheet("padding: 0; margin: 0")  # napari's would cut the second line
        self.sentence.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.first = Button("", lambda: self._take(0))
        self.first.setObjectName("primary")
        self.second = Button("", lambda: self._take(1))
        self.activity, step = Activity(session), QWidget()
        step.setLayout(column(self.sentence, row(self.first, self.second)))
        self._body = QWidget()
        self._body.setLayout(column(step, self.activity))
        self.setLayout(column(self._trail, self._body))
        self.activity.toggled.connect(step.setHidden)
        for signal in (
            session.project_updated,
            session.table_changed,
            session.rows_changed,
            session.jobs.changed,
            session.tool_changed,
            reviewer.changed,
            learner.changed,
        ):
            signal.connect(self._show)
        session.listen(session.viewer.layers.events, self._layers_changed)
        self._show()

    def _take(self, place: int) -> None:
        with self._session.reporting():
            self._actions[place].do()

    def _enter(self, stage: Stage) -> None:
        with self._session.reporting():
            enter(stage, self._session, self._reviewer)
        self._mark_stage()

    def _mark_stage(self) -> None:
        for stage, button in self.stages.items():
            button.setChecked(stage is self._stage)

    def _layers_changed(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "visible", "name"):
            self._show()

    def _show(self) -> None:
        session = self._session
        if not session.alive or session.jobs.shown:
            return
        sentence, self._actions, self._stage = next_step(session, self._reviewer, self._learner)
        self.sentence.setText(sentence)
        self.sentence.setToolTip(tip(sentence))
        self._trail.setVisible(session.project is not None)
        self._mark_stage()
        # One height for every message, so that the tabs below stay where they are.
        lines = _LINES * self.sentence.fontMetrics().lineSpacing() + 2
        self.sentence.setFixedHeight(lines)
        self._body.setFixedHeight(lines + self.first.sizeHint().height() + 4)
        for place, button in enumerate((self.first, self.second)):
            button.setVisible(place < len(self._actions))
            if place < len(self._actions):
                button.setText(literal(self._actions[place].words))
