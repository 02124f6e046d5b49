"""Training on about 10,000 labels with features cached, in both recipes, and recalibrating."""

import time
from pathlib import Path

from benchmarks.acceptance import Judged, fit
from benchmarks.common import best_time, parser
from benchmarks.labelled import Labelled, load, of_images
from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.features.spec import choose_spec

LABELS = 10_000


def report(data: Labelled, recipe: str, cache: Path | None) -> None:
    spec = choose_spec(recipe, data.samples)
    features = data.features(spec, cache)
    features, rows = of_images(features, range(features.image[:LABELS][-1] + 1))
    wall, processor = time.perf_counter(), time.process_time()
    model = fit(data, features, data.y[rows])
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    seen = Judged.of(model, features, data.y[rows])
    again = best_time(lambda: seen.forecast(model, Goal()))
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
