"""Refining group-only labels on rbc, with classes known in 20 images and only groups in the rest.

Only groups with several classes count.
"""

from pathlib import Path

import numpy as np

from benchmarks.acceptance import Judged
from benchmarks.common import parser
from benchmarks.labelled import load
from napari_mrhcp.classifier.fitting import fit
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.features.spec import choose_spec

FINE_IMAGES = 20


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--splits", type=int, default=10)
    arguments.add_argument("--cache", type=Path, help="a folder in which to keep features")
    options = arguments.parse_args()
    data = load(options.data / "rbc")
    spec = choose_spec("default", data.samples)
    fields, siblings = data.fields(spec, options.cache), np.equal.outer(*[data.group_of] * 2)
    totals = np.zeros(4, int)
    for split in range(options.splits):
        shuffled = [fields[i] for i in np.random.default_rng(split).permutation(len(fields))]
        fine, coarse = shuffled[:FINE_IMAGES], shuffled[FINE_IMAGES:]
        model = fit(fine, data.group_of, spec)
        known, new = Judged.of(model, fine), Judged.of(model, coarse)
        calibration = calibrate(
            known.scores, known.truth, known.images, model.scoring, Goal(), siblings[known.truth]
        )
        within = siblings[new.truth]
        sets, accepted = calibration.apply(new.scores, within)
        counted = within.sum(axis=1) > 1
        accepted &= counted & ~new.stopped[new.images]
        wrong = accepted & (sets.argmax(axis=1) != new.truth)
        totals += [counted.sum(), accepted.sum(), wrong.sum(), (sets & ~within).sum()]
        print(f"Split {split}: {accepted.sum() / counted.sum():.1%} refined, {wrong.sum()} wrongly")
    objects, refined, errors, strays = totals
    print(f"{refined / objects:.1%} refined, {errors / refined:.1%} wrong, {strays} left the group")


if __name__ == "__main__":
    main()
