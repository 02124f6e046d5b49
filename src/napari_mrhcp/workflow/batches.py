"""Doing one thing for many images, here or on a Dask cluster."""

import logging
import multiprocessing
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from napari_mrhcp.core.errors import Cancelled, Failure, MrhcpError, require_extra
from napari_mrhcp.core.progress import Progress, silent, steps
from napari_mrhcp.core.threads import Job, started
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.workspace import STORE_NAME, Workspace

T = TypeVar("T")
Work = Callable[[Workspace, Image, Progress], T]
"""It must not write to the store, and it must pickle: a module's function, or a partial of one."""

_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 120


def map_images(
    project: Workspace,
    work: Work[T],
    images: Sequence[Image],
    failures: list[str],
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Generator[tuple[Image, T], None, None]:
    """Yield each image with its result, in order. One that fails adds a line to `failures`.

    The next images are worked on while the caller has this one. Workers must see the project
    and its images at the paths that this machine does.
    """
    if scheduler is None:
        jobs = started([partial(work, project, image) for image in images])
    else:
        jobs = _submitted(scheduler, project.folder, work, images)
    with closing(jobs):
        for job, (image, step) in zip(jobs, steps(images, progress), strict=True):
            try:
                result = job(step)
            except (Cancelled, _ClusterError):
                raise
            except MrhcpError as error:
                error.path = error.path or Path(image.name)
                failures.append(Failure(error))
            else:
                yield image, result


class _ClusterError(MrhcpError):
    """No fault of one image's: it ends the batch."""


def _submitted(
    scheduler: str, folder: Path, work: Work[T], images: Sequence[Image]
) -> Generator[Job[T], None, None]:
    """For each image, a function that waits for its result."""
    require_extra("distributed", "cluster", "Running on a Dask cluster")
    from distributed import Client

    # Losing the scheduler would print pages of tracebacks before our one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MrhcpError(f"{scheduler}: no Dask scheduler answers at this address.") from error
    with client:
        futures = [
            client.submit(_on_worker, folder, work, image, pure=False, priority=-number)
            for number, image in enumerate(images)
        ]
        for future in futures:
            yield partial(_result, scheduler, future)
            future.release()


def _result(scheduler: str, future: Any, progress: Progress) -> Any:
    from distributed import KilledWorker

    last_worker = time.monotonic()
    while time.monotonic() - last_worker < _NO_WORKER_SECONDS:
        try:
            with suppress(TimeoutError):
                return future.result(timeout=0.2)
            staffed = bool(future.client.nthreads())
        except KilledWorker as error:
            raise MrhcpError("each worker that tried it died, perhaps out of memory.") from error
        except (CancelledError, OSError) as error:
            raise _ClusterError(f"{scheduler}: the scheduler was lost. Run this again.") from error
        progress("Working on the cluster" if staffed else "Waiting for a Dask worker", 0)
        if staffed:
            last_worker = time.monotonic()
    raise _ClusterError(f"{scheduler}: the cluster has no workers. Start one with 'dask worker'.")


def _on_worker(folder: Path, work: Work[T], image: Image) -> T:
    if not (folder / STORE_NAME).is_file():
        raise _ClusterError(f"{folder}: a worker cannot see the project. Put it on a shared drive.")
    # Dask's workers are daemons, which Python forbids to start our child process.
    multiprocessing.current_process().daemon = False
    project = Workspace(folder)
    with closing(project.db), closing(project.cache):  # backups are the caller's to make
        return work(project, image, silent)
