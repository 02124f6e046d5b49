"""Showing a project's images at one brightness, so that a person can tell dim from bright."""

from itertools import islice

import numpy as np

from napari_mrhcp.core.image import Plane
from napari_mrhcp.features.intensity import IntensityScale, choose_scale
from napari_mrhcp.store import instances
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.workflow.learning.state import model_version
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_IMAGES_LOOKED_AT = 4


def display_plane(project: Workspace, image: ImageRef) -> Plane:
    """An image's pixels as they are shown: on the grey levels that the project's images share.

    Parameters
    ----------
    image : Image, int or str
        The image, its id or its name.
    """
    plane = project.plane(image)
    scale = None if plane.data.dtype == np.uint8 else display_scale(project)
    return scale.apply(plane) if scale and not scale.why_incomparable(plane) else plane


def display_scale(project: Workspace) -> IntensityScale | None:
    """The model's scale, or else that of the first images with objects."""
    if (model := model_version(project)) and model.record.spec.intensity:
        return model.record.spec.intensity
    outlined = (
        image for image in project.images() if instances.count_present(project.db, image.id)
    )
    first = list(islice(outlined, _IMAGES_LOOKED_AT))

    def choose(_: list[int]) -> dict[int, Arrays]:
        samples = [
            (project.plane(image), instances.outlines(project.db, stored["outline"]))
            for image in first
            if not project.problem_with(image) and len(stored := project.stored_instances(image))
        ]
        text = choose_scale(samples, None).model_dump_json() if samples else ""
        return {0: {"json": np.array(text)}}

    stamp = ":".join(image.look for image in first)
    text = str(project.cache.through("display scale", {0: stamp}, choose)[0]["json"])
    return IntensityScale.model_validate_json(text) if text else None
