"""The one rule that decides whether a label is auto-accepted, and every constant behind it."""

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.methods import nonconformity_of
from napari_mrhcp.conformal.nonconformity import ScoreInputs
from napari_mrhcp.core.predictions import Predictions

if TYPE_CHECKING:
    from napari_mrhcp.conformal.calibration import Calibration

DEFAULT_MAX_ERROR = 0.05
AUDITED_ERRORS = 20
"""Audits are enough to hold this many errors at the limit: 400 at 5%. The error of the accepted
labels then scatters by about a quarter of the limit."""
SMALL_STUDY_AUDIT_RATE = 0.08
"""A smaller study audits this share, plus the 1 / limit that it takes to accept anything."""
AUDITS_PER_PILOT_AUDIT = 6
"""A stated confidence needs a fixed model. A pilot sample this much smaller tells when."""
FEWEST_FORECAST_UNITS = 15
"""A forecast needs labels from this many subjects or images. Fewer may miss a kind of image."""
FEWEST_FORECAST_EXAMPLES = 3
"""A forecast accepts nothing as a class that it has met less often."""
MOST_OVER_THE_MEAN = 3
"""In a forecast, a unit gives at most this many times the mean number of labels. Else a few wholly
labelled images would speak for all the audited ones."""
ERRORS_TO_REPLACE_A_FORECAST = 5
"""With fewer audits than hold this many errors at the limit, a forecast is the better evidence."""
FORECAST_AUDIT_RATE = 0.1
"""Until then, this share of the instances is audited, as a check on the forecast."""
RARITY_EXPONENT = 0.5
"""A class enters a set at odds in proportion to its share to this power. At 0, a rare class is
swallowed by common ones, and at 1 it enters most sets."""
MOST_OF_A_CLASS_MISSED = 0.25
"""Of one class: the most that sets at a stated coverage leave out, and the most that audits may
find under other names before the model is made to learn from them."""
_SUGGESTION_ODDS = 0.2
"""With no calibration, a set shows the classes that are this likely beside the likeliest."""


class Flag(IntEnum):
    """Why an instance is not auto-accepted."""

    NONE = 0
    UNCALIBRATED = 1
    """Neither audits nor a forecast cover it yet."""
    AMBIGUOUS = 2
    """Its label set has several members."""
    EMPTY_SET = 3
    RARE_CLASS = 4
    """Calibration has too few examples of its class."""
    UNFAMILIAR_IMAGE = 5
    """Its image is unlike those that the forecast rests on."""
    SKIPPED = 6
    """A person found it too hard to answer, and nothing else stands in the way."""


class Acceptance(NamedTuple):
    """Label sets, and which of them are auto-accepted."""

    sets: NDArray[np.bool_]
    """(n, classes)"""
    flags: NDArray[np.int8]
    """(n,): a `Flag`."""
    uncertainty: NDArray[np.float64]
    """(n,): the cutoff at which the set becomes a singleton."""

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """(n,): the rows that need no review."""
        return self.flags == Flag.NONE


def accept(
    calibration: "Calibration",
    predictions: Predictions,
    within: NDArray | None = None,
    *,
    unfamiliar: NDArray | bool = False,
    skipped: NDArray | bool = False,
) -> Acceptance:
    """Give each instance its label set, and accept the singletons that nothing speaks against.

    Parameters
    ----------
    within : (n, classes) array of bool, optional
        The classes that each instance is known to be among.
    unfamiliar, skipped : (n,) array of bool, optional
        The instances whose image the guard stops, and those that a person skipped.
    """
    rows = calibration.inputs(predictions, within)
    odds = rival_odds(calibration, rows)
    if calibration.cutoff is not None:
        sets = odds > calibration.cutoff
    elif calibration.thresholds:
        sets = calibration.set_predictor(rows).sets(np.array(calibration.thresholds))
    else:
        sets = rows.p >= _SUGGESTION_ODDS * rows.confidence
    if calibration.floors:
        sets |= rows.p - rows.jitter >= np.array(calibration.floors)[:, None]
    sets &= rows.allowed
    size, top = sets.sum(axis=0, dtype=np.uint8), (rows.likeliest, np.arange(len(rows)))
    unsure = size > 1
    if calibration.least_confidence is not None:
        unsure |= (size == 1) & ~(sets[top] & (rows.confidence >= calibration.least_confidence))
    reasons = {
        Flag.UNCALIBRATED: not calibration.is_fitted,
        Flag.UNFAMILIAR_IMAGE: unfamiliar,
        Flag.AMBIGUOUS: unsure,
        Flag.EMPTY_SET: size == 0,
        Flag.RARE_CLASS: sets[list(calibration.too_rare)].any(axis=0),
        Flag.SKIPPED: skipped,
    }
    conditions = [np.broadcast_to(each, len(rows)) for each in reasons.values()]
    flags = np.select(conditions, list(map(np.int8, reasons)), np.int8(Flag.NONE))
    odds[top] = -np.inf
    return Acceptance(np.ascontiguousarray(sets.T), flags, odds.max(axis=0))


def rival_odds(calibration: "Calibration", rows: ScoreInputs) -> NDArray[np.float64]:
    """(classes, n): each class's conformity over the likeliest class's, raised for rare classes.

    A set holds the classes above one cutoff, so sets become singletons in one order as it rises.
    """
    odds, top = (
        1 - nonconformity_of(calibration.goal.method, rows),
        (rows.likeliest, np.arange(len(rows))),
    )
    odds /= odds[top].clip(1e-6)
    odds *= np.power(calibration.class_shares or [1], -RARITY_EXPONENT)[:, None]
    odds[top] = np.inf
    return np.where(rows.allowed, odds, -np.inf) if rows.allowed.ndim else odds


def audits_needed(instances: int, limit: float, confidence: float | None) -> int:
    """How many of a study's undecided instances to audit. A stated confidence takes twice that."""
    count = min(AUDITED_ERRORS / limit, 1.25 / limit + SMALL_STUDY_AUDIT_RATE * instances)
    return min(round(count * (2 if confidence else 1)), instances)


def error_interval(wrong: int, audits: int) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval. A forecast ends when all of it lies above the limit."""
    from scipy.special import betaincinv

    low = betaincinv(wrong, audits - wrong + 1, 0.025) if wrong else 0.0
    high = betaincinv(wrong + 1, audits - wrong, 0.975) if wrong < audits else 1.0
    return float(low), float(high)
