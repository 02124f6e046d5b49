"""Segmenters, which outline objects without training.

A segmenter is a module with the two functions of `Segmenter`, and a line in `SEGMENTERS`.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

from napari_mrhcp.core.errors import MrhcpError, require_extra

if TYPE_CHECKING:
    from napari_mrhcp.core.image import Plane
    from napari_mrhcp.core.instance import Detection, Outline
    from napari_mrhcp.core.progress import Progress
    from napari_mrhcp.detection.proposals.views import DiameterRange, Search


class Segmenter(Protocol):
    """What a segmenter's module has."""

    def find(
        self,
        plane: "Plane",
        search: "Search",
        on_found: Callable[[list["Detection"]], None],
        progress: "Progress",
    ) -> None:
        """Hand the objects in `search.region` to `on_found`, at once or in batches."""

    def outline(
        self,
        plane: "Plane",
        marks: Sequence["Outline"],
        size: "DiameterRange",
        progress: "Progress",
    ) -> list["Outline | None"]:
        """The object at each point or in each box; None where there is none."""


class SegmenterInfo(NamedTuple):
    """How a segmenter is offered to users, and where its code is."""

    title: str
    suits: str
    module: str
    needs: tuple[str, str] | None = None
    """An optional package that it imports, and the extra that installs it."""


SEGMENTERS = {
    "quick": SegmenterInfo("Quick", "objects that stand apart", f"{__name__}.quick"),
    "sam": SegmenterInfo("SAM", "crowded objects", f"{__name__}.sam", ("transformers", "sam")),
}


def segmenter(name: str) -> Segmenter:
    """Import the segmenter of this name."""
    if name not in SEGMENTERS:
        raise MrhcpError(f"Unknown method {name!r}. The methods are: {', '.join(SEGMENTERS)}.")
    info = SEGMENTERS[name]
    if info.needs:
        require_extra(*info.needs, f"Outlining with {info.title}")
    return import_module(info.module)
