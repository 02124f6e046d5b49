"""Doing one thing for many images, here or on a Dask cluster."""

import logging
import multiprocessing
import pickle
import socket
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from copy import copy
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
"""It must not write to the store, and it must pickle."""

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 3
_RESTART_SECONDS = 5
"""Dask restarts a worker that dies, so a cluster that loses its last one gets this long."""
_NO_WORKERS = "the cluster has no workers. Start one with 'dask worker'."


def on_cluster(project: Workspace, scheduler: str | None) -> Workspace:
    """The same open project, for which `map_images` uses this cluster. It must have workers."""
    if scheduler:
        _connect(scheduler).close()
        project = copy(project)
        project.scheduler = scheduler
    return project


def map_images(
    project: Workspace,
    work: Work[T],
    images: Sequence[Image],
    failures: list[str] | None,
    progress: Progress = silent,
    *,
    overlap: bool = True,
) -> Generator[tuple[Image, T], None, None]:
    """Yield each image with its result, in order.

    One that fails adds a line to `failures`, or ends the batch if there is no such list. With
    `overlap`, other threads work on the next images while the caller has this one. Workers must
    see the project and its images at the paths that this machine does.
    """
    if project.scheduler and images:
        jobs = _submitted(project.scheduler, project.folder, work, images)
    elif overlap:
        jobs = started([partial(work, project, image) for image in images])
    else:
        jobs = (partial(work, project, image) for image in images)
    with closing(jobs):
        for job, (image, step) in zip(jobs, steps(images, progress), strict=True):
            try:
                result = job(step)
            except (Cancelled, _ClusterError):
                raise
            except MrhcpError as error:
                if failures is None:
                    raise
                error.path = error.path or Path(image.name)
                failures.append(Failure(error))
            else:
                yield image, result


class _ClusterError(MrhcpError):
    """No fault of one image's: it ends the batch."""


def _connect(scheduler: str) -> Any:
    """A client of a cluster that has workers."""
    require_extra("distributed", "cluster", "Running on a Dask cluster")
    from distributed import Client, comm

    # Losing the scheduler would print pages of tracebacks before our one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        if comm.parse_address(scheduler)[0] != "inproc":  # Dask would go on trying a closed port
            host_and_port = comm.get_address_host_port(scheduler)
            socket.create_connection(host_and_port, _ANSWER_SECONDS).close()
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, OverflowError, ImportError) as error:
        raise _ClusterError(f"{scheduler}: no Dask scheduler answers at this address.") from error
    if not client.nthreads():
        client.close()
        raise _ClusterError(f"{scheduler}: {_NO_WORKERS}")
    return client


def _submitted(
    scheduler: str, folder: Path, work: Work[T], images: Sequence[Image]
) -> Generator[Job[T], None, None]:
    """For each image, a function that waits for its result."""
    with _connect(scheduler) as client:
        # Sent once and unopened, since a user's function may hold a whole network.
        packed = client.submit(bytes, _pack(work), pure=False)
        futures = [
            client.submit(_on_worker, folder, packed, image, pure=False, priority=-number)
            for number, image in enumerate(images)
        ]
        for future in futures:
            yield partial(_result, scheduler, future)
            future.release()


def _pack(work: Work[T]) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(work)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise _ClusterError(f"The function cannot be sent to a cluster: {error}.") from error


def _result(scheduler: str, future: Any, progress: Progress) -> Any:
    from distributed import KilledWorker

    last_worker = time.monotonic()
    while True:
        try:
            with suppress(TimeoutError):
                return future.result(timeout=0.2)
            has_workers = bool(future.client.nthreads())
        except KilledWorker as error:
            raise MrhcpError("each worker that tried it died, perhaps out of memory.") from error
        except (CancelledError, OSError) as error:
            if future.status == "error":  # the work's own
                raise
            raise _ClusterError(f"{scheduler}: the scheduler was lost. Run this again.") from error
        if has_workers:
            last_worker = time.monotonic()
        elif time.monotonic() - last_worker > _RESTART_SECONDS:
            raise _ClusterError(f"{scheduler}: {_NO_WORKERS}")
        progress("Working on the cluster" if has_workers else "The cluster has no workers", 0)


def _on_worker(folder: Path, packed: bytes, image: Image) -> Any:
    if not (folder / STORE_NAME).is_file():
        raise _ClusterError(f"{folder}: a worker cannot see the project. Put it on a shared drive.")
    try:
        work = pickle.loads(packed)
    except ImportError as error:
        raise _ClusterError(f"A worker lacks the module {error.name}. Install it there.") from error
    # Dask's workers are daemons, which Python forbids to start our child process.
    multiprocessing.current_process().daemon = False
    project = Workspace(folder)
    with closing(project.db), closing(project.cache):  # backups are the caller's to make
        return work(project, image, silent)
