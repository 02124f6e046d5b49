"""Which image to turn to next."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import images
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.review.reviewing import present
from napari_mrhcp.workflow.review.status import tallies
from napari_mrhcp.workflow.workspace import Workspace

_HAS_INSTANCES = (
    f"EXISTS (SELECT 1 FROM instances WHERE image = images.id AND state = {State.PRESENT})"
)
_IMAGES_AT_ONCE = 8


def waiting(table: InstanceTable) -> NDArray[np.bool_]:
    """The rows that the queue will still ask about."""
    return table.open & ~table.skipped


def unsearched_images(project: Workspace) -> list[Image]:
    """The images in which nobody has looked for objects yet."""
    searched = "detected_by NOT NULL OR complete OR searched OR regions_searched"
    return images.select(project.db, f"NOT ({searched} OR {_HAS_INSTANCES})")


def image_of(project: Workspace, instance: int) -> Image:
    """The image that an instance lies in.

    Parameters
    ----------
    instance : int
        The instance's id.
    """
    [image] = present(project, [instance])["image"]
    return project.image(image)


def last_worked_on(project: Workspace) -> Image | None:
    """Of the images that have instances, the one changed last; else the first image."""
    chosen = images.select(project.db, _HAS_INSTANCES) or project.images()[:1]
    return max(chosen, key=lambda image: image.revision, default=None)


def next_to_review(project: Workspace, after: Image, progress: Progress = silent) -> Image | None:
    """The next other image that can be read and has a question, going round the project.

    Parameters
    ----------
    after : Image
        Where to start looking.
    """
    others = images.select(project.db, f"id != ? AND {_HAS_INSTANCES}", after.id)
    others.sort(key=lambda image: image.id < after.id)
    for start in range(0, len(others), _IMAGES_AT_ONCE):
        progress("Looking for more to review", start / len(others))
        some = others[start : start + _IMAGES_AT_ONCE]
        for tally in tallies(project, some, compute=False):
            if tally.to_review:
                failures: list[str] = []
                [table] = tables(project, [tally.image], failures=failures, progress=progress)
                if waiting(table).any() and not failures:
                    return tally.image
    return None
