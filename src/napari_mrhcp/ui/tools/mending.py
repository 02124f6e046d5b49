"""Mending outlines: the brushes, and deleting, merging and splitting by clicks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_mrhcp import Change
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.tools.brush import Brushes
from napari_mrhcp.ui.tools.canvas import ClickTool
from napari_mrhcp.ui.tools.forms import history_buttons
from napari_mrhcp.ui.widgets import column, row, text


class Mending(QWidget):
    """The Tools tab's buttons for changing outlines."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._first: tuple[int, tuple[float, float]] | None = None
        """The instance and the pixel of the first of two clicks."""
        clicks = (
            ("Delete", "Click objects to delete them.", self._delete),
            ("Merge", "Click one object, then another to join to it.", self._merge),
            ("Split", "Click the middle of each of the two parts of an object.", self._split),
        )
        self.setLayout(
            column(
                row(text("Mend outlines", "title"), *history_buttons(session.edits.revert)),
                Brushes(session),
                row(*(ClickTool(session, *click) for click in clicks)),
            )
        )
        session.tool_changed.connect(self._start_over)

    def _start_over(self) -> None:
        self._first = None

    def _delete(self, position: Any) -> None:
        project, instance = self._session.project, self._session.instance_at(position)
        if project and instance:
            self._save(partial(project.delete, [instance]))

    def _merge(self, position: Any) -> None:
        project, instance = self._session.project, self._session.instance_at(position)
        first, self._first = self._first, None
        if project and first and instance and instance != first[0]:
            self._save(partial(project.merge, [first[0], instance]))
        else:
            self._begin(position, "Now click the object to join to it.")

    def _split(self, position: Any) -> None:
        session = self._session
        first, self._first = self._first, None
        if session.project and first and session.instance_at(position) == first[0]:
            seeds = [first[1], session.to_pixel(position)]
            self._save(partial(session.project.split, first[0], seeds))
        else:
            self._begin(position, "Now click the middle of its other part.")

    def _begin(self, position: Any, advice: str) -> None:
        instance = self._session.instance_at(position)
        self._session.select([instance] if instance else [])
        self._session.say(advice if instance else "There is no object there.")
        if instance:
            self._first = instance, self._session.to_pixel(position)

    def _save(self, work: Callable[[], Change]) -> None:
        session = self._session
        session.select([])
        session.edits.save(work, lambda step: session.say(f"{step.summary}. Ctrl+Z takes it back."))
