"""Detection beside SAHI over ultralytics, and its growth on a lazy mosaic.

By default it runs the demo's detector on synthetic micrographs. With `--weights` (from
`benchmarks.detector_training --save`) it runs on the blood smears.
"""

import tempfile
import threading
import time
from dataclasses import replace
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import psutil
from PIL import Image, ImageDraw

from benchmarks.common import best_time, parser
from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.core.progress import silent
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.tiling import read_scaled, tiles
from napari_mrhcp.workflow.finding.detectors import runnable
from napari_mrhcp.workflow.project import workspace_of

LARGE_SIDE = 1920


def smears(data):
    for path in sorted((data / "rbc" / "masks").glob("*.png"))[:12]:
        pixels = np.asarray(Image.open(data / "rbc" / "images" / f"{path.stem}.jpg"))
        yield pixels, list(outlines_of_labels(np.asarray(Image.open(path))).values())


def mosaic(fields):
    height, width = fields[0][0].shape[:2]
    rows, columns = round(LARGE_SIDE / height), round(LARGE_SIDE / width)
    strips = [
        np.hstack([pixels for pixels, _ in fields[row * columns :][:columns]])
        for row in range(rows)
    ]
    return np.vstack(strips), [
        replace(o, top=o.top + place // columns * height, left=o.left + place % columns * width)
        for place, (_, outlines) in enumerate(fields[: rows * columns])
        for o in outlines
    ]


def f1(found, truth):
    return 2 * len(match(found, truth)[0]) / (len(found) + len(truth))


class Sahi:
    """SAHI over ultralytics, with the detector's weights, scale and overlap, and every core.

    Its tiles are at most `config.tile` long. Ours are longer, which would slow it: each of its
    masks costs a whole tile.
    """

    def __init__(self, detector, checkpoint):
        import napari_mrhcp.core.offline  # noqa: F401  # isort: skip
        from sahi import AutoDetectionModel

        self.config = config = detector.config
        self.model = AutoDetectionModel.from_pretrained(
            "ultralytics", str(checkpoint), confidence_threshold=config.confidence, device="cpu"
        )
        # So that a repeated run is not charged for scaling.
        self.scaled = lru_cache(1)(lambda plane: read_scaled(plane, plane.specimen, config.scale))

    def predict(self, plane):
        from sahi.predict import get_sliced_prediction

        from napari_mrhcp.features.device import device

        device()
        config = self.config
        box = tiles(plane.specimen, config.scale, config.tile, config.overlap)[0].box
        rows, columns = (round(side * config.scale) for side in box[2:])
        self.model.image_size = -(-max(rows, columns) // 32) * 32
        return get_sliced_prediction(
            self.scaled(plane), self.model, rows, columns, config.overlap / rows,
            config.overlap / columns, perform_standard_pred=False, postprocess_class_agnostic=True,
            verbose=0,
        ).object_prediction_list  # fmt: skip

    def outlines(self, predictions):
        return [self._outline(prediction.mask.segmentation) for prediction in predictions]

    def _outline(self, segmentation):
        polygons = [(np.reshape(p, (-1, 2)) + 0.5) / self.config.scale - 0.5 for p in segmentation]
        corner = np.vstack(polygons).min(axis=0).astype(int)
        canvas = Image.new("1", tuple(np.vstack(polygons).max(axis=0).astype(int) - corner + 2))
        for polygon in polygons:
            ImageDraw.Draw(canvas).polygon((polygon - corner).round().ravel().tolist(), fill=1)
        return Outline.of_mask(np.asarray(canvas), corner[1], corner[0])


def compare(detector, sahi, pixels, truth):
    plane = Plane(pixels)
    theirs = sahi.outlines(sahi.predict(plane))
    ours = [detection.outline for detection in detector.detect(plane)]
    our_time = best_time(lambda: detector.detect(plane), 5)
    their_time = best_time(lambda: sahi.predict(plane), 5)
    print(
        f"{plane.shape}, {len(truth)} objects: {our_time:.3f} s, F1 {f1(ours, truth):.3f}; "
        f"SAHI {their_time:.3f} s, F1 {f1(theirs, truth):.3f}; "
        f"{their_time / our_time:.1f} times as fast"
    )


class Repeated:
    """A square of any size, filled with one image, that exists only where it is sliced."""

    def __init__(self, pixels, side):
        self.pixels, self.shape, self.dtype = pixels, (side, side, *pixels.shape[2:]), pixels.dtype

    def __getitem__(self, where):
        rows, columns = (np.arange(self.shape[0])[part] for part in where[:2])
        return self.pixels.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")


def peak_memory(work):
    """The most that this process and its children hold while `work` runs, in bytes."""
    thread, peak, me = threading.Thread(target=work), 0, psutil.Process()
    thread.start()
    while thread.is_alive():
        peak = max(peak, sum(p.memory_info().rss for p in [me, *me.children(recursive=True)]))
        thread.join(0.1)
    return peak


def growth(project, pixels, side):
    """From a tiled TIFF into the store."""
    times = []
    for length in round(side / 10**0.5), side:
        image = project.add_image(Plane(Repeated(pixels, length)), name=f"mosaic-{length}")
        start = time.perf_counter()
        peak = peak_memory(lambda image=image: print(project.detect([image])))
        times.append(time.perf_counter() - start)
        print(f"{length} × {length}: {times[-1]:.1f} s, {peak / 1e9:.2f} GB")
    print(f"Ten times the area takes {times[1] / times[0]:.1f} times as long")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--weights", type=Path, help="a detector of red blood cells")
    options.add_argument("--side", type=int, default=20_000, help="of the lazy mosaic; 0 skips it")
    arguments = options.parse_args()
    weights = arguments.weights or files("napari_mrhcp.demo") / "detector.safetensors"
    synthetic = (micrograph(seed)[:2] for seed in range(4))
    fields = list(smears(arguments.data) if arguments.weights else synthetic)
    large = mosaic(fields)
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        detector = runnable(workspace_of(project), project.use_detector(weights), silent)
        detector.detect(Plane(fields[0][0]))
        if arguments.side:
            growth(project, large[0], arguments.side)
        project.export_detector(checkpoint := Path(folder) / "detector.pt")
        sahi = Sahi(detector, checkpoint)
        for pixels, truth in fields[0], large:
            compare(detector, sahi, pixels, truth)


if __name__ == "__main__":
    main()
