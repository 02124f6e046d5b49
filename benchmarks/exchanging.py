"""Every format out of a project of synthetic discs, and into a new one, by the commands.

Times include starting Python. The images are the first of a project of `benchmarks.scale`.
"""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks import common, scale
from napari_mrhcp import Project
from napari_mrhcp.workflow.exchange.exporting import FORMATS

SLOW = "crops", "xlsx"
"""These get a fifth of the images."""


def timed(*arguments: object) -> str:
    start = time.perf_counter()
    peak = scale.mrhcp(*arguments)
    return f"{time.perf_counter() - start:.1f} s, {peak / 2**20:,.0f} MB"


def compile_formats(folder: Path, formats: list[str], scratch: Path) -> None:
    """numba compiles once for each installation."""
    with Project(folder) as project, Project.create(scratch / "new") as other:
        for format in {*formats} - {*SLOW}:
            written = project.export(scratch / format, format, images=[1]).path
            other.import_(written, images=folder / "images")


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--images", type=int, default=20, help="each has 1,024 instances")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--keep", type=Path, help="build the project here, and reuse it")
    options = parser.parse_args()
    size = next(size for size in (10, 100, 1000, options.images) if size >= options.images)
    with tempfile.TemporaryDirectory() as scratch:
        project = (options.keep or Path(scratch)) / str(size)
        scale.build(project, size)
        scale.mrhcp("classify", project)
        compile_formats(project, options.formats, Path(scratch, "compiling"))
        for format in options.formats:
            count = max(options.images // 5, 1) if format in SLOW else options.images
            chosen = [word for image in range(count) for word in ("--image", image + 1)]
            out, new = Path(scratch, format, "out"), Path(scratch, format, "new")
            line = f"{format}, {count * scale.SIDE**2:,} instances: "
            line += f"out {timed('export', project, out, '--format', format, *chosen)}"
            if format != "xlsx":
                Project.create(new).close()
                images = () if format == "crops" else ("--images", project / "images")
                line += f"; in {timed('import', new, out, *images)}"
            print(line, flush=True)
            shutil.rmtree(out.parent)


if __name__ == "__main__":
    main()
