"""The conformal methods on each labelled set, and the default recipe beside the reference.

Probabilities are out of fold, and each image's sets come from thresholds fitted on other images.
"""

from pathlib import Path

import numpy as np

from benchmarks.acceptance import Judged, fit, splits
from benchmarks.common import parser
from benchmarks.labelled import SETS, Labelled, load, of_images
from napari_mrhcp.classifier.model import Model
from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.core.predictions import Predictions
from napari_mrhcp.evaluation import comparison, shaping, tables
from napari_mrhcp.evaluation.estimation import UNKNOWN, AuditedPredictions, estimate_counts, wilson
from napari_mrhcp.evaluation.metrics import measure
from napari_mrhcp.evaluation.sample import HeldOutSample
from napari_mrhcp.features.spec import choose_spec

DRAWS = 200
AUDIT_RATE = 0.1
RISKS = {"ASC-US": 1, "LSIL": 1, "ASC-H": 2, "HSIL": 2, "SCC": 2}
CONFUSABLE = ("ASC-US", "LSIL"), ("ASC-H", "HSIL")


def thinned(data: Labelled, images: int | None) -> Labelled:
    count = len(data.samples)
    return data.only(range(0, count, -(-count // images))) if images else data


def sample_of(data: Labelled, model: Model, judged: Judged) -> HeldOutSample:
    return HeldOutSample(
        judged.predictions, judged.truth, judged.images, model.scoring, (*data.classes,), ()
    )


def default(data: Labelled, cache: Path | None) -> HeldOutSample:
    spec = choose_spec("default", data.samples)
    features = data.features(spec, cache)
    model = fit(data, features, data.y)
    return sample_of(data, model, Judged.of(model, features, data.y))


def reference(data: Labelled, cache: Path | None) -> HeldOutSample:
    """The recipe keeps only a fifth of its images apart, so five models score a fifth each."""
    spec = choose_spec("reference", data.samples)
    features, found, rows = data.features(spec, cache), [], []
    for split in splits(len(data.samples), 5):
        (known, ours), (new, theirs) = (of_images(features, part) for part in split)
        model = fit(data, known, data.y[ours])
        found.append(model.predict(new))
        rows.append(np.flatnonzero(theirs))
    joined = Predictions.join(found)[np.argsort(np.concatenate(rows))]
    return HeldOutSample(joined, data.y, features.image, model.scoring, (), ())


def excess_size(sample: HeldOutSample, achieved: list[float]) -> np.ndarray:
    """MR-HCP's mean size less 1, at these coverages as measured and not as asked for."""
    asked = np.arange(0.7, 0.99, 0.01)
    curve = [measure("", sample.outcome(Goal(coverage=target))) for target in asked]
    return np.interp(achieved, [m.coverage for m in curve], [m.mean_size - 1 for m in curve])


def count_intervals(sample: HeldOutSample, flagged_are_decided: bool) -> str:
    """Over redraws of the audits, for the classes with at least 100 instances."""
    accepted, predicted = (
        sample.outcome(Goal()).accepted,
        sample.predictions.probabilities.argmax(axis=1),
    )
    rng, true, held, widths = np.random.default_rng(0), np.bincount(sample.truth), [], []
    for _ in range(DRAWS):
        audit = rng.random(len(sample)) < AUDIT_RATE
        answer = np.where(audit | (~accepted & flagged_are_decided), sample.truth, UNKNOWN)
        none = np.zeros(len(sample), bool)
        data = AuditedPredictions(
            predicted, accepted, answer, AUDIT_RATE * audit, ~none, none, none
        )
        found = estimate_counts(data, len(true))
        low, high = wilson(np.bincount(sample.truth[audit], None, len(true)), audit.sum())
        alone = (high - low) * len(sample) * np.sqrt(1 - AUDIT_RATE)
        held.append((found.low[0] <= true) & (true <= found.high[0]))
        widths.append((found.high - found.low)[0] / alone)
    least, width = np.mean(held, axis=0)[true >= 100].min(), np.mean(widths, axis=0)[true >= 100]
    return f"held {least:.1%} or more, {width.min():.2f} to {width.max():.2f} of the audits' width"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--cache", type=Path, help="a folder in which to keep features")
    arguments.add_argument("--images", type=int, help="take only so many images of each set")
    options = arguments.parse_args()
    if options.images and options.cache:
        arguments.error("the cache holds whole sets, so it cannot be used with --images")
    for name in options.sets:
        data = thinned(load(options.data / name), options.images)
        sample = default(data, options.cache)
        found = comparison.compare(sample, target=0.9, max_error=0.05)
        if name == "cervix":
            risks = tuple(RISKS.get(each, 0) for each in data.classes)
            pairs = tuple((data.classes.index(a), data.classes.index(b)) for a, b in CONFUSABLE)
            found.shaping = shaping.compare_heads(sample, shaping.ClassRelations(risks, pairs), 0.9)
        print(f"== {name}", *tables.comparison(found), sep="\n\n")
        for decided in True, False:
            print(f"Counts, flagged decided {decided}: {count_intervals(sample, decided)}")
        if name in ("rbc", "nuclei"):
            levels = [0.9, 0.95]
            both = (excess_size(each, levels) for each in (sample, reference(data, options.cache)))
            for level, ours, theirs in zip(levels, *both, strict=True):
                print(f"Excess size at {level:.0%}: default {ours:.3f}, reference {theirs:.3f}")
        print(flush=True)


if __name__ == "__main__":
    main()
