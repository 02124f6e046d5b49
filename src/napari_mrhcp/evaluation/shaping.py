"""Shaping label sets with margin tables, and measuring their composition.

`margins[y, i]` is how far class i must stay below the true class y. A low margin lets them share
a set, and a high one keeps them apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.adjustment import Adjustment
from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.core import worker
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.evaluation import metrics
from napari_mrhcp.evaluation.metrics import Measures
from napari_mrhcp.evaluation.sample import HeldOutSample

LOW, HIGH = 1.0, 5.0
RULES = {
    "size-by-risk": "Larger sets at higher risk",
    "one-risk": "One risk level a set",
    "no-confusable": "No confusable pair in a set",
}
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class ClassRelations:
    """The risk level of each of a model's classes, and the pairs that are easily confused."""

    risks: tuple[int | None, ...]
    pairs: tuple[tuple[int, int], ...]

    @property
    def levels(self) -> list[int]:
        return sorted({risk for risk in self.risks if risk is not None})

    @property
    def rules(self) -> list[str]:
        """Those that the taxonomy says enough for."""
        return [r for r in RULES if (self.pairs if r == "no-confusable" else len(self.levels) > 1)]

    def margins(self, rule: str, probabilities: NDArray) -> NDArray[np.float64]:
        if rule == "size-by-risk":
            high = ~self._companions(probabilities)
        else:
            high = np.zeros((len(self.risks),) * 2, bool)
            for a, b in metrics.mixed_risk_pairs(self.risks) if rule == "one-risk" else self.pairs:
                high[a, b] = high[b, a] = True
        return np.where(high, HIGH, LOW) * (1 - np.eye(len(high)))

    def _companions(self, probabilities: NDArray) -> NDArray[np.bool_]:
        """Each class's nearest rivals: none at the lowest risk, then two, three and so on."""
        rivalry = probabilities.T.astype(float) @ probabilities
        np.fill_diagonal(rivalry, -1)
        steps = np.array([0 if risk is None else self.levels.index(risk) for risk in self.risks])
        return (-rivalry).argsort(axis=1).argsort(axis=1) < (steps + (steps > 0))[:, None]


class Composition(Measures):
    """The sets of split conformal prediction (LAC) under one head."""

    size_by_risk: dict[int, float]
    mixed_risk_share: float
    confusable_share: float
    coverage_gap: float


def fit_head(
    name: str, labels: Sequence[int], probabilities: NDArray, margins: NDArray, progress: Progress
) -> Adjustment:
    layers = worker.run(
        "napari_mrhcp.classifier.hinge:train_head",
        probabilities[:: -(-len(probabilities) // _MOST_ROWS)],
        margins,
        progress=progress,
        message="Training a hinge-loss head",
    )
    return Adjustment.of(name, labels, layers)


def composition(
    sample: HeldOutSample, relations: ClassRelations, target: float, head: Adjustment | None
) -> Composition:
    """With no head, that of the model as it is, which was trained with cross-entropy."""
    outcome = sample.outcome(Goal(coverage=target, method="lac", adjustment=head))
    risk = np.array(relations.risks, float)[sample.truth]
    return Composition(
        **metrics.measure(head.name if head else "Cross-entropy", outcome).model_dump(),
        size_by_risk={
            n: metrics.measure("", outcome[risk == n]).mean_size for n in relations.levels
        },
        mixed_risk_share=metrics.share_with_a_pair(
            outcome.sets, metrics.mixed_risk_pairs(relations.risks)
        ),
        confusable_share=metrics.share_with_a_pair(outcome.sets, relations.pairs),
        coverage_gap=metrics.coverage_gap(outcome, target),
    )


def compare_heads(
    sample: HeldOutSample, relations: ClassRelations, target: float, progress: Progress = silent
) -> list[Composition]:
    """Cross-entropy beside each margin table that the taxonomy allows; none if it allows none."""
    p = sample.predictions.probabilities
    heads = [fit_head(RULES[r], (), p, relations.margins(r, p), progress) for r in relations.rules]
    return [composition(sample, relations, target, head) for head in (None, *heads) if heads]
