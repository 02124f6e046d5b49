"""Reading all that the widget needs of one image. This runs in a job."""

from typing import Any, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.store.images import Image
from napari_mrhcp.ui.layers import Slice, layer_data
from napari_mrhcp.workflow.learning.sheet import Rules, Sheet
from napari_mrhcp.workflow.project import Project
from napari_mrhcp.workflow.review.footprints import Footprints


class Loaded(NamedTuple):
    layer_data: Any
    """For an image that no layer holds."""
    plane: Plane | None
    sheet: Sheet
    footprints: Footprints
    problem: str


def load(
    project: Project,
    source: Slice | Image,
    under: Rules | None,
    earlier: Footprints | None,
    progress: Progress,
) -> Loaded | None:
    """None for a plane that is not in the project."""
    image = source.stored(project) if isinstance(source, Slice) else project.image(source)
    if image is None:
        return None
    pixels = None if isinstance(source, Slice) else layer_data(project, image)
    plane, problem = None, ""
    try:
        plane = project.plane(image)
        sheet = project.sheet(image, under=under, progress=progress)
    except MrhcpError as error:  # the outlines and labels are still worth showing
        sheet, problem = project.sheet(image, under=under, compute=False), str(error)
    return Loaded(pixels, plane, sheet, Footprints.of(project, sheet, earlier), problem)
