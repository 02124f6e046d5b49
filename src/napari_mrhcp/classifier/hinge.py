"""A head on a model's log-probabilities, trained with a hinge loss. It runs in the child process.

Its labels are drawn from the model's own out-of-fold probabilities. It thus sees no true label,
and every label stays free to choose thresholds.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from napari_mrhcp.conformal.adjustment import logarithm

HIDDEN = 32
STEPS = 600
BATCH = 512
LEARNING_RATE = 0.02


def hinge_loss(logits: torch.Tensor, truth: torch.Tensor, margins: torch.Tensor) -> torch.Tensor:
    """The mean of Σ max(0, f_i − f_y + margins[y, i]) over i ≠ y. The diagonal must be 0."""
    own = logits.gather(1, truth[:, None])
    return (logits - own + margins[truth]).relu().sum(dim=1).mean()


def train_head(probabilities: NDArray, margins: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Each layer's weights and bias, for an `Adjustment`."""
    torch.manual_seed(0)
    classes, logs = len(margins), logarithm(probabilities)
    centring = np.eye(classes) - 1 / classes
    centre = logs.mean(axis=0)
    centring /= ((logs - centre) @ centring).std() + 1e-6
    inputs, odds, table = (
        torch.tensor(values, dtype=torch.float32)
        for values in ((logs - centre) @ centring, probabilities, margins)
    )
    hidden = max(HIDDEN, 3 * classes)
    head = torch.nn.Sequential(
        torch.nn.Linear(classes, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, classes)
    )
    optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for batch in torch.randint(len(inputs), (STEPS, BATCH)):
        optimiser.zero_grad()
        hinge_loss(head(inputs[batch]), odds[batch].multinomial(1)[:, 0], table).backward()
        optimiser.step()
        schedule.step()
    first, bias, last, last_bias = (p.detach().double().numpy() for p in head.parameters())
    return [(first @ centring, bias - first @ centring @ centre), (last, last_bias)]
