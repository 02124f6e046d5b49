"""What is kept for this computer's user, and not in a project, which may be shared."""

from qtpy.QtCore import QSettings


def saved_settings() -> QSettings:
    """A new object each time, so any thread may call this."""
    return QSettings("napari-mrhcp", "napari-mrhcp")
