"""What tests need of torch and OpenVINO. This runs in the child."""

import threading
from unittest.mock import patch

import numpy as np
import torch

from napari_mrhcp.features import device, embedding, network, streams


def doubled_on_streams(count):
    """For each of some numbers: its double, and whether the calling thread computed it."""
    ops = streams.openvino.opset13
    number = ops.parameter([1], np.float32)
    pool = streams.Streams(streams.openvino.Model([number + number], [number]), 2)
    caller = threading.current_thread()

    def double(forward, value):
        return forward(np.float32([value]))[0].item(), threading.current_thread() is caller

    return pool.map(double, range(count))


@torch.inference_mode()
def embed(name, *views):
    """By timm's own network."""
    trunk = network.pretrained(name).eval()
    close, close_mask, middle, mask, wide = (torch.from_numpy(view) / 255 for view in views)

    def stages(colours):
        return trunk(colours.expand(-1, 3, -1, -1))

    def stretched(colours):
        colours = colours - colours.mean((2, 3), keepdim=True)
        return colours / (colours.std((1, 2, 3), correction=0, keepdim=True) + 0.01)

    plain = stages(network.as_photograph(middle))
    dimmed = stages(stretched(close) * (0.3 + 0.7 * close_mask))
    means = [
        *(stage.chunk(3, 2)[1].chunk(3, 3)[1].mean((2, 3)) for stage in plain),
        *(network.over_mask(stage, mask) for stage in plain),
        *(network.over_mask(stage, close_mask) for stage in dimmed),
        *(stage.mean((2, 3)) for stage in stages(stretched(wide))),
    ]
    return torch.cat(means, dim=1).sqrt().numpy()


def embed_as_on_a_gpu(*job):
    """By the GPU's code, on the processor."""
    with (
        patch.object(embedding, "gpu", lambda: torch.device("cpu")),
        patch.object(embedding, "_compiled", embedding._compiled.__wrapped__),
        patch.object(embedding, "Streams", None),
    ):
        return embedding.embed(*job)


def chosen_devices(offered, has_driver):
    """For embeddings and for torch's own work, when torch offers this kind of device."""
    with (
        patch(
            "torch.accelerator.current_accelerator", lambda **_: offered and torch.device(offered)
        ),
        patch.object(device, "_working_gpu", device._working_gpu.__wrapped__),
        patch.object(device, "_has_driver", lambda: has_driver),
    ):
        return str(device.gpu()), str(device.device())
