"""Running an exported network on the CPU, without torch. Runs in the child."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.detection.config import DetectorConfig
from napari_mrhcp.detection.decoding import find_objects
from napari_mrhcp.features.streams import Streams

_STREAMS = 2


def find(
    exported: Path, config: DetectorConfig, cuts: Sequence[tuple[NDArray[np.uint8], Box]]
) -> list[list[Detection]]:
    streams = _compiled(exported, min(len(cuts), _STREAMS))
    least, refined = config.confidence, config.refined
    return streams.map(lambda forward, cut: find_objects(forward, least, *cut, refined), cuts)


def warm_up(exported: Path) -> None:
    _compiled(exported, _STREAMS)


@lru_cache(maxsize=4)
def _compiled(exported: Path, streams: int) -> Streams:
    """OpenVINO computes in 16 bits where the processor has instructions for that."""
    try:
        return Streams(exported / "network.xml", streams)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise MrhcpError(
            f"{exported}: this cached network cannot be run ({cause}). Delete it to make it anew."
        ) from error
