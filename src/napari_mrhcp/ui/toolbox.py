"""The dock's Tools tab, and the ways into the tools' windows."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.ui.layers import Slice, inputs
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.slices import JoinButton
from napari_mrhcp.ui.tools.canvas import add_to_project
from napari_mrhcp.ui.tools.cells import CellsPanel
from napari_mrhcp.ui.tools.classes import ClassEditor
from napari_mrhcp.ui.tools.detector import DetectorPanel
from napari_mrhcp.ui.tools.exporter import Exporter
from napari_mrhcp.ui.tools.finding import Finding
from napari_mrhcp.ui.tools.finding import find_objects as find_objects
from napari_mrhcp.ui.tools.gallery import Gallery
from napari_mrhcp.ui.tools.importer import Importer
from napari_mrhcp.ui.tools.mending import Mending
from napari_mrhcp.ui.tools.method_choice import MethodChoice
from napari_mrhcp.ui.tools.plot import Plot
from napari_mrhcp.ui.tools.reading import AgreementWindow, SecondReadingWindow, SettlingWindow
from napari_mrhcp.ui.tools.results import ResultsWindow
from napari_mrhcp.ui.tools.settings import ImageSettings
from napari_mrhcp.ui.tools.study import StudyWindow
from napari_mrhcp.ui.widgets import Button, column, show_window


class Toolbox(QWidget):
    """The Tools tab: cells, finding objects, mending and the detector."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        purpose = "The pixel size, a data bar, the channels, the subject and the condition."
        settings = Button("Image settings…", lambda: image_settings(session), purpose)
        panels = CellsPanel(session), Finding(session), Mending(session), DetectorPanel(session)
        layout = column(settings, JoinButton(session), *panels, None)
        layout.setSpacing(10)
        self.setLayout(layout)


def gallery(session: Session) -> Gallery:
    return show_window(session, Gallery)


def plot(session: Session) -> Plot:
    return show_window(session, Plot)


def classes(session: Session) -> ClassEditor:
    return show_window(session, ClassEditor)


def image_settings(session: Session) -> ImageSettings:
    add_to_project(session)
    return show_window(session, ImageSettings)


def import_(session: Session, paths: Sequence[str | Path] = ()) -> Importer:
    window = show_window(session, Importer)
    window.offer(paths)
    return window


def study(session: Session) -> StudyWindow:
    """A project that has no images yet takes those that are open."""
    project, viewer = session.project, session.viewer
    assert project
    shown = [Slice.shown(layer, viewer.dims.point) for layer in inputs(viewer.layers)]
    if shown and not session.snapshot.images:

        def add(progress: Progress) -> None:
            for each in track(shown, "Adding the images", progress):
                each.store(project)

        session.run("Adding the images", add, lambda _: None)
    else:
        add_to_project(session)
    return show_window(session, StudyWindow)


def outline_cells(session: Session) -> None:
    _need_an_image(session)
    session.parent().toolbox().findChild(CellsPanel).begin()


def choose_method(session: Session) -> MethodChoice:
    _need_an_image(session)
    session.use_tool("")
    window = show_window(session, MethodChoice)
    window.compare()
    return window


def find_or_choose(session: Session) -> None:
    """Find objects in the remembered way. If there is none yet, show the ways side by side."""
    session.use_tool("")
    if session.snapshot.study.find_method:
        find_objects(session)
    else:
        choose_method(session)


def results(session: Session) -> ResultsWindow:
    return show_window(session, ResultsWindow)


def second_reading(session: Session) -> SecondReadingWindow:
    return show_window(session, SecondReadingWindow)


def settling(session: Session) -> SettlingWindow:
    return show_window(session, SettlingWindow)


def agreement(session: Session) -> AgreementWindow:
    window = show_window(session, AgreementWindow)
    window.refresh()
    return window


def export(session: Session) -> Exporter:
    return show_window(session, Exporter)


def _need_an_image(session: Session) -> None:
    if session.slice is None:
        raise MrhcpError("Open an image first.")
