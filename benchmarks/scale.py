"""Python and the commands in projects of up to 1,000 images and a million instances.

The images are synthetic discs. In each project five are labelled, and the rest are classified
and audited. It needs a display.
"""

import itertools
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from benchmarks import widget
from benchmarks.common import best_time, parser
from napari_mrhcp import Project
from napari_mrhcp.core.instance import Outline
from tests import blobs

SIDE = 32  # 1,024 instances an image
LABELLED = 5


def build(folder: Path, images: int) -> None:
    if folder.exists():
        return
    with Project.create(folder, blobs.TAXONOMY) as project:
        truth = {}
        for seed in range(images):
            truth |= blobs.add(project, seed, "all" if seed < LABELLED else "none", SIDE)[1]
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
        csv_file.write_text(f"instance,label\n{next(flagged)},Small\n")
        mrhcp("decide", folder, csv_file)

    def status_after_deciding() -> float:
        decide_from_file()
        return best_time(lambda: mrhcp("status", folder), 1)

    csv_file = folder / "answers.csv"
    with Project(folder) as project:
        project.calibrate()
        project.status()
        table = project.sheet(LABELLED + 1)
        flagged = itertools.cycle(table.ids[table.open & ~table.audit].tolist())
        box = Outline.of_box(1, 1, 6, 6)
        found = {
            "open an image, Python": best_time(open_image, 5),
            "decide, Python": best_time(lambda: project.decide({next(flagged): "Small"}), 5),
            "mend and undo, Python": best_time(
                lambda: (project.mend({next(flagged): box}), project.undo()), 5
            ),
            "status, Python": best_time(project.status, 5),
        }
    return found | {
        "decide, command": best_time(decide_from_file),
        "status, command": min(status_after_deciding() for _ in range(3)),
    }


def whole_project(folder: Path, scratch: Path) -> dict[str, tuple[float, int]]:
    """Commands that go through every image: the seconds and the memory of one run of each."""
    copy, coco = scratch / "copy", scratch / "coco.json"
    lines = {
        "calibrate": ("calibrate", folder, "--max-error", 0.04),
        "status, with new thresholds": ("status", folder),
        "queue": ("queue", folder),
        "counts": ("counts", folder, "--by", "image"),
        "evaluate": ("evaluate", folder),
        "report": ("report", folder, scratch / "report.html"),
        "export CSV": ("export", folder, scratch / "instances.csv"),
        "export COCO": ("export", folder, coco),
        "init": ("init", copy),
        "import that COCO": ("import", copy, coco, "--images", folder / "images"),
        "train": ("train", folder),
        "classify with that model": ("classify", folder),
    }
    found = {}
    for name, arguments in lines.items():
        start = time.perf_counter()
        memory = mrhcp(*arguments)
        found[name] = time.perf_counter() - start, memory
    mrhcp("calibrate", folder, "--max-error", 0.05)
    return found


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
    arguments.add_argument("--images", type=int, nargs="+", default=[10, 100, 1000])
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
    for name in slow[0]:
        cells = (f"{each[name][0]:.1f} s, {each[name][1] / 1e6:.0f} MB" for each in slow)
        print(f"{name}:", " | ".join(cells))
    ours = best_time(lambda: mrhcp("--help"), 10)
    numpy = best_time(lambda: command("-c", "import numpy"), 10)
    print(f"--help: {1e3 * ours:.0f} ms, {ours / numpy:.1f} times importing numpy")


if __name__ == "__main__":
    main()
