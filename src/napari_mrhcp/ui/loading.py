"""Reading all that the widget needs of one image, in the background."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pint

from napari_mrhcp import Change, Footprints, Image, InstanceTable, LearningState, Project
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.layers import Slice, new_slice

LOADING = "loading"


class Request(NamedTuple):
    """An image to load, and what to do once it is loaded."""

    source: Slice | Image
    arriving: bool = False
    """It is not on screen yet."""
    under: LearningState | None = None
    """None for the newest."""
    then: Callable[[], object] | None = None


class Loaded(NamedTuple):
    """An image's pixels, table and shapes, ready to be shown."""

    shown: Slice
    """In a new layer, for an image that no layer holds."""
    plane: Plane | None
    display_plane: Plane | None
    table: InstanceTable
    footprints: Footprints
    problem: MrhcpError | None


class Loader:
    """Loads the latest `Request` only. `done` gets None for a plane that the project lacks."""

    def __init__(
        self,
        jobs: Jobs,
        done: Callable[[Request, Loaded | None], object],
        failed: Callable[[MrhcpError], object],
    ) -> None:
        self._jobs, self._done, self._failed = jobs, done, failed
        self._request: Request | None = None
        self._missed: list[Change] = []

    @property
    def request(self) -> Request | None:
        """The one being served."""
        return self._request if self._jobs.running(LOADING) else None

    def start(self, project: Project, request: Request, earlier: Footprints | None) -> None:
        def finish(loaded: Loaded | None) -> None:
            try:
                for change in self._missed:
                    if loaded:
                        project.refresh(loaded.table, change)
            except MrhcpError:  # the instance is newer than the table
                self.start(project, request, earlier)
            else:
                self._done(request, loaded)

        self._request, self._missed = request, []
        work = partial(_load, project, request, earlier)
        # The job makes a layer, and napari's table of units breaks if two threads load it at once.
        pint.get_application_registry().Unit("pixel")
        self._jobs.start(LOADING, work, finish, title="Opening the image", failed=self._failed)

    def note(self, decisions: Change) -> None:
        """The table may have been read just before these."""
        if self.request:
            self._missed.append(decisions)

    def stop(self) -> None:
        self._jobs.drop(LOADING)


def _load(
    project: Project, request: Request, earlier: Footprints | None, progress: Progress
) -> Loaded | None:
    source, under = request.source, request.under
    image = source.stored(project) if isinstance(source, Slice) else project.image(source)
    if image is None:
        return None
    shown = source if isinstance(source, Slice) else new_slice(project, image)
    plane, display_plane, problem = None, None, None
    try:
        plane, display_plane = project.plane(image), project.display_plane(image)
        table = project.sheet(image, under=under, progress=progress)
    except MrhcpError as error:  # the outlines and labels are still worth showing
        table, problem = project.sheet(image, under=under, compute=False), error
    return Loaded(shown, plane, display_plane, table, project.footprints(table, earlier), problem)
