"""The promise in one sentence, its controls, what the audits found, and how sure the counts are."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QSlider

from napari_mrhcp import Preview, Project, Promise
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import CONDITIONS, DEFAULT_MAX_ERROR
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.totals import Totals
from napari_mrhcp.ui.widgets import Button, Panel, column, row, text, tip

LIMITS = (0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2)
_CONFIDENCE = 0.95
_PREVIEWING = "previewing"


class PromisePanel(Panel):
    """States the error limit, and lets a person try and apply another."""

    def __init__(self, session: Session, totals: Totals) -> None:
        super().__init__(session)
        self._totals = totals
        self._limits = list(LIMITS)
        self._in_force: tuple[float | None, float] | None = None
        """The limit and the confidence, which is 0 for "on average"."""
        self._previewer: Preview | None = None
        self._to_review: dict[float, str] = {}
        self.sentence, self.measured = text(role="title"), text(role="hint")
        self.sentence.setToolTip(tip(CONDITIONS))
        self.outcome = text()
        self.slider = QSlider(Qt.Orientation.Horizontal, pageStep=1)
        self.slider.setAccessibleName("The most that may be wrong")
        self.slider.setToolTip("The most that may be wrong among the auto-accepted labels")
        self.slider.valueChanged.connect(self._show)
        self.sure = QCheckBox(focusPolicy=Qt.FocusPolicy.TabFocus)
        self.sure.setToolTip(tip("Keep the limit with this confidence, and not only on average"))
        self.sure.toggled.connect(self._show)
        self.apply = Button("Apply", self._apply, "Recalibrate for this limit")
        controls = row(self.slider, self.sure, self.apply)
        self.setLayout(column(self.sentence, self.measured, controls, self.outcome))
        session.jobs.changed.connect(self._show)
        totals.changed.connect(self._show)

    def fill(self, project: Project) -> None:
        in_use, settings = self.session.snapshot.in_use, self.session.snapshot.settings
        asked = None if settings.coverage else settings.max_error or DEFAULT_MAX_ERROR
        limit = in_use.max_error if in_use.calibration else asked
        if (in_force := (limit, settings.confidence or 0)) != self._in_force:
            self._in_force, self._limits = None, sorted({*LIMITS, limit or LIMITS[0]})
            self.slider.setMaximum(len(self._limits) - 1)
            self.slider.setValue(self._limits.index(limit or DEFAULT_MAX_ERROR))
            self.sure.setText(f"{100 * (settings.confidence or _CONFIDENCE):.3g}% sure")
            self.sure.setChecked(bool(settings.confidence))
        self._in_force, self._previewer, self._to_review = in_force, None, {}
        self.session.jobs.drop(_PREVIEWING)
        self.measured.setVisible(bool(in_use.calibration))
        self.start(
            lambda progress: project.promise(progress=progress),
            done=self._state,
            failed=lambda error: self.measured.setText(str(error)),
        )

    @property
    def _chosen(self) -> tuple[float, float]:
        confidence = (self._in_force and self._in_force[1]) or _CONFIDENCE
        return self._limits[self.slider.value()], confidence * self.sure.isChecked()

    def _state(self, promise: Promise) -> None:
        self.sentence.setText(promise.sentence)
        self.measured.setText(f"{promise.measured} {promise.worst}")

    def _show(self) -> None:
        session = self.session
        if not (self.isVisible() and session.project and self._in_force):
            return
        limit, confidence = self._chosen
        words, counts = f"At most {100 * limit:.3g}% wrong", ""
        if self._chosen == self._in_force:
            counts, totals = _intervals(self._totals), self._totals
            moving = f"A class's count may still move by {totals.margin:,} (95% interval)."
            words = moving if totals.margin and session.snapshot.in_use.calibration else f"{words}."
        elif confidence != self._in_force[1]:
            words += ": this takes new audits, and more answers." if confidence else " on average."
        elif session.snapshot.in_use.calibration:
            words += f": {self._to_review.get(limit) or self._count(session.project, limit)}"
        self.outcome.setText(words)
        self.outcome.setToolTip(tip(counts))
        same = "This limit is in force. Move the slider to try another."
        self.apply.block(same if self._chosen == self._in_force else session.cannot_learn)

    def _count(self, project: Project, limit: float) -> str:
        """One limit at a time, and only one that is looked at: each takes the whole study."""
        known = self._previewer

        def work(progress: Progress) -> tuple[Preview, int]:
            preview = known or project.preview_limits(progress=progress)
            return preview, preview.to_review(limit)

        def take(found: tuple[Preview, int]) -> None:
            self._previewer = found[0]
            self._to_review[limit] = f"{found[1]:,} flagged in all, plus audits"

        def failed(error: Exception) -> None:
            self._to_review[limit] = str(error)

        if not self.session.jobs.running(_PREVIEWING):
            self.session.jobs.start(_PREVIEWING, work, take, failed=failed)
        return "counting…"

    def _apply(self) -> None:
        project, (limit, confidence) = self.session.project, self._chosen
        assert project
        self.session.run(
            "Recalibrating",
            lambda p: project.calibrate(max_error=limit, confidence=confidence, progress=p),
        )


def _intervals(totals: Totals) -> str:
    return "\n".join(
        f"{name}: {count:,.0f} ({low:,} to {high:,})"
        for name, (count, low, high) in totals.by_class.items()
    )
