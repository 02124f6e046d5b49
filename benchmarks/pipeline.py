"""From an image file to coloured label sets, beside SAHI, regionprops, LightGBM and MAPIE in a row.

Both sides use the demo's detector on synthetic micrographs that neither has seen. With `--weights`
(from `benchmarks.detector_training --save`) they use that on the blood smears. Ours also writes
every instance to the store.
"""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
from lightgbm import LGBMClassifier
from mapie.classification import SplitConformalClassifier
from matplotlib import colormaps
from skimage.io import imread

from benchmarks.common import parser
from benchmarks.descriptors import by_scikit_image
from benchmarks.detection import Sahi
from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import silent
from napari_mrhcp.demo.project import make_demo
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.workflow.finding.detectors import runnable, usable_detector
from napari_mrhcp.workflow.project import workspace_of
from napari_mrhcp.workflow.review.coloring import BAND, Coloring

TIMED = 11
Labels = tuple[np.ndarray, list[Outline], Sequence]
"""An image, its outlines and their classes."""


def peer_chain(sahi: Sahi, fields: Sequence[Labels]) -> Callable[[Path], object]:
    def table(part: Sequence[Labels]) -> tuple[np.ndarray, np.ndarray]:
        rows = [by_scikit_image(Plane(p), o) for p, outlines, _ in part for o in outlines]
        return np.array(rows), np.concatenate([names for *_, names in part])

    taught = len(fields) * 3 // 5
    trees = LGBMClassifier(
        n_estimators=1000, num_leaves=64, learning_rate=0.05, colsample_bytree=0.8, reg_alpha=0.1,
        reg_lambda=0.1, class_weight="balanced", n_jobs=2, verbose=-1,
    ).fit(*table(fields[:taught]))  # fmt: skip
    mapie = SplitConformalClassifier(trees, 0.9).conformalize(*table(fields[taught:]))

    def run(path: Path) -> np.ndarray:
        plane = Plane(imread(path))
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


def our_times(project: Project, paths: Sequence[Path]) -> np.ndarray:
    """The medians until the first colours and the final ones, by the calls of the widget."""

    def paint(path: Path, provisional: bool) -> bool:
        table = project.sheet(path, provisional=provisional)
        owners = project.footprints(table).sample(*map(np.arange, table.image.shape))
        Coloring(table, "set", set()).paint(np.pad(owners, BAND), 0, 0)
        return table.provisional

    times = []
    for path in paths:
        start = time.perf_counter()
        project.detect([path], classify=False)
        more, first = paint(path, True), time.perf_counter() - start
        if more:
            paint(path, False)
        times.append((first, time.perf_counter() - start))
    return np.median(times[1:], axis=0)


def synthetic(scratch: Path) -> tuple[Project, list[Labels], Iterator[Path]]:
    """A project with a detector, the peer's labels, and new images."""

    def draw(seed: int) -> Path:
        tifffile.imwrite(path := scratch / f"{seed}.tif", micrograph(seed)[0])
        return path

    labels = [micrograph(seed) for seed in range(5)]
    return make_demo(scratch / "demo"), labels, map(draw, itertools.count(50))


def smears(scratch: Path, rbc: Path, weights: Path) -> tuple[Project, list[Labels], Iterator[Path]]:
    """Both sides get the labels of the first 30 smears."""
    coco = json.loads((rbc / "annotations.json").read_text())
    coco["images"], rest = coco["images"][:30], coco["images"][30:]
    ids = {image["id"] for image in coco["images"]}
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] in ids]
    (scratch / "labels.json").write_text(json.dumps(coco))
    project = Project.create(scratch / "smears")
    project.import_(scratch / "labels.json", images=rbc / "images")
    project.use_detector(weights)
    labels = [
        (project.plane(table.image).data, project.outlines(table.stored["id"]), table.label)
        for table in project.sheets()
    ]
    return project, labels, (rbc / image["file_name"] for image in rest)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--weights", type=Path, help="a detector of red blood cells")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, weights = Path(name), arguments.weights
        project, labels, fresh = (
            smears(scratch, arguments.data / "rbc", weights) if weights else synthetic(scratch)
        )
        with project:
            project.export_detector(checkpoint := scratch / "detector.pt")
            sahi = Sahi(
                runnable(workspace_of(project), usable_detector(workspace_of(project)), silent),
                checkpoint,
            )
            peer = peer_chain(sahi, labels)
            for recipe in "reference", "default":
                project.train(recipe, embeddings=True)
                paths = list(itertools.islice(fresh, TIMED + 1))
                theirs, (first, final) = median_time(peer, paths), our_times(project, paths)
                print(
                    f"{recipe}: the chain {theirs:.2f} s; first colours {first:.3f} s "
                    f"({theirs / first:.1f} times), final {final:.3f} s ({theirs / final:.1f})"
                )


if __name__ == "__main__":
    main()
