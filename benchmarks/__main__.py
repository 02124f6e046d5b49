"""Run every benchmark of speed, one after another: `python -m benchmarks [--data FOLDER]`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import parser


def runs(scratch: Path) -> list[list[object]]:
    weights = scratch / "rbc.pt"
    return [
        ["detector_training", "--minutes", 2, "--save", weights],
        ["detection", "--weights", weights],
        ["pipeline", "--weights", weights],
        *([name] for name in ("pipeline", "proposals", "descriptors", "training", "rounds")),
        *([name] for name in ("importing", "reading", "widget", "flow")),
        ["studies", "--studies", 0],  # the rest of it times nothing
        *([name, "--keep", scratch] for name in ("scale", "exchanging", "stalls", "gallery")),
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--keep", type=Path, help="build the projects here, and reuse them")
    options, failed = arguments.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name, *more in runs(options.keep or Path(scratch)):
            print("\n==", name, *more, flush=True)
            script = [sys.executable, "-m", f"benchmarks.{name}", "--data", options.data]
            start = time.perf_counter()
            if subprocess.call([*script, *map(str, more)]):
                failed.append(str(name))
            print(f"({time.perf_counter() - start:.0f} s)", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
