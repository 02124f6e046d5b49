"""Writing files so that nobody ever sees half of one."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError

_SYNCS_AT_ONCE = 16  # a file system takes those that wait together in one go
_PARTIAL = ".partial-"
_ABANDONED_AFTER_SECONDS = 24 * 3600


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or make a folder; it then becomes `target`.

    An existing file is replaced. A folder that holds anything is not.
    """
    try:
        if target.is_dir() and any(target.iterdir()):
            raise MrhcpError(f"{target}: this folder is not empty. Choose a new one.")
        # Not by mkdtemp: on Windows, what is made in such a folder stays closed to colleagues.
        scratch = target.parent / f"{_PARTIAL}{uuid.uuid4().hex[:8]}"
        scratch.mkdir(parents=True)
        try:
            draft = scratch / target.name
            yield draft
            if draft.is_dir():
                with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
                    list(pool.map(_sync, draft.rglob("*")))
            else:
                _sync(draft)  # with no pool, which cannot start while Python is ending
            if target.is_dir():
                target.rmdir()  # Windows cannot rename onto an empty folder
            draft.replace(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise MrhcpError(f"{target}: cannot be written ({error.strerror or error}).") from error


def remove_abandoned(folder: Path) -> None:
    """Remove the drafts that killed programs left in a folder of the project's own."""
    for scratch in folder.glob(f"{_PARTIAL}*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(scratch)


def _sync(path: Path) -> None:
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
            if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
                import fcntl

                with suppress(OSError):  # network drives do not offer it
                    fcntl.fcntl(file, fcntl.F_FULLFSYNC)
