"""The pretrained network in torch, for fine-tuning. Runs in the child."""

import timm
import torch
from torch.nn import functional

from napari_mrhcp.features.weights import MEAN, SPREAD, pretrained_weights


def trunk(name: str) -> torch.nn.Module:
    """The network up to its third stage, with no weights. It returns each of the three."""
    return timm.create_model(name, features_only=True, out_indices=(1, 2, 3))


def pretrained(name: str) -> torch.nn.Module:
    network, weights = trunk(name), pretrained_weights(name)
    network.load_state_dict({key: torch.from_numpy(weights[key]) for key in network.state_dict()})
    return network


def unpack(views: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From 8-bit views (n, size, size, 4): the colours and the mask."""
    views = views.permute(0, 3, 1, 2) / 255
    return views[:, :3], views[:, 3:]


def as_photograph(colours: torch.Tensor) -> torch.Tensor:
    return (colours - MEAN) / SPREAD


def over_mask(stage: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    weights = functional.avg_pool2d(masks, masks.shape[-1] // stage.shape[-1]) + 1e-4
    return (stage * weights).sum((2, 3)) / weights.sum((2, 3))
