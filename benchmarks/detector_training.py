"""Train a detector from scratch, and measure it on the images that the project keeps back."""

import tempfile
from pathlib import Path

from benchmarks.common import parser
from napari_mrhcp import Project

SOURCES = {"rbc": "rbc/masks", "nuclei": "nuclei/annotations.json"}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--set", choices=SOURCES, default="rbc")
    options.add_argument("--minutes", type=float, default=5)
    options.add_argument("--save", type=Path, help="a .pt file for the weights")
    arguments = options.parse_args()
    source = arguments.data / SOURCES[arguments.set]
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        project.import_(source, images=source.parent / "images", complete=True)
        trained = project.train_detector(arguments.minutes, "scratch", on_epoch=print)
        print(f"{trained.version.record.config.curve[-1].steps} steps: {trained.quality}")
        if arguments.save:
            project.export_detector(arguments.save)


if __name__ == "__main__":
    main()
