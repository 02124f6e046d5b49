"""A copy of the project's settings and lists, so that no panel has to read the store."""

from collections.abc import Sequence
from typing import NamedTuple

from napari_mrhcp import (
    DetectorConfig,
    Image,
    InUse,
    ModelInfo,
    Project,
    Settings,
    StudyStatus,
    Taxonomy,
)


class Snapshot(NamedTuple):
    """What a project held when it was last read. The defaults are for no project."""

    images: Sequence[Image] = ()
    unsearched: Sequence[Image] = ()
    """The images in which nobody has looked for objects."""
    last_worked_on: Image | None = None
    taxonomy: Taxonomy = Taxonomy()
    settings: Settings = Settings()
    study: StudyStatus = StudyStatus()
    blind: bool = False
    in_use: InUse = InUse()
    models: Sequence[ModelInfo] = ()
    stopped_training: DetectorConfig | None = None

    @classmethod
    def of(cls, project: Project) -> "Snapshot":
        return cls(
            project.images(),
            project.unsearched_images(),
            project.last_worked_on(),
            project.taxonomy,
            project.settings,
            project.study_status(),
            project.is_blind(),
            project.in_use(),
            project.models(),
            project.stopped_training(),
        )
