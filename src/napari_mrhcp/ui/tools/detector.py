"""Training a detector, or bringing one."""

from collections.abc import Sequence
from pathlib import Path

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QFileDialog, QScrollArea, QWidget

from napari_mrhcp import DetectorVersion, Epoch, TrainedDetector
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import DEFAULT_MINUTES, OWN_SUFFIX, SCRATCH
from napari_mrhcp.ui.parameters import choice, form
from napari_mrhcp.ui.session import WORK, Session
from napari_mrhcp.ui.tools.tiles import SELECTED
from napari_mrhcp.ui.widgets import Button, column, row, soon, text

_TRAINING = "Training the detector"
_FROM_FILE = "file"
_STARTS = {"The best at hand": None, "Nothing (from scratch)": SCRATCH, "A file…": _FROM_FILE}
_LOSS = QColor("#cc7a00")


class DetectorPanel(QWidget):
    """The Tools tab's controls for the detector."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._runner_up: Path | None = None
        self._resumable = False
        self._reveal = soon(self, self._scroll_down, 100)  # once the layout has grown
        self.state, self.outcome, self.curve = text(role="hint"), text(), Curve()
        self.form = form(
            minutes=FloatSpinBox(value=DEFAULT_MINUTES, min=0.1, max=1440, step=1, label="Minutes"),
            base=choice("Start from", _STARTS),
        )
        self._train = Button(
            "Train", self._start, "Learn from complete images and checked windows."
        )
        self._stop = Button("Stop", lambda: session.jobs.cancel(WORK), "It can be resumed.")
        self._resume = Button("Resume", lambda: self._run(None, None, resume=True))
        self._anyway = Button("Use it anyway", lambda: self._use(self._runner_up))
        self._load = Button("Use my weights…", self._choose, "YOLO weights, for masks or boxes.")
        self._save = Button("Save as .pt…", self._export, "For ultralytics, or another project.")
        self.setLayout(
            column(
                text("Detector", "title"),
                self.state,
                self.form.native,
                row(self._train, self._stop, self._resume),
                *(self.curve, self.outcome, self._anyway),
                row(self._load, self._save),
            )
        )
        session.project_changed.connect(self._forget)
        session.project_updated.connect(self._read)
        session.jobs.changed.connect(self._refresh)
        self._forget()

    def _forget(self) -> None:
        self._runner_up = None
        self.outcome.clear()
        self.curve.show_epochs(())
        self._read()

    def _read(self) -> None:
        snapshot = self._session.snapshot
        self._in_use, stopped = snapshot.in_use.detector, snapshot.stopped_training
        self._complete = sum(image.complete for image in snapshot.images)
        self._windows = sum(len(image.windows) for image in snapshot.images)
        self._resumable = bool(stopped)
        if stopped and not self.curve.epochs:
            self.curve.show_epochs(stopped.curve)
        using = f"Detector {self._in_use} is in use." if self._in_use else "There is none."
        self.state.setText(
            f"{using} Complete images: {self._complete:,}. Checked windows: {self._windows:,}."
        )
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        busy = session.busy if session.project else "Open a project first."
        training = any(job.title == _TRAINING for job in session.jobs.shown)
        unready = "First check for missed objects, or tick “Every object is outlined”."
        self._train.block(busy or ("" if self._complete or self._windows else unready))
        self._stop.block("" if training else "No training is running.")
        self._resume.block(busy or ("" if self._resumable else "No training was stopped."))
        self._load.block(busy)
        self._save.block(busy or ("" if self._in_use else "There is no detector yet."))
        self._anyway.block(busy)
        self._anyway.setVisible(self._runner_up is not None)
        self.outcome.setVisible(bool(self.outcome.text()))

    def _start(self) -> None:
        minutes, base = self.form.asdict().values()
        base = self._weights() if base == _FROM_FILE else base
        if base != "":
            self._forget()
            self.curve.show_epochs(())
            self._run(minutes, base, resume=False)

    def _run(self, minutes: float | None, base: str | None, *, resume: bool) -> None:
        session, project = self._session, self._session.project
        assert project

        def work(progress: Progress) -> TrainedDetector:
            return project.train_detector(
                minutes, base, resume=resume, progress=progress,
                on_epoch=lambda epoch: session.jobs.post(self._extend, epoch),
            )  # fmt: skip

        session.run(_TRAINING, work, self._report)

    def _extend(self, epoch: Epoch) -> None:
        earlier = [each for each in self.curve.epochs if each.seconds < epoch.seconds]
        self.curve.show_epochs([*earlier, epoch])
        if not earlier:
            self._reveal.start()

    def _report(self, trained: TrainedDetector) -> None:
        self._runner_up = None if trained.in_use else trained.version.weights
        self.outcome.setText(str(trained))
        self._session.say(str(trained).splitlines()[0])
        self._refresh()
        self._reveal.start()

    def _scroll_down(self) -> None:
        area = self.parentWidget()
        while area and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        if area:
            area.verticalScrollBar().setValue(area.verticalScrollBar().maximum())

    def _weights(self) -> str:
        kinds = f"YOLO weights (*.pt *{OWN_SUFFIX})"
        return QFileDialog.getOpenFileName(self, "Choose the weights", "", kinds)[0]

    def _choose(self) -> None:
        if path := self._weights():
            self._use(Path(path))

    def _use(self, weights: Path | None) -> None:
        project = self._session.project
        assert project

        def done(version: DetectorVersion) -> None:
            self._forget()
            self._session.say(f"Detector {version.number} is now in use.")

        self._session.run(
            "Preparing the detector",
            lambda progress: project.use_detector(weights, progress=progress),
            done,
        )

    def _export(self) -> None:
        project = self._session.project
        chosen = QFileDialog.getSaveFileName(self, "Save the detector", "detector.pt", "*.pt")[0]

        def work(progress: Progress) -> str:
            assert project
            project.export_detector(chosen, progress=progress)
            return f"Wrote {chosen}."

        if chosen:
            self._session.run("Saving the detector", work)


class Curve(QWidget):
    """A plot of mAP50 (0 to 1) and of the loss (0 to its highest) over the training's time."""

    def __init__(self) -> None:
        super().__init__()
        self.epochs: Sequence[Epoch] = ()
        self.setFixedHeight(130)

    def show_epochs(self, epochs: Sequence[Epoch]) -> None:
        self.epochs = epochs
        self.setVisible(bool(epochs))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        last, line = self.epochs[-1], self.fontMetrics().height()
        total = max(last.seconds + last.seconds_left, 1e-6)
        highest = max(1e-6, *(epoch.loss for epoch in self.epochs))
        area = QRectF(self.rect()).adjusted(3, line + 4, -3, -line - 4)
        left, right = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight
        bottom = Qt.AlignmentFlag.AlignBottom
        precision = [epoch.map50 for epoch in self.epochs if epoch.map50 is not None] or [0]
        loss = [epoch.loss / highest for epoch in self.epochs]
        curves = (
            (f"— Quality {precision[-1]:.2f}", left, QPen(SELECTED, 2), precision),
            (f"··· loss {last.loss:.2f}", right, QPen(_LOSS, 2, Qt.PenStyle.DotLine), loss),
        )
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(area, QColor(128, 128, 128, 40))
            painter.drawText(self.rect(), left | bottom, f"{_clock(last.seconds)} done")
            painter.drawText(self.rect(), right | bottom, f"{_clock(last.seconds_left)} left")
            for words, side, pen, heights in curves:
                points = [
                    area.bottomLeft()
                    + QPointF(area.width() * epoch.seconds / total, -area.height() * height)
                    for epoch, height in zip(self.epochs, heights, strict=False)
                ]
                painter.setPen(pen)
                painter.drawText(self.rect(), side, words)
                painter.drawPolyline(points)
                painter.drawEllipse(points[-1], 1.5, 1.5)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
