"""The gallery's answers: one label, or the suggested ones, for every selected tile."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Catalogue
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT
from napari_mrhcp.display import Rows
from napari_mrhcp.ui.choices import Choice
from napari_mrhcp.ui.keys import label_keys
from napari_mrhcp.ui.tools.browser import Browser
from napari_mrhcp.ui.tools.grid import Grid
from napari_mrhcp.ui.widgets import Button, column, scrolling, text


class BulkAnswers(QWidget):
    """The buttons and keys that label the gallery's selection."""

    def __init__(self, browser: Browser, grid: Grid) -> None:
        super().__init__()
        self._browser, self._grid = browser, grid
        self.overruling = False
        """The tiles show the suggestions that go against a person's label."""
        self.keys: dict[str, Callable[[], object]] = {}
        self._count, self._classes = text(role="title"), scrolling(None)
        self._accept = Button(
            "Accept suggestions (Enter)", self._agree, "Give each the label suggested for it."
        )
        self.setLayout(column(self._count, self._accept, self._classes))
        grid.selection_changed.connect(self._follow)
        self._follow()

    def offer(self, catalogue: Catalogue) -> None:
        taxonomy, colors = catalogue.taxonomy, self._browser.colors
        labels, keys = (*taxonomy.class_ids, NOT_OBJECT, CANNOT_TELL), label_keys(taxonomy)
        self.keys = {keys[n]: partial(self._label, n) for n in labels if n in keys}
        self.keys["Enter"] = self._agree
        buttons, holder = [Choice(self._label) for _ in labels], QWidget()
        for button, label in zip(buttons, labels, strict=True):
            button.offer(label, taxonomy.name(label), keys.get(label, ""), colors[label])
        holder.setLayout(column(*buttons, None))
        holder.layout().setSpacing(2)
        self._classes.setWidget(holder)

    def _follow(self) -> None:
        count = len(self._grid.selection)
        self._count.setText(f"{count:,} selected" if count else "Nothing selected")
        suggested, _ = self._suggestions()
        self._accept.block("" if len(suggested) else "Select some that have a suggestion.")

    def _suggestions(self) -> tuple[Rows, np.ndarray]:
        """The selected rows that show one, and their labels."""
        rows, catalogue = self._grid.selection, self._browser.catalogue
        if catalogue is None:
            return rows, rows
        shown = ~catalogue.settled[rows] | self.overruling
        rows = rows[shown & (catalogue.predicted[rows] != NO_LABEL)]
        return rows, catalogue.predicted[rows]

    def _label(self, label: int) -> None:
        self._give(self._grid.selection, label)

    def _agree(self) -> None:
        if self._accept.isEnabled():
            self._give(*self._suggestions())

    def _give(self, rows: Rows, labels: int | np.ndarray) -> None:
        if len(rows):
            self._browser.label(rows, labels)
            self._grid.select(rows[:0])
        else:
            self._browser.session.say("Select some objects first.")
