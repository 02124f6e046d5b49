"""Training on about 10,000 labels with features cached, in both recipes, and recalibrating."""

import time
from pathlib import Path

import numpy as np

from benchmarks.acceptance import Judged
from benchmarks.common import best_time, parser
from benchmarks.labelled import Labelled, load
from napari_mrhcp.classifier.fitting import fit
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.features.spec import choose_spec

LABELS = 10_000


def report(data: Labelled, recipe: str, cache: Path | None) -> None:
    spec = choose_spec(recipe, data.samples)
    fields = data.fields(spec, cache)
    fields = fields[: np.searchsorted(np.cumsum([len(field) for field in fields]), LABELS) + 1]
    wall, processor = time.perf_counter(), time.process_time()
    model = fit(fields, data.group_of, spec)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    seen = Judged.of(model, fields)
    again = best_time(
        lambda: calibrate(seen.scores, seen.truth, seen.images, model.scoring, Goal())
    )
    print(
        f"{data.name}, {len(seen.truth):,} labels, {recipe}: training {wall:.1f} s "
        f"({processor:.1f} s of processor time), recalibrating {1000 * again:.0f} ms"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cache", type=Path, help="a folder in which to keep features")
    options = arguments.parse_args()
    for name in "rbc", "nuclei":
        data = load(options.data / name)
        for recipe in "default", "reference":
            report(data, recipe, options.cache)


if __name__ == "__main__":
    main()
