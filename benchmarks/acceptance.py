"""Forecasts: how much is auto-accepted, and how much of that wrongly, in images that no model saw.

Each split holds out a fifth of the images, and five splits hold out each image once. The model is
fitted, tuned and calibrated on the rest. With `--images`, it has only so many of those.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.transform import rescale

from benchmarks.common import parser
from benchmarks.labelled import SETS, Labelled, load, of_images
from napari_mrhcp.classifier.features import Features
from napari_mrhcp.classifier.model import Model, model_class
from napari_mrhcp.conformal.acceptance import accept
from napari_mrhcp.conformal.calibration import Calibration, Goal, calibrate_forecast
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.predictions import Predictions
from napari_mrhcp.features.spec import FeatureSpec, Sample, choose_spec

BUDGETS = (0.02, 0.05, 0.10)
GOALS = {f"{budget:.0%} wrong": Goal(max_error=budget) for budget in BUDGETS}
GOALS["90% coverage"] = Goal(coverage=0.90)
FOLDS = 5


def fit(data: Labelled, features: Features, y: np.ndarray, thorough: bool = False) -> Model:
    return model_class(features.spec.recipe).fit(features, y, data.group_of, thorough=thorough)


@dataclass(frozen=True)
class Judged:
    """Some images, as one model sees them."""

    predictions: Predictions
    truth: np.ndarray
    images: np.ndarray
    stopped: np.ndarray
    """For each image."""

    @classmethod
    def of(cls, model: Model, features: Features, y: np.ndarray) -> "Judged":
        stopped = np.array([*map(bool, model.why_unfamiliar(features))])
        return cls(model.predict(features), y, features.image, stopped)

    def forecast(self, model: Model, goal: Goal) -> Calibration:
        rows = self.predictions.held_out & ~self.stopped[self.images]
        inputs = self.predictions[rows], self.truth[rows], self.images[rows], model.scoring, goal
        found = calibrate_forecast(*inputs, class_shares=model.prior)
        return found or Calibration(goal=goal, scoring=model.scoring)

    def tally(self, calibration: Calibration, counted: np.ndarray) -> dict[str, np.ndarray]:
        """Sums that can be added up over splits. `counted` marks the classes with enough labels."""
        found = accept(calibration, self.predictions, unfamiliar=self.stopped[self.images])
        sets, accepted = found.sets, found.accepted
        covered = sets[np.arange(len(sets)), self.truth]
        wrong = accepted & ~covered
        return {
            "objects": len(sets),
            "accepted": accepted.sum(),
            "wrong": wrong.sum(),
            "covered": covered.sum(),
            "members": sets.sum(),
            "images": len(self.stopped),
            "stopped": self.stopped.sum(),
            "of_class": np.bincount(self.truth, minlength=len(counted)) * counted,
            "misnamed": np.bincount(self.truth, wrong, len(counted)) * counted,
        }


def splits(images: int, count: int, labelled: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for split in range(count):
        known = np.random.default_rng(split // FOLDS).permutation(images) % FOLDS != split % FOLDS
        if labelled:
            known = np.random.default_rng(split).permutation(images) < labelled
        yield np.flatnonzero(known), np.flatnonzero(~known)


def enlarged(plane: Plane, outlines: Sequence[Outline]) -> Sample:
    pixels = rescale(plane.data, 1.5, order=3, preserve_range=True, channel_axis=2)
    grown = [
        Outline.of_mask(rescale(o.mask, 1.5, order=0), int(o.top * 1.5), int(o.left * 1.5))
        for o in outlines
    ]
    return Plane(pixels.round().astype(np.uint8)), grown


def filtered(change: Callable[[np.ndarray], np.ndarray]) -> Callable[..., Sample]:
    return lambda plane, outlines: (
        Plane(change(plane.data * 1.0).round().clip(0, 255).astype(np.uint8)),
        outlines,
    )


CHANGES = {
    "enlarged 1.5 times": enlarged,
    "blurred by 1 pixel": filtered(lambda pixels: gaussian_filter(pixels, (1, 1, 0))),
    "blurred by 2 pixels": filtered(lambda pixels: gaussian_filter(pixels, (2, 2, 0))),
    "red +10%, blue -10%": filtered(lambda pixels: pixels * (1.1, 1, 0.9)),
    "red +25, green -25": filtered(lambda pixels: np.add(pixels, (25, -25, 0))),
}


def strangers(
    data: Labelled, other: Labelled, spec: FeatureSpec, cache: Path | None
) -> dict[str, tuple[Features, np.ndarray]]:
    """Every third image changed in each way, and another set, whose labels then mean nothing."""
    found, third = {}, data.only(range(0, len(data.samples), 3))
    for number, (name, change) in enumerate(CHANGES.items()):
        samples = [change(*sample) for sample in third.samples]
        changed = replace(third, name=f"{data.name}{number}", samples=samples)
        found[name] = changed.features(spec, cache), changed.y
    few = other.only(range(0, len(other.samples), 3))
    few = replace(few, name=f"{other.name}-few", group_of=data.group_of)
    return found | {other.name: (few.features(spec, cache), few.y)}


def run_split(
    data: Labelled,
    features: Features,
    unusual: dict[str, tuple[Features, np.ndarray]],
    split: tuple[np.ndarray, np.ndarray],
    thorough: bool,
) -> dict[str, dict[str, np.ndarray]]:
    (known, ours), (new, theirs) = (of_images(features, part) for part in split)
    model = fit(data, known, data.y[ours], thorough)
    seen, unseen = Judged.of(model, known, data.y[ours]), Judged.of(model, new, data.y[theirs])
    usable = seen.predictions.held_out
    examples = [seen.images[usable & (seen.truth == c)] for c in range(len(data.classes))]
    counted = np.array([len(own) >= 20 and len(set(own)) >= 5 for own in examples])
    calibrations = {name: seen.forecast(model, goal) for name, goal in GOALS.items()}
    tallies = {name: unseen.tally(each, counted) for name, each in calibrations.items()}
    for name, (changed, y) in unusual.items():
        if name in CHANGES:
            changed, rows = of_images(changed, split[1][split[1] % 3 == 0] // 3)
            y = y[rows]
        if len(y):
            tallies[name] = Judged.of(model, changed, y).tally(calibrations["5% wrong"], counted)
    return tallies


def line(name: str, tallies: Sequence[dict[str, np.ndarray]], classes: Sequence[str]) -> str:
    total = {key: sum(tally[key] for tally in tallies) for key in tallies[0]}
    misnamed = total["misnamed"] / total["of_class"].clip(1)
    return (
        f"  {name:20} accepted {total['accepted'] / total['objects']:6.1%}"
        f"  wrong {total['wrong'] / max(total['accepted'], 1):6.2%}"
        f"  coverage {total['covered'] / total['objects']:.3f}"
        f"  size {total['members'] / total['objects']:.2f}"
        f"  stopped {total['stopped'] / total['images']:6.1%}"
        f"  worst class {misnamed.max():5.1%} ({classes[misnamed.argmax()]})"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    recipes = ("default", "reference", "no-embeddings", "thorough")
    arguments.add_argument("--recipes", nargs="+", choices=recipes, default=recipes[:1])
    arguments.add_argument("--splits", type=int, default=20)
    arguments.add_argument("--cache", type=Path, help="a folder in which to keep features")
    arguments.add_argument("--images", type=int, default=0, help="how many are labelled")
    arguments.add_argument("--unfamiliar", action="store_true", help="try changed images too")
    options = arguments.parse_args()
    for name in options.sets:
        data = load(options.data / name)
        for recipe in options.recipes:
            base = "reference" if recipe == "reference" else "default"
            spec = choose_spec(base, data.samples, embeddings=recipe != "no-embeddings")
            features, unusual = data.features(spec, options.cache), {}
            if (name, recipe) == ("rbc", "default") and options.unfamiliar:
                unusual = strangers(data, load(options.data / "nuclei"), spec, options.cache)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                jobs = [
                    pool.submit(run_split, data, features, unusual, split, recipe == "thorough")
                    for split in splits(len(data.samples), options.splits, options.images)
                ]
            tallies = defaultdict(list)
            for job in jobs:
                for goal, tally in job.result().items():
                    tallies[goal].append(tally)
            print(f"{name}, {recipe}, {options.splits} splits")
            for goal, each in tallies.items():
                print(line(goal, each, data.classes), flush=True)


if __name__ == "__main__":
    main()
