"""Cohen's kappa, with an interval that holds for few objects and near-perfect agreement."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_DRAWS = 4000


def cohen_kappa(first: ArrayLike, second: ArrayLike) -> tuple[float, float, float] | None:
    """Kappa between two readers' labels of the same objects, and its 95% interval.

    The interval is a Bayesian bootstrap with one more object: for the lower limit one on which the
    readers differ, and for the upper limit one on which they agree. For a plain share, that is the
    Clopper-Pearson interval. Unlike the usual normal interval, it has a width where none differ.

    Returns None where kappa is undefined, since both readers gave every object the same one label.
    """
    labels, codes = np.unique([first, second], return_inverse=True)
    if len(labels) < 2:
        return None
    cells, counts = np.unique(codes.reshape(2, -1), axis=1, return_counts=True)
    a, b = np.eye(len(labels))[cells]  # (cells, labels), for each reader

    def kappa(weights: NDArray, extra_a: NDArray, extra_b: NDArray) -> NDArray:
        rows, columns = weights @ a + extra_a, weights @ b + extra_b
        total = rows.sum(axis=-1)
        agreed = weights @ (cells[0] == cells[1]) + np.minimum(extra_a, extra_b).sum(axis=-1)
        chance = (rows * columns).sum(axis=-1) / total**2
        return (agreed / total - chance) / (1 - chance)

    rng = np.random.default_rng(0)
    weights = rng.standard_gamma(counts, (_DRAWS, len(counts)))
    one = rng.integers(len(labels), size=_DRAWS)
    other = (one + rng.integers(1, len(labels), _DRAWS)) % len(labels)
    same, different = np.eye(len(labels))[[one, other]] * rng.standard_exponential((_DRAWS, 1))
    value = float(kappa(counts, np.zeros(1), np.zeros(1)))
    low = np.quantile(kappa(weights, same, different), 0.025)
    high = np.quantile(kappa(weights, same, same), 0.975)
    return value, min(float(low), value), min(max(float(high), value), 1.0)
