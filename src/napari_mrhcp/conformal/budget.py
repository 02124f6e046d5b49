"""Choosing α and a least confidence, so that the most is accepted within an error budget."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp.conformal.intervals import assumed_effect, design_effect

PATH = np.concatenate([[0.001, 0.002], np.arange(1, 31) / 200])
"""The α that are tried. Larger ones win only by making sets empty, which then say nothing."""
RESERVE, RESERVE_WITHIN = 0.6, 0.3
"""In independent errors. A known group leaves an odd image fewer ways to go wrong."""
_FOR_SUGGESTIONS = 0.1
_NEARLY = 0.998
_CORRELATION = 0.04
_SCARCE = 10
_MOST_UNMET = 0.1
_MOST_DRAWS_A_UNIT = 2
_WRONG_IF_UNMET = 0.3
_FEW_DRAWS = 15
"""With so many, half the budget is kept back. Both come from `benchmarks.few_labels`."""


def choose(
    singletons: Iterable[NDArray],
    wrong: NDArray,
    units: NDArray,
    budget: float,
    reserve: float,
    reach: int,
) -> tuple[float, int]:
    """α, and how many instances to go down: at most `reach`, and 0 if none may be accepted.

    Instances come most confident first. `singletons` marks, for each α, those that could be
    accepted. A choice must keep (wrong + 1) / (accepted + 1) within the budget.
    """
    candidates = [np.flatnonzero(marked) for marked in singletons]
    limit = budget * np.arange(2, len(wrong) + 2) - 1 + 1e-9
    fitting = (np.flatnonzero(wrong[rows].cumsum() <= limit[: len(rows)]) for rows in candidates)
    longest = [ends.max(initial=-1) + 1 for ends in fitting]

    def best(most: ArrayLike) -> tuple[int, NDArray]:
        # The smallest α that does about as well has the sets that most often hold the truth.
        counts = np.minimum(longest, most).astype(int)
        step = int(np.argmax(counts >= _NEARLY * counts.max()))
        return step, candidates[step][: counts[step]]

    _, taken = best(len(wrong))
    if len(taken):
        trusted = len(taken) * _trusted(wrong[taken], units[taken], budget, reserve)
        step, taken = best(np.minimum(trusted, [rows.searchsorted(reach) for rows in candidates]))
    return (PATH[step], int(taken[-1]) + 1) if len(taken) else (_FOR_SUGGESTIONS, 0)


def _trusted(wrong: NDArray, units: NDArray, budget: float, reserve: float) -> float:
    """The part of the best choice to keep.

    The best choice reaches furthest where the labelled images happened to be easy, and so overruns
    the budget on new ones. It is cut back by less, the more independent errors it had room for.
    """
    total = np.bincount(units)
    assumed = assumed_effect(total, _CORRELATION)
    # Errors that bunch warn of worse images to come. The warning is capped, since a bad image that
    # is in the sample already counts against the budget.
    bunching = np.clip(2 * design_effect(np.bincount(units, wrong), total) / assumed, 1, 2)
    room = budget * len(wrong) / (assumed * bunching)
    return room / (room + reserve)


def for_labelled(
    budget: float, truth: NDArray, units: NDArray, possible: NDArray, *, refining: bool
) -> float:
    """The part of the budget that the labelled images may use. New ones need the rest.

    They may hold `possible` classes that the labels have hardly met, which a model takes for
    classes it knows, confidently. The share of those is estimated by adding half a draw to each.
    And images that differ in their classes differ in other ways, so after a few such, the next is
    likely to be of a new kind. Neither harms much where groups are known, as in `refining`.
    """
    units, truth = units[truth >= 0], truth[truth >= 0]
    counts = np.bincount(truth, minlength=len(possible))
    draws = _draws(truth, units)
    scarce = np.count_nonzero(possible & (counts < _SCARCE))
    sure_draws = min(draws, _MOST_DRAWS_A_UNIT * len(np.unique(units)))  # a few may agree by chance
    unmet = scarce / max(2 * sure_draws + possible.sum(), 1)
    if unmet > _MOST_UNMET:
        return 0
    if refining:
        return budget
    return max(budget - _WRONG_IF_UNMET * unmet, 0) / (1 + (_FEW_DRAWS / max(draws, 1)) ** 5)


def _draws(truth: NDArray, units: NDArray) -> float:
    """How many independent labels these are worth: about one an image, if classes come by image."""
    counts, total = np.bincount(truth), np.bincount(units)
    effects = [design_effect(np.bincount(units, truth == c), total) for c in np.flatnonzero(counts)]
    weights = (counts * (len(truth) - counts))[counts > 0]
    surplus = float(weights @ effects) / max(int(weights.sum()), 1) - 1
    correlation = np.clip(surplus * len(truth) / max(int(total @ (total - 1)), 1), 0, 1)
    # Image by image, so that a few crowded ones do not hide the many that have only audits.
    return float((total / (1 + correlation * (total - 1).clip(0))).sum())


def labels_needed(confidence: NDArray, budget: float) -> int:
    """About how many more labels it takes to show that the surest instances meet the budget."""
    expected = (1 - confidence).cumsum() / np.arange(1, len(confidence) + 1)
    sure = (np.count_nonzero(expected <= budget / 2) + 1) / (len(confidence) + 2)
    wanted = 2 / budget / max(sure, 0.2)
    return int(np.ceil(max(wanted - len(confidence), len(confidence) / 2) / 10) * 10)
