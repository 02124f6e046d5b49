"""The error limit when few images are labelled, and the refining of group-only labels.

Each split trains and calibrates on a few images and is judged on the rest. For refining, those
have their groups, and only groups with several classes count.
"""

from pathlib import Path

import numpy as np

from benchmarks.acceptance import Judged
from benchmarks.common import parser
from benchmarks.labelled import load
from napari_mrhcp.classifier.fitting import fit
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.core.scores import Scoring
from napari_mrhcp.features.spec import choose_spec

IMAGES = {"rbc": (8, 12, 20), "nuclei": (3, 5, 8), "cervix": (8, 12, 20)}
TASKS = "label", "refine"


def tally(known: Judged, new: Judged, scoring: Scoring, refining: bool) -> list[int]:
    """The objects that count, those accepted, those wrongly, and those outside their group."""
    siblings = np.equal.outer(scoring.group_of, scoring.group_of) | (not refining)
    given, allowed = (siblings[each.truth] if refining else None for each in (known, new))
    calibration = calibrate(known.scores, known.truth, known.images, scoring, Goal(), given)
    sets, accepted = calibration.apply(new.scores, allowed)
    counted = siblings[new.truth].sum(axis=1) > 1
    accepted &= counted & ~new.stopped[new.images]
    wrong = accepted & (sets.argmax(axis=1) != new.truth)
    return [counted.sum(), accepted.sum(), wrong.sum(), (sets & ~siblings[new.truth]).sum()]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=IMAGES)
    arguments.add_argument("--splits", type=int, default=12)
    arguments.add_argument("--cache", type=Path, help="a folder in which to keep features")
    options = arguments.parse_args()
    for name in options.sets:
        data = load(options.data / name)
        spec = choose_spec("default", data.samples)
        fields = data.fields(spec, options.cache)
        for images in IMAGES[name]:
            totals = np.zeros((2, 4), int)
            for split in range(options.splits):
                order = np.random.default_rng(split).permutation(len(fields))
                labelled, rest = ([fields[i] for i in part] for part in np.split(order, [images]))
                model = fit(labelled, data.group_of, spec)
                known, new = Judged.of(model, labelled), Judged.of(model, rest)
                totals += [tally(known, new, model.scoring, refining) for refining in (False, True)]
            for task, (objects, taken, wrong, strays) in zip(TASKS, totals, strict=True):
                print(
                    f"{name}, {images} images, {task}: {taken / max(objects, 1):.1%} accepted, "
                    f"{wrong / max(taken, 1):.1%} of those wrong, {strays} out of their group",
                    flush=True,
                )


if __name__ == "__main__":
    main()
