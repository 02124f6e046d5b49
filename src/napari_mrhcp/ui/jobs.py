"""Long work, off the GUI thread."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from qtpy.QtCore import QObject, QTimer, Signal

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress

T = TypeVar("T")
_POLL_MS = 15


@dataclass(eq=False)
class Job:
    """One piece of background work, with its progress."""

    key: str
    title: str
    """What the progress bar calls it. A job with no title runs unseen."""
    message: str = ""
    share: float | None = None
    cancelled: bool = False
    thread: threading.Thread = field(init=False)

    def progress(self, message: str, share: float | None) -> None:
        if self.cancelled:
            raise Cancelled
        self.message, self.share = message, share


class Jobs(QObject):
    """Runs work in threads, and hands the results to the GUI thread through a queue."""

    changed = Signal()
    """A job started or ended."""
    failed = Signal(object)
    """A `MrhcpError` that no job's own `failed` took."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._wanted: dict[str, Job] = {}
        self._alive: list[Job] = []
        self._answers: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._deliver)

    def start(
        self,
        key: str,
        work: Callable[[Progress], T],
        done: Callable[[T], object] | None = None,
        *,
        title: str = "",
        failed: Callable[[MrhcpError], object] | None = None,
    ) -> None:
        """Run `work(progress)` in a thread, and then `done(result)` on the GUI thread.

        An earlier job with the same key is cancelled, and its answer dropped. An error goes to
        `failed` if that is given, `Cancelled` included, and otherwise to the signal.
        """
        self.drop(key)
        job = self._wanted[key] = Job(key, title)

        def run() -> None:
            answer: Callable[[], object]
            try:
                answer = partial(done or _ignore, work(job.progress))
            except MrhcpError as error:
                answer = partial(failed or self._report, error)
            except Exception as error:
                answer = partial(self._crash, error, failed)
            self._answers.put(partial(self._finish, job, answer))

        job.thread = threading.Thread(target=run, name=f"mrhcp {key}", daemon=True)
        self._alive.append(job)
        job.thread.start()
        self._timer.start()
        self.changed.emit()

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
        if self._wanted.pop(key, None):
            self.changed.emit()

    def abandon(self, then: Callable[[], object]) -> threading.Event:
        """Drop every job, and call `then`, maybe from another thread, once they have ended.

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

        if threads:
            threading.Thread(target=wait, name="mrhcp closing").start()
        else:
            wait()
        return over

    def _deliver(self) -> None:
        while not self._answers.empty():
            self._answers.get()()
        if self.idle:
            self._timer.stop()

    def _finish(self, job: Job, answer: Callable[[], object]) -> None:
        self._alive.remove(job)
        if self._wanted.get(job.key) is job:
            del self._wanted[job.key]
            try:
                answer()
            except MrhcpError as error:
                self._report(error)
            finally:
                self.changed.emit()

    def _report(self, error: MrhcpError) -> None:
        self.failed.emit(error)

    def _crash(self, error: Exception, failed: Callable[[MrhcpError], object] | None) -> None:
        (failed or self._report)(MrhcpError(f"Something went wrong: {error!r:.200}"))
        raise error  # for napari to show with its traceback


def _ignore(result: object) -> None:
    pass
