"""The part of the session that tells a person what happened."""

from collections.abc import Iterator
from contextlib import contextmanager

from qtpy.QtCore import QObject, Signal

from napari_mrhcp.core.errors import Cancelled, MrhcpError


class Messenger(QObject):
    """Holds the one message on show, which the dock and the tools' windows display."""

    said = Signal(object)
    """A message: text, or a `MrhcpError` for a failure."""

    def __init__(self, parent: QObject | None) -> None:
        super().__init__(parent)
        self.failure: MrhcpError | None = None
        """The message on show, if it is one."""

    def say(self, message: str) -> None:
        self.failure = None
        self.said.emit(message)

    def fail(self, error: MrhcpError) -> None:
        if isinstance(error, Cancelled):
            self.say(str(error))
        else:
            self.failure = error
            self.said.emit(error)

    def dismiss(self) -> None:
        if self.failure:
            self.say("")

    def mention(self, error: MrhcpError) -> None:
        """For a failure of work that nobody asked for, which must not hide an earlier one."""
        self.fail(self.failure or error)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around quick work on the GUI thread: an error becomes the dock's message."""
        try:
            yield
        except MrhcpError as error:
            self.fail(error)
