"""File > Save Selected Layers, for the layer that shows a project's objects."""

from typing import Any

from napari_mrhcp import Project
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.ui.layers import MARK


def write_objects(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    """Export that image's instances from the store, in the format of the path's suffix."""
    mark = options.get("metadata", {}).get(MARK)
    if not mark:
        raise MrhcpError(
            f"{options.get('name')}: this layer shows no image of a project. "
            "Select the Objects layer, or use Export in the MR-HCP dock."
        )
    with Project(mark["project"]) as project:
        return [str(project.export(path, images=[mark["image"]]).path)]
