"""Ways into the dock from outside it."""

from collections.abc import Callable
from functools import partial

import napari

from napari_mrhcp import ImageRef, Project
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.starting import new_project

PLUGIN, WIDGET = "napari-mrhcp", "Label objects"


def launch(project: Project, image: ImageRef | None = None) -> None:
    """Open napari on an image, by default the one changed last, and return when it is closed."""
    viewer = napari.Viewer(title=f"napari: {project.folder.name}")
    session = session_of(viewer)
    session.parent().window().showMaximized()  # two docks leave little of napari's usual window
    then = None if image is None else partial(session.show, project.image(image))
    session.open_folder(project.folder, then)  # its own connection, since the caller closes theirs
    napari.run()


def session_of(viewer: napari.Viewer) -> Session:
    """The session of the viewer's dock, which is opened if need be."""
    frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, WIDGET)
    frame.show()
    return dock.session


def with_project(session: Session, then: Callable[[], object]) -> None:
    """Call `then` once a project is open, asking for a new one if none is."""
    if session.project:
        then()
    else:
        new_project(session).accepted.connect(then)
