"""The errors that users see."""

from importlib.util import find_spec


class MrhcpError(Exception):
    """A failure that the user can act on. Its message is one line that names the cause."""


class Cancelled(MrhcpError):
    """Raised by a progress callback to stop the work that called it."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Fail with the install command unless `module`, which `extra` brings, is there."""
    if find_spec(module) is None:
        raise MrhcpError(
            f"{purpose} needs the '{extra}' extra. "
            f'In the napari-mrhcp folder, run: pip install ".[{extra}]"'
        )
