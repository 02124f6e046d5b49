"""Where auto-acceptance stops, and when it starts again."""

import math

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.workflow.learning.evidence import Evidence
from napari_mrhcp.workflow.learning.population import Population
from napari_mrhcp.workflow.learning.scoring import Scored
from napari_mrhcp.workflow.learning.versions import OUTLINED, CalibrationRecord, Guard, Trial

_LATEST_AUDITS = 100
# The budget is an average, and honest images scatter about it. A stop needs so many failures
# that this multiple of the budget would give them less often than this.
_TOLERATED = 1.5
_CHANCE = 0.005


def assess(
    evidence: Evidence, accepted: NDArray, wrong: NDArray, budget: float, before: Guard
) -> Guard:
    """Judge how the fair labels fare under new thresholds."""
    trials = tuple(
        Trial(
            signature=signature.tolist(),
            accepted=accepted[rows := (evidence.image == image) & (evidence.probe == 0)].sum(),
            wrong=wrong[rows].sum(),
        )
        for image, signature in evidence.unfamiliar.items()
    )
    audits = np.flatnonzero(accepted & (evidence.audit > 0))
    failing = {}
    for image in np.unique(evidence.image[audits[wrong[audits]]]).tolist():
        own = wrong[audits[evidence.image[audits] == image]]
        if _fails(own, budget, image in before.failing):
            failing[image] = f"{own.sum()} of its {len(own)} audits were wrong"
    familiar = audits[~np.isin(evidence.image[audits], [*evidence.unfamiliar])]
    latest = wrong[familiar[np.argsort(evidence.audit[familiar])][-_LATEST_AUDITS:]]
    halted = f"{latest.sum()} of the last {len(latest)} audits were wrong"
    fails = _fails(latest, budget, bool(before.halted))
    return Guard(trials=trials, failing=failing, halted=halted if fails else "")


def why_stopped(calibration: CalibrationRecord, population: Population, scored: Scored) -> str:
    """Why nothing is auto-accepted in an image, or ""."""
    guard = calibration.guard
    if reason := guard.halted or guard.failing.get(population.image.id):
        return reason
    finders = set(population.roster["detector"][population.roster["label"] == NO_LABEL].tolist())
    outdated = finders - {OUTLINED, calibration.detector}
    if outdated and not any(calibration.of_detector(finder).share for finder in finders):
        return "an earlier detector found its objects, so detect them again"
    if not scored.unfamiliar:
        return ""
    alike = [t for t in guard.trials if math.dist(t.signature, scored.signature) <= 1]
    accepted, wrong = sum(t.accepted for t in alike), sum(t.wrong for t in alike)
    return "" if (wrong + 1) / (accepted + 1) <= calibration.main.goal.level else scored.unfamiliar


def _fails(wrong: NDArray, budget: float, failed_before: bool) -> bool:
    count, failures = len(wrong), int(wrong.sum())
    if failures <= budget * count:
        return False
    if failed_before:
        return True
    from scipy.special import bdtrc

    return bool(bdtrc(failures - 1, count, min(_TOLERATED * budget, 1)) < _CHANCE)
