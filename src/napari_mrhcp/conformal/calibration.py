"""From labelled predictions and a goal to the thresholds that `acceptance.accept` applies."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, model_validator

from napari_mrhcp.conformal import acceptance, selection
from napari_mrhcp.conformal.adjustment import Adjustment
from napari_mrhcp.conformal.methods import GATED, METHODS, Published, bin_edges, set_predictor
from napari_mrhcp.conformal.nonconformity import ScoreInputs
from napari_mrhcp.conformal.thresholds import SetPredictor, quantile
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.predictions import Predictions, Scoring

MAX_BINS = 16
UNKNOWN, UNLABELLED, SET_ASIDE = -1, -2, -3
"""In place of a class's column: a skipped audit, or a class that the model lacks; an instance that
may be accepted; and one that the audits stand for too, but that can no longer be accepted."""


class Goal(BaseModel):
    """What the user asks for. With nothing given, at most 5% of the accepted may be wrong."""

    model_config = ConfigDict(frozen=True)
    max_error: float | None = None
    """The most that may be wrong among the accepted."""
    confidence: float | None = None
    """How sure it must be that `max_error` holds. With None, it holds on average."""
    coverage: float | None = None
    """The least share of sets that hold the true class. Every singleton is then accepted."""
    method: str = "mrhcp"
    protected: tuple[int, ...] = ()
    """The columns of classes that are held to the goal on their own."""
    bins: int = 0
    """Bins of image intensity, each with its own thresholds for a coverage."""
    as_published: tuple[float, float] | None = None
    """α for groups and for classes: MR-HCP to the letter, with none of our safeguards."""
    adjustment: Adjustment | None = None

    @model_validator(mode="before")
    @classmethod
    def _default(cls, given: dict[str, Any]) -> dict[str, Any]:
        if all(given.get(name) is None for name in ("max_error", "coverage", "as_published")):
            return given | {"max_error": acceptance.DEFAULT_MAX_ERROR}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.max_error, self.coverage, self.as_published].count(None) < 2:
            raise MrhcpError("Give either the most that may be wrong or a coverage, not both.")
        if self.confidence is not None and self.max_error is None:
            raise MrhcpError("A confidence goes with the most that may be wrong, not a coverage.")
        for share in self.max_error, self.coverage, self.confidence, *(self.as_published or ()):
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

    def adjusted(self, predictions: Predictions) -> Predictions:
        """The predictions that sets are made from. `calibrate` and `accept` call this."""
        if self.adjustment is None:
            return predictions
        return replace(predictions, probabilities=self.adjustment(predictions.probabilities))


class Calibration(BaseModel):
    """Thresholds for one model and goal. With none, sets are only suggestions."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
    goal: Goal
    scoring: Scoring
    cutoff: float | None = None
    """Under an error limit: a set holds the classes whose `rival_odds` exceed this."""
    class_shares: tuple[float, ...] = ()
    thresholds: tuple[tuple[float, ...], ...] = ()
    """Under a coverage: the method's conformal quantiles."""
    edges: tuple[float, ...] = ()
    """Of the intensity bins."""
    gated: bool = True
    """False if it was fitted on instances whose group was known."""
    floors: tuple[float, ...] = ()
    """For each class, the probability from which it enters a set whatever the method says."""
    too_rare: tuple[int, ...] = ()
    """The columns of classes that had too few examples for anything to be accepted as them."""
    least_confidence: float | None = None
    """Only in thresholds stored in format 1: singletons less sure than this are flagged."""
    examples: int = 0
    accepted: int = 0
    wrong: int = 0
    """The labelled examples, how many of them would be accepted, and how many wrongly."""

    @property
    def is_fitted(self) -> bool:
        return self.cutoff is not None or bool(self.thresholds)

    @property
    def blocked_by(self) -> list[int]:
        """The protected classes that have too few examples, and so are in every set."""
        return [column for column, floor in enumerate(self.floors) if floor == -np.inf]

    def inputs(self, predictions: Predictions, within: NDArray | None) -> ScoreInputs:
        return ScoreInputs(self.goal.adjusted(predictions), self.scoring, within)

    def set_predictor(self, rows: ScoreInputs) -> SetPredictor:
        if self.goal.as_published:
            return Published(rows, self.edges, self.goal.as_published)
        return set_predictor(self.goal.method, rows, self.edges, gated=self.gated)


