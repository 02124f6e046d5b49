"""A difference estimator of each class's count, from predictions and a random sample of answers.

Counting predicted labels is biased. The objects that nobody has seen are stratified by predicted
class and by kind, and each stratum is shared out as its audits were, each audit weighted by the
number of unseen objects that it stands for. No count is negative, and the total is kept.

A *domain* is a set of objects with a count of its own, such as an image. Most hold few audits, so
they borrow from the others in their *pool*. The borrowed audits are scaled down until they hold
one error of the type in question. That is an exponential prior on the domain's error rate with
the pool's mean: the one of greatest entropy, under which domains differ as much as the rate itself.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

UNKNOWN = -1
_Z = 1.96


@dataclass(frozen=True, eq=False)
class AuditedPredictions:
    """Predictions and answers, with a row for each object. Outcomes are numbered from 0."""

    predicted: NDArray
    """The model's outcome, or `UNKNOWN`."""
    kind: NDArray
    """Audits speak only for objects of their own kind, such as the auto-accepted."""
    answer: NDArray
    """A person's outcome, or `UNKNOWN`."""
    inclusion: NDArray
    """The probability with which an answered audit was drawn. It is 0 for all other rows."""
    sampled: NDArray[np.bool_]
    """In the population that the answered audits were drawn from."""
    skipped: NDArray[np.bool_]
    """An audit that a person passed over. It may hide any error."""
    picked: NDArray[np.bool_]
    """Chosen and answered by a person after the audits had begun."""

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    @property
    def unseen(self) -> NDArray[np.bool_]:
        """Known only by its prediction."""
        return (self.answer == UNKNOWN) & (self.predicted != UNKNOWN)

    @property
    def outcome(self) -> NDArray:
        """The answer, or else the prediction."""
        return np.where(self.answer == UNKNOWN, self.predicted, self.answer)

    @property
    def weight(self) -> NDArray[np.float64]:
        """How many unseen objects each audit stands for: `1 / inclusion - 1`."""
        audit = (self.inclusion > 0) & (self.answer != UNKNOWN) & (self.predicted != UNKNOWN)
        return np.where(audit, 1 / np.where(audit, self.inclusion, 1) - 1, 0)


@dataclass(frozen=True, eq=False)
class CountEstimate:
    """Counts with their 95% intervals. Each array is (domains, outcomes)."""

    decided: NDArray
    predicted: NDArray
    """Of the objects that nobody has seen."""
    count: NDArray
    low: NDArray
    high: NDArray


