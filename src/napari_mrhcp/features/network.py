"""The pretrained network. This module runs in the child process only."""

from functools import cache

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from loky import cpu_count
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch.nn import functional

from napari_mrhcp.core.errors import MrhcpError

_WEIGHTS = "model.safetensors"


def device() -> torch.device:
    """Where to compute. It also takes back the cores, which ultralytics leaves at one."""
    torch.set_num_threads(cpu_count(only_physical_cores=True))
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def trunk(name: str) -> torch.nn.Module:
    """The network up to its third stage, with no weights. It returns the second and third."""
    return timm.create_model(name, features_only=True, out_indices=(2, 3))


def pretrained(name: str) -> torch.nn.Module:
    """A `trunk` with its published weights, which are downloaded the first time."""
    path = try_to_load_from_cache(f"timm/{name}", _WEIGHTS)
    try:
        weights = load_file(
            path if isinstance(path, str) else hf_hub_download(f"timm/{name}", _WEIGHTS)
        )
    except Exception as error:
        raise MrhcpError(
            f"The pretrained network timm/{name} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Connect once, or train without it: --no-embeddings."
        ) from error
    network = trunk(name)
    network.load_state_dict({key: weights[key] for key in network.state_dict()})
    return network


def split(views: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From 8-bit views (n, size, size, 4): their colours at a standard contrast, and the masks."""
    views = views.permute(0, 3, 1, 2) / 255
    colours = views[:, :3] - views[:, :3].mean((2, 3), keepdim=True)
    contrast = colours.square().mean((1, 2, 3), keepdim=True).sqrt()
    return (colours / (contrast + 0.01)).contiguous(memory_format=torch.channels_last), views[:, 3:]


def pool(stages: list[torch.Tensor], masks: torch.Tensor) -> torch.Tensor:
    """Each stage's mean over the whole view and over the object."""
    pooled = []
    for stage in stages:
        weights = functional.avg_pool2d(masks, masks.shape[-1] // stage.shape[-1]) + 1e-4
        pooled += [stage.mean((2, 3)), (stage * weights).sum((2, 3)) / weights.sum((2, 3))]
    return torch.cat(pooled, dim=1)


@torch.inference_mode()
def embed(name: str, views: NDArray[np.uint8]) -> NDArray[np.float32]:
    where = device()
    network = _frozen(name, where)
    parts = []
    for batch in torch.from_numpy(views).split(16 if where.type == "cpu" else 256):
        colours, masks = split(batch.to(where))
        parts.append(pool(network(colours), masks))
    return torch.cat(parts).sqrt().cpu().numpy()


@cache
def _frozen(name: str, where: torch.device) -> torch.nn.Module:
    return pretrained(name).eval().to(where, memory_format=torch.channels_last)
