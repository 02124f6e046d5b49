"""A window with the study's results and the report's other sections, and their tools."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent
from qtpy.QtGui import QTextCursor, QTextOption
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QLayout,
    QSpinBox,
    QTabWidget,
    QTextBrowser,
    QWidget,
)

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.options import COUNT_LEVELS, MEASURES, REPORT_SECTIONS, SHAPING_RULES
from napari_mrhcp.ui.activity import Activity
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Dropdown, Window
from napari_mrhcp.ui.widgets import Button, column, row

_SHOWING = "results"
_HEADINGS_AT_ONCE = 20
_FIGURES = "Figures (*.png *.pdf *.svg)"
_VECTORS = "Figures (*.pdf *.svg *.png)"
_TABLES = "Tables (*.csv)"
PAGE_STYLE = "td, th { border-bottom: 1px solid gray; padding: 3px 7px } .note { font-size: small }"


class ResultsWindow(Window):
    """The report's sections as tabs, each computed when first looked at and after `refresh`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Results", 1040, 660)
        self._current: set[int] = set()
        titles = {level: f"By {level}" for level in COUNT_LEVELS} | {"region": "By cell (region)"}
        self.by = Dropdown({title: level for level, title in titles.items()}, self._recount)
        self.by.setMinimumContentsLength(16)
        if session.snapshot.study.by_region:
            self.by.choose("region")
        self.measure = Dropdown({title: name for name, title in MEASURES.items()}, self._recount)
        self.measure.setMinimumContentsLength(20)
        self.image = Dropdown({})
        self.image.setMinimumContentsLength(30)
        rules = {title: rule for rule, title in SHAPING_RULES.items()}
        self.rule = Dropdown(rules | {"Margins from a file…": ""})
        self.rule.setMinimumContentsLength(max(map(len, rules)))
        self.border = QCheckBox("Count objects on the border", checked=True)
        self.cap = QSpinBox(maximum=10**6, singleStep=100, specialValueText="No cap")
        self.cap.setToolTip("The most labels of one class to train on")
        self.border.toggled.connect(self._recount)

        self.tabs, self.pages = QTabWidget(), []
        for title, tools in zip(REPORT_SECTIONS, self._tools(), strict=True):
            page, tab = QTextBrowser(), QWidget()
            page.setWordWrapMode(QTextOption.WrapMode.WordWrap)  # never within a word
            page.document().setDefaultStyleSheet(PAGE_STYLE)
            tab.setLayout(column(tools, page))
            self.tabs.addTab(tab, title)
            self.pages.append(page)
        self.tabs.currentChanged.connect(self._fill)

        buttons = Button("Refresh", self.refresh), Button("Save report…", self._save_report)
        last = row(self.message, *buttons)
        last.setStretch(0, 1)
        self.fill(self.tabs, Activity(session), last)

    def refresh(self) -> None:
        self._current.clear()
        self.cap.setValue(self.session.snapshot.settings.cap or 0)
        self.image.offer((image.name, image.id) for image in self.session.snapshot.images)
        self._fill()

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous():
            self.refresh()

    def closeEvent(self, event: QEvent) -> None:
        self.session.jobs.drop(_SHOWING)

    def _tools(self) -> list[QLayout]:
        project = self.project
        remove = partial(self._adjust, project.remove_adjustment)
        estimated = partial(self._adjust, project.correct_priors)
        return [
            row(self.by, self.border, None, Button("Save table…", self._save_counts)),
            row(
                self.measure,
                None,
                Button("Save figure…", self._save_cell_plot, "A dot for each cell"),
                Button("Save sizes…", self._save_size_plot, "The distributions of diameter"),
            ),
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

    def _recount(self) -> None:
        self._current -= {0, 1}
        self._fill()

    def _fill(self) -> None:
        index = self.tabs.currentIndex()
        if index in self._current:
            return
        section = partial(
            self.project.report_section,
            REPORT_SECTIONS[index],
            levels=[self.by.value] if self.by.currentIndex() else [],
            measure=self.measure.value,
            border=self.border.isChecked(),
            pixel_ratio=self.devicePixelRatioF(),
        )
        page = self.pages[index]
        page.setPlainText("Working…")

        def work(progress: Progress) -> None:
            # In parts, since Qt takes a quarter of a second over the tables of 200 images.
            first, *others = _parts(section(progress=progress))
            self.session.jobs.post(page.setHtml, first)
            for part in others:
                self.session.jobs.post(_append, page, part)

        def show(_: None) -> None:
            self._current.add(index)

        def failed(error: MrhcpError) -> None:
            page.clear()
            self.message.say(error)

        self.session.jobs.start(
            _SHOWING, work, show, title="Working it out", failed=failed, after_writes=True
        )

    def _adjust(self, verb: Callable[..., object], *arguments: object) -> None:
        def done(outcome: object) -> None:
            self.session.say(str(outcome))
            self.refresh()

        self.session.run("Adjusting the model", lambda p: verb(*arguments, progress=p), done)

    def _retrain(self) -> None:
        self._adjust(partial(self.project.train, cap=self.cap.value()))

    def _shape(self) -> None:
        if rule := self.rule.value or self._ask_for("A table of class, other and margin"):
            self._adjust(self.project.shape_sets, rule)

    def _use_shares(self) -> None:
        if path := self._ask_for("A table of class and share"):
            self._adjust(self.project.correct_priors, path)

    def _ask_for(self, what: str) -> str:
        return QFileDialog.getOpenFileName(self, what, "", _TABLES)[0]

    def _save(self, name: str, kinds: str, write: Callable[..., None]) -> None:
        def work(progress: Progress) -> str:
            write(path, progress=progress)
            return f"Saved {path}."

        if path := self.ask_to_save("Save", name, kinds):
            self.session.run("Saving", work)

    def _save_counts(self) -> None:
        count = partial(self.project.counts, self.by.value, border=self.border.isChecked())

        def write(path: Path, progress: Progress) -> None:
            self.project.save_counts(count(progress=progress), path)

        self._save("cells.csv" if self.by.value == "region" else "counts.csv", _TABLES, write)

    def _save_cell_plot(self) -> None:
        options = {"measure": self.measure.value, "border": self.border.isChecked()}
        self._save("cells.pdf", _VECTORS, partial(self.project.save_cell_plot, **options))

    def _save_size_plot(self) -> None:
        write = partial(self.project.save_size_plot, border=self.border.isChecked())
        self._save("sizes.pdf", _VECTORS, write)

    def _save_montage(self) -> None:
        self._save("montage.png", _FIGURES, self.project.save_montage)

    def _save_overlay(self) -> None:
        if image := self.image.value:
            self._save("overlay.png", _FIGURES, partial(self.project.save_overlay, image))

    def _save_report(self) -> None:
        write = partial(self.project.report, border=self.border.isChecked())
        self._save("report.html", "Web pages (*.html)", write)


def _parts(html: str) -> list[str]:
    pieces, step = re.split("(?=<h3>)", html), _HEADINGS_AT_ONCE
    return ["".join(pieces[start : start + step]) for start in range(0, len(pieces), step)]


def _append(page: QTextBrowser, html: str) -> None:
    cursor = QTextCursor(page.document())
    cursor.movePosition(QTextCursor.MoveOperation.End)
    cursor.insertBlock()
    cursor.insertHtml(html)
