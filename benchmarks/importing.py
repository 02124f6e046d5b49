"""Importing 100,000 crops beside decoding them, and COCO beside pycocotools' `annToMask`.

A set's files are repeated under new names until there are enough, and each crop is made distinct
by a comment. An import is timed whole: it also checks and hashes every image, and commits the
store. What follows an import of crops is timed at two sizes, to show that it grows linearly.
"""

import contextlib
import io
import json
import shutil
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import count, product
from pathlib import Path

import numpy as np
from PIL import Image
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


def copy_crops(source: Path, folder: Path, crops: int) -> Path:
    files = sorted(source.rglob("*.jpg"))
    for number in range(crops):
        file = files[number * len(files) // crops]
        target = folder / file.relative_to(source).with_stem(f"{file.stem}_{number}")
        target.parent.mkdir(parents=True, exist_ok=True)
        content, comment = file.read_bytes(), b"\xff\xfe\x00\x0a%08d" % number
        target.write_bytes(content[:-2] + comment + content[-2:])
    return folder


def decode_crops(folder: Path) -> None:
    for path in folder.rglob("*.jpg"):
        with Image.open(path) as image:
            np.asarray(image)


def decode_coco(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        coco = COCO(path)
        for annotation in coco.anns.values():
            coco.annToMask(annotation)


def import_into_new_project(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        project.import_(path)


def timed(work: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """The seconds on the clock, and those of the processor."""
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(title: str, peer: Callable[[Path], None], path: Path) -> None:
    theirs, ours = timed(peer, path), timed(import_into_new_project, path)
    print(
        f"{title}: decoding {theirs[0]:.1f} s (CPU {theirs[1]:.1f}), "
        f"import {ours[0]:.1f} s (CPU {ours[1]:.1f}): "
        f"{ours[0] / theirs[0]:.2f} times the decoding (CPU {ours[1] / theirs[1]:.2f})",
        flush=True,
    )


def after_import(crops: Path, size: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with Project.create(folder) as project:
            times = {"import": timed(project.import_, crops)}
        with Project(folder) as project:
            for name in "first status", "status", "undo", "redo":
                times[name] = timed(getattr(project, name.split()[-1]))
    shown = ", ".join(f"{name} {1e6 * cpu / size:.0f}" for name, (_, cpu) in times.items())
    print(f"{size:,} crops, CPU µs a crop: {shown}", flush=True)


def time_crops(source: Path, crops: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        import_into_new_project(copy_crops(source, Path(scratch, "warm"), 50))
        for size in crops // 50, crops // 12:
            after_import(copy_crops(source, Path(scratch, str(size)), size), size)
        compare(f"{crops:,} crops", decode_crops, copy_crops(source, Path(scratch, "all"), crops))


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
    parser.add_argument("--crops", type=int, default=100_000)
    parser.add_argument("--instances", type=int, default=10_000)
    parser.add_argument("--sets", nargs="+", default=["rbc", "nuclei"])
    parser.add_argument("--round-trips", action="store_true", help="go out and in by each format")
    options = parser.parse_args()
    if options.round_trips:
        for name in options.sets:
            round_trips(options.data / name)
        return
    time_crops(options.data / "leukocytes", options.crops)
    for name, polygons in product(options.sets, (False, True)):
        with tempfile.TemporaryDirectory() as folder:
            import_into_new_project(repeat(options.data / name, Path(folder), 1, polygons))
            path = repeat(options.data / name, Path(folder), options.instances, polygons)
            kind = "polygons" if polygons else "RLE"
            compare(f"COCO, {options.instances:,} of {name} as {kind}", decode_coco, path)


if __name__ == "__main__":
    main()
