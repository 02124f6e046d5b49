"""Simulated studies whose subjects differ, and whose classifier may err more in one condition."""

from typing import NamedTuple

import numpy as np

from napari_mrhcp.evaluation.contrasts import MeasuredCondition, contrasts
from napari_mrhcp.evaluation.estimation import UNKNOWN, AuditedPredictions
from napari_mrhcp.evaluation.replicates import MEASURES, measure_replicates

SHARES, DIAMETERS = np.array([0.6, 0.3, 0.1]), np.array([1.0, 1.3, 2.0])
_LOG_SIZE_VARIANCE = 0.15**2 + 0.04**2


class Design(NamedTuple):
    subjects: tuple[int, int] = (5, 5)
    errors: tuple[float, float] = (0.03, 0.03)
    """The chance that an object is taken for the next class, in each condition."""
    effect: float = 0
    """The share that moves from the first class to the second in the second condition."""
    objects: int = 1000
    audits: int = 300
    likeness: float = 150
    """The concentration of the subjects' shares around their condition's."""


def expected(shares, objects):
    """Each measure's mean over all possible subjects. Their counted area is 1."""
    areas = np.pi / 4 * DIAMETERS**2 * np.exp(2 * _LOG_SIZE_VARIANCE)
    return {
        "share": shares,
        "density": objects * shares,
        "area_fraction": objects * shares * areas,
        "diameter": DIAMETERS * np.exp(_LOG_SIZE_VARIANCE / 2),
    }


def condition(rng, name, subjects, shares, error, design):
    own = rng.dirichlet(design.likeness * shares, subjects)
    counts = rng.poisson(own * rng.gamma(100, design.objects / 100, (subjects, 1)))
    subject, truth = np.divmod(np.arange(counts.size).repeat(counts.ravel()), 3)
    size = rng.normal(0, 0.04, subjects)[subject] + rng.normal(0, 0.15, len(truth))
    wrong = rng.random(len(truth)) < (error * rng.gamma(8, 1 / 8, subjects))[subject]
    predicted = (truth + wrong) % 3
    rate = design.audits / (sum(design.subjects) * design.objects)
    chance = rate * np.array([0.9, 0.9, 1.9])[predicted]
    inclusion = chance * (rng.random(len(truth)) < chance)
    answer, no = np.where(inclusion > 0, truth, UNKNOWN), np.zeros(len(truth), bool)
    data = AuditedPredictions(predicted, 0 * truth, answer, inclusion, ~no, no, no)
    areas = np.pi / 4 * (DIAMETERS[truth] * np.exp(size)) ** 2
    measures = measure_replicates(data, 3, subject, areas, np.ones(subjects))
    return MeasuredCondition(name, [(name, n) for n in range(subjects)], measures)


def simulate(design, studies, seed=0):
    """(studies, measures, classes): p before and after its correction, and whether the interval
    held the true difference."""
    rng = np.random.default_rng(seed)
    shares = SHARES, SHARES + np.array([-1, 1, 0]) * design.effect
    first, second = (expected(each, design.objects) for each in shares)
    true = np.concatenate([second[name] - first[name] for name in MEASURES])
    results = []
    for _ in range(studies):
        sides = zip("ab", design.subjects, shares, design.errors, strict=True)
        measured = [condition(rng, *side, design) for side in sides]
        found = contrasts(measured, "xyz", dict.fromkeys(MEASURES, ""))
        low, high, plain, p = np.array([(c.low, c.high, c.p_uncorrected, c.p) for c in found]).T
        results.append([plain, p, (low <= true) & (true <= high)])
    return np.reshape(results, (studies, 3, len(MEASURES), 3)).swapaxes(0, 1)
