"""Label objects in microscope images, with a limit on how many automatic labels are wrong."""

from typing import TYPE_CHECKING

from napari_mrhcp.core.errors import Cancelled, MrhcpError

if TYPE_CHECKING:
    from napari_mrhcp.workflow.project import Project

__all__ = ["Cancelled", "MrhcpError", "Project"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `mrhcp --help` and the child process do not pay for it.
    if name == "Project":
        from napari_mrhcp.workflow.project import Project

        return Project
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