def calibrate(
    predictions: Predictions,
    y: NDArray,
    scoring: Scoring,
    goal: Goal,
    within: NDArray | None = None,
    *,
    weights: NDArray | None = None,
    class_shares: NDArray | tuple[float, ...] | None = None,
    known_errors: float = 0.0,
) -> Calibration:
    """Fit thresholds on a random sample of labels that the model did not learn from.

    Parameters
    ----------
    y : (n,) array of int
        Each row's class column, or `UNKNOWN`, which counts as wrong. If some rows are `UNLABELLED`,
        the others are audits drawn among them, and the limit is for those very rows. Else it is
        for new rows like the labelled ones.
    within : (n, classes) array of bool, optional
        The classes that each row is known to be among.
    weights : (n,) array, optional
        How many unlabelled rows each audit stands for, where that differs between audits.
    class_shares : (classes,) array, optional
        Default: the mean of the probabilities.
    known_errors : float
        Errors to count against the limit, besides those that the audits stand for.
    """
    found = Calibration(goal=goal, scoring=scoring, gated=within is None)
    rows, labelled = found.inputs(predictions, within), y >= UNKNOWN
    if class_shares is None:
        class_shares = (rows.p.sum(axis=1) + 1) / (len(rows) + len(rows.p))
    floors = _floors(rows, y, goal)
    found = found.model_copy(
        update={
            "class_shares": tuple(map(float, class_shares)),
            "floors": tuple(floors.tolist()) * bool((floors < np.inf).any()),
            "too_rare": tuple(np.flatnonzero(floors == -np.inf).tolist()),
            "examples": int(labelled.sum()),
        }
    )
    sample = predictions[labelled], None if within is None else within[labelled]
    if goal.max_error:
        unlimited = found.model_copy(update={"cutoff": np.finfo(float).max})
        best = acceptance.accept(unlimited, predictions, within)
        cutoff = _cutoff(best, rows.likeliest != y, y, goal, weights, known_errors)
        found = found.model_copy(update={"cutoff": cutoff})
    elif labelled.any():
        found = _with_quantiles(found, found.inputs(*sample), y[labelled])
    outcome = acceptance.accept(found, *sample)
    wrong = outcome.accepted & (outcome.sets.argmax(axis=1) != y[labelled])
    counts = {"accepted": int(outcome.accepted.sum()), "wrong": int(wrong.sum())}
    return found.model_copy(update=counts)


def calibrate_forecast(
    predictions: Predictions,
    y: NDArray,
    units: NDArray,
    scoring: Scoring,
    goal: Goal,
    within: NDArray | None = None,
    class_shares: NDArray | tuple[float, ...] | None = None,
    in_sample: NDArray | bool = False,
    wrong_as_drawn: NDArray | bool = False,
) -> Calibration | None:
    """`calibrate`, for rows of other subjects or images than these `units`. None if too few.

    A limit allows for one error more than was seen. Errors come bunched by unit, so here it allows
    for the mean overshoot of such a sum: (b + 1) / 2, if an error's bunch holds b on average.
    No label shows what a class that was hardly met will be taken for. So it also allows for one
    more unit, which holds every class alike, and in which those classes are all wrong.

    A detector looks too good in the images that it learnt from, whose rows are `in_sample`. So
    those are charged its errors at the rate of the other rows, where that is higher. Its errors
    are those beyond `wrong_as_drawn`: the classifier's on the same objects' true outlines.
    """
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) < (acceptance.FEWEST_FORECAST_UNITS if goal.max_error else 1):
        return None
    rows = predictions.tie_breaker * sizes[unit] < acceptance.MOST_OVER_THE_MEAN * sizes.mean()
    within = None if within is None else within[rows]
    inputs = predictions[rows], y[rows], scoring, goal, within
    found = calibrate(*inputs, class_shares=class_shares)
    if not goal.max_error:
        return found
    support = np.bincount(y[y >= 0], minlength=len(scoring.group_of))
    rare = support < acceptance.FEWEST_FORECAST_EXAMPLES
    unmet = rare.mean() if within is None else np.mean((within & rare).sum(1) / within.sum(1))
    outcome = acceptance.accept(found, inputs[0], within)
    wrong = outcome.sets.argmax(1) != y[rows]
    errors = np.bincount(unit[rows], outcome.accepted & wrong)
    bunch = errors @ errors / errors.sum() if errors.any() else 1
    allowance = (bunch - 1) / 2 + unmet * rows.sum() / len(sizes)
    seen, anyway = (np.broadcast_to(each, len(y))[rows] for each in (in_sample, wrong_as_drawn))
    if (flattered := outcome.accepted & seen).any():
        if not (fair := outcome.accepted & ~seen).any():
            return None
        added = wrong.astype(int) - anyway
        allowance += max(added[fair].mean() - added[flattered].mean(), 0) * flattered.sum()
    found = calibrate(*inputs, class_shares=class_shares, known_errors=allowance)
    if within is not None:  # other groups say nothing of classes that were just split off
        rare |= np.equal.outer(scoring.group_of, scoring.group_of) @ support < 1 / goal.level
    too_rare = {*found.too_rare, *np.flatnonzero(rare).tolist()}
    return found.model_copy(update={"too_rare": tuple(sorted(too_rare))})


