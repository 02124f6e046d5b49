"""Embeddings: ResNet-18's first three stages on three views of each object. Runs in the child.

The graph is built from the published weights, so it needs neither torch nor an export. In 8 bits
it is nearly four times as quick as in 32, and needs no processor with bfloat16. On a GPU, torch
runs the same graph with the same rounding, so features and models hold on either.
"""

import napari_mrhcp.core.offline  # noqa: F401  # isort: skip

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from openvino import Model, Node, opset1
from openvino import opset13 as ops

from napari_mrhcp.features.device import gpu
from napari_mrhcp.features.streams import CORES, Forward, Streams
from napari_mrhcp.features.weights import MEAN, SPREAD, pretrained_weights

_BATCH = 4
_DIMMED = 0.3
_DEVIATIONS = 12
"""The 256 levels of an activation reach this many standard deviations above its mean."""
_PIXELS = [2, 3]


def embed(name: str, eight_bit: bool, *views: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(n, `EMBEDDING_WIDTH`), from `ObjectPatches.views`."""
    means = _compiled(name, eight_bit, *(view.shape[1:] for view in views))(*views)
    return np.sqrt(means)  # the roots are nearer to a normal distribution


@cache
def _compiled(name: str, eight_bit: bool, *shapes: tuple[int, ...]) -> Callable[..., NDArray]:
    graph = _graph(name, eight_bit, *shapes)
    if where := gpu():
        from napari_mrhcp.features.torch_graph import TorchGraph

        return TorchGraph(graph, where)
    return partial(_on_cpu, Streams(graph, CORES, INFERENCE_PRECISION_HINT="f32"))


def _on_cpu(streams: Streams, *views: NDArray[np.uint8]) -> NDArray[np.float32]:
    count = len(views[0])

    def batch(forward: Forward, start: int) -> NDArray[np.float32]:
        rows = np.arange(start, start + _BATCH) % count
        return forward(*(view[rows] for view in views))[0].copy()

    return np.concatenate(streams.map(batch, range(0, count, _BATCH)))[:count]


def _graph(name: str, eight_bit: bool, *shapes: tuple[int, ...]) -> Model:
    trunk = _Trunk(pretrained_weights(name), eight_bit)
    inputs = [ops.parameter([_BATCH, *shape], np.uint8) for shape in shapes]
    close, close_mask, middle, mask, wide = (
        ops.convert(view, np.float32) / _number(255) for view in inputs
    )
    stages = trunk((middle - _number(MEAN)) / _number(SPREAD))
    means = [*map(_over_middle, stages), *(_over_mask(stage, mask) for stage in stages)]
    stages = trunk(_stretched(close) * (close_mask * _number(1 - _DIMMED) + _number(_DIMMED)))
    means += [_over_mask(stage, close_mask) for stage in stages]
    means += [ops.reduce_mean(stage, _PIXELS) for stage in trunk(_stretched(wide))]
    return Model([ops.concat(means, 1)], inputs)


def _number(value: float) -> Node:
    return ops.constant(value, np.float32)


def _stretched(colours: Node) -> Node:
    """With each view at the same mean and contrast, so that stain and lighting matter less."""
    colours = colours - ops.reduce_mean(colours, _PIXELS, True)
    contrast = ops.sqrt(ops.reduce_mean(colours * colours, [1, *_PIXELS], True))
    return colours / (contrast + _number(0.01))


def _over_middle(stage: Node) -> Node:
    third = stage.shape[3] // 3
    return ops.reduce_mean(ops.slice(stage, [third] * 2, [-third] * 2, [1, 1], _PIXELS), _PIXELS)


def _over_mask(stage: Node, mask: Node) -> Node:
    cell = [mask.shape[3] // stage.shape[3]] * 2
    weights = ops.avg_pool(mask, cell, [0, 0], [0, 0], cell, True) + _number(1e-4)
    return ops.reduce_mean(stage * weights, _PIXELS) / ops.reduce_mean(weights, _PIXELS)


class _Levels(NamedTuple):
    """Activations, as multiples of a step that each channel has for itself."""

    counts: Node
    step: NDArray[np.float32]

    @property
    def values(self) -> Node:
        return self.counts * self.step


class _Trunk:
    def __init__(self, weights: dict[str, NDArray], eight_bit: bool) -> None:
        self._weights, self._eight_bit = weights, eight_bit

    def __call__(self, pixels: Node) -> list[Node]:
        """Each stage's output."""
        stages, summed, kernels = [], ["bn1"], self._weights["conv1.weight"]
        if pixels.shape[1] == 1:  # grey stands for three equal channels
            kernels = kernels.sum(axis=1, keepdims=True)
        x = self._relu(self._layer(pixels, kernels, "bn1", 2), summed)
        x = x._replace(counts=opset1.max_pool(x.counts, [2, 2], [1, 1], [1, 1], [3, 3]))
        for stage in 1, 2, 3:
            for block in f"layer{stage}.0", f"layer{stage}.1":
                stride, shortcut = 1, x.values
                if f"{block}.downsample.0.weight" in self._weights:
                    stride, summed = 2, [f"{block}.downsample.1"]
                    shortcut = self._inner(x, f"{block}.downsample.0", summed[0], stride)
                inner = self._inner(x, f"{block}.conv1", f"{block}.bn1", stride)
                x = self._relu(inner, [f"{block}.bn1"])
                summed.append(f"{block}.bn2")
                x = self._relu(self._inner(x, f"{block}.conv2", summed[-1], 1) + shortcut, summed)
            stages.append(x.values)
        return stages

    def _relu(self, x: Node, norms: list[str]) -> _Levels:
        """`x` is a sum of these normalisations' outputs, so their weights tell its range."""
        if not self._eight_bit:
            return _Levels(ops.relu(x), np.ones((1, 1, 1, 1), np.float32))
        mean = sum(self._of(norm, "bias").clip(0) for norm in norms)
        top = mean + _DEVIATIONS * np.sqrt(sum(self._of(norm, "weight") ** 2 for norm in norms))
        top = top.clip(top.max() / 50)  # some channels are all but dead
        counts = ops.fake_quantize(ops.relu(x), 0 * top, top, _number(0), _number(255), 256)
        return _Levels(counts, top / 255)

    def _inner(self, x: _Levels, convolution: str, norm: str, stride: int) -> Node:
        kernels = self._weights[f"{convolution}.weight"] * x.step
        if self._eight_bit:
            step = abs(kernels).max(axis=(1, 2, 3), keepdims=True) / 127
            counts = ops.constant((kernels / step).round().astype(np.int8))
            kernels = ops.convert(counts, np.float32) * step
        return self._layer(x.counts, kernels, norm, stride)

    def _layer(self, x: Node, kernels: Node | NDArray, norm: str, stride: int) -> Node:
        padding = [kernels.shape[3] // 2] * 2
        gain = self._of(norm, "weight") / np.sqrt(self._of(norm, "running_var") + 1e-5)
        bias = self._of(norm, "bias") - gain * self._of(norm, "running_mean")
        return ops.convolution(x, kernels, [stride] * 2, padding, padding, [1, 1]) * gain + bias

    def _of(self, norm: str, name: str) -> NDArray[np.float32]:
        return self._weights[f"{norm}.{name}"].reshape(1, -1, 1, 1)
