"""Run every benchmark of speed, one after another: `python -m benchmarks [--data FOLDER]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import parser

SPEED = """descriptors training rounds detection pipeline proposals importing reading studies widget
flow gallery"""
ON_BUILT_PROJECTS = "scale exchanging stalls"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--weights", type=Path, help="a detector of red blood cells")
    options, failed = arguments.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        runs = [[name] for name in SPEED.split()]
        runs[runs.index(["studies"])] += ["--studies", "0"]  # the rest of it times nothing
        if options.weights:
            runs += [[name, "--weights", options.weights] for name in ("detection", "pipeline")]
        runs += [[name, "--keep", scratch] for name in ON_BUILT_PROJECTS.split()]
        for name, *more in runs:
            print("\n==", name, *more, flush=True)
            script = [sys.executable, "-m", f"benchmarks.{name}", "--data", options.data]
            if subprocess.call([*script, *more]):
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
