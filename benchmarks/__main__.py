"""Run every benchmark of speed, one after another: `python -m benchmarks [--data FOLDER]`."""

import subprocess
import sys

from benchmarks.common import parser

SPEED = "descriptors training detection pipeline proposals importing exchanging widget gallery scale stalls"


def main() -> None:
    data = parser(__doc__).parse_args().data
    failed = []
    for name in SPEED.split():
        print(f"\n== {name}", flush=True)
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", "--data", data]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
