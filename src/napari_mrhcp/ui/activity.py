"""The progress of the work that is running."""

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_mrhcp.ui.loading import LOADING
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.widgets import Button, column, row, text

_TICK_MS = 150
_STEPS = 1000


class Activity(QWidget):
    """A progress bar with a Cancel button, shown only while a job with a title runs."""

    toggled = Signal(bool)

    def __init__(self, session: Session) -> None:
        super().__init__(visible=False)
        self._session = session
        self.sentence, self.bar = text(), QProgressBar(textVisible=False, maximumHeight=12)
        self.setLayout(column(self.sentence, row(self.bar, Button("Cancel", self._cancel))))
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._tick)
        session.jobs.changed.connect(self._follow)

    def _follow(self) -> None:
        session = self._session
        if not self._timer.isActive():
            self._timer.start()
        # A quick reload is over before the first tick, and should not make the dock flicker.
        if session.busy or session.table is None or not session.jobs.shown:
            self._tick()

    def _tick(self) -> None:
        job = min(self._session.jobs.shown, key=lambda job: job.key == LOADING, default=None)
        if job:
            words = "Cancelling" if job.cancelled else job.message or job.title
            self.sentence.setText(self._session.blinding.masked(f"{words}…"))
            self.bar.setMaximum(0 if job.share is None else _STEPS)
            self.bar.setValue(round(_STEPS * (job.share or 0)))
        else:
            self._timer.stop()
        self.setVisible(bool(job))
        self.toggled.emit(bool(job))

    def _cancel(self) -> None:
        for job in self._session.jobs.shown:
            self._session.jobs.cancel(job.key)
        self._tick()
