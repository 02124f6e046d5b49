"""One editable table of every image's pixel size, subject, condition, regions and progress."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_mrhcp import Image, Project, Tally
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.settings import number
from napari_mrhcp.ui.widgets import Panel, column, text

_HEADER = "Image", "Pixel (µm)", "Subject", "Condition", "Cells", "Objects", "To review", "Missing"
_FIELDS = {1: "pixel_size_um", 2: "subject", 3: "condition"}
_AT_ONCE = 50
_AMBER = "#e69f00"


class StudyTable(Panel):
    """What is typed goes to every selected row, and a double click on a name shows that image."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.view, self.summary = QTableView(wordWrap=False), text(role="hint")
        self.model = _Rows(self)
        self.view.setModel(self.model)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(22)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        for place, width in enumerate([0, 84, 90, 90, 50, 64, 76, 260]):
            self.view.setColumnWidth(place, width)
        self.view.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.view.doubleClicked.connect(self._open)
        self.setLayout(column(self.view, self.summary))

    def fill(self, project: Project) -> None:
        snapshot, jobs = self.session.snapshot, self.session.jobs
        images = snapshot.images
        self.model.take(images, snapshot.unsearched, snapshot.study.by_region)
        lacking = sum(bool(self.model.missing(image)) for image in images)
        self.summary.setText(
            f"{counted(len(images), 'image')}, {lacking:,} with something missing. "
            "To set several at once, select them and type."
        )

        def work(progress: Progress) -> None:
            for start in range(0, len(images), _AT_ONCE):
                some = images[start : start + _AT_ONCE]
                found = project.tallies(some, compute=False, failures=[], progress=progress)
                jobs.post(self.model.count, found)

        self.start(work)

    def save(self, index: QModelIndex, typed: str) -> None:
        session, name = self.session, _FIELDS[index.column()]
        assert session.project
        selected = self.view.selectionModel().selectedIndexes()
        rows = {each.row() for each in selected} if index in selected else {index.row()}
        with session.reporting():
            value = number(typed) if typed and name == "pixel_size_um" else typed or None
            chosen = [self.model.images[row] for row in sorted(rows)]
            session.edits.save(partial(session.project.update_images, chosen, **{name: value}))

    def _open(self, index: QModelIndex) -> None:
        if index.column() not in _FIELDS:
            self.session.show(self.model.images[index.row()])


class _Rows(QAbstractTableModel):
    def __init__(self, table: StudyTable) -> None:
        super().__init__(table)
        self._table = table
        self.images: Sequence[Image] = []
        self._tallies: dict[int, Tally] = {}
        self._unsearched: set[int] = set()
        self._by_region = False

    def take(
        self, images: Sequence[Image], unsearched: Sequence[Image], by_region: bool | None
    ) -> None:
        # A reset would end the editing of a cell, so it is only for other rows.
        if other := [i.id for i in images] != [i.id for i in self.images]:
            self.beginResetModel()
        self.images, self._by_region = images, bool(by_region)
        self._unsearched = {image.id for image in unsearched}
        if other:
            self.endResetModel()
        self.count([])

    def count(self, tallies: Sequence[Tally]) -> None:
        self._tallies |= {tally.image.id: tally for tally in tallies}
        self._table.view.viewport().update()

    def missing(self, image: Image) -> str:
        lacks = {
            "scale": not image.pixel_size_um,
            "subject": not image.subject,
            "condition": not image.condition,
            "cells": self._by_region and not image.regions.digest,
            "outlines": image.id in self._unsearched,
        }
        return ", ".join(name for name, lacking in lacks.items() if lacking)

    def rowCount(self, parent: Any = None) -> int:
        return len(self.images)

    def columnCount(self, parent: Any = None) -> int:
        return len(_HEADER)

    def headerData(self, place: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        across = orientation == Qt.Orientation.Horizontal
        return _HEADER[place] if across and role == Qt.ItemDataRole.DisplayRole else None

    def flags(self, index: QModelIndex) -> Any:
        fixed = super().flags(index)
        return fixed | Qt.ItemFlag.ItemIsEditable if index.column() in _FIELDS else fixed

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.ForegroundRole and index.column() == len(_HEADER) - 1:
            return QColor(_AMBER)
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole):
            return None
        image = self.images[index.row()]
        tally = None if image.id in self._unsearched else self._tallies.get(image.id)
        return (
            image.title,
            f"{image.pixel_size_um:.4g}" if image.pixel_size_um else "",
            image.subject or "",
            image.condition or "",
            f"{len(image.regions):,}" if index.column() == 4 and image.regions.digest else "",
            f"{tally.instances:,}" if tally else "",
            (f"{tally.to_review:,}" if tally.to_review else "done") if tally else "",
            self.missing(image),
        )[index.column()]

    def setData(self, index: QModelIndex, value: Any, role: int = 0) -> bool:
        if (typed := str(value).strip()) != self.data(index, Qt.ItemDataRole.EditRole):
            self._table.save(index, typed)
        return True
