"""The lasting child process that does all torch and OpenCV work.

Killing it makes Cancel immediate, and it keeps torch's OpenMP and OpenCV's Qt away from LightGBM
and napari. Functions are named as text so that the caller never imports their modules.
"""

import atexit
import os
import pkgutil
import signal
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent

_POLL_SECONDS = 0.1
_turn = threading.Lock()
_child: tuple[Any, Any] | None = None
_to_parent: Any = None


def run(
    function: str,
    *args: Any,
    progress: Progress = silent,
    message: str = "Working",
    on_event: Callable[[Any], None] | None = None,
) -> Any:
    """Call `"package.module:function"` in the child, and return its result.

    `progress` is called ten times a second, and whatever it raises kills the child. `on_event`
    gets what the function passes to `emit`. Calls from several threads take turns.
    """
    while not _turn.acquire(timeout=_POLL_SECONDS):
        progress("Waiting for other work to finish", None)
    try:
        kind, value = _call(function, args, progress, (message, None), on_event)
    except (EOFError, ConnectionError) as error:
        stop()
        raise MrhcpError(f"{message}: the helper process died, perhaps out of memory.") from error
    except BaseException:
        stop()
        raise
    finally:
        _turn.release()
    if kind == "error":
        raise value
    return value


def report(message: str, share: float | None) -> None:
    """In the child: the `Progress` callback that reaches the caller of `run`."""
    if _to_parent is not None:
        _to_parent.send(("progress", (message, share)))


def emit(event: Any) -> None:
    """In the child: hand a partial result to the caller's `on_event`."""
    if _to_parent is not None:
        _to_parent.send(("event", event))


@atexit.register
def stop() -> None:
    """End the child. The next `run` starts another."""
    global _child
    if _child is not None:
        (process, pipe), _child = _child, None
        process.terminate()
        process.join()
        pipe.close()


def _call(
    function: str,
    args: tuple[Any, ...],
    progress: Progress,
    state: tuple[str, float | None],
    on_event: Callable[[Any], None] | None,
) -> tuple[str, Any]:
    pipe = _connect()
    pipe.send((function, args))
    while True:
        if pipe.poll(_POLL_SECONDS):
            kind, value = pipe.recv()
            if kind == "progress":
                state = value
            elif kind != "event":
                return kind, value
            elif on_event:
                on_event(value)
        progress(*state)


def _connect() -> Any:
    global _child
    if _child is None or not _child[0].is_alive():
        from loky.backend import get_context

        context = get_context("loky")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, os.getpid()), daemon=True)
        process.start()
        theirs.close()
        _child = process, ours
    return _child[1]


def _serve(pipe: Any, parent: int) -> None:
    global _to_parent
    _to_parent = pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    while True:
        try:
            function, args = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(("result", pkgutil.resolve_name(function)(*args)))
        except MrhcpError as error:
            pipe.send(("error", error))
        except Exception:
            # As text: unpickling a library's own error would import that library in the parent.
            pipe.send(("error", RuntimeError(traceback.format_exc())))


def _follow(parent: int) -> None:
    """Die with the parent, so that a killed program leaves no training behind."""
    import psutil

    while psutil.pid_exists(parent):
        time.sleep(1)
    os._exit(1)
