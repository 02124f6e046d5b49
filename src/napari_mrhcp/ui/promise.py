"""The promise in one sentence, its one control, and what the audits found."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider

from napari_mrhcp import Project, Promise
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import CONDITIONS, DEFAULT_MAX_ERROR
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import Button, Panel, column, row, text, tip

LIMITS = (0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2)


class PromisePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._limits = list(LIMITS)
        self._in_force: float | None = None
        self._to_review: dict[float, str] = {}
        self.sentence, self.measured = text(role="title"), text(role="hint")
        self.sentence.setToolTip(tip(CONDITIONS))
        self.outcome = text()
        self.slider = QSlider(Qt.Orientation.Horizontal, pageStep=1)
        self.slider.setAccessibleName("The most that may be wrong")
        self.slider.setToolTip("The most that may be wrong among the auto-accepted labels")
        self.slider.valueChanged.connect(self._preview)
        self.apply = Button("Apply", self._apply, "Recalibrate for this limit")
        self.setLayout(
            column(self.sentence, self.measured, row(self.slider, self.apply), self.outcome)
        )
        session.jobs.changed.connect(self._preview)

    def fill(self, project: Project) -> None:
        in_use, jobs = project.in_use(), self.session.jobs
        current, in_force = in_use.calibration, in_use.max_error
        if in_force != self._in_force or not self._to_review:
            self._in_force, self._limits = in_force, sorted({*LIMITS, in_force or LIMITS[0]})
            self.slider.setMaximum(len(self._limits) - 1)
            self.slider.setValue(self._limits.index(in_force or DEFAULT_MAX_ERROR))
        self._to_review = {}
        for control in (self.slider, self.apply, self.outcome, self.measured):
            control.setVisible(bool(current))
        nearest_first = sorted(self._limits, key=lambda limit: abs(limit - self._limit))

        def work(progress: Progress) -> None:
            jobs.post(self._state, project.promise(progress=progress))
            if current:
                preview = project.preview_limits(progress=progress)
                for limit in nearest_first:
                    progress("Trying other limits", None)
                    count = f"{preview.to_review(limit):,}"
                    jobs.post(self._take, limit, count)

        self.start(work, failed=lambda error: self.measured.setText(str(error)))

    @property
    def _limit(self) -> float:
        return self._limits[self.slider.value()]

    def _state(self, promise: Promise) -> None:
        self.sentence.setText(promise.sentence)
        self.measured.setText(f"{promise.measured} {promise.worst}")

    def _take(self, limit: float, count: str) -> None:
        self._to_review[limit] = count
        self._preview()

    def _preview(self) -> None:
        if not (self.isVisible() and self.session.project):
            return
        count = self._to_review.get(self._limit)
        outcome = f"{count} to review in all, plus audits" if count else "counting…"
        self.outcome.setText(f"At most {100 * self._limit:.3g}% wrong: {outcome}")
        same = "This limit is in force. Move the slider to try another."
        self.apply.block(same if self._limit == self._in_force else self.session.cannot_learn)

    def _apply(self) -> None:
        project, limit = self.session.project, self._limit
        assert project
        self.session.run("Recalibrating", lambda p: project.calibrate(max_error=limit, progress=p))
