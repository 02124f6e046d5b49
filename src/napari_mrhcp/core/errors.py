"""The errors that users see."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path


class Remedy(StrEnum):
    """What to do about an error, worded for the command line. The widget has its own words."""

    INIT = "Make one with 'mrhcp init'."
    RELINK = "If it has moved, run 'mrhcp relink PROJECT FOLDER'."
    ACCEPT = (
        "Put the original back, or run 'mrhcp relink PROJECT FOLDER --accept-changed' "
        "if the outlines still fit."
    )
    RESTORE = "Run 'mrhcp restore' on the project to mend it from its last backup."
    COPY = "Copy the project to a folder that you may write to."
    UNDO_OTHERS = "To take it back all the same, run 'mrhcp undo' or 'mrhcp redo'."
    IMAGES = "Name the images' folder with --images."
    FORMAT = "Name its format with --format."
    AXES = "Name them with --axes."
    PLANE = "To put all of its objects on one plane, give --plane, as in --plane 0."
    SCENE = "Name the scene with --scene, counted from 0."
    UNITS = "If they are in another unit, name it with --units."
    MEASUREMENTS = "To add its numbers to the objects, use --as measurements."
    ROLE = "Say what it holds with --as regions or --as objects."
    CLASSES = "Leave them out with --labels none, or keep them with --as objects."
    MAP = "Say what it becomes with --map NAME=CLASS."
    ADD_CLASSES = "Use --map NAME=CLASS, or --add-classes."
    CLASS_NAMES = "Use --map NAME=CLASS, or --class-names FILE to name the numbers."


class MrhcpError(Exception):
    """A failure that the user can act on. It prints as one line: `path: problem remedy`.

    Attributes
    ----------
    problem : str
        What went wrong.
    path : Path or None
        The file or folder at fault.
    remedy : Remedy or None
        What to do about it.
    """

    remedy: Remedy | None = None

    # Pickle calls this with `args` and then restores the attributes, so subclasses keep to it.
    def __init__(
        self, problem: str, *, path: str | Path | None = None, remedy: Remedy | None = None
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = None if path is None else Path(path)
        self.remedy = remedy or self.remedy

    def __str__(self) -> str:
        return self.with_advice(self.remedy or "")

    def with_advice(self, advice: str) -> str:
        """The message, ending in this advice in place of the remedy's."""
        return " ".join(filter(None, [f"{self.path}:" if self.path else "", self.problem, advice]))


class Cancelled(MrhcpError):
    """Raised by a progress callback to stop the work that called it."""

    def __init__(self, problem: str = "Cancelled.") -> None:
        super().__init__(problem)


class ProjectNotFoundError(MrhcpError):
    """The folder at `path` holds no project."""

    remedy = Remedy.INIT


class DamagedStoreError(MrhcpError):
    """The store at `path` is damaged, or is missing while it has backups."""

    remedy = Remedy.RESTORE

    def __init__(self, problem: str = "the store is damaged.", *, path: Path | None = None) -> None:
        super().__init__(problem, path=path)


class ReadOnlyStoreError(MrhcpError):
    """The store at `path` cannot be written."""

    remedy = Remedy.COPY


class BusyStoreError(MrhcpError):
    """Another program kept the store at `path` locked for a minute. The step changed nothing."""


class TooFewLabelsError(MrhcpError):
    """There are not enough labels to train a model."""


class UndoConflictError(MrhcpError):
    """The step to undo or redo was made by another program."""

    remedy = Remedy.UNDO_OTHERS


class ImageError(MrhcpError):
    """A failure of the one image at `path`, so that work on the others can go on."""


class MissingImageError(ImageError):
    """The image's file is no longer at `path`."""

    remedy = Remedy.RELINK


class ChangedImageError(ImageError):
    """The file at `path` is not the one that was imported."""

    remedy = Remedy.ACCEPT


class Failure(str):
    """The line that a batch reports for an item that failed, with the error behind it."""

    error: MrhcpError

    def __new__(cls, error: MrhcpError) -> "Failure":
        line = super().__new__(cls, error)
        line.error = error
        return line

    def __reduce__(self) -> tuple[type, tuple[MrhcpError]]:
        return Failure, (self.error,)


def require_extra(module: str, extra: str, purpose: str, package: str = "") -> None:
    """Fail with the install command unless `module`, which `extra` brings, is there.

    `package` joins the command, for a module that the extra leaves out on some Pythons.
    """
    if find_spec(module) is None:
        raise MrhcpError(
            f"{purpose} needs the '{extra}' extra. "
            f'Run: pip install "napari-mrhcp[{extra}]" {package}'.rstrip()
        )
