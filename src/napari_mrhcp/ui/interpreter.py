"""Two settings of Python that keep it from stalling the window, for as long as the dock is open."""

import gc
import sys
import time
from typing import Any
from weakref import WeakSet

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer

from napari_mrhcp.ui.layers import HELPER, project_of
from napari_mrhcp.ui.session import Session

_SWITCH_SECONDS = 0.0005
"""The GUI thread waits this long for a job's thread after each call into Qt or numpy, of which a
key makes hundreds. Python's default is ten times as long."""
_SLOW_COLLECTION_SECONDS = 0.02
_CHECK_MS = 250


def tune(session: Session) -> None:
    """Change the settings until the session ends."""
    session.at_exit.callback(sys.setswitchinterval, sys.getswitchinterval())
    sys.setswitchinterval(_SWITCH_SECONDS)
    _Freezer(session)


class _Freezer(QObject):
    """Hides long-lived objects from the garbage collector, which stops every thread.

    A full collection takes a quarter of a second, nearly all of it on napari's own objects and on
    modules. So they are made early, while they are still quick, and what survives a slow one is
    frozen. All is thawed when something large may have become garbage: a layer of the user's that
    was frozen, or a project.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self._layers = session, session.viewer.layers
        self._frozen: WeakSet[Layer] = WeakSet()
        self._collections = _full_collections()
        self._freeze()
        timer = QTimer(self, interval=_CHECK_MS)
        timer.timeout.connect(self._collect)
        timer.start()
        session.at_exit.callback(gc.unfreeze)
        session.listen(self._layers.events.removed, self._removed)
        session.leaving.connect(self._leave)

    def _collect(self) -> None:
        due = 2 * gc.get_count()[-1] > gc.get_threshold()[-1]
        due |= _full_collections() > self._collections
        if due and gc.isenabled() and self._session.alive:
            start = time.thread_time()
            gc.collect()
            self._collections = _full_collections()
            if time.thread_time() - start > _SLOW_COLLECTION_SECONDS:
                self._freeze()

    def _freeze(self) -> None:
        self._frozen = WeakSet(self._layers)
        gc.freeze()

    def _leave(self) -> None:
        if self._session.project:
            gc.unfreeze()

    def _removed(self, event: Any) -> None:
        layer = event.value
        if layer in self._frozen and not (HELPER in layer.metadata or project_of(layer)):
            gc.unfreeze()


def _full_collections() -> int:
    return gc.get_stats()[-1]["collections"]
