"""A detector as the calling process sees it: the network itself stays in the child."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.detection.config import DetectorConfig
from napari_mrhcp.detection.joining import join_pieces
from napari_mrhcp.detection.tiling import ScaledTile, detect_tiled


@dataclass(frozen=True)
class Detector:
    """A network that is converted for the processor, with its settings."""

    exported: Path
    """The folder that `export` made."""
    config: DetectorConfig

    def detect(
        self, plane: Plane, region: Box | None = None, progress: Progress = silent
    ) -> list[Detection]:
        """One detection for each object in a region, by default the whole specimen."""
        found = detect_tiled(plane, self.config, self._find, region, progress)
        return join_pieces(found, self.config.overlap_limits)

    def warm_up(self, progress: Progress) -> None:
        """Start the child and compile the network, which `detect` would do the first time."""
        job = f"{__package__}.runtime:warm_up", self.exported
        worker.run(*job, progress=progress, message="Preparing the detector")

    def _find(self, cuts: Sequence[ScaledTile], progress: Progress) -> list[list[Detection]]:
        return worker.run(
            f"{__package__}.runtime:find", self.exported, self.config, cuts,
            progress=progress, message="Detecting objects",
        )  # fmt: skip


def export(weights: Path, target: Path, progress: Progress = silent) -> Detector:
    """Check a weights file, and convert it for the CPU into the folder `target` if that is new."""
    config = worker.run(
        f"{__package__}.network:export", weights, target,
        progress=progress, message="Preparing the detector",
    )  # fmt: skip
    return Detector(target, config)
