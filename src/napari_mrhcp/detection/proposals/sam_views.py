"""Sending views of an image to SAM in the child, which keeps the latest ones encoded."""

from collections.abc import Hashable
from typing import Any, NamedTuple
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.detection.proposals.views import SIDE, View
from napari_mrhcp.detection.tiling import read_scaled

_READING = "SAM is reading the image"
_names: WeakKeyDictionary[Plane, UUID] = WeakKeyDictionary()


class Masks(NamedTuple):
    """SAM's three answers to one prompt."""

    logits: NDArray[np.float32]
    """(3, rows, columns), at every `LOGIT_STEP`th pixel of the view."""
    qualities: NDArray[np.float32]
    """The IoU that SAM predicts for each."""
    corner: list[int]
    """The row and the column of the view at which the logits start."""


def send(network: str, plane: Plane, view: View, progress: Progress) -> None:
    """Have the module `network` begin to encode a view, unless it has that one."""
    if not _call(f"{network}:knows", plane, view, progress=progress):
        pixels = read_scaled(plane, view.box, view.zoom)[:SIDE, :SIDE]
        _call(f"{network}:add", plane, view, pixels, progress=progress)


def ask(network: str, plane: Plane, view: View, *prompt: Any, progress: Progress) -> Any:
    """The module's `answer` to a prompt in a view, which is sent first if need be."""
    while (answer := _call(f"{network}:answer", plane, view, *prompt, progress=progress)) is None:
        send(network, plane, view, progress)
    return answer


def _call(function: str, plane: Plane, view: View, *args: Any, progress: Progress) -> Any:
    key: Hashable = _names.setdefault(plane, uuid4()), view.box, view.zoom
    return worker.run(function, key, *args, progress=progress, message=_READING)
