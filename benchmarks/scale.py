"""Everyday work in a small project and in one with 1,000 images and a million instances.

The images are synthetic discs. In both projects five are labelled, and the rest are classified.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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

    def decide_then_status() -> None:
        decide_from_file()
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
        "decide and status, commands": best_time(decide_then_status),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=1000)
    arguments.add_argument("--keep", type=Path, help="build the projects here, and reuse them")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {n: (options.keep or Path(scratch)) / str(n) for n in (10, options.images)}
        for images, folder in folders.items():
            build(folder, images)
        small, large = map(timings, folders.values())
    for name, seconds in small.items():
        times = f"{1e3 * seconds:.0f} ms small, {1e3 * large[name]:.0f} ms large"
        print(f"{name}: {times}, {large[name] / seconds:.1f} times")
    ours = best_time(lambda: command("-m", "napari_mrhcp", "--help"), 10)
    numpy = best_time(lambda: command("-c", "import numpy"), 10)
    print(f"--help: {1e3 * ours:.0f} ms, {ours / numpy:.1f} times importing numpy")


if __name__ == "__main__":
    main()
