"""Importing 100,000 COCO instances, against pycocotools with `annToMask` on each.

A set's images and annotations are repeated under new names until there are enough. The import is
timed whole: it also checks and hashes every image, and commits the store.
"""

import contextlib
import io
import json
import shutil
import tempfile
import time
import warnings
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

from pycocotools.coco import COCO

from benchmarks import common
from napari_mrhcp import Project
from napari_mrhcp.formats import rle, tracing

OUTLINED = "coco", "cvat", "qupath", "imagej", "labelme", "yolo", "labels"


def as_polygons(annotation):
    runs = annotation["segmentation"]
    parts = tracing.traced(rle.decode(runs["counts"], *runs["size"]))
    return annotation | {"segmentation": [part[0][:-1].ravel().tolist() for part in parts]}


def repeat(source: Path, folder: Path, instances: int, polygons: bool) -> Path:
    content = json.loads((source / "annotations.json").read_text())
    by_image = {image["id"]: [] for image in content["images"]}
    for annotation in content["annotations"]:
        by_image[annotation["image_id"]].append(as_polygons(annotation) if polygons else annotation)
    images, annotations = [], []
    for number in count():
        image = content["images"][number % len(by_image)]
        shutil.copyfile(source / image["file_name"], folder / f"{number}.jpg")
        images.append(image | {"id": number, "file_name": f"{number}.jpg"})
        for annotation in by_image[image["id"]][: instances - len(annotations)]:
            annotations.append(annotation | {"id": len(annotations) + 1, "image_id": number})
        if len(annotations) == instances:
            break
    path = folder / "annotations.json"
    path.write_text(json.dumps(content | {"images": images, "annotations": annotations}))
    return path


def peer(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        coco = COCO(path)
        for annotation in coco.anns.values():
            coco.annToMask(annotation)


def ours(path: Path) -> None:
    with Project.create(Path(tempfile.mkdtemp(dir=path.parent))) as project:
        project.import_(path)


def round_trips(source: Path) -> None:
    """Print how many of a set's instances come back with the same mask and class."""

    def objects(project: Project) -> Counter:
        name = cache(project.taxonomy.name)
        return Counter(
            (table.image.key, outline.pack(), name(label))
            for table in project.sheets()
            for outline, label in zip(project.outlines(table.ids), table.label, strict=True)
        )

    with tempfile.TemporaryDirectory() as folder, Project.create(Path(folder, "p")) as project:
        project.import_(source / "annotations.json")
        before = objects(project)
        for format in OUTLINED:
            written = project.export(Path(folder, format), format).path
            with Project.create(Path(folder, f"from-{format}")) as other:
                other.import_(written, images=source / "images")
                after = objects(other)
            same = (before & after).total()
            print(
                f"{source.name}, {format}: {before.total()} out, {after.total()} in, {same} same",
                flush=True,
            )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--instances", type=int, default=100_000)
    parser.add_argument("--sets", nargs="+", default=["rbc", "nuclei"])
    parser.add_argument("--round-trips", action="store_true", help="go out and in by each format")
    options = parser.parse_args()
    if options.round_trips:
        for name in options.sets:
            round_trips(options.data / name)
        return
    rle.decode("01", 1, 1)  # numba compiles once for each installation
    print("set, masks, pycocotools s (CPU s), import s (CPU s), ratio")
    for name in options.sets:
        for polygons in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                path = repeat(options.data / name, Path(folder), options.instances, polygons)
                times = []
                for work in (peer, ours):
                    wall, cpu = time.perf_counter(), time.process_time()
                    work(path)
                    times.append((time.perf_counter() - wall, time.process_time() - cpu))
            shown = ", ".join(f"{wall:.1f} ({cpu:.1f})" for wall, cpu in times)
            kind = "polygons" if polygons else "RLE"
            print(f"{name}, {kind}, {shown}, {times[0][0] / times[1][0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
