"""What uneven exposure costs in synthetic 16-bit electron micrographs."""

import csv
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import parser
from napari_mrhcp import Project
from napari_mrhcp.conformal.acceptance import FEWEST_FORECAST_UNITS
from napari_mrhcp.core.image import Plane
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.store import decisions, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.workflow.project import workspace_of

LABELLED, HELD_OUT = FEWEST_FORECAST_UNITS, 10
CONDITIONS = {"even": (1, 0), "gain": (8, 0), "gain and offset": (8, 2000)}
"""The ratio of the highest gain to the lowest, and the highest offset. White is about 3,500."""


def run(drawn: list, gains: float, offsets: float, folder: Path) -> tuple[float, float]:
    """The share of held-out objects that is auto-accepted, and the share of those that is wrong."""
    rng, truth, held_out = np.random.default_rng(0), {}, []
    with Project.create(folder / "project", "neutrophil-tem") as project:
        for number, (pixels, outlines, names) in enumerate(drawn):
            exposed = pixels * (16 * gains ** rng.uniform(-0.5, 0.5)) + rng.uniform(0, offsets)
            image = project.add_image(Plane(exposed.round().astype(np.uint16)), name=str(number))
            with workspace_of(project).entry("Import") as entry:
                ids = instances.add(entry, image, outlines, instances.Origin.IMPORTED)
                truth |= zip(ids, names, strict=True)
                if number < LABELLED:
                    labels = zip(ids, map(project.taxonomy.label, names), strict=True)
                    decisions.add(entry, [Decision(*pair, Reason.IMPORTED) for pair in labels])
                else:
                    held_out.append(image)
        project.train()
        project.export(folder / "table.csv", images=held_out)
    rows = list(csv.DictReader((folder / "table.csv").read_text("utf-8-sig").splitlines()))
    wrong = [row["label"] != truth[int(row["instance"])] for row in rows if row["status"] == "auto"]
    return len(wrong) / len(rows), sum(wrong) / max(len(wrong), 1)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    conditions = arguments.parse_args().conditions
    drawn = [micrograph(seed) for seed in range(LABELLED + HELD_OUT)]
    for name in conditions:
        with tempfile.TemporaryDirectory() as folder:
            accepted, wrong = run(drawn, *CONDITIONS[name], Path(folder))
        print(f"{name}: {accepted:.1%} auto-accepted, {wrong:.1%} of them wrong", flush=True)


if __name__ == "__main__":
    main()
