"""A window with the counts and the report's other sections, and the tools that go with them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, QTimer, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QLayout,
    QProgressBar,
    QSpinBox,
    QTabWidget,
    QTextBrowser,
    QWidget,
)

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.evaluation import document
from napari_mrhcp.evaluation.shaping import RULES
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.widgets import Button, column, row, text
from napari_mrhcp.workflow.project import Project
from napari_mrhcp.workflow.results import counting, reporting

_SHOWING, _ACTING = "evidence shown", "evidence action"
_FIGURES = "Figures (*.png *.pdf *.svg)"
_TABLES = "Tables (*.csv)"
_STYLE = "td, th { border-bottom: 1px solid gray; padding: 3px 7px } .note { font-size: small }"


class EvidenceWindow(QWidget):
    """A tab is worked out when it is first looked at, and again after `refresh`."""

    changed = Signal()
    """The project's model or calibration is another."""

    def __init__(self, project: Project, jobs: Jobs | None = None) -> None:
        super().__init__(windowTitle="Counts and evidence")
        self._project, self.jobs = project, jobs or Jobs(self)
        self._current: set[int] = set()
        self._progress: tuple[str, float | None] = "", None

        self.by, self.image, self.rule = QComboBox(), QComboBox(), QComboBox()
        for level in counting.LEVELS:
            self.by.addItem(f"By {level}", level)
        for rule, title in RULES.items():
            self.rule.addItem(title, rule)
        self.rule.addItem("Margins from a file…", "")
        self.border = QCheckBox("Count objects on the border", checked=True)
        self.cap = QSpinBox(maximum=10**6, singleStep=100, specialValueText="No cap")
        self.cap.setToolTip("The most labels of one class to train on")
        self.by.currentIndexChanged.connect(self._recount)
        self.border.toggled.connect(self._recount)

        self.tabs, self.pages = QTabWidget(), []
        for title, tools in zip(("Counts", *reporting.SECTIONS), self._tools(), strict=True):
            page, tab = QTextBrowser(), QWidget()
            page.document().setDefaultStyleSheet(_STYLE)
            tab.setLayout(column(tools, page))
            self.tabs.addTab(tab, title)
            self.pages.append(page)
        self.tabs.currentChanged.connect(self._fill)

        self.status, self._bar = text(), QProgressBar(visible=False)
        self._cancel = Button("Cancel", self._stop)
        self._cancel.hide()
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._show_progress)
        buttons = Button("Refresh", self.refresh), Button("Save report…", self._save_report)
        self.setLayout(column(self.tabs, self.status, row(self._bar, self._cancel, None, *buttons)))
        self.layout().setContentsMargins(8, 8, 8, 8)
        self.resize(1040, 660)

    def refresh(self) -> None:
        self._current.clear()
        self.cap.setValue(self._project.settings.cap or 0)
        chosen = self.image.currentIndex()
        self.image.clear()
        for image in self._project.images():
            self.image.addItem(image.name, image.id)
        self.image.setCurrentIndex(max(chosen, 0))
        self._fill()

    def showEvent(self, event: QEvent) -> None:
        if not event.spontaneous():
            self.refresh()

    def closeEvent(self, event: QEvent) -> None:
        self.jobs.drop(_SHOWING)

    def _tools(self) -> list[QLayout]:
        project = self._project
        remove = partial(self._adjust, project.remove_adjustment)
        estimated = partial(self._adjust, project.correct_priors)
        return [
            row(self.by, self.border, None, Button("Save table…", self._save_counts)),
            row(
                Button("Correct for class shares", estimated, "Applied only if the audits agree"),
                Button("From known shares…", self._use_shares, "A table of class and share"),
                Button("Remove correction", remove),
                None,
                self.cap,
                Button("Retrain", self._retrain, "Train with this cap on each class"),
            ),
            row(
                Button("Save montage…", self._save_montage),
                None,
                self.image,
                Button("Save overlay…", self._save_overlay, "With a legend and a scale bar"),
            ),
            row(
                self.rule,
                Button("Shape the sets", self._shape, "Train a hinge-loss head, and recalibrate"),
                Button("Remove shaping", remove),
                None,
            ),
            row(None),
        ]

    @property
    def _counts(self) -> reporting.Section:
        levels = [self.by.currentData()] if self.by.currentIndex() else []
        return partial(reporting.counts_section, levels=levels, border=self.border.isChecked())

    def _recount(self) -> None:
        self._current.discard(0)
        self._fill()

    def _fill(self) -> None:
        index = self.tabs.currentIndex()
        if index in self._current:
            return
        section = [self._counts, *reporting.SECTIONS.values()][index]
        page, project, ratio = self.pages[index], self._project, self.devicePixelRatioF()
        page.setPlainText("Working…")

        def show(html: str) -> None:
            page.setHtml(html)
            self._current.add(index)

        self._start(
            _SHOWING,
            lambda progress: document.fragment(section(project, progress), ratio),
            show,
            page.setPlainText,
        )

    def _start(
        self,
        key: str,
        work: Callable[[Progress], str],
        done: Callable[[str], object],
        failed: Callable[[str], object],
    ) -> None:
        def watched(progress: Progress) -> str:
            def report(message: str, share: float | None) -> None:
                progress(message, share)
                self._progress = message, share

            return work(report)

        def fail(error: MrhcpError) -> None:
            failed(str(error))

        self._progress = "Working", None
        self.jobs.start(key, watched, done, failed=fail)
        self._timer.start()

    def _show_progress(self) -> None:
        running = self.jobs.running(_SHOWING) or self.jobs.running(_ACTING)
        message, share = self._progress
        self._bar.setFormat(message)
        self._bar.setValue(round(100 * (share or 0)))
        self._bar.setVisible(running)
        self._cancel.setVisible(running)
        if not running:
            self._timer.stop()

    def _stop(self) -> None:
        self.jobs.cancel(_SHOWING)
        self.jobs.cancel(_ACTING)

    def _act(self, work: Callable[[Progress], str], done: Callable[[str], object]) -> None:
        if self.jobs.running(_ACTING):
            self.status.setText("Wait for the work in hand, or cancel it.")
        else:
            self.status.clear()
            self._start(_ACTING, work, done, self.status.setText)

    def _adjust(self, verb: Callable[..., str], *arguments: object) -> None:
        def done(summary: str) -> None:
            self.status.setText(summary)
            self.changed.emit()
            self.refresh()

        self._act(lambda progress: verb(*arguments, progress=progress), done)

    def _retrain(self) -> None:
        self._adjust(partial(self._project.train, cap=self.cap.value()))

    def _shape(self) -> None:
        if rule := self.rule.currentData() or self._ask_for("A table of class, other and margin"):
            self._adjust(self._project.shape_sets, rule)

    def _use_shares(self) -> None:
        if path := self._ask_for("A table of class and share"):
            self._adjust(self._project.correct_priors, path)

    def _ask_for(self, what: str) -> str:
        return QFileDialog.getOpenFileName(self, what, "", _TABLES)[0]

    def _save(self, name: str, kinds: str, write: Callable[..., None]) -> None:
        def work(progress: Progress) -> str:
            target = path if Path(path).suffix else path + Path(name).suffix
            write(target, progress=progress)
            return f"Saved {target}."

        if path := QFileDialog.getSaveFileName(self, "Save", name, kinds)[0]:
            self._act(work, self.status.setText)

    def _save_counts(self) -> None:
        count = partial(self._project.counts, self.by.currentData(), border=self.border.isChecked())

        def write(path: str, progress: Progress) -> None:
            counting.save_counts(count(progress=progress), path)

        self._save("counts.csv", _TABLES, write)

    def _save_montage(self) -> None:
        self._save("montage.png", _FIGURES, self._project.save_montage)

    def _save_overlay(self) -> None:
        if image := self.image.currentData():
            self._save("overlay.png", _FIGURES, partial(self._project.save_overlay, image))

    def _save_report(self) -> None:
        write = partial(self._project.report, border=self.border.isChecked())
        self._save("report.html", "Web pages (*.html)", write)
