"""Error rates when the instances of one image or subject are alike."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEAST_CORRELATION = 0.02
"""Assumed between the errors of one unit, since few units or few errors cannot show it."""


def design_effect(wrong: NDArray, total: NDArray) -> float:
    """The variance of the rate between units, over what independent instances would give.

    It is 0 where the counts cannot tell: with one unit, or with none or all wrong.
    """
    units, count, errors = np.count_nonzero(total), total.sum(), wrong.sum()
    if units < 2 or errors in (0, count):
        return 0.0
    rate = errors / count
    spread = ((wrong - rate * total) ** 2).sum() * units / (units - 1)
    return float(spread / (count * rate * (1 - rate)))


def assumed_effect(total: NDArray, correlation: float) -> float:
    """The design effect of units of these sizes, if errors within one have this correlation."""
    return float(1 + correlation * ((total**2).sum() / total.sum() - 1))


def rate_interval(wrong: ArrayLike, total: ArrayLike, level: float = 0.95) -> tuple[float, float]:
    """An interval for the rate on new units, from each unit's wrong and total counts.

    It is the Clopper-Pearson interval on an effective number of instances, after Korn and Graubard.
    """
    from scipy.special import betaincinv, ndtri, stdtrit

    wrong, total = np.asarray(wrong, float), np.asarray(total, float)
    units, count, tail = np.count_nonzero(total), total.sum(), (1 - level) / 2
    if not units:
        return 0.0, 1.0
    seen = design_effect(wrong, total) * (stdtrit(max(units - 1, 2), tail) / ndtri(tail)) ** 2
    assumed = assumed_effect(total, LEAST_CORRELATION)
    effective = max(count / max(seen, assumed), count**2 / (total**2).sum())
    errors = effective * (wrong.sum() / count)
    right = effective - errors
    low = betaincinv(errors, right + 1, tail) if errors else 0.0
    high = betaincinv(errors + 1, right, 1 - tail) if right else 1.0
    return float(low), float(high)
