"""Whether napari can open here."""

import subprocess
import sys

# In a process of its own, since Qt ends the program when it cannot reach a screen.
_TRIAL = "from qtpy.QtGui import QGuiApplication as App; print(App([]).platformName())"


def why_no_window() -> str:
    """The reason, or "" if a window can be shown."""
    trial = subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True, check=False)
    if b"QtBindingsNotFoundError" in trial.stderr:
        return 'Qt is not installed. Run: pip install "napari-mrhcp[all]"'
    if trial.returncode or trial.stdout.strip() in (b"offscreen", b"minimal"):
        return "there is no display, or Qt lacks a system library to use it."
    return ""
