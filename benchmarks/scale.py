"""Everyday work in a small project and in one with 1,000 images and a million instances.

The images are synthetic discs. In both projects five are labelled, and the rest are classified.
It needs a display.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import widget
from benchmarks.common import best_time, parser
from napari_mrhcp import Project
from tests import blobs

SIDE = 32  # 1,024 instances an image
LABELLED = 5


def build(folder: Path, images: int) -> None:
    if folder.exists():
        return
    with Project.create(folder, blobs.TAXONOMY) as project:
        for seed in range(images):
            blobs.add(project, seed, "all" if seed < LABELLED else "none", SIDE)
        project.train(embeddings=False)
        start = time.perf_counter()
        project.classify()
        seconds = time.perf_counter() - start
        print(f"Classified {images:,} images at {1e3 * seconds / (images - LABELLED):.0f} ms each.")


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def timings(folder: Path) -> dict[str, float]:
    def mrhcp(*arguments: object) -> None:
        command("-m", "napari_mrhcp", arguments[0], folder, *arguments[1:])

    def open_image() -> None:
        with Project(folder) as project:
            project.plane(LABELLED + 1).read()
            project.outlines(project.sheet(LABELLED + 1).ids)

    def decide_from_file() -> None:
        table.write_text(f"instance,label\n{next(flagged)},Small\n")
        mrhcp("decide", table)

    def calibrate_then_status() -> None:
        mrhcp("calibrate")
        mrhcp("status")

    table = folder / "answers.csv"
    with Project(folder) as project:
        project.status()
        sheet = project.sheet(LABELLED + 1)
        flagged = itertools.cycle(sheet.ids[sheet.open & ~sheet.audit].tolist())
        found = {
            "open an image, Python": best_time(open_image, 5),
            "decide, Python": best_time(lambda: project.decide({next(flagged): "Small"}), 5),
            "status, Python": best_time(project.status, 5),
        }
    return found | {
        "decide, command": best_time(decide_from_file),
        "status, command": best_time(lambda: mrhcp("status")),
        "calibrate and status, commands": best_time(calibrate_then_status, 1),
    }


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
    viewer.close()
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=1000)
    arguments.add_argument("--keep", type=Path, help="build the projects here, and reuse them")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {n: (options.keep or Path(scratch)) / str(n) for n in (10, options.images)}
        for images, folder in folders.items():
            build(folder, images)
        small, large = (timings(each) | in_the_widget(each) for each in folders.values())
    for name, seconds in small.items():
        times = f"{1e3 * seconds:.0f} ms small, {1e3 * large[name]:.0f} ms large"
        print(f"{name}: {times}, {large[name] / seconds:.1f} times")
    ours = best_time(lambda: command("-m", "napari_mrhcp", "--help"), 10)
    numpy = best_time(lambda: command("-c", "import numpy"), 10)
    print(f"--help: {1e3 * ours:.0f} ms, {ours / numpy:.1f} times importing numpy")


if __name__ == "__main__":
    main()
