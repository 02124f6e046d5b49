"""Reading all that the widget needs of one image, in the background."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import pint

from napari_mrhcp import Footprints, Image, InstanceTable, LearningState, Project
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.ui.answers import StoredRows, latest
from napari_mrhcp.ui.jobs import Jobs
from napari_mrhcp.ui.layers import Slice, new_slice

LOADING, _AHEAD = "loading", "loading ahead"
_IMAGES_AHEAD = 2


class Request(NamedTuple):
    """An image to load, and what to do once it is loaded."""

    source: Slice | Image
    arriving: bool = False
    """It is not on screen yet."""
    under: LearningState | None = None
    """None for the newest."""
    then: Callable[[], object] | None = None
    quiet: bool = False
    """Nobody waits for it, so it shows no progress."""
    provisional: bool = True
    """A table that lacks the embeddings will do for a start, unless it is quiet or `under`."""


class Loaded(NamedTuple):
    """An image's pixels, table and shapes, ready to be shown."""

    shown: Slice
    """In a new layer, for an image that no layer holds."""
    plane: Plane | None
    display_plane: Plane | None
    table: InstanceTable
    footprints: Footprints
    problem: MrhcpError | None


class ImageLoader:
    """Loads the latest `Request` only. `done` gets None for a plane that the project lacks."""

    def __init__(
        self,
        jobs: Jobs,
        done: Callable[[Request, Loaded | None], object],
        failed: Callable[[MrhcpError], object],
    ) -> None:
        self._jobs, self._done, self._failed = jobs, done, failed
        self._request: Request | None = None
        self._missed: list[StoredRows] = []
        self._wanted: dict[int, Image] = {}
        self._ahead: dict[int, Loaded | None] = {}
        """By image id: what is loaded already, or None if that failed."""
        if _lacks_units():  # which the first layer needs, and which take a quarter of a second
            jobs.start("units", lambda _: pint.UnitRegistry(on_redefinition="raise"), _use_units)

    @property
    def request(self) -> Request | None:
        """The one being served."""
        return self._request if self._jobs.running(LOADING) else None

    def start(self, project: Project, request: Request, earlier: Footprints | None) -> None:
        def finish(loaded: Loaded | None) -> None:
            try:
                if loaded and self._missed:
                    rows = latest(self._missed)
                    loaded.table.update(rows[rows["image"] == loaded.table.image.id])
            except MrhcpError:  # the instance is newer than the table
                self.start(project, request, earlier)
            else:
                self._ahead.pop(loaded.table.image.id if loaded else 0, None)
                self._done(request, loaded)

        self._request, self._missed = request, []
        ready = self._ahead.get(request.source.id) if isinstance(request.source, Image) else None
        title = (
            "" if request.quiet else "Opening the image" if request.provisional else "Classifying"
        )
        work = partial(_load, project, request, earlier, ready)
        self._start(LOADING, work, finish, title=title, failed=self._failed)

    def load_ahead(self, project: Project, images: Iterable[Image]) -> None:
        """Get the first few of these images ready, one by one, and let go of any others."""
        wanted: dict[int, Image] = {}
        for image in images:
            if len(wanted) == _IMAGES_AHEAD:
                break
            wanted[image.id] = image
        self._wanted = wanted
        self._ahead = {number: ready for number, ready in self._ahead.items() if number in wanted}
        lacking = [image for image in wanted.values() if image.id not in self._ahead]

        def keep(loaded: Loaded | None) -> None:
            self._ahead[lacking[0].id] = loaded
            self.load_ahead(project, self._wanted.values())

        if lacking and not self._jobs.running(_AHEAD):
            work = partial(_load, project, Request(lacking[0], quiet=True), None, None)
            self._start(_AHEAD, work, keep, failed=lambda error: keep(None))

    def forget(self) -> None:
        """What was loaded ahead may be out of date."""
        self._jobs.drop(_AHEAD)
        self._ahead = {}

    def _start(self, key: str, work: Any, done: Any, **options: Any) -> None:
        # The job makes a layer, and napari's table of units breaks if two threads load it at once.
        pint.get_application_registry().Unit("pixel")
        self._jobs.start(key, work, done, **options)

    def note(self, decisions: StoredRows) -> None:
        """The table may have been read just before these."""
        if self.request:
            self._missed.append(decisions)

    def stop(self) -> None:
        self._jobs.drop(LOADING)


def _lacks_units() -> bool:
    return isinstance(pint.get_application_registry().get(), pint.registry.LazyRegistry)


def _use_units(registry: Any) -> None:
    if _lacks_units():
        pint.set_application_registry(registry)


def _load(
    project: Project,
    request: Request,
    earlier: Footprints | None,
    ready: Loaded | None,
    progress: Progress,
) -> Loaded | None:
    """Of what is `ready`, only the table is read again, since answers and models outdate it."""
    source, under = request.source, request.under
    image = source.stored(project) if isinstance(source, Slice) else project.image(source)
    if image is None:
        return None
    if ready and not ready.problem:
        shown, plane, display_plane, _, earlier, _ = ready
    else:
        shown = source if isinstance(source, Slice) else new_slice(project, image)
        plane = display_plane = None
    problem = None
    try:
        if plane is None:
            plane, display_plane = project.plane(image), project.display_plane(image)
        hurried = request.provisional and not (request.quiet or under)
        table = project.sheet(image, provisional=hurried, under=under, progress=progress)
    except MrhcpError as error:  # the outlines and labels are still worth showing
        table, problem = project.sheet(image, under=under, compute=False), error
    return Loaded(shown, plane, display_plane, table, project.footprints(table, earlier), problem)
