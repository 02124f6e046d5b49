"""Every object as a point, linked to the image and to the gallery."""

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_mrhcp import Catalogue
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.display import Rows, Section
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.browser import Browser
from napari_mrhcp.ui.tools.forms import Window, swatch
from napari_mrhcp.ui.tools.gallery import Gallery
from napari_mrhcp.ui.tools.pictures import Pictures
from napari_mrhcp.ui.tools.scatter import Scatter
from napari_mrhcp.ui.widgets import Button, column, row, show_window, text, tip

_UNLABELLED = "#8a8f98"
_MOST_IN_IMAGE = 1000
"""The image marks a selection object by object, which takes too long for more."""
_ADVICE = "Objects that look alike lie close. Click one, circle many, or scroll to zoom."
_Points = tuple[Rows, NDArray, NDArray, NDArray]
_NOTHING: _Points = (
    np.empty(0, np.intp),
    np.empty((0, 2)),
    np.empty(0, np.uint32),
    np.empty(0, bool),
)


class Plot(Window):
    """The window that plots the objects on two principal components."""

    shows_names = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Plot (principal components)", 570, 440)
        self.browser = browser = Browser.of(session, self)
        self.scatter = Scatter(session.jobs)
        self._pictures = Pictures(browser, 128, self)
        self._labels: list[int] = []
        self._hidden: set[int] = set()
        self._chosen: Rows = np.empty(0, np.intp)
        self.legend = QListWidget(horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.legend.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self._open = Button("Show in the gallery", self._open_gallery)
        self._update = Button("Show the latest", browser.reload, "The project has changed.")
        side, key = QWidget(), text("● labelled\n○ only suggested", "hint")
        side.setLayout(column(self.legend, key, self._open, self._update))
        side.setFixedWidth(180)
        self.fill(row(self.scatter, side), self.message)
        self.layout().setStretch(0, 1)

        self.legend.itemChanged.connect(self._filter)
        self.scatter.picked.connect(self._pick)
        self.scatter.hovered.connect(self._peek)
        self._pictures.arrived.connect(self._peek)
        browser.loaded.connect(self._take_catalogue)
        browser.changed.connect(self._draw)
        browser.state_changed.connect(self._show_state)
        browser.chosen.connect(self._mark)
        session.selection_changed.connect(self._follow_image)
        self._take_catalogue()
        self._show_state()

    def _take_catalogue(self) -> None:
        self.scatter.set_points(*_NOTHING)  # its rows were those of another catalogue
        self._mark(self._chosen[:0])
        self._follow_image()
        self._draw()

    def _draw(self) -> None:
        catalogue, hidden = self.browser.catalogue, [*self._hidden]
        colors = self.browser.colors | {NO_LABEL: _UNLABELLED}

        def show(found: tuple[list[Section], _Points]) -> None:
            self._list(found[0], colors)
            self.scatter.set_points(*found[1])

        if catalogue is not None:
            self.session.jobs.start("plot", lambda _: _points(catalogue, colors, hidden), show)

    def _list(self, sections: list[Section], colors: dict[int, str]) -> None:
        self._labels = [section.labels[0] for section in sections]
        self.legend.clear()
        for section, label in zip(sections, self._labels, strict=True):
            item = QListWidgetItem(swatch(colors[label]), section.title)
            item.setToolTip(tip(f"{section.title}: {len(section.rows):,}"))
            shown = label not in self._hidden
            item.setCheckState(Qt.CheckState.Checked if shown else Qt.CheckState.Unchecked)
            self.legend.addItem(item)

    def _filter(self, item: QListWidgetItem) -> None:
        self._hidden ^= {self._labels[self.legend.row(item)]}
        self._draw()

    def _show_state(self) -> None:
        self._update.setVisible(self.browser.stale)
        empty = not self.browser.catalogue
        self.scatter.message = self.session.blinding.masked(str(self.browser.notice)) or (
            "There are no objects." if empty else ""
        )
        self.scatter.update()
        self.advise(self.browser.notice or _ADVICE)

    def _peek(self) -> None:
        rows = self.scatter.under_mouse
        self._pictures.want(rows)
        self.scatter.peek = self._pictures.get(int(rows[0])) if len(rows) else None
        self.scatter.update()

    def _pick(self, rows: Rows) -> None:
        if (catalogue := self.browser.catalogue) is None:
            return
        if len(rows) == 1:
            self.session.go_to(int(catalogue.ids[rows[0]]))
        else:
            image = self.session.image
            here = catalogue.ids[rows[catalogue.stored["image"][rows] == (image and image.id)]]
            self.session.select(here if len(here) <= _MOST_IN_IMAGE else [])
        self.browser.chosen.emit(rows, self)

    def _follow_image(self) -> None:
        if self.browser.catalogue is not None and self.session.selection and self.isVisible():
            self._mark(self.browser.catalogue.rows(self.session.selection))

    def _mark(self, rows: Rows, source: QWidget | None = None) -> None:
        self._chosen = rows
        self.scatter.mark(rows)
        self._open.block("" if len(rows) else "Circle some points first.")

    def _open_gallery(self) -> None:
        rows = self._chosen
        show_window(self.session, Gallery)
        self.browser.chosen.emit(rows, self)


def _points(
    catalogue: Catalogue, colors: dict[int, str], hidden: list[int]
) -> tuple[list[Section], _Points]:
    """Every class, and the points of those that are not hidden, the rarest on top."""
    sections = catalogue.sections(catalogue.view("all"), "class", "given")
    shown = [section for section in sections if section.labels[0] not in hidden]
    if not shown:
        return sections, _NOTHING
    shown.sort(key=lambda section: -len(section.rows))
    rows, points = np.concatenate([section.rows for section in shown]), catalogue.positions
    points = (points[rows] - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-6)
    inks = np.array([QColor(colors[section.labels[0]]).rgba() for section in shown], np.uint32)
    filled = catalogue.settled[rows] | (catalogue.status[rows] == Status.AUTO)
    return sections, (rows, points, inks.repeat([len(each.rows) for each in shown]), filled)
