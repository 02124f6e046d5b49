"""Running an exported network on the CPU, without torch. Runs in the child."""

import napari_mrhcp.detection.offline  # noqa: F401  # isort: skip

from functools import lru_cache
from pathlib import Path

import numpy as np
import openvino
from loky import cpu_count
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Box, Detection
from napari_mrhcp.detection.decoding import Forward, find_objects


def find(exported: Path, confidence: float, pixels: NDArray[np.uint8], box: Box) -> list[Detection]:
    return find_objects(_compiled(exported), confidence, pixels, box)


@lru_cache(maxsize=2)
def _compiled(exported: Path) -> Forward:
    """OpenVINO computes in 16 bits where the processor has instructions for that."""
    settings = {
        "INFERENCE_NUM_THREADS": cpu_count(only_physical_cores=True),
        "ENABLE_CPU_PINNING": False,  # pinned threads wait for whatever else is on their core
    }
    try:
        compiled = openvino.Core().compile_model(exported / "network.xml", "CPU", settings)
    except RuntimeError as error:
        raise MrhcpError(f"{exported}: this cached network is damaged. Delete it.") from error
    request = compiled.create_infer_request()
    return lambda pixels: request.infer(pixels, share_inputs=True, share_outputs=True).to_tuple()
