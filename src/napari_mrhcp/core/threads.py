"""Jobs that overlap, so that this process prepares the next while the child is busy with one."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from threading import Event
from typing import Generic, TypeVar

from napari_mrhcp.core.errors import Cancelled
from napari_mrhcp.core.progress import Progress, steps

T = TypeVar("T")
Job = Callable[[Progress], T]
_THREADS = 2
_POLL_SECONDS = 0.1


def run_all(jobs: Sequence[Job[T]], progress: Progress, threads: int = _THREADS) -> Iterator[T]:
    """The results, in order. Only the caller's thread calls `progress`."""
    with closing(started(jobs, threads)) as waiting:
        for result, (_, step) in zip(waiting, steps(jobs, progress), strict=True):
            yield result(step)


def started(jobs: Sequence[Job[T]], threads: int = _THREADS) -> Generator[Job[T], None, None]:
    """For each job, a function that waits for its result. Closing this cancels the rest."""
    if len(jobs) == 1:
        yield jobs[0]
        return
    closed, begun = Event(), deque[_Begun[T]]()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for job in jobs:
                begun.append(_Begun(job, pool, closed))
                if len(begun) > threads:
                    yield begun.popleft().result
            yield from (each.result for each in begun)
        finally:
            closed.set()
            pool.shutdown(cancel_futures=True)


class _Begun(Generic[T]):
    def __init__(self, job: Job[T], pool: ThreadPoolExecutor, closed: Event) -> None:
        self._closed, self._message, self._share = closed, "", 0.0
        self._future = pool.submit(job, self._note)

    def result(self, progress: Progress) -> T:
        while True:
            finished = wait([self._future], _POLL_SECONDS).done
            if self._message:
                progress(self._message, self._share)
            if finished:
                return self._future.result()

    def _note(self, message: str, share: float | None) -> None:
        """The first message stays: later ones would say that it waits for its neighbour."""
        if self._closed.is_set():
            raise Cancelled
        self._message, self._share = self._message or message, share or 0.0
