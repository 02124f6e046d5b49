"""Running a network on the CPU with OpenVINO, several inputs side by side. Runs in the child."""

import napari_mrhcp.core.offline  # noqa: F401  # isort: skip

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import openvino
from loky import cpu_count
from numpy.typing import NDArray

T = TypeVar("T")
R = TypeVar("R")
Forward = Callable[..., Sequence[NDArray[np.float32]]]
"""From a network's inputs to its outputs, which the next call overwrites."""
CORES = cpu_count(only_physical_cores=True)


class Streams:
    """Each stream has its share of the cores. That is quicker than all cores on each input."""

    def __init__(self, network: openvino.Model | Path, count: int, **settings: str) -> None:
        threads = {
            "NUM_STREAMS": count,
            "INFERENCE_NUM_THREADS": CORES,
            "ENABLE_CPU_PINNING": False,  # pinned threads wait for whatever else is on their core
        }
        core = openvino.Core()
        core.set_property({"ENABLE_MMAP": False})  # Windows could not move a mapped file's project
        compiled = core.compile_model(network, "CPU", threads | settings)
        # Two for each stream, which so has an input waiting while its last output is worked on.
        self._idle = [compiled.create_infer_request() for _ in range(2 * count)]
        self._pool, self._used = ThreadPoolExecutor(2 * count), False

    def map(self, work: Callable[[Forward, T], R], items: Sequence[T]) -> list[R]:
        def on_a_stream(item: T) -> R:
            request = self._idle.pop()

            def forward(*inputs: NDArray) -> Sequence[NDArray[np.float32]]:
                return request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()

            try:
                return work(forward, item)
            finally:
                self._idle.append(request)

        # OpenVINO's bindings set themselves up on first use, and two threads at that can deadlock.
        alone = [] if self._used else [on_a_stream(items[0])]
        self._used = True
        return [*alone, *self._pool.map(on_a_stream, items[len(alone) :])]
