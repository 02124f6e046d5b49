"""What each name in another tool's file becomes when it is imported."""

from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_mrhcp import Imported
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, NOT_OBJECT, Taxonomy
from napari_mrhcp.ui.tools.forms import Dropdown

_AS_WRITTEN = 0
_MOST_NAMES = 300


class NameTable(QTableWidget):
    """The Import window's table of class names."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__(0, 3)
        self.mapping: dict[str, str | None] = {}
        self.setHorizontalHeaderLabels(["In the source", "Objects", "Becomes"])
        self.verticalHeader().hide()
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)

    def fill(self, found: Imported, taxonomy: Taxonomy) -> None:
        targets = {entry.name: entry.name for entry in taxonomy.classes}
        targets |= {
            f"{group.name} (group only)": GROUP_PREFIX + group.name
            for group in taxonomy.groups
            if len(taxonomy.allowed(group.id)) > 1
        }
        others = [*targets.items(), (taxonomy.name(NOT_OBJECT),) * 2, ("no label", None)]
        # Those that wait for an answer are never among the names left off.
        shown = {*[*found.unknown, *found.names][:_MOST_NAMES]}
        names = [name for name in found.names if name in shown]
        self.setRowCount(len(names))
        for line, name in enumerate(names):
            choice = Dropdown({}, partial(self._map, line))
            choice.offer([(self._unmapped(name, found), _AS_WRITTEN), *others])
            choice.choose(self.mapping.get(name, _AS_WRITTEN))
            self.setItem(line, 0, QTableWidgetItem(name))
            self.setItem(line, 1, QTableWidgetItem(f"{found.names[name]:,}"))
            self.setCellWidget(line, 2, choice)

    def _unmapped(self, name: str, found: Imported) -> str:
        if name in self.mapping:
            return "as written"
        label = found.labels.get(name, "⚠ choose…") or "no label"
        return f"{label} (new)" if label in found.new_classes else label

    def _map(self, line: int) -> None:
        name, target = self.item(line, 0).text(), self.cellWidget(line, 2).value
        self.mapping[name] = target
        if target == _AS_WRITTEN:
            del self.mapping[name]
        self.changed.emit()
