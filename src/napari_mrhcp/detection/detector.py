"""A detector as the calling process sees it: the network itself stays in the child."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.detection.card import Card
from napari_mrhcp.detection.tiling import detect_tiled


@dataclass(frozen=True)
class Detector:
    exported: Path
    """The folder that `export` made."""
    card: Card

    def detect(
        self, plane: Plane, region: Box | None = None, progress: Progress = silent
    ) -> list[Detection]:
        return detect_tiled(plane, self.card, self._find, region, progress)

    def _find(self, pixels: NDArray[np.uint8], box: Box, progress: Progress) -> list[Detection]:
        return worker.run(
            f"{__package__}.runtime:find", self.exported, self.card.confidence, pixels, box,
            progress=progress, message="Detecting objects",
        )  # fmt: skip


def export(weights: Path, target: Path, progress: Progress = silent) -> Detector:
    """Check a weights file, and convert it for the CPU into the folder `target` if that is new."""
    card = worker.run(
        f"{__package__}.network:export", weights, target,
        progress=progress, message="Preparing the detector",
    )  # fmt: skip
    return Detector(target, card)
