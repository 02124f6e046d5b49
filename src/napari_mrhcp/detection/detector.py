"""A detector as the calling process sees it: the network itself stays in the child."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.detection.card import Card
from napari_mrhcp.detection.tiling import Cut, detect_tiled


@dataclass(frozen=True)
class Detector:
    exported: Path
    """The folder that `export` made."""
    card: Card

    def detect(
        self, plane: Plane, region: Box | None = None, progress: Progress = silent
    ) -> list[Detection]:
        return detect_tiled(plane, self.card, self._find, region, progress)

    def warm_up(self, progress: Progress) -> None:
        """Start the child and compile the network, which `detect` would do the first time."""
        job = f"{__package__}.runtime:warm_up", self.exported
        worker.run(*job, progress=progress, message="Preparing the detector")

    def _find(self, cuts: Sequence[Cut], progress: Progress) -> list[list[Detection]]:
        return worker.run(
            f"{__package__}.runtime:find", self.exported, self.card.confidence, cuts,
            progress=progress, message="Detecting objects",
        )  # fmt: skip


def export(weights: Path, target: Path, progress: Progress = silent) -> Detector:
    """Check a weights file, and convert it for the CPU into the folder `target` if that is new."""
    card = worker.run(
        f"{__package__}.network:export", weights, target,
        progress=progress, message="Preparing the detector",
    )  # fmt: skip
    return Detector(target, card)