def estimate_counts(
    data: AuditedPredictions, outcomes: int, domain: ArrayLike = 0, pools: ArrayLike = (0,)
) -> CountEstimate:
    """Estimate the true count of each outcome in each domain.

    Parameters
    ----------
    data
        The objects.
    outcomes
        How many outcomes there are.
    domain
        Each object's domain, numbered from 0. By default they are all in one.
    pools
        Each domain's pool. A domain that is alone in its pool uses only its own audits.
    """
    domain, pools = np.broadcast_to(domain, data.answer.shape), np.asarray(pools)
    shape, seen, unseen = (len(pools), outcomes), data.answer != UNKNOWN, data.unseen
    decided = crosstab(shape, domain[seen], data.answer[seen])
    predicted = crosstab(shape, domain[unseen], data.predicted[unseen])
    count, squares = (decided + predicted).astype(float), np.zeros((2, *shape))
    # Objects that no audit could have been drawn from form a domain of their own.
    parts, part = np.unique(2 * domain + data.sampled, return_inverse=True)
    for kind in np.unique(data.kind[unseen]):
        rows = (data.kind == kind) & (data.predicted != UNKNOWN)
        shift, spread = _correction(data[rows], outcomes, part[rows], pools[parts // 2])
        np.add.at(count, parts // 2, shift)
        np.add.at(squares.swapaxes(0, 1), parts // 2, spread.swapaxes(0, 1))
    below, above = np.sqrt(squares)
    count = np.maximum(count, decided)  # against rounding errors
    low = np.maximum(np.floor(count - below), decided)
    high = np.minimum(np.ceil(count + above), decided + predicted.sum(axis=1, keepdims=True))
    return CountEstimate(decided, predicted, count, low, high)


def crosstab(shape: tuple[int, ...], *indices: NDArray, weights: NDArray | None = None) -> NDArray:
    """Count the rows, or sum their weights, for each combination of indices."""
    flat = np.ravel_multi_index(indices, shape) if len(indices[0]) else np.zeros(0, int)
    return np.bincount(flat, weights, int(np.prod(shape))).reshape(shape)


def wilson(events: NDArray, trials: NDArray) -> tuple[NDArray, NDArray]:
    """The 95% score interval of each rate. With no trials it is 0 to 1."""
    centre = (events + _Z**2 / 2) / (trials + _Z**2)
    variance = np.maximum(_over(events * (trials - events), trials), 0) + _Z**2 / 4
    half = _Z * np.sqrt(variance) / (trials + _Z**2)
    return centre - half, centre + half


def _correction(
    data: AuditedPredictions, outcomes: int, domain: NDArray, pools: NDArray
) -> tuple[NDArray, NDArray]:
    """What to add to each count, and the squares of how far below and above that it may lie."""
    shape, weight = (len(pools), outcomes), data.weight
    audit, wrong = weight > 0, 1 - np.eye(outcomes)

    def total(rows: NDArray, weights: NDArray | None = None) -> NDArray:
        return crosstab(shape, domain[rows], data.predicted[rows], weights=weights)

    def with_others(own: NDArray) -> NDArray:
        """The domain's own sums, stacked on those of the rest of its pool."""
        pooled = np.zeros((pools.max() + 1, *own.shape[1:]))
        np.add.at(pooled, pools, own)
        return np.stack([own, (pooled[pools] - own).round(6)])

    cells = domain[audit], data.predicted[audit], data.answer[audit]
    confusion = with_others(crosstab((*shape, outcomes), *cells, weights=weight[audit]))
    # Each weight is squared as if it were its stratum's largest, since errors may lie just there.
    heaviest = np.zeros(shape)
    np.maximum.at(heaviest, cells[:2], weight[audit])
    sums = confusion.sum(axis=-1)
    squares = with_others(sums[0] * heaviest)
    rates = _over(confusion * wrong, sums[..., None])
    worth = _worth(sums[..., None], squares[..., None], rates[1])
    rate = _over((rates * worth).sum(axis=0), worth.sum(axis=0))
    rate /= np.maximum(rate.sum(axis=2, keepdims=True), 1)
    unseen = total(data.unseen)
    moved = rate * unseen[..., None]
    gains, losses = moved.sum(axis=1), moved.sum(axis=2)

    skipped, answered = (with_others(total(rows)).sum(axis=0) for rows in (data.skipped, audit))
    strata = unseen, sums, squares, skipped, answered
    # A class loses from its own stratum, and gains from all the others.
    spread = _margins(losses, *strata)[::-1] ** 2
    spread += _margins(gains, *(each @ wrong for each in strata)) ** 2

    # Errors that a person hunted down are no longer among the unseen. Where a person confirmed
    # the easy objects instead, the rest hold more errors than their audits suggest.
    picked = data.picked & ~audit & (data.answer != UNKNOWN)
    found = total(picked & (data.answer != data.predicted)).sum(axis=1)
    surplus = found - (total(picked) * rate.sum(axis=2)).sum(axis=1)
    most = _over(unseen, losses, np.inf).min(axis=1)
    factor = np.clip(1 - _over(surplus, losses.sum(axis=1)), 0, most)[:, None]
    change = (factor - 1) * (gains - losses)
    spread += np.stack([change.clip(0), change.clip(max=0)]) ** 2
    return factor * (gains - losses), spread


def _worth(sums: NDArray, squares: NDArray, rate: NDArray) -> NDArray:
    """The effective number of own and of borrowed audits. The latter hold at most one error."""
    own, others = _over(sums**2, squares)
    return np.stack(np.broadcast_arrays(own, others / np.maximum(rate * others, 1)))


def _margins(
    errors: NDArray,
    unseen: NDArray,
    sums: NDArray,
    squares: NDArray,
    skipped: NDArray,
    answered: NDArray,
) -> NDArray:
    """(2, domains, outcomes): how many fewer and more than `errors` the unseen may hold."""
    rate = _over(errors, unseen)
    trials = _worth(sums, squares, rate).sum(axis=0)
    doubtful = trials * _over(skipped, answered)
    low, _ = wilson(rate * trials, trials)
    _, high = wilson(rate * trials + doubtful, trials + doubtful)
    # The unseen are a finite sample too, which adds their own variance to the audits'.
    return np.stack([rate - low, high - rate]) * np.sqrt(unseen * (unseen + trials))


def _over(top: NDArray, bottom: NDArray, otherwise: float = 0) -> NDArray:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
