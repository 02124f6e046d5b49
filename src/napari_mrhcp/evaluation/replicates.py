"""Each subject's share, density, area fraction and diameter of every class, free of labelling bias.

A subject's total is that of the predictions, plus each of its own audits' errors times the number
of unseen objects that the audit stands for. That is noisy, but it is unbiased and independent of
the other subjects', so the spread between subjects holds the labelling error too, whatever its
rate in each condition. What a few audits cannot show is covered by a floor on that spread.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.evaluation.estimation import (
    UNKNOWN,
    AuditedPredictions,
    CountEstimate,
    crosstab,
    estimate_counts,
)

MEASURES = "share", "density", "area_fraction", "diameter"
_Z = 1.96


@dataclass(frozen=True, eq=False)
class Replicates:
    """One measure in one condition. NaN stands where a subject has no value."""

    values: NDArray
    """(subjects, classes), corrected with the audits."""
    uncorrected: NDArray
    labelling_error: NDArray
    """For each class, the standard error that labelling leaves in the condition as a whole."""

    def of_class(self, column: int) -> tuple[NDArray, float]:
        """The subjects' values, and the least variance that their mean can have."""
        known = np.isfinite(self.values[:, column])
        plain = self.uncorrected[known, column]
        between = plain.var(ddof=1) / len(plain) if len(plain) > 1 else 0
        error = self.labelling_error[column]
        return self.values[:, column], float(between + error**2) if error > 0 else 0


def measure_replicates(
    data: AuditedPredictions,
    classes: int,
    subject: NDArray,
    sizes: NDArray,
    surfaces: NDArray,
    with_missed: Callable[[CountEstimate], CountEstimate] = lambda found: found,
) -> dict[str, Replicates]:
    """The `MEASURES` of one condition's subjects.

    Parameters
    ----------
    data
        The condition's objects. The first outcomes are the classes, and two more follow.
    classes
        How many classes there are.
    subject
        Each object's subject, numbered from 0.
    sizes
        Each object's area, or NaN where it has no outline.
    surfaces
        The area in which each subject's objects were counted, in the same unit.
    with_missed
        Adds the objects that have no outline to the condition's counts. Each subject's counts grow
        in the same proportion.
    """
    shape, outcome = (len(surfaces), classes + 2), data.outcome
    weight, known = _calibrated_weights(data), outcome != UNKNOWN
    audit, outlined = weight > 0, ~np.isnan(sizes)

    def totals(values: NDArray) -> NDArray:
        """(2, subjects, classes): the sums of the values, corrected and not."""
        plain = crosstab(shape, subject[known], outcome[known], weights=values[known])
        gained, lost = (
            crosstab(shape, subject[audit], labels[audit], weights=(weight * values)[audit])
            for labels in (data.answer, data.predicted)
        )
        return np.stack([plain + gained - lost, plain])[..., :classes]

    outlines = estimate_counts(data, classes + 2)
    whole = with_missed(outlines)
    growth = np.nan_to_num(whole.count / _positive(outlines.count), nan=1)[0, :classes]
    # An object with neither an answer nor a prediction may be of any class.
    error = ((whole.high - whole.low)[0, :classes] / 2 + (~known).sum()) / _Z
    sizes = np.nan_to_num(sizes)
    diameters = 2 * np.sqrt(sizes / np.pi)
    counts, members, lengths = map(totals, (np.ones(len(sizes)), 1.0 * outlined, diameters))
    doubtful = outlined & (data.answer == UNKNOWN)
    with np.errstate(invalid="ignore", divide="ignore"):
        area = _positive(surfaces)[:, None]
        # Points and poor outlines are taken to be as large as the others of their class.
        covered = growth * totals(sizes) * np.where(counts[1] > 0, counts[1] / members[1], 1)
        counts *= growth
        objects = counts.sum(axis=2, keepdims=True)
        # The ratio is linearised, since a rare class's corrected count can be near zero.
        usual = lengths[1] / members[1]
        shift = (lengths[0] - usual * members[0]) / members.max(axis=0)
        overall = lengths[1].sum(axis=0) / members[1].sum(axis=0)
        apart = _root_mean_square(diameters[doubtful, None] - overall)
        found = {
            "share": (counts / _positive(objects), error / objects[1].sum()),
            "density": (counts / area, error / surfaces.sum()),
            "area_fraction": (
                covered / area,
                error * _root_mean_square(sizes[doubtful]) / surfaces.sum(),
            ),
            "diameter": ((usual + shift, usual), error * apart / members[1].sum(axis=0)),
        }
    return {name: Replicates(both[0], both[1], floor) for name, (both, floor) in found.items()}


def _calibrated_weights(data: AuditedPredictions) -> NDArray:
    """The audits' weights, scaled so that each stratum's add up to its unseen objects."""
    weight = data.weight
    stratum = np.unique(data.predicted * 256 + data.kind, return_inverse=True)[1]
    unseen, sums = np.bincount(stratum, data.unseen), np.bincount(stratum, weight)
    return weight * (unseen / np.where(sums > 0, sums, 1))[stratum]


def _positive(values: NDArray) -> NDArray:
    return np.where(values > 0, values, np.nan)


def _root_mean_square(values: NDArray) -> NDArray:
    return np.sqrt(np.square(values).sum(axis=0) / max(len(values), 1))
