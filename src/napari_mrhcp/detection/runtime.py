"""Running an exported network on the CPU, without torch. Runs in the child."""

import napari_mrhcp.detection.offline  # noqa: F401  # isort: skip

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import openvino
from loky import cpu_count
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.detection.decoding import Forward, find_objects

_STREAMS = 2


def find(
    exported: Path, confidence: float, cuts: Sequence[tuple[NDArray[np.uint8], Box]]
) -> list[list[Detection]]:
    """Two tiles side by side, each on half the cores, are quicker than one after the other."""
    streams = min(len(cuts), _STREAMS)
    idle = _compiled(exported, streams)

    def in_tile(cut: tuple[NDArray[np.uint8], Box]) -> list[Detection]:
        forward = idle.pop()
        try:
            return find_objects(forward, confidence, *cut)
        finally:
            idle.append(forward)

    with ThreadPoolExecutor(streams) as pool:
        return list(pool.map(in_tile, cuts))


@lru_cache(maxsize=4)
def _compiled(exported: Path, streams: int) -> list[Forward]:
    """OpenVINO computes in 16 bits where the processor has instructions for that."""
    settings = {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": cpu_count(only_physical_cores=True),
        "ENABLE_CPU_PINNING": False,  # pinned threads wait for whatever else is on their core
    }
    try:
        compiled = openvino.Core().compile_model(exported / "network.xml", "CPU", settings)
    except RuntimeError as error:
        raise MrhcpError(f"{exported}: this cached network is damaged. Delete it.") from error
    return [_forward(compiled.create_infer_request()) for _ in range(streams)]


def _forward(request: openvino.InferRequest) -> Forward:
    return lambda pixels: request.infer(pixels, share_inputs=True, share_outputs=True).to_tuple()
