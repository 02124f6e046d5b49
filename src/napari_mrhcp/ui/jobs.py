"""Work off the GUI thread: all that is long, and all that may have to wait for the store."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

from qtpy.QtCore import QObject, QTimer, Signal

from napari_mrhcp.core.errors import BusyStoreError, Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress

T = TypeVar("T")
Failed = Callable[[MrhcpError], object]
_POLL_MS = 15
_BRIEF_SECONDS = 0.02
"""How long the GUI thread waits for brief work, and how long it takes in results at a stretch."""
_WRITE = "write "


@dataclass(eq=False)
class Job:
    """One piece of background work, with its progress."""

    key: str
    title: str
    """What the progress bar calls it. A job with no title runs unseen."""
    brief: bool = False
    message: str = ""
    share: float | None = None
    cancelled: bool = False
    gave_up: bool = False
    """It ended because it was cancelled."""
    thread: threading.Thread = field(init=False)
    answer: Callable[[], object] = field(init=False)
    """What the GUI thread has to call once the thread has ended."""

    def progress(self, message: str, share: float | None) -> None:
        if self.cancelled:
            raise Cancelled
        self.message, self.share = message, share


class Jobs(QObject):
    """Runs work in threads, and hands the results to the GUI thread through a queue."""

    changed = Signal()
    """A job started or ended. Brief ones without a title do not count."""
    failed = Signal(object)
    """A `MrhcpError` that no job's own `failed` took."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._wanted: dict[str, Job] = {}
        self._alive: list[Job] = []
        self._answers: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._writes = count()
        self._outdated: set[str] = set()
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._deliver)

    def start(
        self,
        key: str,
        work: Callable[[Progress], T],
        done: Callable[[T], object] | None = None,
        *,
        title: str = "",
        failed: Failed | None = None,
        after_writes: bool = False,
    ) -> None:
        """Run `work(progress)` in a thread, and then `done(result)` on the GUI thread.

        An earlier job with the same key is cancelled, and its answer dropped. An error goes to
        `failed` if that is given, `Cancelled` included, and otherwise to the signal. With
        `after_writes`, the work waits for all that was given to `in_turn` so far.
        """
        earlier = self._last_write if after_writes else None

        def waiting_first(progress: Progress) -> T:
            while earlier and earlier.thread.is_alive():
                progress("Waiting for your answers to be saved", None)
                earlier.thread.join(0.05)
            progress("", None)
            return work(progress)

        self._launch(Job(key, title), waiting_first if earlier else work, done, failed)

    def briefly(
        self,
        key: str,
        work: Callable[[], T],
        done: Callable[[T], object] | None = None,
        *,
        title: str = "",
        failed: Failed | None = None,
    ) -> None:
        """Like `start`, for work that is over in a moment unless the store is busy.

        If it is over in a moment, `done` is called before this returns, so that nothing flickers.
        While the store is busy, the work is tried again and again.
        """
        job = Job(key, title, brief=True)
        self._launch(job, partial(_until_free, work), done, failed)
        self._wait_a_moment(job)

    def refresh(
        self, key: str, prepare: Callable[[], Callable[[], T]], done: Callable[[T], object]
    ) -> None:
        """Like `briefly`, for work that is asked for faster than it can be done, and cannot stop.

        `prepare` returns the work, on the GUI thread. While it runs, further calls only outdate it:
        its result is dropped, and it is prepared once more.
        """

        def finish(result: T) -> None:
            if key in self._outdated:
                self.refresh(key, prepare, done)
            else:
                done(result)

        if self.running(key):
            self._outdated.add(key)
        else:
            self._outdated.discard(key)
            self.briefly(key, prepare(), finish)

    def in_turn(self, work: Callable[[], T], done: Callable[[T], object], failed: Failed) -> None:
        """Like `briefly`, for writes. They are done one by one, in the order of these calls."""
        job, earlier = Job(f"{_WRITE}{next(self._writes)}", "", brief=True), self._last_write

        def write(progress: Progress) -> T:
            if earlier:
                earlier.thread.join()
                if earlier.gave_up:
                    raise Cancelled
            return _until_free(work, progress)

        self._launch(job, write, done, failed)
        if not earlier:
            self._wait_a_moment(job)

    def post(self, function: Callable[..., object], *args: Any) -> None:
        """From inside a job: call a function on the GUI thread, unless the job is dropped."""
        [job] = (job for job in [*self._alive] if job.thread is threading.current_thread())
        self._answers.put(lambda: self._wanted.get(job.key) is job and function(*args))

    def running(self, key: str) -> bool:
        return key in self._wanted

    @property
    def idle(self) -> bool:
        return not self._alive

    @property
    def shown(self) -> list[Job]:
        """The running jobs that have a title, oldest first."""
        return [job for job in self._wanted.values() if job.title]

    def cancel(self, key: str) -> None:
        """Ask a job to stop. If it finishes all the same, its answer counts."""
        if job := self._wanted.get(key):
            job.cancelled = True

    def drop(self, key: str) -> None:
        """Cancel a job and ignore whatever comes of it."""
        self.cancel(key)
        if job := self._wanted.pop(key, None):
            self._tell(job)

    def abandon(self, then: Callable[[], object]) -> threading.Event:
        """Drop every job, and call `then` in another thread once they have ended.

        The event is set after that. No Qt object is touched, so the widget may be half destroyed.
        """
        threads, over = [job.thread for job in self._alive], threading.Event()
        for job in self._alive:
            job.cancelled = True
        self._wanted.clear()

        def wait() -> None:
            for thread in threads:
                thread.join()
            try:
                then()
            finally:
                over.set()

        threading.Thread(target=wait, name="mrhcp closing").start()
        return over

    @property
    def _last_write(self) -> Job | None:
        return next((j for j in reversed(self._wanted.values()) if j.key.startswith(_WRITE)), None)

    def _launch(
        self,
        job: Job,
        work: Callable[[Progress], T],
        done: Callable[[T], object] | None,
        failed: Failed | None,
    ) -> None:
        def run() -> None:
            try:
                job.answer = partial(done or _ignore, work(job.progress))
            except MrhcpError as error:
                job.gave_up = isinstance(error, Cancelled)
                job.answer = partial(failed or self._report, error)
            except Exception as error:
                job.answer = partial(self._crash, error, failed)
            self._answers.put(partial(self._finish, job))

        self.drop(job.key)
        self._wanted[job.key] = job
        job.thread = threading.Thread(target=run, name=f"mrhcp {job.key}", daemon=True)
        self._alive.append(job)
        job.thread.start()
        if not self._timer.isActive():
            self._timer.start()
        self._tell(job)

    def _wait_a_moment(self, job: Job) -> None:
        job.thread.join(_BRIEF_SECONDS)
        if not job.thread.is_alive():
            self._finish(job)

    def _deliver(self) -> None:
        deadline = time.monotonic() + _BRIEF_SECONDS
        while not self._answers.empty() and time.monotonic() < deadline:
            self._answers.get()()
        if self.idle and self._answers.empty():
            self._timer.stop()

    def _finish(self, job: Job) -> None:
        if job in self._alive:
            self._alive.remove(job)
        if self._wanted.get(job.key) is job:
            del self._wanted[job.key]
            try:
                job.answer()
            except MrhcpError as error:
                self._report(error)
            finally:
                self._tell(job)

    def _tell(self, job: Job) -> None:
        if job.title or not job.brief:
            self.changed.emit()

    def _report(self, error: MrhcpError) -> None:
        self.failed.emit(error)

    def _crash(self, error: Exception, failed: Failed | None) -> None:
        (failed or self._report)(MrhcpError(f"Something went wrong: {error!r:.200}"))
        raise error  # for napari to show with its traceback


def _until_free(work: Callable[[], T], progress: Progress) -> T:
    while True:
        try:
            return work()
        except BusyStoreError:
            progress("Waiting for another program", None)


def _ignore(result: object) -> None:
    pass
