"""The conformal methods side by side, on the same probabilities and the same held-out images."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.evaluation import metrics
from napari_mrhcp.evaluation.metrics import Interval, Measures, measure
from napari_mrhcp.evaluation.sample import HeldOutSample
from napari_mrhcp.evaluation.shaping import Composition

TITLES = {
    "mrhcp": "MR-HCP",
    "lac": "Split (LAC)",
    "mondrian": "Mondrian",
    "aps": "APS",
    "aps-bucketed": "Bucketed APS",
    "raps": "RAPS",
    "morphology": "Flat morphology",
    "hcc": "HCC",
}
FRONTIER = (0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.99)
LAMBDAS = (0.0, 0.02, 0.05, 0.15)
ETAS = (0.0, 0.25, 0.5, 0.75)
BINS = (2, 4)
IOUS = (0.3, 0.5, 0.7)
_FORM_LAMBDA = 0.05


class Method(Measures):
    """How one conformal method fares on held-out labels."""

    title: str
    target: float
    coverage_gap: float
    intervals: dict[str, Interval]
    """95%, by resampling images or subjects."""
    accepted_share: float
    """Under the error budget, in place of the coverage target."""
    accepted_error: float
    by_group: list[Measures]
    by_class: list[Measures]
    frontier: list[Measures]
    """At each of a range of coverage targets."""


class Detections(BaseModel):
    """How the sets fare on what the detector found, where labelled outlines tell the truth."""

    matched: Measures
    unmatched: Measures
    objects: int
    """In the images whose outlines are complete, and that the detector did not learn from."""
    missed: int
    ablations: list[Measures]


class Comparison(BaseModel):
    """The conformal methods side by side, on held-out labels. It prints as tables."""

    instances: int
    units: int
    max_error: float
    accuracy: float
    ece: float
    brier: float
    confidence_bins: list[tuple[float, float, float]]
    """Mean confidence, accuracy and share of the instances."""
    methods: list[Method]
    ablations: list[Measures]
    detections: Detections | None = None
    shaping: list[Composition] = []

    def __str__(self) -> str:
        return self.as_text()

    def as_text(self, *, by_class: bool = False) -> str:
        """Tables for people to read, with those of each group and class if `by_class`."""
        from napari_mrhcp.evaluation import tables

        details = tables.breakdown(self.methods) if by_class else []
        return "\n\n".join(map(str, [*tables.comparison(self), *details]))


def compare(
    sample: HeldOutSample, target: float, max_error: float, progress: Progress = silent
) -> Comparison:
    probabilities, truth = sample.predictions.probabilities, sample.truth
    names = track(list(TITLES), "Comparing the methods", within(progress, 0, 0.85))
    methods = [_method(name, sample, target, max_error) for name in names]
    variants = list(_variants(sample, target))
    variants_done = track(variants, "Trying variants", within(progress, 0.85, 1))
    return Comparison(
        instances=len(sample),
        units=len(np.unique(sample.units)),
        max_error=max_error,
        accuracy=(probabilities.argmax(axis=1) == truth).mean(),
        ece=metrics.calibration_error(probabilities, truth),
        brier=metrics.brier(probabilities, truth),
        confidence_bins=metrics.confidence_bins(probabilities, truth).tolist(),
        methods=methods,
        ablations=[measure(name, varied.outcome(goal)) for name, varied, goal in variants_done],
    )


def on_detections(
    found: HeldOutSample,
    matched: NDArray,
    rematched: Mapping[float, HeldOutSample],
    target: float,
    objects: int,
    missed: int,
) -> Detections:
    """`rematched` has, by IoU, the detections that match an object at that IoU."""
    goal = Goal(coverage=target)
    outcome = found.outcome(goal)
    variants = {f"Matched at IoU {iou:g}": sample for iou, sample in rematched.items()}
    if not np.isnan(found.predictions.detector).all():
        variants |= {f"η = {eta:g}": found.scored_with(eta=eta) for eta in ETAS}
    return Detections(
        matched=measure("Matched", outcome[matched]),
        unmatched=measure("Unmatched", outcome[~matched]),
        objects=objects,
        missed=missed,
        ablations=[measure(name, sample.outcome(goal)) for name, sample in variants.items()],
    )


def _method(name: str, sample: HeldOutSample, target: float, max_error: float) -> Method:
    outcome = sample.outcome(Goal(coverage=target, method=name))
    budgeted = sample.outcome(Goal(max_error=max_error, method=name))
    group = np.array(sample.scoring.group_of)[sample.truth]
    return Method(
        **measure(name, outcome).model_dump(),
        title=TITLES[name],
        target=target,
        coverage_gap=metrics.coverage_gap(outcome, target),
        intervals=metrics.bootstrap(outcome),
        accepted_share=budgeted.accepted.mean(),
        accepted_error=1 - measure(name, budgeted[budgeted.accepted]).coverage,
        by_group=[measure(title, outcome[group == g]) for g, title in enumerate(sample.groups)],
        by_class=[measure(n, outcome[sample.truth == c]) for c, n in enumerate(sample.classes)],
        frontier=[
            measure(f"{level:g}", sample.outcome(Goal(coverage=level, method=name)))
            for level in FRONTIER
        ],
    )


def _variants(sample: HeldOutSample, target: float) -> Iterator[tuple[str, HeldOutSample, Goal]]:
    """MR-HCP with one thing changed."""
    goal = Goal(coverage=target)
    for lam in LAMBDAS:
        yield f"λ = {lam:g}", sample.scored_with(lam=lam), goal
    for bins in BINS:
        yield f"{bins} intensity bins", sample, Goal(coverage=target, bins=bins)
    lam = sample.scoring.lam or _FORM_LAMBDA  # at 0, every form is the same
    for form in "multiplicative", "soft-clip":
        varied = Goal(coverage=target, method=f"mrhcp-{form}")
        yield f"{form.capitalize()}, λ = {lam:g}", sample.scored_with(lam=lam), varied
    alpha = 1 - target
    yield "As published", sample, Goal(as_published=(alpha * 2 / 3, alpha / 3))
