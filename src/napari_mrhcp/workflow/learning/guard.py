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

    def by_image(rows: NDArray) -> list[int]:
        return np.bincount(evidence.image[rows], minlength=slots).tolist()

    slots = evidence.image.max(initial=0) + 1
    real, audit = evidence.probe == 0, evidence.audit > 0
    tried, missed = by_image(accepted & real), by_image(wrong & real)
    trials = tuple(
        Trial(signature=signature.tolist(), accepted=tried[image], wrong=missed[image])
        for image, signature in evidence.unfamiliar.items()
    )
    outcomes = zip(by_image(wrong & audit), by_image(accepted & audit), strict=True)
    failing = {
        image: f"{failures} of its {count} audits were wrong"
        for image, (failures, count) in enumerate(outcomes)
        if _fails(failures, count, budget, image in before.failing)
    }
    familiar = np.flatnonzero(accepted & audit & ~np.isin(evidence.image, [*evidence.unfamiliar]))
    latest = wrong[familiar[np.argsort(evidence.audit[familiar])][-_LATEST_AUDITS:]]
    halted = f"{latest.sum()} of the last {len(latest)} audits were wrong"
    fails = _fails(latest.sum(), len(latest), budget, bool(before.halted))
    return Guard(trials=trials, failing=failing, halted=halted if fails else "")


def why_stopped(calibration: CalibrationRecord, population: Population, scored: Scored) -> str:
    """Why nothing is auto-accepted in an image, or ""."""
    guard = calibration.guard
    if reason := guard.halted or guard.failing.get(population.image.id):
        return reason
    finders = set(population.stored["detector"][population.stored["label"] == NO_LABEL].tolist())
    outdated = finders - {OUTLINED, calibration.detector}
    if outdated and not any(calibration.of_detector(finder).share for finder in finders):
        return (
            "an earlier detector found its objects, so detect them again; or the model was frozen "
            "before their detector came, so unfreeze it"
        )
    if not scored.unfamiliar:
        return ""
    alike = [t for t in guard.trials if math.dist(t.signature, scored.signature) <= 1]
    accepted, wrong = sum(t.accepted for t in alike), sum(t.wrong for t in alike)
    return "" if (wrong + 1) / (accepted + 1) <= calibration.main.goal.level else scored.unfamiliar


def _fails(failures: int, count: int, budget: float, failed_before: bool) -> bool:
    if failures <= budget * count:
        return False
    if failed_before:
        return True
    from scipy.special import bdtrc

    return bool(bdtrc(failures - 1, count, min(_TOLERATED * budget, 1)) < _CHANCE)
