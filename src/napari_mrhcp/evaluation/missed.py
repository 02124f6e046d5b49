"""Estimating how many objects have no outline, or two, from a random sample of checked windows.

Windows are drawn one after another with probability proportional to a *size*, and each is weighted
by the number of unchecked ones that it stands for (Horvitz and Thompson 1952). The interval is
the gamma interval for weighted counts (Fay and Feuer 1997), with a scale that allows for marks
that cluster, and with the chance variation of the unchecked objects themselves.

A *domain* with few windows of its own borrows from the rest, as in `estimation`: its prior is
exponential, and has the mean that the whole sample gives for as many outlines of each class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.evaluation.estimation import wilson

_TAIL = 0.025
_TINY = 1e-9


class IntervalEstimate(NamedTuple):
    """Estimates with the ends of their 95% intervals."""

    value: NDArray
    low: NDArray
    high: NDArray


def estimate_marks(
    marks: NDArray, sizes: NDArray, domain: NDArray, unchecked: NDArray, outlined: NDArray
) -> IntervalEstimate:
    """Estimate the marks that the unchecked part of each domain would get, as (domains, classes).

    Parameters
    ----------
    marks
        (windows, classes): how many each checked window got.
    sizes
        Each window's size.
    domain
        Each window's domain, or -1 for none in particular.
    unchecked
        The total size of each domain's unchecked windows.
    outlined
        (domains, classes): the outlines in those.
    """
    from scipy.stats import nbinom

    whole = max(unchecked.sum(), _TINY)
    share = (outlined + unchecked[:, None] / whole) / (outlined.sum(axis=0) + 1)
    total, step = _expanded(marks, sizes, whole)
    events, exposure = np.zeros((2, *outlined.shape))
    for own in np.unique(domain[domain >= 0]):
        rows = domain == own
        estimate, scale = _expanded(marks[rows], sizes[rows], max(unchecked[own], _TINY))
        events[own], exposure[own] = estimate / scale, 1 / scale
    borrowed = 1 - np.bincount(domain[domain >= 0], minlength=len(unchecked))[:, None] / len(domain)

    def gamma(shape: NDArray, prior_mean: NDArray) -> tuple[NDArray, NDArray]:
        return events + shape + _TINY, exposure + borrowed / np.maximum(prior_mean, _TINY)

    shape, rate = gamma(borrowed, total * share)
    low = nbinom.ppf(_TAIL, shape, rate / (rate + 1))
    # The upper end allows for one mark more than were seen, so that none seen is no certainty.
    upper_shape, upper_rate = gamma(np.ones_like(borrowed), (total + step) * share)
    high = nbinom.ppf(1 - _TAIL, upper_shape, upper_rate / (upper_rate + 1))
    value = (shape / rate).round(6)
    return IntervalEstimate(value, np.minimum(low, value), np.maximum(high, value))


def estimate_share(
    part: NDArray, whole: NDArray, sizes: NDArray, unchecked: float
) -> IntervalEstimate:
    """Estimate the ratio of two totals, of which each checked window has its `part` and `whole`.

    The interval is Wilson's for the effective number of objects (Korn and Graubard 1998).
    """
    weights, n = 1 + _weights(sizes, max(unchecked, _TINY)), len(sizes)
    share = weights @ part / (weights @ whole)
    residuals = weights * (part - share * whole) / (weights @ whole)
    variance = residuals @ residuals * n / max(n - 1, 1)
    effective = min(whole.sum(), share * (1 - share) / variance if variance > 0 else np.inf)
    return IntervalEstimate(share, *wilson(share * effective, np.array(effective)))


def _weights(sizes: NDArray, unchecked: float) -> NDArray:
    """How many unchecked windows each checked one stands for.

    A window was drawn with probability 1 - exp(-t × size) (Rosén 1997), and t is such that the
    checked windows stand for as much size as is `unchecked`.
    """
    from scipy.optimize import brentq

    def weights(log_t: float) -> NDArray:
        return 1 / np.expm1(np.minimum(np.exp(log_t) * sizes, 100))

    return weights(brentq(lambda log_t: weights(log_t) @ sizes - unchecked, -40, 10))


def _expanded(marks: NDArray, sizes: NDArray, unchecked: float) -> tuple[NDArray, NDArray]:
    """The marks of each class in the unchecked size, and how many one seen mark stands for."""
    weights, n = _weights(sizes, unchecked), len(sizes)
    total = weights @ marks
    variance = weights**2 @ (marks - np.outer(sizes, total / unchecked)) ** 2 * n / max(n - 1, 1)
    # A rare class's few marks cannot show how they cluster, so they do at least as all do.
    least = max(variance.sum() / max(total.sum(), _TINY), weights**2 @ sizes / unchecked)
    return total, np.maximum(variance / np.maximum(total, _TINY), least)
