"""How long work reports on itself, and how it is stopped."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, float | None], None]
"""Called with what is being done and the share finished, if known. It may raise `Cancelled`."""


def silent(message: str, share: float | None) -> None:
    """The progress callback that shows nothing and never cancels."""


def track(items: Sequence[T], message: str, progress: Progress) -> Iterator[T]:
    """Yield the items, reporting before each."""
    for done, item in enumerate(items):
        progress(message, done / len(items))
        yield item


def within(progress: Progress, start: float, stop: float) -> Progress:
    """A callback for a step that fills the part from `start` to `stop` of the whole."""
    return lambda message, share: progress(message, start + (share or 0) * (stop - start))


def steps(items: Sequence[T], progress: Progress) -> Iterator[tuple[T, Progress]]:
    """Yield each item with a callback for its equal share of the whole."""
    for done, item in enumerate(items):
        yield item, within(progress, done / len(items), (done + 1) / len(items))
