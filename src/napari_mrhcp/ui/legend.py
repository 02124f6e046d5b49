"""The legend: it counts each class and set, and its ticks choose which are drawn."""

from itertools import groupby

from qtpy.QtCore import QEvent, QSignalBlocker, QSize, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_mrhcp.ui.coloring import MODES, Kind, Look, swatch
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.overlay import Overlay
from napari_mrhcp.ui.widgets import Button, column, row, tip

_ICON = 18
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class Legend(QWidget):
    def __init__(self, overlay: Overlay) -> None:
        super().__init__()
        self._overlay = overlay
        self._items: dict[Look, QTreeWidgetItem] = {}
        self.mode = QComboBox()
        self.mode.addItems([f"Colour by {mode}" for mode in MODES])
        self.mode.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.mode.currentIndexChanged.connect(self._set_mode)
        self._all = Button("Show all", self._show_all, "Draw everything again")
        self.tree = tree = QTreeWidget(columnCount=2, headerHidden=True, indentation=10)
        tree.setRootIsDecorated(False)
        tree.setIconSize(QSize(_ICON, _ICON))
        tree.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        tree.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        tree.header().setStretchLastSection(False)
        tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        tree.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        tree.itemClicked.connect(self._filter)
        self.setLayout(column(row(self.mode, self._all), tree))
        overlay.colored.connect(self._fill)

    def showEvent(self, event: QEvent) -> None:
        self._fill()

    def _fill(self) -> None:
        coloring, hidden = self._overlay.coloring, self._overlay.hidden
        if not self.isVisible():
            return
        counts = coloring.counts() if coloring else {}
        scrolled = self.tree.verticalScrollBar().value()
        self.tree.clear()
        self._items = {}
        ordered = sorted(counts, key=lambda look: ([*Kind].index(look.kind), -counts[look]))
        for kind, group in groupby(ordered, key=lambda look: look.kind):
            looks = list(group)
            section = _item(self.tree, kind.title, sum(counts[look] for look in looks))
            section.setFlags(section.flags() | Qt.ItemFlag.ItemIsAutoTristate)
            bold = self.font()
            bold.setBold(True)
            for place in (0, 1):
                section.setFont(place, bold)
            for look in looks:
                item = self._items[look] = _item(section, look.name, counts[look])
                item.setIcon(0, QIcon(QPixmap.fromImage(picture(swatch(look, _ICON)))))
                item.setCheckState(0, _UNCHECKED if (kind, look.name) in hidden else _CHECKED)
        self.tree.expandAll()
        self.tree.verticalScrollBar().setValue(scrolled)
        self._all.block("" if hidden else "Nothing is hidden. Untick a line to hide it.")

    def _filter(self) -> None:
        for look, item in self._items.items():
            hidden = self._overlay.hidden
            (hidden.discard if item.checkState(0) == _CHECKED else hidden.add)(
                (look.kind, look.name)
            )
        with QSignalBlocker(self._overlay):  # the tree must outlive the click that it reports
            self._overlay.recolor()
        self._all.block("" if self._overlay.hidden else "Nothing is hidden.")

    def _show_all(self) -> None:
        self._overlay.hidden.clear()
        self._overlay.recolor()

    def _set_mode(self, index: int) -> None:
        self._overlay.mode = MODES[index]
        self._show_all()


def _item(parent: QTreeWidget | QTreeWidgetItem, name: str, count: int) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent, [name, f"{count:,}"])
    item.setToolTip(0, tip(name))
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item
