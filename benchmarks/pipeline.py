"""From an image file to coloured label sets, beside SAHI, regionprops, LightGBM and MAPIE in a row.

Both sides use the demo's detector on synthetic micrographs that neither has seen. Ours also writes
every instance to the store.
"""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tifffile
from lightgbm import LGBMClassifier
from mapie.classification import SplitConformalClassifier
from matplotlib import colormaps

from benchmarks.common import parser
from benchmarks.descriptors import by_scikit_image
from benchmarks.detection import Sahi
from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import silent
from napari_mrhcp.demo.project import make_demo
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.workflow.finding.detectors import runnable, usable_detector
from napari_mrhcp.workflow.review.coloring import BAND, Coloring
from napari_mrhcp.workflow.review.footprints import Footprints

LABELLED = 5
TIMED = 11


def peer_chain(sahi: Sahi, fields: Sequence[tuple]) -> Callable[[Path], object]:
    def table(part: Sequence[tuple]) -> tuple[np.ndarray, np.ndarray]:
        rows = [by_scikit_image(Plane(p), o) for p, outlines, _ in part for o in outlines]
        return np.array(rows), np.concatenate([names for *_, names in part])

    trees = LGBMClassifier(
        n_estimators=1000, num_leaves=64, learning_rate=0.05, colsample_bytree=0.8, reg_alpha=0.1,
        reg_lambda=0.1, class_weight="balanced", n_jobs=2, verbose=-1,
    ).fit(*table(fields[: LABELLED * 3 // 5]))  # fmt: skip
    mapie = SplitConformalClassifier(trees, 0.9).conformalize(*table(fields[LABELLED * 3 // 5 :]))

    def run(path: Path) -> np.ndarray:
        plane = Plane(tifffile.imread(path))
        outlines = [outline for outline in sahi.outlines(sahi.predict(plane)) if outline]
        _, sets = mapie.predict_set(np.array([by_scikit_image(plane, o) for o in outlines]))
        codes = np.zeros(plane.shape, np.uint8)
        for outline, members in zip(outlines, np.packbits(sets[..., 0], axis=1), strict=True):
            patch = codes[outline.slices]
            patch[outline.mask[: patch.shape[0], : patch.shape[1]]] = members[0]
        return colormaps["turbo"](codes, bytes=True)

    return run


def median_time(work: Callable[[Path], object], paths: Sequence[Path]) -> float:
    """The first image warms both sides up, and is not counted."""
    times = []
    for path in paths:
        start = time.perf_counter()
        work(path)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def our_chain(project: Project) -> Callable[[Path], object]:
    def run(path: Path) -> np.ndarray:
        project.detect([path])
        sheet = project.sheet(path)
        owners = Footprints.of(project, sheet, None).sample(*map(np.arange, sheet.image.shape))
        return Coloring(sheet, "set", set()).paint(np.pad(owners, BAND), 0, 0)

    return run


def main() -> None:
    parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch, make_demo(Path(scratch) / "demo") as project:
        seeds = itertools.count(50)

        def fresh() -> list[Path]:
            paths = [Path(scratch) / f"{next(seeds)}.tif" for _ in range(TIMED + 1)]
            for path in paths:
                tifffile.imwrite(path, micrograph(int(path.stem))[0])
            return paths

        project.export_detector(checkpoint := Path(scratch) / "detector.pt")
        sahi = Sahi(runnable(project, usable_detector(project), silent), checkpoint)
        peer = peer_chain(sahi, [micrograph(seed) for seed in range(LABELLED)])
        for recipe in "reference", "default":
            project.train(recipe, embeddings=True)
            paths = fresh()
            theirs, ours = median_time(peer, paths), median_time(our_chain(project), paths)
            print(f"{recipe}: {ours:.2f} s, the chain {theirs:.2f} s: {theirs / ours:.1f} times")


if __name__ == "__main__":
    main()
