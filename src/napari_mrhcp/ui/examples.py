"""Confirmed examples of each class for the card, kept up to date in the background."""

import time
from collections import defaultdict

import numpy as np
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QImage

from napari_mrhcp import ClassProfiles, Project
from napari_mrhcp.core.progress import Progress, track
from napari_mrhcp.ui.crops import crop, span_of
from napari_mrhcp.ui.session import Session

SIZE = 40
COUNT = 3
_JOB = "examples"
_REST = 30
"""After gathering, rest this many times as long, so that review keeps the processor."""

Pictures = dict[int, list[tuple[int, QImage]]]


class ClassExamples(QObject):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.classes: ClassProfiles | None = None
        self._pictures: Pictures = {}
        self._stale, self._rested_at = True, 0.0
        session.project_changed.connect(self._forget)
        session.project_updated.connect(self._outdate)
        session.applied.connect(self._outdate)
        session.table_changed.connect(self._gather)
        session.selection_changed.connect(self._gather)

    def of(self, label: int, besides: int) -> list[QImage]:
        pictures = self._pictures.get(label, [])
        return [picture for instance, picture in pictures if instance != besides][:COUNT]

    def _forget(self) -> None:
        self.classes, self._pictures, self._stale, self._rested_at = None, {}, True, 0.0

    def _outdate(self) -> None:
        self._stale = True

    def _gather(self) -> None:
        project, jobs, start = self._session.project, self._session.jobs, time.monotonic()
        due = self._stale and start >= self._rested_at and not jobs.running(_JOB)
        if not (project and self._session.table and due):
            return

        def take(found: tuple[ClassProfiles, Pictures]) -> None:
            self.classes, self._pictures = found
            self._rested_at = start + min(_REST * (time.monotonic() - start), 300)
            self.changed.emit()

        self._stale = False
        jobs.start(_JOB, lambda progress: _illustrated(project, progress), take)


def _illustrated(project: Project, progress: Progress) -> tuple[ClassProfiles, Pictures]:
    """The pictures share one scale, since size is often what tells classes apart."""
    classes, pictures = project.class_profiles(progress=progress), defaultdict(list)
    chosen = [(label, e) for label, some in classes.typical(COUNT + 1).items() for e in some]
    chosen.sort(key=lambda pair: pair[1].image.id)
    scales = {e.image.id: e.image.pixel_size_um or 1.0 for _, e in chosen}
    spans = [span_of(e.outline) * scales[e.image.id] for _, e in chosen]
    usual = np.percentile(spans, 60) if spans else 0
    for label, (instance, image, outline) in track(chosen, "Cutting out examples", progress):
        own = span_of(outline)
        span = round(np.clip(usual / scales[image.id], 0.65 * own, 4 * own))
        pictures[label].append(
            (instance, crop(project.display_plane(image), outline, 2 * SIZE, None, span))
        )
    return classes, pictures
