"""The errors that users see."""

from enum import StrEnum
from importlib.util import find_spec


class MrhcpError(Exception):
    """A failure that the user can act on. Its message is one line that names the cause."""


class Cancelled(MrhcpError):
    """Raised by a progress callback to stop the work that called it."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


class Remedy(StrEnum):
    """Advice that ends a message. The widget shows a button in its place."""

    INIT = "Make one with 'mrhcp init'."
    RELINK = "If it has moved, run 'mrhcp relink PROJECT FOLDER'."
    ACCEPT = (
        "Put the original back, or run 'mrhcp relink PROJECT FOLDER --accept-changed' "
        "if the outlines still fit."
    )
    RESTORE = "Run 'mrhcp restore' on the project to mend it from its last backup."
    COPY = "Copy the project to a folder that you may write to."
    UNDO_OTHERS = "To take it back all the same, run 'mrhcp undo' or 'mrhcp redo'."


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Fail with the install command unless `module`, which `extra` brings, is there."""
    if find_spec(module) is None:
        raise MrhcpError(
            f"{purpose} needs the '{extra}' extra. "
            f'In the napari-mrhcp folder, run: pip install ".[{extra}]"'
        )
