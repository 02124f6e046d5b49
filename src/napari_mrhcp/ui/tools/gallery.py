"""Crops from every image, to be labelled many at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QKeyEvent, QPainter
from qtpy.QtWidgets import QCheckBox, QListWidget, QListWidgetItem, QSlider, QWidget

from napari_mrhcp import Catalogue
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.core.words import counted
from napari_mrhcp.display import Grouping, Order, Rows, Section, View
from napari_mrhcp.ui.blinding import coded_title
from napari_mrhcp.ui.keys import HISTORY_KEYS, key_name
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.browser import Browser
from napari_mrhcp.ui.tools.bulk import BulkAnswers
from napari_mrhcp.ui.tools.forms import (
    Dropdown,
    Window,
    caption,
    history_buttons,
    main_window,
    swatch,
)
from napari_mrhcp.ui.tools.grid import TILE, Grid
from napari_mrhcp.ui.tools.pictures import Pictures
from napari_mrhcp.ui.tools.tiles import draw_picture, draw_tag
from napari_mrhcp.ui.widgets import Button, column, later, row, text, tip

# Title, how it is first arranged, and what it means to be empty.
_VIEWS: dict[View, tuple[str, Grouping, Order, str]] = {
    "round": ("This round", "class", "similarity", "This round has nothing to label in bulk."),
    "open": ("Needs review", "class", "similarity", "Nothing here needs review."),
    "auto": ("Auto-accepted", "class", "similarity", "Nothing is auto-accepted yet."),
    "decided": ("Decided", "class", "similarity", "Nobody has labelled anything yet."),
    "mistakes": ("Likely mistakes", "disagreement", "uncertainty", "No model disputes any label."),
    "all": ("Everything", "class", "similarity", "Find, detect or import some objects first."),
}
_GROUPINGS = {
    "Class": "class",
    "Label set": "set",
    "Disagreement": "disagreement",
    "Image": "image",
    "Nothing": "none",
}
_ORDERS = {"Similarity": "similarity", "Least sure first": "uncertainty", "Largest first": "size"}
_ADVICE = (
    "Click, Shift-click or drag to select, then press a class's key. "
    "Double-click to see an object in its image."
)
_ARRANGING = "arranging"


class _Arrangement(NamedTuple):
    """The tiles of one view in their sections, and what the lists beside them say."""

    views: list[tuple[str, int]]
    """Each view's title and number of tiles."""
    sections: list[Section]
    selected: Rows
    grouping: Grouping
    audits: int