def _cutoff(
    best: acceptance.Acceptance,
    wrong: NDArray,
    y: NDArray,
    goal: Goal,
    weights: NDArray | None,
    known_errors: float,
) -> float | None:
    """The highest cutoff that keeps the limit. `best` is the outcome under the highest of all."""
    audits = y >= UNKNOWN
    order = np.flatnonzero(best.accepted)
    order = order[np.argsort(best.uncertainty[order], kind="stable")]
    audit, wrong, selectable = audits[order], (wrong & audits)[order], y[order] == UNLABELLED
    if not audit.any():
        return None
    if audits.all() and goal.confidence:  # new rows are as good as endless, and like these
        length = selection.with_confidence(audit, wrong, None, goal.level, goal.confidence)
    elif audits.all():  # the next row is the one to be accepted, and may be wrong
        length = selection.within_mean_error(
            wrong, audit, goal.level, 1 - goal.level + known_errors
        )
    elif goal.confidence:
        length = selection.with_confidence(audit, wrong, selectable, goal.level, goal.confidence)
    else:
        count = audits.sum()
        weights = np.full(len(y), (len(y) - count) / count) if weights is None else weights
        weights = weights * count / (count + 1)
        allowance = weights[audits].max() + known_errors
        length = selection.within_mean_error(
            wrong * weights[order], selectable, goal.level, allowance
        )
    if not length:
        return None
    last, beyond = np.append(best.uncertainty[order], np.inf)[length - 1 : length + 1]
    # Midway, so that no row changes sides when its prediction is computed again.
    return float((last + beyond) / 2 if beyond < np.inf else last + 1e-4 * abs(last))


def _with_quantiles(found: Calibration, rows: ScoreInputs, y: NDArray) -> Calibration:
    # Skipped audits are the hard ones, so dropping them would leave the thresholds too tight.
    runner_up = np.argsort(rows.p, axis=0)[-2:][0]
    edges = bin_edges(found.goal.method, found.goal.bins, rows.predictions.intensity)
    found = found.model_copy(update={"edges": edges})
    table = found.set_predictor(rows).fit(np.where(y < 0, runner_up, y), found.goal.level)
    return found.model_copy(update={"thresholds": tuple(map(tuple, table.tolist()))})


def _floors(rows: ScoreInputs, y: NDArray, goal: Goal) -> NDArray[np.float64]:
    """Class-conditional thresholds. A protected class with too few examples is in every set."""
    floors, loose = np.full(len(rows.p), np.inf), acceptance.MOST_OF_A_CLASS_MISSED
    for column in range(len(floors) * (not goal.as_published)):
        scores = (rows.jitter - rows.p[column])[y == column]
        if column in goal.protected:
            floors[column] = -quantile(scores, min(goal.level, loose))
        elif goal.coverage and goal.method in GATED and len(scores) >= 5 / loose:
            # Out of fold, a class that lies in one image would else be in every set.
            floors[column] = max(-quantile(scores, loose), goal.level / 2)
    return floors
