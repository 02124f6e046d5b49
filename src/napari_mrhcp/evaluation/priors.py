"""Correcting probabilities for class shares that differ from those the model learnt."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.adjustment import LEAST_PROBABILITY, logarithm

FEWEST_LABELS = 30
_ROUNDS = 200
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Trial:
    """A correction, tried on held-out labels."""

    labels: int
    loss_before: float
    loss_after: float
    accuracy_before: float
    accuracy_after: float
    helps: bool
    """The log loss fell by more than two standard errors, by unit, and accuracy did not fall."""


def reweighted(probabilities: NDArray, weights: NDArray) -> NDArray[np.float64]:
    odds = (probabilities + LEAST_PROBABILITY) * weights
    return odds / odds.sum(axis=1, keepdims=True)


def weights_towards(probabilities: NDArray, shares: NDArray) -> NDArray[np.float64]:
    """The class weights under which the mean probabilities are these shares."""
    shares, weights = np.maximum(shares, _LEAST_SHARE), np.ones(len(shares))
    for _ in range(_ROUNDS):
        step = shares / shares.sum() / reweighted(probabilities, weights).mean(axis=0)
        weights *= step
        if np.abs(step - 1).max() < 1e-4:
            break
    return weights


def estimate_shares(new: NDArray, known: NDArray, truth: NDArray) -> NDArray[np.float64]:
    """The class shares behind the `new` probabilities, by expectation maximisation (Saerens).

    The `known` probabilities and their `truth` tell which shares the model takes for granted.
    """
    counts = np.bincount(truth, minlength=known.shape[1]) + 0.5
    shares = counts / counts.sum()
    likelihoods = reweighted(new, weights_towards(known, shares) / shares)
    for _ in range(_ROUNDS):
        before, shares = shares, reweighted(likelihoods, shares).mean(axis=0)
        if np.abs(shares - before).max() < 1e-6:
            break
    return shares


def try_weights(probabilities: NDArray, truth: NDArray, units: NDArray, weights: NDArray) -> Trial:
    from scipy.special import stdtrit

    both = probabilities, reweighted(probabilities, weights)
    before, after = (-logarithm(p)[np.arange(len(truth)), truth] for p in both)
    right_before, right_after = (float((p.argmax(axis=1) == truth).mean()) for p in both)
    gain, unit = before - after, np.unique(units, return_inverse=True)[1]
    residuals = np.bincount(unit, gain - gain.mean())
    freedom = max(len(residuals) - 1, 1)
    by_unit = np.sqrt((residuals**2).sum() * len(residuals) / freedom) / len(gain)
    doubt = max(stdtrit(freedom, 0.975) * by_unit, 2 * gain.std() / np.sqrt(len(gain)))
    helps = len(truth) >= FEWEST_LABELS and gain.mean() > doubt and right_after >= right_before
    losses = float(before.mean()), float(after.mean())
    return Trial(len(truth), *losses, right_before, right_after, bool(helps))
