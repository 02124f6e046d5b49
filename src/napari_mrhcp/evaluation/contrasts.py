"""Differences between conditions, tested with the subject as the replicate."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import nan, sqrt
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_mrhcp.evaluation.replicates import Replicates

_FEWEST_FOR_WELCH = 4
"""With fewer subjects on one side of an unbalanced design, Welch's test is too often significant.
The smaller side then gives the degrees of freedom, which Hsu (1938) showed to be safe."""


class Contrast(BaseModel, serialize_by_alias=True, alias_generator=lambda name: name.rstrip("_")):
    """One measure of one class in two conditions. What could not be worked out is NaN."""

    class_: str
    measure: str
    unit: str
    conditions: tuple[str, str]
    subjects: tuple[int, int]
    means: tuple[float, float]
    difference: float
    """The first condition's mean less the second's."""
    low: float
    high: float
    """The 95% interval of the difference."""
    p: float
    """After Benjamini and Hochberg's correction over the measure's classes and pairs."""
    p_uncorrected: float
    test: Literal["Welch", "paired", "none"]


class ConditionComparison(BaseModel):
    """A study's conditions, compared pair by pair."""

    comparisons: list[Contrast]
    replicate: Literal["subject", "image"]
    notes: list[str] = []
    """What was assumed or left out."""
    failures: list[str] = []
    """A line for each image that could not be classified."""

    def __str__(self) -> str:
        from napari_mrhcp.evaluation.contrast_tables import contrast_tables

        return "\n\n".join(map(str, [*contrast_tables(self), *self.notes]))


class MeasuredCondition(NamedTuple):
    """A condition's subjects, in the order of the rows of each measure."""

    name: str
    subjects: Sequence[object]
    measures: Mapping[str, Replicates]


def contrasts(
    conditions: Sequence[MeasuredCondition], classes: Sequence[str], units: Mapping[str, str]
) -> list[Contrast]:
    """Each later condition less each earlier one, for the measures that `units` names.

    Two conditions with exactly the same subjects get the paired t-test, and others Welch's.
    """
    from scipy.stats import false_discovery_control

    found: list[Contrast] = []
    for measure, unit in units.items():
        family = [
            _contrast(one, other, measure, column, {"class": name, "unit": unit})
            for other, one in combinations(conditions, 2)
            for column, name in enumerate(classes)
        ]
        tested = [contrast for contrast in family if contrast.test != "none"]
        corrected = false_discovery_control([c.p for c in tested]) if tested else []
        for contrast, p in zip(tested, np.atleast_1d(corrected), strict=True):
            contrast.p = float(p)
        found += family
    return found


def _contrast(
    one: MeasuredCondition, other: MeasuredCondition, measure: str, column: int, about: dict
) -> Contrast:
    from scipy import stats

    (a, least_a), (b, least_b) = (side.measures[measure].of_class(column) for side in (one, other))
    if paired := set(one.subjects) == set(other.subjects):
        b = b[[other.subjects.index(subject) for subject in one.subjects]]
        a, b = a[np.isfinite(a + b)], b[np.isfinite(a + b)]
    a, b = a[np.isfinite(a)], b[np.isfinite(b)]
    means = [float(side.mean()) if len(side) else nan for side in (a, b)]
    difference, fewest = means[0] - means[1], min(len(a), len(b))
    low = high = p = nan
    if fewest > 1:
        if paired:
            errors = (side.measures[measure].labelling_error[column] for side in (one, other))
            variance, df = max(_variance_of_mean(a - b), sum(e**2 for e in errors)), fewest - 1.0
        else:
            parts = max(_variance_of_mean(a), least_a), max(_variance_of_mean(b), least_b)
            variance, df = sum(parts), fewest - 1.0
            if variance and (len(a) == len(b) or fewest >= _FEWEST_FOR_WELCH):
                df = variance**2 / (parts[0] ** 2 / (len(a) - 1) + parts[1] ** 2 / (len(b) - 1))
        margin = stats.t.ppf(0.975, df) * sqrt(variance)
        low, high = difference - margin, difference + margin
        p = 2 * stats.t.sf(abs(difference) / sqrt(variance), df) if variance else not difference
    return Contrast(
        **about,
        measure=measure,
        conditions=(one.name, other.name),
        subjects=(len(a), len(b)),
        means=(means[0], means[1]),
        difference=difference,
        low=low,
        high=high,
        p=float(p),
        p_uncorrected=float(p),
        test="none" if fewest < 2 else "paired" if paired else "Welch",
    )


def _variance_of_mean(values: NDArray) -> float:
    return float(values.var(ddof=1)) / len(values)
