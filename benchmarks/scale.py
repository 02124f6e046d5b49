"""Python and the commands in projects of up to 1,000 images and a million instances.

The images are synthetic discs. In each project five are labelled, and the rest are classified
and audited. It needs a display. `rounds` times the queue, and `exchanging` the other formats.
"""

import itertools
import shutil
import sqlite3
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import psutil

from benchmarks import widget
from benchmarks.common import best_time, parser
from napari_mrhcp import STORE_NAME, Outline, Plane, Project
from napari_mrhcp.core.instance import Packed
from napari_mrhcp.store import instances
from napari_mrhcp.store.images import update
from napari_mrhcp.workflow.project import workspace_of
from napari_mrhcp.workflow.regions import with_regions
from tests import blobs
from tests.store.make_fixture import FIXTURES

SIDE = 32  # 1,024 instances an image
LABELLED = 5
SUBJECTS = 10
DRAWINGS = 50  # later images repeat these with other noise, since drawing is slow


@cache
def drawing(seed: int) -> tuple[np.ndarray, list[Packed], list[int]]:
    pixels, outlines, names = blobs.draw(seed, SIDE)
    return pixels, [each.pack() for each in outlines], [*map(blobs.TAXONOMY.label, names)]


def build(folder: Path, images: int) -> None:
    if folder.exists():
        return
    with Project.create(folder, blobs.TAXONOMY) as project:
        rng, truth = np.random.default_rng(0), {}
        for number in range(LABELLED):
            blobs.add(project, number, "all", SIDE)
        for number in range(LABELLED, images):
            pixels, outlines, labels = drawing(LABELLED + number % DRAWINGS)
            noisy = pixels ^ rng.integers(2, size=pixels.shape, dtype=np.uint8)
            image = project.add_image(Plane(noisy), name=f"blobs-{number}")
            with workspace_of(project).entry("Import", undoable=False) as entry:
                ids = instances.add(entry, image, outlines, instances.Origin.IMPORTED)
                entry.set("images.subject", {image.id: f"s{number % SUBJECTS}"})
            truth.update(zip(ids, labels, strict=True))
        project.train(embeddings=False)
        start = time.perf_counter()
        project.classify()
        seconds = time.perf_counter() - start
        print(f"Classified {images:,} images at {1e3 * seconds / (images - LABELLED):.0f} ms each.")
        blobs.answer(project, [each for each in project.queue() if each.audit], truth)


def command(*arguments: object) -> int:
    """Run Python with these arguments, and return the most memory that it held, in bytes."""
    process, peak = psutil.Popen([sys.executable, *map(str, arguments)], stdout=DEVNULL), 0
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(process.wait)
        while wait([ended], 0.05).not_done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
    assert ended.result() == 0, arguments
    return peak


def mrhcp(*arguments: object) -> int:
    return command("-m", "napari_mrhcp", *arguments)


def everyday(folder: Path) -> dict[str, float]:
    """Work on one image, which should not depend on the size of the project."""

    def open_image() -> None:
        with Project(folder) as project:
            project.plane(LABELLED + 1).read()
            project.outlines(project.sheet(LABELLED + 1).ids)

    def decide_from_file() -> None:
        csv_file.write_text(f"instance,label\n{next(undecided)},Small\n")
        mrhcp("decide", folder, csv_file)

    def status_after_deciding() -> float:
        decide_from_file()
        return best_time(lambda: mrhcp("status", folder), 1)

    csv_file = folder / "answers.csv"
    with Project(folder) as project:
        project.calibrate()
        project.status()
        table = project.sheet(LABELLED + 1)
        undecided = itertools.cycle(table.ids[~table.settled & ~table.audit].tolist())
        box = Outline.of_box(1, 1, 6, 6)
        found = {
            "open an image, Python": best_time(open_image, 5),
            "decide, Python": best_time(lambda: project.decide({next(undecided): "Small"}), 5),
            "mend and undo, Python": best_time(
                lambda: (project.mend({next(undecided): box}), project.undo()), 5
            ),
            "status, Python": best_time(project.status, 5),
        }
    return found | {
        "decide, command": best_time(decide_from_file),
        "status, command": min(status_after_deciding() for _ in range(3)),
    }


