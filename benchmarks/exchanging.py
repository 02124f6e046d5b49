"""Every format out of a project of synthetic discs, and into a new one, by the commands.

Times include starting Python. The project is that of `benchmarks.scale`.
"""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks import common, scale
from napari_mrhcp import Project
from napari_mrhcp.workflow.exchange.exporting import FORMATS


def timed(*arguments: object) -> str:
    start = time.perf_counter()
    peak = scale.mrhcp(*arguments)
    return f"{time.perf_counter() - start:.1f} s, {peak / 2**20:,.0f} MB"


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--keep", type=Path, help="build the project here, and reuse it")
    parser.add_argument("--only-out", action="store_true", help="skip the imports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        project = (options.keep or Path(scratch)) / str(options.images)
        scale.build(project, options.images)
        scale.mrhcp("classify", project)
        for format in options.formats:
            work = Path(scratch, format)
            out, new = work / "out", work / "new"
            scale.mrhcp("export", project, work / "compiling", "--format", format, "--image", 1)
            print(f"{format}: out {timed('export', project, out, '--format', format)}", end="")
            if format != "xlsx" and not options.only_out:
                Project.create(new).close()
                images = () if format == "crops" else ("--images", project / "images")
                print(f"; in {timed('import', new, out, *images)}", end="")
                print(f"; again {timed('import', new, out, *images)}", end="")
            print(flush=True)
            shutil.rmtree(work)


if __name__ == "__main__":
    main()
