"""The legend: it counts each class and set, and its ticks choose which are drawn."""

from itertools import groupby

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_mrhcp.display import MODES, LegendSection, OutlineStyle, swatch
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.overlay import Overlay
from napari_mrhcp.ui.widgets import Button, column, row, soon, tip

_ICON = QSize(30, 16)
_BESIDE_NAME = 140
"""The width of a row's indent, tick, swatch and count."""
_COMMONEST = 5
"""The other sets are folded away, so that the classes stay in view."""
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class Legend(QWidget):
    """Lists the colours in the image with their counts, each with a tick that shows it."""

    def __init__(self, overlay: Overlay) -> None:
        super().__init__()
        self._overlay = overlay
        self._items: dict[OutlineStyle, QTreeWidgetItem] = {}
        self._rare: QTreeWidgetItem | None = None
        self.mode = QComboBox()
        self.mode.addItems([f"Colour by {mode}" for mode in MODES])
        self.mode.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.mode.currentIndexChanged.connect(self._set_mode)
        self._all = Button("Show all", self._show_all, "Draw everything again")
        self.tree = tree = QTreeWidget(columnCount=2, headerHidden=True, indentation=14)
        tree.setRootIsDecorated(False)
        tree.setIconSize(_ICON)
        tree.setObjectName("legend")
        tree.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        tree.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        tree.header().setStretchLastSection(False)
        tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        tree.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        # One tick changes many items, which must outlive the signals that report them.
        self._ticked = soon(self, self._filter)
        tree.itemChanged.connect(lambda: self._ticked.start())
        self.setLayout(column(row(self.mode, self._all), tree))
        overlay.colored.connect(self._fill)

    def showEvent(self, event: QEvent) -> None:
        self._fill()

    def _fill(self) -> None:
        coloring = self._overlay.coloring
        if not self.isVisible():
            return
        counts = coloring.counts() if coloring and not coloring.provisional else {}
        scrolled = self.tree.verticalScrollBar().value()
        unfolded = self._rare is not None and self._rare.isExpanded()
        self.tree.clear()
        self._items, self._rare = {}, None
        ordered = sorted(
            counts, key=lambda style: ([*LegendSection].index(style.kind), -counts[style])
        )
        for kind, group in groupby(ordered, key=lambda style: style.kind):
            styles = list(group)
            section = _item(self.tree, kind.title, sum(counts[style] for style in styles))
            rare = (
                styles[_COMMONEST:]
                if kind is LegendSection.OPEN and styles[_COMMONEST + 1 :]
                else []
            )
            self._add(section, styles[: len(styles) - len(rare)], counts)
            if rare:
                self._rare = _item(section, f"{len(rare)} rarer", sum(counts[n] for n in rare))
                self._add(self._rare, rare, counts)
                self._rare.setExpanded(unfolded)
            section.setExpanded(True)
            bold = self.font()
            bold.setBold(True)
            for place in (0, 1):
                section.setFont(place, bold)
        self._ticked.stop()
        self.tree.doItemsLayout()
        self.tree.verticalScrollBar().setValue(scrolled)
        self._enable()

    def _add(
        self, parent: QTreeWidgetItem, styles: list[OutlineStyle], counts: dict[OutlineStyle, int]
    ) -> None:
        parent.setFlags(parent.flags() | Qt.ItemFlag.ItemIsAutoTristate)
        for style in styles:
            item = self._items[style] = _item(parent, style.name, counts[style])
            item.setText(0, self._wrapped(style.name))
            item.setIcon(0, _icon(style))
            hidden = (style.kind, style.name) in self._overlay.hidden
            item.setCheckState(0, _UNCHECKED if hidden else _CHECKED)

    def _wrapped(self, name: str) -> str:
        """On as many lines as it takes, since sets that are cut off read alike."""
        room, lines = self.tree.viewport().width() - _BESIDE_NAME, [""]
        for part in name.replace(" or ", "\nor ").split("\n"):
            longer = f"{lines[-1]} {part}".strip()
            if lines[-1] and self.tree.fontMetrics().horizontalAdvance(longer) > room:
                lines.append(part)
            else:
                lines[-1] = longer
        return "\n".join(lines)

    def _enable(self) -> None:
        self._all.block("" if self._overlay.hidden else "Nothing is hidden. Untick a line first.")

    def _filter(self) -> None:
        hidden = self._overlay.hidden
        for style, item in self._items.items():
            change = hidden.discard if item.checkState(0) == _CHECKED else hidden.add
            change((style.kind, style.name))
        self._overlay.recolor()

    def _show_all(self) -> None:
        self._overlay.hidden.clear()
        self._overlay.recolor()

    def _set_mode(self, index: int) -> None:
        self._overlay.mode = MODES[index]
        self._show_all()


def _icon(style: OutlineStyle) -> QIcon:
    """On grey, as on a specimen: dark and pale colours then show in both themes."""
    icon = QPixmap(_ICON)
    icon.fill(QColor("#a8a8a8"))
    painter = QPainter(icon)
    painter.drawImage(0, 0, picture(swatch(style, _ICON.height(), _ICON.width())))
    if (
        len(style.colors) == 1 and style.kind is not LegendSection.OPEN
    ):  # a thin line is little to go by
        painter.fillRect(icon.rect().adjusted(10, 5, -10, -5), QColor(style.colors[0]))
    painter.end()
    return QIcon(icon)


def _item(parent: QTreeWidget | QTreeWidgetItem, name: str, count: int) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent, [name, f"{count:,}"])
    item.setToolTip(0, tip(name))
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item