def as_a_study(built: Path, folder: Path) -> None:
    """A copy with two conditions, and two cells in each image."""
    shutil.copytree(built, folder, ignore=shutil.ignore_patterns("backups"))
    side = SIDE * blobs.CELL
    cells = [Outline.of_box(0, left, side, left + side // 2) for left in (0, side // 2)]
    with Project(folder) as project, workspace_of(project).entry("Set the study up") as entry:
        for number, image in enumerate(project.images()):
            condition = ("control", "treated")[number % 2]
            update(entry, image.id, condition=condition, regions=with_regions(image, cells))


def read_again(folder: Path, copy: Path, table: Path) -> None:
    """A second reader's copy with answers in every image, and a table with as many others."""
    copy.mkdir()
    shutil.copyfile(folder / STORE_NAME, copy / STORE_NAME)
    with Project(copy) as project:
        ids = range(1, len(project.images()) * SIDE**2, 100)
        project.decide(dict.fromkeys(ids, "Small"), reader="Ben", recalibrate=False)
    table.write_text("instance,label\n" + "".join(f"{number + 1},Small\n" for number in ids))


def as_format_1(folder: Path, old: Path) -> None:
    """A store of format 1 with the same images, outlines and decisions, and no model."""
    with zipfile.ZipFile(FIXTURES / "format-1.zip") as fixture:
        store = fixture.extract(STORE_NAME, old)
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("ATTACH ? AS new", [str(folder / STORE_NAME)])
        for table in "images", "outlines", "instances", "decisions", "history", "changes", "stacks":
            names = (row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
            columns = ", ".join(f'"{name}"' for name in names if name != "region")
            db.execute(f"DELETE FROM main.{table}")
            db.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM new.{table}")
        db.execute("UPDATE main.project SET model = NULL, calibration = NULL")


def whole_project(built: Path, scratch: Path) -> Iterator[tuple[str, float, int]]:
    """Commands that go through every image: the seconds and the memory of one run of each."""
    folder, copy, old, answers = (scratch / name for name in ("study", "copy", "old", "a.csv"))
    as_a_study(built, folder)
    as_format_1(built, old)
    read_again(folder, copy, answers)
    lines = {
        "calibrate": ("calibrate", folder, "--max-error", 0.04),
        "status, with new thresholds": ("status", folder),
        "counts by image": ("counts", folder, "--by", "image"),
        "counts by region": ("counts", folder, scratch / "cells.csv", "--by", "region"),
        "compare": ("compare", folder),
        "figure, a dot for each cell": ("figure", folder, scratch / "f.pdf", "--plot", "density"),
        "report": ("report", folder, scratch / "report.html"),
        "freeze": ("model", "freeze", folder),
        "counts by subject, frozen": ("counts", folder, "--by", "subject"),
        "export CSV": ("export", folder, scratch / "instances.csv"),
        "decide a hundredth, from a table": ("decide", folder, answers),
        "undo that": ("undo", folder),
        "merge a copy with as many answers": ("merge", folder, copy),
        "agreement": ("agreement", folder),
        "migrate from format 1, with its backup": ("log", old),
    }
    for name, arguments in lines.items():
        start = time.perf_counter()
        memory = mrhcp(*arguments)
        yield name, time.perf_counter() - start, memory


def in_the_widget(folder: Path) -> dict[str, float]:
    import napari

    viewer = napari.Viewer()
    _, dock = viewer.window.add_plugin_dock_widget("napari-mrhcp", "Label objects")
    project = Project(folder)
    project.freeze()  # learning is background work, and would be timed with the keys
    dock.session.open(project)
    widget.wait(dock)
    others = (image for image in project.images()[LABELLED:] if image.id != dock.session.image.id)

    def show() -> None:
        dock.session.show(next(others))
        widget.wait(dock)

    found = {"open an image, widget": best_time(show)}
    found["decide, widget"], _ = widget.deciding(viewer, dock)
    project.freeze(False)
    dock.session.finish()
    viewer.close()
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, nargs="+", default=[10, 1000])
    arguments.add_argument("--keep", type=Path, help="build the projects here, and reuse them")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(options.keep or Path(scratch)) / str(images) for images in options.images]
        for folder, images in zip(folders, options.images, strict=True):
            build(folder, images)
        print("Images:", " | ".join(f"{images:,}" for images in options.images))
        quick = [everyday(folder) | in_the_widget(folder) for folder in folders]
        for name, small in quick[0].items():
            times = " | ".join(f"{1e3 * each[name]:.0f} ms" for each in quick)
            print(f"{name}: {times}: {quick[-1][name] / small:.1f} times", flush=True)
        slow = [whole_project(folder, Path(tempfile.mkdtemp(dir=scratch))) for folder in folders]
        for runs in zip(*slow, strict=True):
            cells = (f"{seconds:.1f} s, {memory / 1e6:.0f} MB" for _, seconds, memory in runs)
            print(f"{runs[0][0]}:", " | ".join(cells), flush=True)
    ours = best_time(lambda: mrhcp("--help"), 5)
    numpy = best_time(lambda: command("-c", "import numpy"), 5)
    print(f"--help: {1e3 * ours:.0f} ms, {ours / numpy:.1f} times importing numpy")


if __name__ == "__main__":
    main()
