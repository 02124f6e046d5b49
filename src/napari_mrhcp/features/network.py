"""The pretrained network. This module runs in the child process only."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.features.device import device, has_bfloat16

_WEIGHTS = "model.safetensors"
_DIMMED = 0.3


def trunk(name: str) -> torch.nn.Module:
    """The network up to its third stage, with no weights. It returns each of the three."""
    return timm.create_model(name, features_only=True, out_indices=(1, 2, 3))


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


def unpack(views: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From 8-bit views (n, size, size, channels): the colours, and the mask if there is one."""
    views = views.permute(0, 3, 1, 2) / 255
    return views[:, :3], views[:, 3:]


def as_photograph(colours: torch.Tensor) -> torch.Tensor:
    """On the scale that the network learnt from."""
    return ((colours - 0.45) / 0.225).contiguous(memory_format=torch.channels_last)


def stretched(colours: torch.Tensor) -> torch.Tensor:
    """With each view at the same mean and contrast, so that stain and lighting matter less."""
    colours = colours - colours.mean((2, 3), keepdim=True)
    contrast = colours.square().mean((1, 2, 3), keepdim=True).sqrt()
    return (colours / (contrast + 0.01)).contiguous(memory_format=torch.channels_last)


def over_mask(stage: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    weights = functional.avg_pool2d(masks, masks.shape[-1] // stage.shape[-1]) + 1e-4
    return (stage * weights).sum((2, 3)) / weights.sum((2, 3))


def _over_middle(stage: torch.Tensor) -> torch.Tensor:
    third = stage.shape[-1] // 3
    return stage[..., third:-third, third:-third].mean((2, 3))


def embed(name: str, *views: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(n, `EMBEDDING_WIDTH`), from the close, middle and wide views of `Objects`."""
    where = device()
    size, threads = (16, torch.get_num_threads()) if where.type == "cpu" else (256, 1)
    batches = (torch.from_numpy(view).split(size) for view in views)
    # A batch to a thread: torch's own threads wait for each other, and crawl on a busy machine.
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        rows = list(pool.map(partial(_embed_batch, _frozen(name, where)), *batches))
    return torch.cat(rows).sqrt().cpu().numpy()  # the roots are nearer to a normal distribution


@torch.inference_mode()
def _embed_batch(network: torch.nn.Module, *batch: torch.Tensor) -> torch.Tensor:
    weights = next(network.parameters())

    def run(pixels: torch.Tensor) -> list[torch.Tensor]:
        return [stage.float() for stage in network(pixels.to(weights.dtype))]

    (close, close_mask), (middle, mask), (wide, _) = (unpack(b.to(weights.device)) for b in batch)
    stages = run(as_photograph(middle))
    pooled = [*map(_over_middle, stages), *(over_mask(stage, mask) for stage in stages)]
    stages = run(stretched(close) * (_DIMMED + (1 - _DIMMED) * close_mask))
    pooled += [over_mask(stage, close_mask) for stage in stages]
    pooled += [stage.mean((2, 3)) for stage in run(stretched(wide))]
    return torch.cat(pooled, dim=1)


@cache
def _frozen(name: str, where: torch.device) -> torch.nn.Module:
    precision = torch.bfloat16 if where.type == "cpu" and has_bfloat16(where) else torch.float32
    return fuse(pretrained(name).eval()).to(where, precision, memory_format=torch.channels_last)
