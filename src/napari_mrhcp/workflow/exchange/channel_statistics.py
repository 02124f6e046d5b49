"""The raw mean, median and sum of each channel under each instance."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import images, instances, sections
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import StoredInstances
from napari_mrhcp.workflow.workspace import Workspace

STATISTICS = "mean", "median", "sum"


def column_names(channels: Sequence[str]) -> list[str]:
    return [f"{channel}_{statistic}" for channel in channels for statistic in STATISTICS]


class ChannelStatistics:
    """Measures all of a file's channels, in use or not, through all slices of an object."""

    def __init__(self, project: Workspace) -> None:
        self._project = project
        self._other_slices = lru_cache(maxsize=1)(self._read_other_slices)

    def measure(self, image: Image, stored: StoredInstances) -> NDArray[np.float64]:
        """(instances, columns), in the order of `column_names`. A point has its one pixel."""
        project, layout = self._project, self._project.layout(image)
        others = self._other_slices(image.digest, layout[:2]) if layout.slices > 1 else {}
        plane = project.plane(image._replace(channels=None))
        outlines = instances.outlines(project.db, stored["outline"])
        values = [
            np.vstack([_under(plane, outline), *others.get(number, ())])
            for number, outline in zip(stored["id"].tolist(), outlines, strict=True)
        ]
        found = np.empty((len(values), plane.depth, len(STATISTICS)))
        for row, own in zip(found, values, strict=True):
            ordered, count = np.sort(own, axis=0), len(own)
            row[:, 1] = (ordered[count // 2] + ordered[(count - 1) // 2].astype(float)) / 2
            row[:, 2] = own.sum(axis=0, dtype=float)
            row[:, 0] = row[:, 2] / count
        return found.reshape(len(values), plane.depth * len(STATISTICS))

    def _read_other_slices(self, digest: str, stack: tuple[int, ...]) -> dict[int, list[NDArray]]:
        """The values under all sections of a stack, so that each plane is read only once."""
        project, found = self._project, defaultdict(list)
        for image in images.select(project.db, "digest = ?", digest):
            parts = project.layout(image)[:2] == stack and sections.on_image(project.db, image.id)
            if parts:
                plane = project.plane(image._replace(channels=None))
                shapes = instances.outlines(project.db, [part.outline for part in parts])
                for part, shape in zip(parts, shapes, strict=True):
                    found[part.instance].append(_under(plane, shape))
        return found


def _under(plane: Plane, outline: Outline) -> NDArray:
    return plane.read(outline.box)[outline.mask]
