"""Running an OpenVINO graph with torch, which reaches GPUs that OpenVINO does not.

A network is thus defined once, and gives the same numbers on every device. Runs in the child.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional


def _slice(_: dict, x: Tensor, *ranges: list[int]) -> Tensor:
    index = [slice(None)] * x.ndim
    for start, stop, step, axis in zip(*ranges, strict=True):
        index[axis] = slice(start, stop, step)
    return x[tuple(index)]


def _quantize(options: dict, x: Tensor, *limits: Tensor) -> Tensor:
    (low, high, new_low, new_high), steps = limits, options["levels"] - 1
    levels = ((x - low) * (steps / (high - low))).round_().clamp_(0, steps)
    return levels * ((new_high - new_low) / steps) + new_low


def _pool(pool: Callable[..., Tensor], options: dict, x: Tensor) -> Tensor:
    return pool(x, options["kernel"], options["strides"], options["pads_begin"])


_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda _, a, b: a + b,
    "Subtract": lambda _, a, b: a - b,
    "Multiply": lambda _, a, b: a * b,
    "Divide": lambda _, a, b: a / b,
    "Sqrt": lambda _, x: x.sqrt(),
    "Relu": lambda _, x: x.relu(),
    "Convert": lambda _, x: x.float(),
    "Result": lambda _, x: x,
    "Concat": lambda options, *parts: torch.cat(parts, options["axis"]),
    "ReduceMean": lambda options, x, axes: x.mean(axes, options["keep_dims"]),
    "Convolution": lambda options, x, kernels: functional.conv2d(
        x, kernels, None, options["strides"], options["pads_begin"]
    ),
    "MaxPool": partial(_pool, functional.max_pool2d),
    "AvgPool": partial(_pool, functional.avg_pool2d),
    "Slice": _slice,
    "FakeQuantize": _quantize,
}
"""By OpenVINO's names. Each takes the node's attributes and its inputs."""


class TorchGraph:
    """A graph with one output, as a function that takes batches of any size."""

    def __init__(self, graph: Any, device: torch.device) -> None:
        self._device = device
        self._inputs = [node.get_name() for node in graph.get_parameters()]
        self._constants: dict[str, Any] = {}
        self._steps: dict[str, tuple[Callable[..., Tensor], list[str]]] = {}
        for node in graph.get_ordered_ops():
            name, kind = node.get_name(), node.get_type_name()
            if kind == "Constant":
                self._constants[name] = self._constant(node.get_data())
            elif kind != "Parameter":
                operation = partial(_OPERATIONS[kind], node.get_attributes())
                sources = [value.get_node().get_name() for value in node.input_values()]
                if all(source in self._constants for source in sources):
                    self._constants[name] = operation(*map(self._constants.get, sources))
                else:
                    self._steps[name] = operation, sources
        self._last_use = {s: name for name, (_, sources) in self._steps.items() for s in sources}

    @torch.inference_mode()
    def __call__(self, *inputs: NDArray) -> NDArray[np.float32]:
        tensors = (torch.tensor(array, device=self._device) for array in inputs)
        values = self._constants | dict(zip(self._inputs, tensors, strict=True))
        # By default, NVIDIA's convolutions keep only three digits.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for name, (operation, sources) in self._steps.items():
                values[name] = result = operation(*map(values.get, sources))
                for spent in {source for source in sources if self._last_use[source] == name}:
                    del values[spent]
        return result.cpu().numpy()

    def _constant(self, array: NDArray) -> Any:
        is_index = array.dtype in (np.int32, np.int64)
        return array.tolist() if is_index else torch.tensor(array, device=self._device)
