"""From labelled scores and a goal to thresholds, and from thresholds to label sets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, model_validator

from napari_mrhcp.conformal import budget, floors
from napari_mrhcp.conformal.adjustment import Adjustment
from napari_mrhcp.conformal.methods import GATED, METHODS, Published, bin_edges, rule_for
from napari_mrhcp.conformal.nonconformity import Rows
from napari_mrhcp.conformal.thresholds import Rule, fewest_examples
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.scores import Scores, Scoring

DEFAULT_MAX_ERROR = 0.05
MAX_BINS = 16
_SUGGESTION_ODDS = 0.2


class Goal(BaseModel):
    """What the user asks for. With nothing given, at most 5% of the accepted may be wrong."""

    model_config = ConfigDict(frozen=True)
    max_error: float | None = None
    """The most that may be wrong among the accepted."""
    coverage: float | None = None
    """The least share of sets that hold the truth. Every singleton is then accepted."""
    method: str = "mrhcp"
    protected: tuple[int, ...] = ()
    """The columns of classes that must seldom be left out of their own instances' sets."""
    bins: int = 0
    """Bins of image intensity, each with its own thresholds."""
    as_published: tuple[float, float] | None = None
    """α for groups and for classes: MR-HCP to the letter, with none of our safeguards."""
    adjustment: Adjustment | None = None

    @model_validator(mode="before")
    @classmethod
    def _default(cls, given: dict[str, Any]) -> dict[str, Any]:
        if all(given.get(name) is None for name in ("max_error", "coverage", "as_published")):
            return given | {"max_error": DEFAULT_MAX_ERROR}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.max_error, self.coverage, self.as_published].count(None) < 2:
            raise MrhcpError("Give either the most that may be wrong or a coverage, not both.")
        for share in self.max_error, self.coverage, *(self.as_published or ()):
            if share is not None and not 0 < share < 1:
                raise MrhcpError(f"{share:g} is not a share between 0 and 1. For 5%, write 0.05.")
        if self.method not in METHODS:
            raise MrhcpError(f"Unknown method {self.method!r}. Choose from: {', '.join(METHODS)}.")
        if not 0 <= self.bins <= MAX_BINS:
            raise MrhcpError(f"There can be 0 to {MAX_BINS} intensity bins, not {self.bins}.")
        return self

    @property
    def level(self) -> float:
        """The share of mistakes that the goal allows."""
        if self.as_published:
            return sum(self.as_published)
        return self.max_error or 1 - (self.coverage or 0)

    def adjusted(self, scores: Scores) -> Scores:
        """The scores that sets are made from. `calibrate` and `apply` call this themselves."""
        if self.adjustment is None:
            return scores
        return replace(scores, probabilities=self.adjustment(scores.probabilities))


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
    goal: Goal
    scoring: Scoring
    alpha: float
    """Sets hold the truth at least 1 − α of the time."""
    edges: tuple[float, ...]
    thresholds: tuple[tuple[float, ...], ...]
    """Empty where there were too few labels for any: sets are then only suggestions."""
    floors: tuple[float, ...]
    """For each class, the probability from which it enters a set whatever the method says."""
    least_confidence: float | None
    """Singletons less sure than this are flagged. None accepts them all."""
    blocked_by: tuple[int, ...]
    """The protected classes that have too few examples, and so are in every set."""
    examples: int
    share: float = 0.0
    """The share of the calibration examples that would be accepted."""
    error: float = 0.0
    """The share of those that would be wrong."""
    needed: int = 0
    """About how many more labels it takes before anything is accepted."""
    too_narrow: bool = False
    """Nothing is accepted, and what lacks most is more images or the rare classes."""

    def apply(
        self, scores: Scores, within: NDArray | None = None
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The sets, (n, classes), and which of them are accepted, (n,).

        Give `within` exactly if it was given to `calibrate`.
        """
        rows = Rows(self.goal.adjusted(scores), self.scoring, within)
        sets, accepted = self._decide(rows, _rule(self.goal, rows, self.edges))
        return np.ascontiguousarray(sets.T), accepted

    def _decide(self, rows: Rows, rule: Rule) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        if self.thresholds:
            sets = rule.sets(np.array(self.thresholds))
        else:
            sets = rows.p >= _SUGGESTION_ODDS * rows.confidence
        sets = _confine(sets | floors.reached(rows, self.floors), rows)
        accepted = _alone(sets, self.blocked_by)
        if self.least_confidence is not None:
            accepted &= sets[rows.likeliest, np.arange(len(rows))]
            accepted &= rows.confidence >= self.least_confidence
        if rows.allowed is not None:
            certain = _alone(rows.allowed)
            sets, accepted = sets | (rows.allowed & certain), accepted | certain
        return sets, accepted


def calibrate(
    scores: Scores,
    truth: NDArray,
    units: NDArray,
    scoring: Scoring,
    goal: Goal,
    within: NDArray | None = None,
) -> Calibration:
    """Fit thresholds on a fair sample of labels. Rows that are not `held_out` are left out.

    `truth` is a class's column, or -1 for a skipped audit, which is taken to be the runner-up and
    counts as wrong if accepted. `units` numbers each row's subject or image. With `within`,
    (n, classes), each row is known to be one of those classes, and only rows with a choice count.
    """
    usable = scores.held_out if within is None else scores.held_out & (within.sum(axis=1) > 1)
    scores = goal.adjusted(scores)
    order = np.argsort(-Rows(scores, scoring, within).confidence)
    order = order[usable[order]]
    rows = Rows(scores[order], scoring, None if within is None else within[order])
    truth, units = np.asarray(truth, int)[order], np.unique(units[order], return_inverse=True)[1]

    counts = np.bincount(truth[truth >= 0], minlength=len(scoring.group_of))
    protected = () if goal.as_published else goal.protected
    enough = fewest_examples(min(goal.level, floors.ALPHA))
    lacking = {column: enough - int(counts[column]) for column in protected}
    blocked_by = tuple(column for column, missing in lacking.items() if missing > 0)
    edges = bin_edges(goal.method, goal.bins, rows.scores.intensity)
    rule = _rule(goal, rows, edges)

    alpha, least_confidence, level = goal.level, None, goal.level
    least = floors.for_protected(rows, truth, protected, goal.level)
    if goal.max_error:
        possible = np.ones(len(counts), bool) if within is None else within[order].sum(axis=0) > 0
        level = budget.for_labelled(level, truth, units, possible, refining=within is not None)
        alpha, least_confidence, least = _meet_budget(rows, truth, units, rule, level, least)
    elif goal.coverage and goal.method in GATED:
        least = np.minimum(least, floors.for_all(rows, truth, units))
    thresholds = rule.fit(_with_runners_up(rows, truth), np.array([alpha]))[0]
    only_suggests = goal.max_error and np.isinf(thresholds).all()
    calibration = Calibration(
        goal=goal,
        scoring=scoring,
        alpha=alpha,
        edges=edges,
        thresholds=() if only_suggests else thresholds.tolist(),
        floors=least.tolist(),
        least_confidence=least_confidence,
        blocked_by=blocked_by,
        examples=len(rows),
    )

    sets, accepted = calibration._decide(rows, rule)
    if accepted.any():
        right = sets[truth, np.arange(len(rows))] & (truth >= 0)
        outcome = {"share": float(accepted.mean()), "error": float((~right[accepted]).mean())}
        return calibration.model_copy(update=outcome)
    to_unblock = [lacking[c] * (len(rows) + 1) // int(counts[c] + 1) for c in blocked_by]
    needed = max([budget.labels_needed(rows.confidence, goal.level), *to_unblock])
    return calibration.model_copy(update={"needed": needed, "too_narrow": level < goal.level / 2})


def _rule(goal: Goal, rows: Rows, edges: Sequence[float]) -> Rule:
    if goal.as_published:
        return Published(rows, edges, goal.as_published)
    return rule_for(goal.method, rows, edges)


def _meet_budget(
    rows: Rows, truth: NDArray, units: NDArray, rule: Rule, level: float, protection: NDArray
) -> tuple[float, float, NDArray]:
    """α, the least confidence and the floors. Rows come most confident first."""
    tables = rule.fit(_with_runners_up(rows, truth), budget.PATH)
    wrong, blocked = rows.likeliest != truth, np.flatnonzero(protection == -np.inf)
    likeliest = rows.likeliest * len(rows) + np.arange(len(rows))
    reserve = budget.RESERVE if rows.allowed is None else budget.RESERVE_WITHIN

    def choose(least: NDArray, reach: int) -> tuple[float, int]:
        floored = floors.reached(rows, least)
        path = (_confine(rule.sets(table) | floored, rows) for table in tables)
        singletons = (_alone(sets, blocked) & sets.take(likeliest) for sets in path)
        return budget.choose(singletons, wrong, units, level, reserve, reach)

    alpha, furthest = choose(protection, len(rows))
    needed, reach = floors.as_needed(rows, truth, units, furthest)
    least = np.minimum(protection, needed)
    if reach < furthest or (least < protection).any():
        alpha, reach = choose(least, reach)
    return alpha, rows.confidence[reach - 1] if reach else np.inf, least


def _confine(sets: NDArray, rows: Rows) -> NDArray[np.bool_]:
    return sets if rows.allowed is None else sets & rows.allowed


def _alone(sets: NDArray, unless: Sequence[int] | NDArray = ()) -> NDArray[np.bool_]:
    """Which sets are singletons, of a class that is not in `unless`."""
    alone = sets.sum(axis=0, dtype=np.uint8) == 1
    return alone & ~sets[list(unless)].any(axis=0) if len(unless) else alone


def _with_runners_up(rows: Rows, truth: NDArray) -> NDArray:
    """Skipped audits are the hard ones, so dropping them would leave the thresholds too tight."""
    assumed, skipped = truth.copy(), truth < 0
    assumed[skipped] = np.argsort(rows.p[:, skipped], axis=0)[-2:][0]
    return assumed
