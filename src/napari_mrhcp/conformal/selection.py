"""Conformal selection: how far down a list, surest first, labels can be accepted within a limit.

Each function takes arrays in that order, and returns the length of the run to accept.
"""

import numpy as np
from numpy.typing import NDArray


def within_mean_error(wrong: NDArray, selectable: NDArray, limit: float, allowance: float) -> int:
    """The longest run in which (allowance + Σ wrong) / Σ selectable is within the limit.

    With n audits among m other instances, an audit's error and the allowance each weigh
    m / (n + 1). For a fixed model, the expected share of wrong labels among the others in the run
    is then at most the limit (Jin and Candès 2023, "Selection by prediction with conformal
    p-values").
    """
    fits = allowance + wrong.cumsum() <= limit * selectable.cumsum() + 1e-9
    return int(np.flatnonzero(fits).max(initial=-1) + 1)


def with_confidence(
    audit: NDArray, wrong: NDArray, selectable: NDArray | None, limit: float, confidence: float
) -> int:
    """The longest run whose error is within the limit with this confidence.

    Runs are tested in a fixed sequence, shortest first, until one fails. The first holds a quarter
    of the list, and enough audits to pass if none is wrong. Each test is exact: hypergeometric for
    the `selectable` instances among which the audits were drawn, or with None binomial.
    """
    from scipy.stats import binom, hypergeom

    flawless = np.log(1 - confidence) / np.log(1 - limit)
    first = max(int(np.searchsorted(audit.cumsum(), flawless)), len(audit) // 4)
    if first >= len(audit):
        return 0
    ends = np.unique(np.linspace(first, len(audit) - 1, 200, dtype=int))
    audits, errors = audit.cumsum()[ends], wrong.cumsum()[ends]
    if selectable is None:
        p_values = binom.cdf(errors, audits, limit)
    else:
        too_many = errors + (limit * selectable.cumsum()[ends]).astype(int) + 1
        p_values = hypergeom.cdf(errors, ends + 1, np.minimum(too_many, ends + 1), audits)
    passed = np.logical_and.accumulate(p_values <= 1 - confidence)
    return int(ends[passed].max(initial=-1) + 1)
