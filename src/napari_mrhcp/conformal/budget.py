"""Choosing α and a least confidence, so that the most is accepted within an error budget."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.intervals import design_effect

PATH = np.concatenate([[0.001, 0.002], np.arange(1, 31) / 200])
"""The α that are tried. Larger ones win only by making sets empty, which then say nothing."""
_NEARLY = 0.998


def choose(
    singletons: Iterable[NDArray], wrong: NDArray, units: NDArray, budget: float
) -> tuple[int, int] | None:
    """The place on `PATH`, and how many instances to go down; None if none may be accepted.

    Instances come most confident first. `singletons` marks, for each α, those that could be
    accepted. A choice must keep (wrong + d) / (accepted + d) within the budget, where d is how many
    instances are worth one independent one.
    """
    candidates = [np.flatnonzero(marked) for marked in singletons]
    errors = [wrong[rows].cumsum() for rows in candidates]

    def best(margin: float) -> tuple[int, NDArray]:
        limit = budget * (np.arange(1, len(wrong) + 1) + margin) - margin + 1e-9
        fitting = (np.flatnonzero(seen <= limit[: len(seen)]) for seen in errors)
        counts = np.array([rows[-1] + 1 if len(rows) else 0 for rows in fitting])
        # The smallest α that does about as well has the sets that most often hold the truth.
        step = int(np.argmax(counts >= _NEARLY * counts.max()))
        return step, candidates[step][: counts[step]]

    _, taken = best(1)
    alike = design_effect(np.bincount(units[taken], wrong[taken]), np.bincount(units[taken]))
    step, taken = best(max(alike, 1))
    return (step, int(taken[-1]) + 1) if len(taken) else None


def labels_needed(confidence: NDArray, budget: float) -> int:
    """About how many more labels it takes to show that the surest instances meet the budget."""
    expected = (1 - confidence).cumsum() / np.arange(1, len(confidence) + 1)
    sure = (np.count_nonzero(expected <= budget / 2) + 1) / (len(confidence) + 2)
    wanted = 2 / budget / max(sure, 0.2)
    return int(np.ceil(max(wanted - len(confidence), len(confidence) / 2) / 10) * 10)
