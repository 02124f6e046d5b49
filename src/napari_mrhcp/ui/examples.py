"""Confirmed examples of each class for the card, kept up to date in the background."""

import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QImage

from napari_mrhcp import ClassProfiles, Image, Project
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.ui.crops import crop, extent_of
from napari_mrhcp.ui.session import Session

SIZE = 48
COUNT = 3
_FILL = 0.85
"""How much of its picture an example fills that is larger than most."""
_JOB = "examples"
_REST = 30
"""After gathering, rest this many times as long, so that review keeps the processor."""

Pictures = dict[int, list[tuple[int, QImage]]]


class _Scale(NamedTuple):
    zoom: float
    """Screen pixels to a micrometre."""
    usual_pixel: float
    """What is assumed of an image that has no pixel size."""

    def zoom_for(self, image: Image) -> float:
        return self.zoom * (image.pixel_size_um or self.usual_pixel)


class ClassExamples(QObject):
    """Pictures of typical members of each class, at one scale."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.classes: ClassProfiles | None = None
        self._pictures: Pictures = {}
        self._scale: _Scale | None = None
        self._stale, self._rested_at = True, 0.0
        session.project_changed.connect(self._forget)
        session.project_updated.connect(self._outdate)
        session.applied.connect(self._outdate)
        session.table_changed.connect(self._gather)
        session.selection_changed.connect(self._gather)

    def of(self, label: int, besides: int) -> list[QImage]:
        pictures = self._pictures.get(label, [])
        return [picture for instance, picture in pictures if instance != besides][:COUNT]

    def zoom_for(self, image: Image) -> float | None:
        """The screen pixels to each of the image's at which the examples are shown, if any are."""
        return self._scale and self._scale.zoom_for(image)

    def _forget(self) -> None:
        self._scale = None
        self.classes, self._pictures, self._stale, self._rested_at = None, {}, True, 0.0

    def _outdate(self) -> None:
        self._stale = True

    def _gather(self) -> None:
        project, jobs, start = self._session.project, self._session.jobs, time.monotonic()
        due = self._stale and start >= self._rested_at and not jobs.running(_JOB)
        if not (project and self._session.table and due):
            return

        def take(found: tuple[ClassProfiles, Pictures, _Scale | None]) -> None:
            self.classes, self._pictures, self._scale = found
            self._rested_at = start + min(_REST * (time.monotonic() - start), 300)
            self.changed.emit()

        self._stale = False
        jobs.start(_JOB, lambda progress: _illustrated(project, progress), take)


def _illustrated(
    project: Project, progress: Progress
) -> tuple[ClassProfiles, Pictures, _Scale | None]:
    """The pictures share one scale, since size is often what tells classes apart."""
    classes = project.class_profiles(progress=progress)
    pictures: Pictures = defaultdict(list)
    chosen = [(label, e) for label, some in classes.typical(COUNT + 1).items() for e in some]
    chosen.sort(key=lambda pair: pair[1].image.id)
    if not chosen:
        return classes, pictures, None
    pixel = float(
        np.median([e.image.pixel_size_um for _, e in chosen if e.image.pixel_size_um] or 1)
    )
    extents = [extent_of(e.outline) * (e.image.pixel_size_um or pixel) for _, e in chosen]
    scale = _Scale(_FILL * SIZE / float(np.percentile(extents, 75)), pixel)
    for label, (instance, image, outline) in track(chosen, "Cutting out examples", progress):
        span = max(round(SIZE / scale.zoom_for(image)), 1)
        picture = crop(project.display_plane(image), outline, 2 * SIZE, None, span)
        pictures[label].append((instance, picture))
    return classes, pictures, scale
