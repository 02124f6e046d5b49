"""The project's images, each with its progress."""

from functools import partial

from qtpy.QtCore import QModelIndex, QSignalBlocker, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import (
    QComboBox,
    QHeaderView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
)

from napari_mrhcp import Image, Project, Tally
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import detect_all, open_tool
from napari_mrhcp.ui.widgets import Button, Panel, column, row, text, tip

_AT_ONCE = 20
_SCOPES = _ALL, _OPEN, _TICKED = "Review all", "Review the open one", "Review the ticked"
_IMAGE, _SHARE = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1


class ImageList(Panel):
    """The Images tab, which also chooses the images that questions come from."""

    def __init__(self, session: Session, learner: Learner) -> None:
        super().__init__(session)
        self._learner = learner
        self._items: dict[int, QTreeWidgetItem] = {}
        self._left: dict[int, int] = {}
        """For each image that has instances, the number to review."""
        self.summary = text()
        self.scope = QComboBox(toolTip="The images that questions come from")
        self.scope.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.scope.addItems(_SCOPES)
        self.scope.currentIndexChanged.connect(self._choose_scope)
        self.tree = tree = QTreeWidget(rootIsDecorated=False, uniformRowHeights=True)
        tree.setHeaderLabels(["Image", "Objects", "To review"])
        tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        tree.setItemDelegateForColumn(2, _Bar(self))
        tree.header().setStretchLastSection(False)
        tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        tree.setColumnWidth(1, 60)
        tree.setColumnWidth(2, 100)
        tree.itemClicked.connect(self._open)
        tree.itemActivated.connect(self._open)
        self._detect = Button("Detect in all", lambda: detect_all(session), "Run the detector")
        self._settings = Button(
            "Settings…",
            lambda: open_tool(session, "image_settings"),
            "Pixel size, channels, subject and condition",
        )
        add = Button("Add…", lambda: open_tool(session, "import_"), "Add images or annotations")
        self._remove = Button(
            "Remove", self._remove_image, "Take this image out of the project. Its file stays."
        )
        buttons = row(add, self._remove, self._detect, self._settings)
        top = row(self.summary, self.scope)
        top.setStretch(0, 1)
        self.setLayout(column(top, tree, buttons))
        tree.itemChanged.connect(lambda item, place: None if place else self._keep_to_scope())
        learner.changed.connect(self._show_scope)
        tree.currentItemChanged.connect(lambda *_: self._enable())
        session.table_changed.connect(self._mark)
        session.blinding.changed.connect(self._outdate)
        session.jobs.changed.connect(self._enable)

    def fill(self, project: Project) -> None:
        images, jobs = self.session.snapshot.images, self.session.jobs
        modelled = bool(self.session.snapshot.in_use.calibration)
        blinding = self.session.blinding
        # In the project's own order, the controls may all come first.
        images = sorted(images, key=lambda image: image.code_name) if blinding.on else images
        listed = [(number, item.text(0)) for number, item in self._items.items()]
        if listed != [(image.id, blinding.name_of(image)) for image in images] or not images:
            self.tree.clear()
            with QSignalBlocker(self.tree):
                self._items = {image.id: self._item(image) for image in images}
            self._left = {}
            self._offer_ticks()
            self._mark()
        self._take([], modelled)

        def work(progress: Progress) -> None:
            # What is cached first: classifying the rest may take long.
            for compute in (False, True):
                for start in range(0, len(images), _AT_ONCE):
                    some = images[start : start + _AT_ONCE]
                    found = project.tallies(some, compute=compute, failures=[], progress=progress)
                    jobs.post(self._take, found, modelled)

        self.start(work)

    def _item(self, image: Image) -> QTreeWidgetItem:
        blinding = self.session.blinding
        item = QTreeWidgetItem(self.tree, [blinding.name_of(image)])
        item.setData(0, _IMAGE, image.id)
        item.setToolTip(0, tip("" if blinding.on else image.last_seen))
        for place in (1, 2):
            item.setTextAlignment(
                place, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            )
        return item

    def _take(self, found: list[Tally], modelled: bool) -> None:
        for tally in found:
            item = self._items[tally.image.id]
            if tally.instances:
                self._left[tally.image.id] = tally.to_review
            item.setText(1, f"{tally.instances:,}")
            item.setText(2, _state(tally, modelled))
            item.setToolTip(2, tip(tally.stopped and f"Nothing is auto-accepted: {tally.stopped}"))
            item.setData(2, _SHARE, tally.instances and 1 - tally.to_review / tally.instances)
        done, left = [*self._left.values()].count(0), sum(self._left.values())
        images = counted(len(self._items), "image")
        self.summary.setText(f"{done:,} of {images} done, {left:,} to review")

    def _mark(self) -> None:
        image = self.session.image
        self.tree.setCurrentItem(image and self._items.get(image.id))
        if self.scope.currentText() == _OPEN:
            self._keep_to_scope()

    def _choose_scope(self) -> None:
        if self.scope.currentText() == _ALL:
            self._learner.keep_to(None)
        elif self._learner.scope is None or self.scope.currentText() == _OPEN:
            self._learner.keep_to([image.id] if (image := self.session.image) else [])
        self._offer_ticks()

    def _offer_ticks(self) -> None:
        chosen, ticks = self._learner.scope or (), self.scope.currentText() == _TICKED
        with QSignalBlocker(self.tree):
            for number, item in self._items.items():
                state = Qt.CheckState.Checked if number in chosen else Qt.CheckState.Unchecked
                item.setData(0, Qt.ItemDataRole.CheckStateRole, state if ticks else None)

    def _keep_to_scope(self) -> None:
        if self.scope.currentText() == _TICKED:
            on = Qt.CheckState.Checked
            self._learner.keep_to([n for n, i in self._items.items() if i.checkState(0) == on])
        elif self.scope.currentText() == _OPEN and self.session.image:
            self._learner.keep_to([self.session.image.id])

    def _show_scope(self) -> None:
        if self._learner.scope is None:
            self.scope.setCurrentText(_ALL)

    def _enable(self) -> None:
        session = self.session
        if self.isVisible() and session.project:
            lacking = (
                "" if session.snapshot.in_use.detector else "There is no detector yet. See Tools."
            )
            self._detect.block(session.busy or lacking)
            self._settings.block("" if self._items or session.slice else "There is no image yet.")
            self._remove.block(
                session.busy or ("" if self.tree.currentItem() else "Choose an image.")
            )

    def _remove_image(self) -> None:
        session, number = self.session, self.tree.currentItem().data(0, _IMAGE)
        assert session.project
        session.edits.save(
            partial(session.project.remove_images, [number]),
            lambda change: session.say(f"{change.summary}: done. Project > Undo brings it back."),
        )

    def _open(self, item: QTreeWidgetItem) -> None:
        for image in self.session.snapshot.images:
            if image.id == item.data(0, _IMAGE):
                self.session.show(image)


class _Bar(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        super().paint(painter, option, index)
        if index.data(_SHARE) is not None:
            bar = option.rect.adjusted(2, option.rect.height() - 3, -2, -1)
            painter.fillRect(bar, QColor(128, 128, 128, 70))
            bar.setWidth(round(bar.width() * index.data(_SHARE)))
            painter.fillRect(bar, QColor("#009e73"))


def _state(tally: Tally, modelled: bool) -> str:
    if not tally.instances:
        return "none found" if tally.image.detected_by else "not detected"
    if not tally.to_review:
        return "done"
    if modelled and {status for status, _ in tally.counts}.isdisjoint(
        {Status.AUTO, Status.FLAGGED}
    ):
        return "not classified"
    return f"{'stopped, ' if tally.stopped else ''}{tally.to_review:,}"
