"""Muon for a network's inner convolutions and AdamW for the rest. Runs in the child.

Muon makes each weight matrix's update orthogonal, so that it learns in all directions at once.
torch's and ultralytics' versions insist on bfloat16, which many processors only emulate.
"""

from collections import defaultdict
from typing import Any

import torch

_MUON_RATE, _ADAM_RATE, _DECAY, _MOMENTUM = 0.01, 0.003, 0.02, 0.9
_MAX_NORM = 10.0


class Optimiser:
    """Updates the weights of a network in training, with Muon for its inner convolutions."""

    def __init__(self, model: Any, precision: torch.dtype) -> None:
        self._precision = precision
        self._all = [weights for name, weights in model.named_parameters() if ".dfl." not in name]
        for weights in self._all:  # a batch with no objects gives some none
            weights.grad = torch.zeros_like(weights)
        # Inner convolutions are followed by a normalisation, and have no bias.
        inner = [
            layer.conv.weight
            for layer in model.modules()
            if hasattr(layer, "bn") and layer.conv.weight.shape[1] > 3
        ]
        by_shape = defaultdict(list)
        for weights in inner:
            by_shape[weights.shape].append(weights)
        self._groups = [
            (alike, torch.stack([torch.zeros_like(_matrix(weights)) for weights in alike]))
            for alike in by_shape.values()
        ]
        others = [weights for weights in self._all if all(weights is not own for own in inner)]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, foreach=True)

    @torch.no_grad()
    def step(self, learning_rate_scale: float) -> None:
        """Use up the gradients, at this share of the full learning rates."""
        if torch.nn.utils.clip_grad_norm_(self._all, _MAX_NORM).isfinite():
            self._adam.param_groups[0]["lr"] = learning_rate_scale * _ADAM_RATE
            self._adam.step()
            for alike, momenta in self._groups:
                self._muon(alike, momenta, learning_rate_scale * _MUON_RATE)
        for weights in self._all:
            weights.grad.zero_()

    def _muon(self, alike: list[torch.Tensor], momenta: torch.Tensor, rate: float) -> None:
        gradients = torch.stack([_matrix(weights.grad) for weights in alike])
        momenta.lerp_(gradients, 1 - _MOMENTUM)
        updates = _orthogonal(gradients.lerp_(momenta, _MOMENTUM).to(self._precision))
        gain = max(1, updates.shape[1] / updates.shape[2]) ** 0.5
        for weights, update in zip(alike, updates, strict=True):
            _matrix(weights).mul_(1 - rate * _DECAY).sub_(update, alpha=rate * gain)


def _matrix(kernels: torch.Tensor) -> torch.Tensor:
    """A view of channels-last kernels, with a row for each."""
    return kernels.permute(0, 2, 3, 1).view(len(kernels), -1)


def _orthogonal(matrices: torch.Tensor) -> torch.Tensor:
    """Bring each matrix's singular values near 1, by Muon's Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(4):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
