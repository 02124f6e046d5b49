"""Set up .venv in this checkout if need be, then run the demo or a check.

python scripts/run.py demo [OPTIONS]
python scripts/run.py test [PYTEST OPTIONS]
python scripts/run.py lint
python scripts/run.py docs
python scripts/run.py newest [PYTEST OPTIONS]

`docs` builds the manual in build/site, and fails on a broken link.

`newest` runs the tests in a new .venv-newest, with PyQt6, today's releases of all packages, and the
newest Python for which they all have wheels.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
NEWEST = ROOT / ".venv-newest"
# What Qt and OpenGL need on Debian and Ubuntu, and a virtual screen.
DEBIAN = """
    fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglx-mesa0
    libgomp1 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0
    libxcb-render-util0 libxcb-shape0 libxcb-xfixes0 libxcb-xinerama0 libxkbcommon-x11-0
"""
SCREEN = "xauth xvfb"
WINDOW_TESTS = "tests/ui", "tests/demo"


def run(*command: str | Path) -> None:
    if status := subprocess.call(command):
        sys.exit(status)


def install_system_packages(wanted: str) -> None:
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n"]
    installed = subprocess.check_output(query, text=True).splitlines()
    if missing := [name for name in wanted.split() if f"{name} installed" not in installed]:
        print("Installing system packages:", *missing, flush=True)
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        run(*apt, "update", "-qq")
        run(*apt, "install", "-qqy", "--no-install-recommends", *missing)


def install(extra: str) -> None:
    recipe = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    done = VENV / f"installed-{extra}-{recipe}"
    if not done.exists():
        print("Installing into .venv. This takes a few minutes, once.", flush=True)
        venv.create(VENV, with_pip=True)
        pip = BIN / "python", "-m", "pip", "install", "--quiet"
        run(*pip, "--upgrade", "pip")
        run(*pip, "--no-compile", "--editable", f"{ROOT}[{extra}]")
        done.touch()


def install_newest() -> None:
    """uv does it, since it can fetch a Python, and since no setting of pip's holds it back."""
    if not VENV.exists():
        venv.create(VENV, with_pip=True)
    run(BIN / "python", "-m", "pip", "install", "--quiet", "--upgrade", "uv")
    uv = [BIN / "uv", "--quiet"]
    listed = subprocess.check_output([uv[0], "python", "list", "--output-format=json", "cpython"])
    released = [each for each in json.loads(listed) if each["version"].replace(".", "").isdigit()]
    minors = {each["version_parts"]["minor"] for each in released}
    for minor in sorted((minor for minor in minors if minor >= 11), reverse=True):
        print(f"Installing the newest packages for Python 3.{minor}.", flush=True)
        create = [*uv, "venv", "--clear", "--python", f"3.{minor}", NEWEST]
        wheels = [*uv, "pip", "install", "--python", NEWEST, "--only-binary", ":all:"]
        wanted = ["napari[pyqt6]", "--editable", f"{ROOT}[test-no-qt]"]
        if not (subprocess.call(create) or subprocess.call([*wheels, *wanted])):
            run(uv[0], "pip", "list", "--python", NEWEST)
            return
    sys.exit("The packages could not be installed for any Python.")


def test(python: Path, *options: str) -> None:
    os.chdir(ROOT)
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] * bool(shutil.which("xvfb-run"))
    pytest = [*screen, str(python), "-m", "pytest", *options]
    if options:
        return run(*pytest)
    # The window's tests run beside the others, which halves the wait.
    with tempfile.TemporaryFile() as output:
        window = subprocess.Popen([*pytest, *WINDOW_TESTS], stdout=output, stderr=output)
        others = [python, "-m", "pytest", *(f"--ignore={each}" for each in WINDOW_TESTS)]
        status = subprocess.call(others) | window.wait()
        output.seek(0)
        sys.stdout.buffer.write(output.read())
    sys.exit(status)


def main(task: str = "", *options: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("napari-mrhcp needs Python 3.11 or later.")
    # Modules are compiled as they are first used, which is far fewer than pip would do.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if task == "demo":
        install_system_packages(DEBIAN)
        install("all")
        run(BIN / "mrhcp", "demo", *options)
    elif task == "test":
        install_system_packages(DEBIAN + SCREEN)
        install("test")
        test(BIN / "python", *options)
    elif task == "newest":
        install_system_packages(DEBIAN + SCREEN)
        install_newest()
        test(NEWEST / BIN.name / "python", *options)
    elif task == "lint":
        install("test")
        os.chdir(ROOT)
        run(BIN / "ruff", "check")
        run(BIN / "ruff", "format", "--check")
        run(BIN / "mypy")
        run(BIN / "lint-imports")
    elif task == "docs":
        install("test")
        run(BIN / "mkdocs", "build", "--config-file", ROOT / "mkdocs.yml")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
