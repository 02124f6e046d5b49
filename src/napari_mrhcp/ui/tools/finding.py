"""Outlines without a detector."""

from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Any

from magicgui.widgets import SpinBox
from qtpy.QtWidgets import QWidget

from napari_mrhcp import Change, Image, Segmented
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.options import SEGMENTERS
from napari_mrhcp.ui.batches import report_batch
from napari_mrhcp.ui.parameters import choice, form
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import remember
from napari_mrhcp.ui.tools.canvas import ClickTool
from napari_mrhcp.ui.tools.window_check import WindowCheck
from napari_mrhcp.ui.widgets import Button, column, row, show_window, text

_METHODS = {f"{info.title}: for {info.suits}": name for name, info in SEGMENTERS.items()}
_SIZES = {"Work it out": "guess", "Like the selected object": "example", "A range": "range"}


def find_objects(session: Session, method: str = "", *, everywhere: bool = False) -> None:
    """Propose outlines in the plane on screen or in all, as the panel is set, and show them."""
    project, panel = session.project, session.parent().findChild(Finding)
    assert project
    options = (panel.options if panel else {}) | ({"method": method} if method else {})
    if panel and panel.form.sizing.value == "example" and session.selection:
        options["example"] = session.selection[-1]

    def show_some() -> None:
        if not session.loading:
            session.update(keep_rules=True)

    def work(image: Image, progress: Progress) -> str:
        found = project.find_objects(
            image, on_found=lambda ids: session.jobs.post(show_some), progress=progress, **options
        )
        advice = "Under Tools you can undo this, and try another size or method."
        return f"Found {counted(len(found), 'new object')}. {advice}"

    def work_on_all(progress: Progress) -> Segmented:
        return project.find_all(
            on_found=lambda ids: session.jobs.post(show_some), progress=progress, **options
        )

    if everywhere:
        session.run("Finding objects in all images", work_on_all, partial(report_batch, session))
    else:
        session.run_on_image("Finding objects", work)


class Finding(QWidget):
    """The Tools tab's controls for finding objects without training."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._clicks = session, count()
        self._range = form(
            "horizontal",
            "Pixels",
            smallest=SpinBox(value=10, min=2, max=4096, label="from"),
            largest=SpinBox(value=60, min=2, max=4096, label="to"),
        )
        self.form = form(
            method=choice("Method", _METHODS), sizing=choice("Size", _SIZES), diameter=self._range
        )
        self.form.changed.connect(self._refresh)
        self.form.method.changed.connect(self._remember)
        session.project_updated.connect(self._recall)
        self._recall()
        self._find = Button(
            "Find objects", lambda: find_objects(session), "Outline the objects that are missing."
        )
        self._find_all = Button(
            "In all images",
            lambda: find_objects(session, everywhere=True),
            "Find objects in every image. After Cancel, it goes on where it stopped.",
        )
        self._check = Button(
            "Check for missed objects…",
            lambda: show_window(session, WindowCheck),
            "Look over a few random windows, so that counts include the objects with no outline.",
        )
        self._marks = Button(
            "Outline points and boxes",
            self._outline_marks,
            "In every image, turn imported points and boxes into outlines. They keep their labels.",
        )
        self.setLayout(
            column(
                text("Find objects without training", "title"),
                self.form.native,
                row(
                    self._find,
                    self._find_all,
                    ClickTool(session, "Click to add", "Click an object to outline it.", self._add),
                ),
                self._marks,
                self._check,
            )
        )
        for signal in (session.table_changed, session.selection_changed, session.jobs.changed):
            signal.connect(self._refresh)
        if find_spec("transformers") is None:
            self.form.method.tooltip = 'SAM needs an extra: pip install "napari-mrhcp[sam]"'
        self._refresh()

    @property
    def options(self) -> dict[str, Any]:
        diameter = tuple(sorted(self._range.asdict().values()))
        ranged = self.form.sizing.value == "range"
        return {"method": self.form.method.value, "diameter": diameter if ranged else None}

    def _recall(self) -> None:
        if (method := self._session.snapshot.settings.find_method) in SEGMENTERS:
            with self.form.method.changed.blocked():
                self.form.method.value = method

    def _remember(self, method: str) -> None:
        if self._session.project:
            remember(self._session, find_method=method)

    def _refresh(self) -> None:
        session = self._session
        lacks_example = self.form.sizing.value == "example" and not session.selection
        self._range.visible = self.form.sizing.value == "range"
        busy = session.busy if session.project else "Open a project first."
        example = "Click a typical object first, or draw one." if lacks_example else ""
        self._marks.block(busy)
        self._check.block(busy)
        self._find_all.block(busy or example)
        self._find.block(busy or ("" if session.slice else "Open an image first.") or example)

    def _add(self, position: Any) -> None:
        session, options = self._session, self.options
        project, image, pixel = session.project, session.image, session.to_pixel(position)
        assert project and image

        def work(progress: Progress) -> Change:
            return project.outline_at(image, *pixel, progress=progress, **options)

        # A key of its own, so that a quick second click does not cancel the first.
        key = f"click {next(self._clicks)}"
        session.jobs.start(key, work, session.apply, title="Outlining", after_writes=True)

    def _outline_marks(self) -> None:
        project, options = self._session.project, self.options
        assert project

        def work(progress: Progress) -> str:
            done, left = project.outline_marks(progress=progress, **options)
            return f"Points and boxes outlined: {done:,}. Left as they were: {left:,}."

        self._session.run("Outlining points and boxes", work)
