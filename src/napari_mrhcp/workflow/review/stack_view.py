"""The planes and channels around one image, as a viewer shows them."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats.images import open_file
from napari_mrhcp.workflow.review.brightness import display_scale
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_MOST_LAYERS = 8  # napari takes a good part of a second to add one


class StackView:
    """An image's scene, with all of its time points, slices and channels.

    It reads from the file alone, so a layer can keep it after the project has closed.

    Attributes
    ----------
    planes : array of int
        The number of each plane, by time point and slice. Axes of length 1 are left out.
    channels : dict
        The names of the channels to show apart, by number. A grey or colour picture has none. Of
        very many, they are the first few of those in use.
    limits : array
        The raw values for black and white, as (the file's channels, 2), if there are `channels`.
    gamma : float
        With `limits`, it gives the brightness that the project's images share.
    """

    def __init__(self, project: Workspace, image: ImageRef) -> None:
        self._image = image = project.image(image)
        project.plane(image)  # which checks that the file is the one that was imported
        self._file = file = open_file(project.path(image), image.reading)
        self.raw = lru_cache(maxsize=2)(self._read)
        layout = file.layout(image.plane)
        places = np.ndindex(layout.times, layout.slices)
        numbers = np.array([file.plane_at(layout.scene, t, z) for t, z in places])
        self.planes: NDArray = numbers.reshape(layout.times, layout.slices).squeeze()
        stains = layout.stains if len(layout.stains) > 1 else ()
        chosen = (len(stains) > _MOST_LAYERS and image.channels) or range(len(stains))
        self.channels = {number: stains[number] for number in chosen[:_MOST_LAYERS]}
        plane = self.raw(image.plane)
        self._scale = scale = None if plane.data.dtype == np.uint8 else display_scale(project)
        self.limits, self.gamma = np.column_stack(plane.limits) if self.channels else None, 1.0
        if scale and scale.mode == "absolute" and len(scale.low) == len(stains):
            self.limits, self.gamma = np.column_stack([scale.low, scale.high]), 0.5

    def shown(self, plane: int) -> Plane:
        """A plane with the channels in use, at the brightness that the project's images share."""
        pixels = replace(self.raw(plane), channels=tuple(self._image.channels or ()) or None)
        scale = self._scale
        return scale.apply(pixels) if scale and not scale.why_incomparable(pixels) else pixels

    def _read(self, plane: int) -> Plane:
        return replace(self._file.read(plane), bar_rows=self._image.bar_rows)


def stack_view(project: Workspace, image: ImageRef) -> StackView:
    """Open the scene that an image is in, for showing it.

    Parameters
    ----------
    image : Image, int or str
        The image, its id or its name.

    Returns
    -------
    StackView
    """
    return StackView(project, image)
