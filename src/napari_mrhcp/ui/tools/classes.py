"""The taxonomy editor. Each edit is saved at once, as one undoable step that loses no decision."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QFont
from qtpy.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QComboBox,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QSpinBox,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from napari_mrhcp import Change
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.taxonomy import (
    GROUP_PREFIX,
    MAX_DESCRIPTION,
    MAX_NAME,
    NO_LABEL,
    Class,
    Taxonomy,
)
from napari_mrhcp.ui.keys import label_keys
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.forms import Dropdown, Window, history_buttons, labelled_rows, swatch
from napari_mrhcp.ui.widgets import Button, column, row, text, tip

_ID = Qt.ItemDataRole.UserRole
_PROTECTS = (
    "For a class that must not be missed: it gets a threshold of its own. "
    "Until it has enough examples, nothing is auto-accepted."
)


class ClassEditor(Window):
    """The window in which groups and classes are added and changed."""

    shows_names = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Groups and classes", 760, 520)
        self._taxonomy = Taxonomy()
        self._label = NO_LABEL
        self.tree = QTreeWidget(rootIsDecorated=False, itemsExpandable=False)
        self.tree.setHeaderLabels(["Name", "Key", "Notes"])
        self.tree.setColumnWidth(0, 220)
        self.tree.setColumnWidth(1, 40)
        self.tree.currentItemChanged.connect(self._choose)

        self.new_name = QLineEdit(placeholderText="A new class", maxLength=MAX_NAME)
        self.new_name.returnPressed.connect(self._add)
        self.new_group = _group_box("in its own group")
        self.name = QLineEdit(maxLength=MAX_NAME)
        self.name.editingFinished.connect(self._rename)
        self.description = QLineEdit(placeholderText="Shown on the card", maxLength=MAX_DESCRIPTION)
        self.description.editingFinished.connect(self._set_description)
        self.group = _group_box("")
        self.group.textActivated.connect(self._move)
        self.group.lineEdit().editingFinished.connect(self._move)
        self._color = Button("Choose…", self._pick_color)
        self._own_color = Button("Default", lambda: self._recolor(None))
        self.protected = QCheckBox("Protected", toolTip=tip(_PROTECTS), clicked=self._protect)
        self.risk = QSpinBox(minimum=-1, maximum=99, specialValueText="none")
        self.risk.setToolTip("Higher is graver. Sets can be shaped so as not to mix levels.")
        self.risk.setKeyboardTracking(False)
        self.risk.valueChanged.connect(self._set_risk)
        self.confusable = QListWidget()
        self.confusable.setStyleSheet("::indicator:unchecked { border: 1px solid gray }")
        self.confusable.itemChanged.connect(self._pair)
        self.heir = Dropdown({})
        self._merger = Button("Merge", self._merge, "Its labels become that class's.")
        self.parts = QPlainTextEdit(placeholderText="One new name a line", tabChangesFocus=True)
        self.parts.setFixedHeight(62)
        self.parts.setStyleSheet("border: 1px solid gray")
        splitter = Button("Split", self._split, "Its objects are then sorted among the parts.")

        self._details = QWidget()
        self._details.setLayout(
            labelled_rows(
                ("Name", self.name),
                ("Looks like", self.description),
                ("Group", self.group),
                ("Colour", row(self._color, self._own_color)),
                ("Risk level", row(self.risk, self.protected)),
                ("Confused with", self.confusable),
                ("Merge into", row(self.heir, self._merger)),
                ("Split into", row(self.parts, splitter)),
            )
        )
        self._details.setFixedWidth(350)
        adding = row(self.new_name, self.new_group, Button("Add", self._add))
        steps = row(self.message, *history_buttons(session.edits.revert))
        steps.setStretch(0, 1)
        sides = row(column(self.tree, adding), column(text("Selected", "title"), self._details))
        sides.setSpacing(12)
        self.fill(sides, steps)
        self.message.say("Edits are saved at once, and every label is kept.")
        session.project_updated.connect(self._list)
        self._list()
        self.new_name.setFocus()

    @property
    def _class(self) -> Class:
        return self._taxonomy.get(self._label)

    def _edit(
        self, summary: str, edit: Callable[..., Taxonomy], *arguments: object, outcome: str = ""
    ) -> bool:
        """Store `edit(taxonomy, *arguments)`. False if that is refused at once."""
        project = self.project

        def work() -> Change | None:
            edited = edit(project.taxonomy, *arguments)
            return None if edited == project.taxonomy else project.set_taxonomy(edited, summary)

        def done(change: Change | None) -> None:
            if change:
                self.session.say(outcome or f"{summary}.")

        def failed(error: MrhcpError) -> None:
            self.say(error)
            self._describe()

        known = not (self.session.edits.waiting or self.session.loading)
        try:  # leaving a field as it was, or a bad name, need not wait for the store
            if known and edit(self._taxonomy, *arguments) == self._taxonomy:
                return True
        except MrhcpError as error:
            failed(error)
            return False
        return not self.session.edits.save(work, done, failed=failed).error

    def _add(self) -> None:
        name, group = self.new_name.text(), self.new_group.currentText().strip() or None
        if self._edit(f"Add {name}", Taxonomy.add, name, group):
            self.new_name.clear()

    def _rename(self) -> None:
        old, name = self._taxonomy.name(self._label), self.name.text()
        if self._label and name != old:
            self._edit(f"Rename {old} to {name}", _renamed, self._label, name)

    def _set_description(self) -> None:
        if self._label in self._taxonomy.class_ids:
            words = self.description.text()
            self._edit(f"Describe {self._class.name}", Taxonomy.describe, self._label, words)

    def _move(self) -> None:
        if self._label in self._taxonomy.class_ids:
            group = self.group.currentText()
            self._edit(f"Move {self._class.name} to {group}", Taxonomy.move, self._label, group)

    def _pick_color(self) -> None:
        color = QColorDialog.getColor(QColor(label_colors(self._taxonomy)[self._label]), self)
        if color.isValid():
            self._recolor(color.name())

    def _recolor(self, color: str | None) -> None:
        self._edit(f"Recolour {self._class.name}", Taxonomy.recolor, self._label, color)

    def _protect(self) -> None:
        wanted = self.protected.isChecked()
        summary = f"{'Protect' if wanted else 'Stop protecting'} {self._class.name}"
        self._edit(summary, Taxonomy.protect, self._label, wanted)

    def _set_risk(self, level: int) -> None:
        risk = None if level < 0 else level
        self._edit(f"Set the risk of {self._class.name}", Taxonomy.set_risk, self._label, risk)

    def _pair(self, item: QListWidgetItem) -> None:
        pair, paired = (self._label, item.data(_ID)), item.checkState() == Qt.CheckState.Checked
        self._edit("Set the confusable pairs", _with_pair, pair, paired)

    def _merge(self) -> None:
        summary = f"Merge {self._class.name} into {self.heir.currentText()}"
        self._edit(summary, Taxonomy.merge, self._label, self.heir.value)

    def _split(self) -> None:
        names = [line for line in self.parts.toPlainText().splitlines() if line.strip()]
        old = self._class.name
        outcome = f"What was {old} is now in the queue, to be sorted among its parts."
        if self._edit(f"Split {old}", Taxonomy.split, self._label, names, outcome=outcome):
            self.parts.clear()

    def _list(self) -> None:
        taxonomy = self.session.snapshot.taxonomy
        if self.session.project is not self.project or self._taxonomy == taxonomy:
            self._details.setEnabled(bool(self._label))
            return
        self._taxonomy = taxonomy
        colors, keys, wanted = label_colors(taxonomy), label_keys(taxonomy), self._label
        self.tree.blockSignals(True)
        self.tree.clear()
        items = {group.id: QTreeWidgetItem(self.tree, [group.name]) for group in taxonomy.groups}
        bold = QFont()
        bold.setBold(True)
        for item in items.values():
            item.setFont(0, bold)
        for entry in taxonomy.classes:
            notes = ["protected"] if entry.protected else []
            notes += [] if entry.risk is None else [f"risk {entry.risk}"]
            cells = [entry.name, keys.get(entry.id, ""), ", ".join(notes)]
            items[entry.id] = QTreeWidgetItem(items[entry.group], cells)
            items[entry.id].setIcon(0, swatch(colors[entry.id]))
        for label, item in items.items():
            item.setData(0, _ID, label)
        self.tree.expandAll()
        known = (wanted, *taxonomy.allowed(wanted), *taxonomy.class_ids)
        self._label = next((label for label in known if label in items), NO_LABEL)
        if self._label:
            self.tree.setCurrentItem(items[self._label])
        self.tree.blockSignals(False)
        for box in self.group, self.new_group:
            typed = box.currentText()
            box.clear()
            box.addItems([group.name for group in taxonomy.groups])
            box.setEditText(typed)
        self._describe()

    def _choose(self, item: QTreeWidgetItem) -> None:
        self._label = item.data(0, _ID)
        self._describe()

    def _describe(self) -> None:
        taxonomy, is_class = self._taxonomy, self._label in self._taxonomy.class_ids
        self._details.setEnabled(bool(self._label))
        for part in self._details.findChildren(
            QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly
        ):
            part.setEnabled(is_class or part is self.name)
        self.description.setText(
            self._class.description if self._label in self._taxonomy.class_ids else ""
        )
        self.description.setEnabled(self._label in self._taxonomy.class_ids)
        self.name.setText(taxonomy.name(self._label))
        entry = self._class if is_class else Class(id=0, name="", group=NO_LABEL)
        others = [other for other in taxonomy.classes if is_class and other.id != entry.id]
        self.group.setEditText(taxonomy.name(entry.group))
        self._color.setIcon(swatch(label_colors(taxonomy)[self._label]))
        self._own_color.block("" if entry.color else "It has its default colour.")
        self._merger.block("" if others else "There is no other class.")
        self.protected.setChecked(entry.protected)
        self.risk.blockSignals(True)
        self.risk.setValue(-1 if entry.risk is None else entry.risk)
        self.risk.blockSignals(False)
        self.heir.offer((other.name, other.id) for other in others)
        scrolled = self.confusable.verticalScrollBar().value()
        self.confusable.clear()
        for other in others:
            item = QListWidgetItem(other.name)
            paired = {entry.id, other.id} in map(set, taxonomy.confusable)
            item.setCheckState(Qt.CheckState.Checked if paired else Qt.CheckState.Unchecked)
            item.setData(_ID, other.id)
            self.confusable.addItem(item)
        self.confusable.doItemsLayout()
        self.confusable.verticalScrollBar().setValue(scrolled)


def _renamed(taxonomy: Taxonomy, label: int, name: str) -> Taxonomy:
    """In a flat list a class's group is only its namesake, so that is renamed too."""
    group = taxonomy.find(GROUP_PREFIX + taxonomy.name(label))
    if group and taxonomy.allowed(group) == (label,):
        taxonomy = taxonomy.rename(group, name)
    return taxonomy.rename(label, name)


def _with_pair(taxonomy: Taxonomy, pair: tuple[int, int], paired: bool) -> Taxonomy:
    others = [each for each in taxonomy.confusable if set(each) != set(pair)]
    return taxonomy.set_confusable(others + [pair] * paired)


def _group_box(placeholder: str) -> QComboBox:
    box = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(12)
    box.lineEdit().setPlaceholderText(placeholder)
    box.setCompleter(None)  # or a new name that starts like an old one could not be typed
    return box
