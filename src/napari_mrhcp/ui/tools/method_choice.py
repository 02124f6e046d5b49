"""The ways of finding objects, side by side on a crop of the image."""

from functools import partial

from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel

from napari_mrhcp import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.options import SEGMENTERS
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.notice import worded
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import remember
from napari_mrhcp.ui.tools.finding import find_objects
from napari_mrhcp.ui.tools.forms import Window
from napari_mrhcp.ui.widgets import Button, column, row, text

_SIDE = 400
_JOB = "compare methods"


class MethodChoice(Window):
    """Shows what each method finds in the same place. The one that is chosen is remembered."""

    shows_names = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Which finds your objects better?", 2 * _SIDE + 30, _SIDE + 110)
        self.pictures: dict[str, QLabel] = {}
        self.captions: dict[str, QLabel] = {}
        sides = []
        for method, info in SEGMENTERS.items():
            self.pictures[method], self.captions[method] = text(role="hint"), text(role="hint")
            self.pictures[method].setFixedSize(_SIDE, _SIDE)
            self.pictures[method].setAlignment(Qt.AlignmentFlag.AlignCenter)
            use = Button(f"Use {info.title}", partial(self._use, method))
            title = text(f"{info.title}: for {info.suits}", "title")
            sides.append(column(title, self.pictures[method], self.captions[method], use))
        hint = "Your choice is kept for the other images. Under Tools you can also give a size."
        self.fill(row(*sides), text(hint, "hint"))

    def compare(self) -> None:
        """Try each method on the image on screen."""
        session, project, shown = self.session, self.project, self.session.slice
        assert shown
        known, side = session.image, round(_SIDE * self.devicePixelRatioF())
        for method in SEGMENTERS:
            self.pictures[method].setText("Trying it on a part of the image…")
            self.captions[method].clear()

        def work(progress: Progress) -> None:
            image = known or shown.store(project)
            for method in SEGMENTERS:
                progress("Trying the methods", None)
                try:
                    tried = project.try_method(image, method, side=side, progress=progress)
                except MrhcpError as error:
                    progress("Trying the methods", None)  # which raises if it was cancelled
                    session.jobs.post(self._show_failure, method, error)
                else:
                    session.jobs.post(self._show, method, picture(tried.picture), tried.found)

        session.jobs.start(_JOB, work, title="Trying the methods")

    def closeEvent(self, event: QEvent) -> None:
        self.session.jobs.drop(_JOB)

    def _show(self, method: str, drawn: object, found: int) -> None:
        pixmap = QPixmap.fromImage(drawn)
        pixmap.setDevicePixelRatio(self.devicePixelRatioF())
        self.pictures[method].setPixmap(pixmap)
        self.captions[method].setText(counted(found, "outline"))

    def _show_failure(self, method: str, error: MrhcpError) -> None:
        self.pictures[method].setText(self.session.blinding.masked(worded(error)))

    def _use(self, method: str) -> None:
        self.close()
        with self.session.reporting():
            remember(self.session, find_method=method)
            find_objects(self.session, method)
