"""`compare` on simulated studies, and counting an image of 2,000 cells and 100,000 objects."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import parser
from napari_mrhcp import Outline, Plane, Project
from napari_mrhcp.store import decisions, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.workflow.project import workspace_of
from tests.simulated_studies import Design, simulate

UNEQUAL = 0.02, 0.15
DESIGNS = {
    "5 and 5, errors of 2% and 15%": Design(errors=UNEQUAL),
    "the same, subjects nearly alike": Design(errors=UNEQUAL, likeness=5000),
    "the same, 40 audits": Design(errors=UNEQUAL, audits=40),
    "3 and 3, errors of 2% and 15%": Design((3, 3), UNEQUAL),
    "3 and 8, no errors, half audited": Design((3, 8), (0, 0), objects=400, audits=2200),
}


def comparisons(studies: int) -> None:
    for name, design in DESIGNS.items():
        plain, corrected, _ = simulate(design, studies)
        _, p, held = simulate(design._replace(effect=0.2), studies, seed=1)
        print(
            f"{name}: significant with no difference {(corrected < 0.05).mean(0).max():.1%} "
            f"({(plain < 0.05).mean(0).max():.1%} uncorrected), interval held "
            f"{held.mean(0).min():.1%}, each for the worst class and measure; "
            f"a share of 60% against 40% found in {(p[:, 0, 0] < 0.05).mean():.0%}",
            flush=True,
        )


def many_cells() -> None:
    rng, side = np.random.default_rng(0), 100
    cell = np.hypot(*np.mgrid[:side, :side] - side / 2) < 48
    nucleus = np.hypot(*np.mgrid[:side, :side] - side / 2) < 20
    corners = np.mgrid[:40, :50].reshape(2, -1).T * side
    places = (corners.repeat(50, axis=0) + rng.integers(5, 92, (100_000, 2))).tolist()
    with TemporaryDirectory() as folder, Project.create(Path(folder), "neutrophil-tem") as project:
        image = project.add_image(Plane(np.zeros((40 * side, 50 * side), np.uint8), 0.1))
        with workspace_of(project).entry("Import") as entry:
            shapes = [Outline(top, left, np.ones((3, 3), bool)) for top, left in places]
            ids = instances.add(entry, image, shapes, instances.Origin.IMPORTED)
            labels = zip(
                ids, rng.choice(project.taxonomy.class_ids, len(ids)).tolist(), strict=True
            )
            decisions.add(entry, [Decision(n, label, Reason.IMPORTED) for n, label in labels])
        start = time.process_time()
        for mask in cell, nucleus:
            shapes = [Outline.of_mask(mask, *corner) for corner in corners]
            project.add_regions(image, shapes, excluded=mask is nucleus)
        print(f"Adding 2,000 cells and their nuclei: {time.process_time() - start:.1f} s of CPU")
        for turn in "first", "again":
            with Project(project.folder) as opened:
                start = time.process_time()
                rows = len(opened.counts("region").strata)
                print(
                    f"Counting {rows:,} cells, {turn}: {time.process_time() - start:.2f} s of CPU"
                )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--studies", type=int, default=1000)
    options = arguments.parse_args()
    many_cells()
    if options.studies:
        comparisons(options.studies)


if __name__ == "__main__":
    main()