class Gallery(Window):
    """A window of tiles, in which the selected ones are labelled with one key."""

    shows_names = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Gallery", 1240, 680)
        self.browser = browser = Browser.of(session, self)
        self.grid = grid = Grid(self._draw_tile)
        self.pictures = Pictures(browser, TILE, self)
        self._found: tuple[str, np.ndarray, bool] | None = None
        """A view of its own: its title, its instances, and whether their order counts."""
        self._selected = self._asked_selection = np.empty(0, np.int64)
        self._names: dict[int, str] = {}
        self._reveal = False
        """The selection is to be scrolled into view once the tiles are arranged."""
        self._scroll = 0

        self.views, self._index = _list(), _list()
        self._grouping = Dropdown(_GROUPINGS, self._rearrange)
        self._order = Dropdown(_ORDERS, self._rearrange)
        self._only_this = QCheckBox("This image only", clicked=self._rearrange)
        self._outlined = QCheckBox("Outlines", checked=True, clicked=self._fetch)
        self._size = QSlider(Qt.Orientation.Horizontal, minimum=48, maximum=192, value=TILE)
        self._size.setFixedWidth(80)
        self._size.setToolTip("The size of the tiles")
        self._size.valueChanged.connect(grid.set_tile)
        self._answers = BulkAnswers(browser, grid)
        self._alike = Button("More like this (Ctrl+F)", self._find_alike, "Search every image.")
        self._update = Button("Show the latest (F5)", browser.reload, "The project has changed.")
        self._audits = text(role="hint")
        self._lay_out()

        self.views.currentRowChanged.connect(self._open_view)
        self._index.clicked.connect(lambda index: grid.scroll_to(index.row()))
        self.pictures.arrived.connect(grid.viewport().update)
        grid.scrolled.connect(self._fetch)
        grid.selection_changed.connect(self._take_selection)
        grid.activated.connect(self._go_to)
        browser.loaded.connect(self._take_catalogue)
        browser.changed.connect(self._arrange)
        browser.state_changed.connect(self._show_state)
        browser.chosen.connect(self._follow_plot)
        session.table_changed.connect(self._follow_image)
        session.blinding.changed.connect(self._arrange)
        self._take_catalogue()
        self._show_state()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        actions: dict[str, Callable[[], object]] = {
            **self._answers.keys,
            **{key: partial(self.browser.revert, side) for key, side in HISTORY_KEYS.items()},
            "Ctrl+F": self._find_alike,
            "F5": self.browser.reload,
        }
        if (action := actions.get(key_name(event))) and not event.isAutoRepeat():
            action()

    def _lay_out(self) -> None:
        steps = row(*history_buttons(self.browser.revert))
        left, right = QWidget(), QWidget()
        left.setLayout(column(self.views, text("Jump to", "hint"), self._index, self._audits))
        right.setLayout(column(self._answers, self._alike, steps))
        left.setFixedWidth(190)
        right.setFixedWidth(220)
        self.views.setFixedHeight((len(_VIEWS) + 1) * (self.fontMetrics().height() + 7) + 16)
        bar = row(
            *(caption("Group by"), self._grouping, caption("Sort by"), self._order),
            *(self._only_this, None, self._outlined, self._size),
        )
        for control in (self._grouping, self._order, self._only_this, self._outlined, self._size):
            control.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        bar.setSpacing(8)
        sides = row(left, column(bar, self.grid), right)
        sides.setSpacing(10)
        self.fill(sides, row(self.message, self._update))
        self.layout().setStretch(0, 1)
        self._update.setFixedWidth(220)
        self.message.setMinimumHeight(30)  # room for that button, so that the tiles keep still
        self.grid.setFocus()

    @property
    def _catalogue(self) -> Catalogue:
        assert self.browser.catalogue is not None
        return self.browser.catalogue

    def _take_catalogue(self) -> None:
        if self.browser.catalogue is None:
            self._take_selection()
            return
        catalogue, self.grid.colors = self._catalogue, self.browser.colors
        self._names = {label: catalogue.taxonomy.name(label) for label in self.browser.colors}
        self._answers.offer(catalogue)
        if self.views.count():
            selected = self._selected
            self._scroll = self._scroll or self.grid.verticalScrollBar().value()
            self.grid.message = ""
            self.grid.set_sections([], selected[:0])  # its rows were those of another catalogue
            self._selected = selected
            self._arrange()
            return
        self.views.addItems([""] * (len(_VIEWS) + 1))
        filled = (place for place, name in enumerate(_VIEWS) if len(catalogue.view(name)))
        self.views.setCurrentRow(next(filled, len(_VIEWS) - 1))

    def _open_view(self, place: int) -> None:
        _, grouping, order, _ = [*_VIEWS.values()][min(place, len(_VIEWS) - 1)]
        ranked = place == len(_VIEWS) and self._found and self._found[2]
        self._grouping.choose("none" if ranked else grouping)
        self._order.offer([*([("Most alike first", "given")] if ranked else []), *_ORDERS.items()])
        self._order.choose("given" if ranked else order)
        self._selected = self._selected[:0]
        self._rearrange()

    def _rearrange(self) -> None:
        self._scroll = 0
        self.grid.verticalScrollBar().setValue(0)
        self.grid.setFocus()
        self._arrange()

    def _follow_image(self) -> None:
        if self._only_this.isChecked() and self.isVisible():
            self._arrange()

    def _arrange(self) -> None:
        if self.browser.catalogue is not None:
            self.session.jobs.refresh(_ARRANGING, self._arranger, self._show_arrangement)

    def _arranger(self) -> Callable[[], _Arrangement]:
        """The work of sorting the tiles as the controls are set now."""
        catalogue, image, blind = self._catalogue, self.session.image, self.session.blinding.on
        title, found, _ = self._found or ("", [], False)
        only_this, place = self._only_this.isChecked(), self.views.currentRow()
        grouping, order, selected = self._grouping.value, self._order.value, self._selected
        self._asked_selection = selected

        def work() -> _Arrangement:
            views = [(words[0], catalogue.view(name)) for name, words in _VIEWS.items()]
            views.append((title, catalogue.rows(found)))
            if only_this:
                here = catalogue.stored["image"] == (image.id if image else 0)
                views = [(name, rows[here[rows]]) for name, rows in views]
            sections = catalogue.sections(views[place][1], grouping, order)
            if grouping == "image" and blind:
                owners = (catalogue.tables[catalogue.stored["image"][s.rows[0]]] for s in sections)
                coded = (
                    section._replace(title=coded_title(table.image))
                    for section, table in zip(sections, owners, strict=True)
                )
                sections = sorted(coded, key=lambda section: section.title)
            counts, audits = [(name, len(rows)) for name, rows in views], int(catalogue.blind.sum())
            return _Arrangement(counts, sections, catalogue.rows(selected), grouping, audits)

        return work

    def _show_arrangement(self, arranged: _Arrangement) -> None:
        views, sections, selected, grouping, blind = arranged
        for place, (title, count) in enumerate(views):
            self.views.item(place).setText(f"{title} ({count:,})")
            self.views.item(place).setHidden(not title)
        if self._selected is not self._asked_selection:  # a person has chosen others meanwhile
            selected = self._catalogue.rows(self._selected)
        reasons = [*(why for *_, why in _VIEWS.values()), "Nothing was found."]
        self.grid.message = reasons[self.views.currentRow()]
        self._answers.overruling = grouping == "disagreement"
        self.grid.set_sections(sections, selected, reveal=self._reveal)
        if self._scroll:
            self.grid.verticalScrollBar().setValue(self._scroll)
        self._scroll, self._reveal = 0, False
        self._serve_next_round()

        self._index.clear()
        for section in sections:
            item = QListWidgetItem(f"{section.title} ({len(section.rows):,})", self._index)
            item.setToolTip(tip(item.text()))
            if len(section.labels) == 1:
                item.setIcon(swatch(self.browser.colors[section.labels[0]]))
        self._audits.setText(
            f"Not shown: {counted(blind, 'audit')}. Answer those one by one, in review."
        )
        self._audits.setVisible(bool(blind))

    def _show_state(self) -> None:
        self._update.setVisible(self.browser.stale)
        self._serve_next_round()
        if self.browser.catalogue is None:
            self.grid.message = self.session.blinding.masked(str(self.browser.notice))
            self.grid.viewport().update()
        self.advise(self.browser.notice or _ADVICE)

    def _serve_next_round(self) -> None:
        """With no tiles on show, none can move under a person's hand."""
        browser, empty = (
            self.browser,
            not (len(self.grid.rows) or self.session.jobs.running(_ARRANGING)),
        )
        served = empty and self.views.currentRow() == 0
        if served and browser.stale and self.isVisible() and not browser.notice:
            later(self, browser.reload)

    def _take_selection(self) -> None:
        rows = self.grid.selection
        self._alike.block("" if len(rows) else "Select an example first.")
        if self.browser.catalogue is not None:
            self._selected = self._catalogue.ids[rows]
            self.browser.chosen.emit(rows, self)

    def _follow_plot(self, rows: Rows, source: QWidget) -> None:
        if source is self:
            return
        if len(rows) > 1 or not np.isin(rows, self.grid.rows).all():
            self._show_found("From the plot", rows, ranked=False)
        if self.session.jobs.running(_ARRANGING):
            self._selected, self._reveal = self._catalogue.ids[rows], True
            self._arrange()
        else:
            self.grid.select(rows, reveal=True)

    def _show_found(self, title: str, rows: Rows, *, ranked: bool) -> None:
        self._found = title, self._catalogue.ids[rows], ranked
        if self.views.currentRow() == len(_VIEWS):
            self._open_view(len(_VIEWS))
        self.views.setCurrentRow(len(_VIEWS))

    def _find_alike(self) -> None:
        catalogue, rows = self.browser.catalogue, self.grid.selection

        def show(found: Rows) -> None:
            if catalogue is self.browser.catalogue:
                self._show_found("More like this", found, ranked=True)

        if catalogue is not None and len(rows):
            self.session.jobs.start("alike", lambda _: catalogue.nearest(rows), show)

    def _go_to(self, row: int) -> None:
        self.session.go_to(int(self._catalogue.ids[row]))
        main = main_window(self.session)
        if self.frameGeometry().contains(main.geometry().center()):
            self.hide()  # it would stay above the main window
            self.session.say("Open the gallery again to go on where you were.")
        main.activateWindow()

    def _fetch(self) -> None:
        pixels = round(self.grid.tile * self.devicePixelRatioF())
        self.pictures.restyle(pixels, self._outlined.isChecked())
        spans = self.grid.in_view(), self.grid.in_view(1, 2)
        self.pictures.want(*(self.grid.rows[span.start : span.stop] for span in spans))

    def _draw_tile(self, painter: QPainter, rect: QRect, row: int) -> None:
        draw_picture(painter, rect, self.pictures.get(row))
        catalogue = self._catalogue
        label, mark = int(catalogue.label[row]), ""
        if catalogue.settled[row]:
            mark = "✓"
        elif catalogue.status[row] == Status.AUTO:
            mark = "auto"
        elif catalogue.predicted[row] != NO_LABEL:
            label, mark = int(catalogue.predicted[row]), f"{catalogue.confidence[row]:.0%}"
        if label != NO_LABEL:
            words = mark if self._grouping.value == "class" else f"{mark} {self._names[label]}"
            draw_tag(painter, rect, words, self.browser.colors[label])


def _list() -> QListWidget:
    listing = QListWidget()
    listing.setStyleSheet("QListWidget::item { padding: 3px 2px; }")
    listing.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    listing.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    listing.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    return listing
