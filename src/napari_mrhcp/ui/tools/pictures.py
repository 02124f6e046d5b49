"""Thumbnails of the catalogue's rows, fetched in the background, the most urgent first."""

from collections import OrderedDict

import numpy as np
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QImage

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.display import Rows
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.tools.browser import Browser

_KEPT_PIXELS = 30_000_000


class Pictures(QObject):
    """A cache of the tiles of one window."""

    arrived = Signal()

    def __init__(self, browser: Browser, size: int, parent: QObject) -> None:
        super().__init__(parent)
        self._browser, self._jobs, self._key = browser, browser.session.jobs, f"pictures {id(self)}"
        self._size, self._outlined = size, True
        self._kept: OrderedDict[int, QImage] = OrderedDict()
        self._outdated: dict[int, QImage] = {}
        self._wanted: list[list[int]] = []
        self._near: set[int] = set()
        browser.loaded.connect(self._forget)

    def get(self, row: int) -> QImage | None:
        """None until it has arrived. That of an image which cannot be read is a null picture."""
        return self._kept.get(row, self._outdated.get(row))

    def restyle(self, size: int, outlined: bool) -> None:
        """Until the new pictures arrive, the old ones that are near the view stand in."""
        if (size, outlined) != (self._size, self._outlined):
            shown = {row: old for row in self._near if (old := self.get(row)) is not None}
            self._forget()
            self._size, self._outlined, self._outdated = size, outlined, shown

    def want(self, *parts: Rows) -> None:
        """Fetch these rows, part by part, in place of whatever was wanted before."""
        self._wanted = [part.tolist() for part in parts]
        self._near = set().union(*self._wanted)
        for row in self._near & self._kept.keys():
            self._kept.move_to_end(row)
        self._fetch()

    def _forget(self) -> None:
        self._jobs.drop(self._key)
        self._kept.clear()
        self._wanted, self._outdated = [], {}

    def _fetch(self) -> None:
        lacking = ([row for row in part if row not in self._kept] for part in self._wanted)
        rows = next(filter(None, lacking), [])
        project, catalogue = self._browser.project, self._browser.catalogue
        if not rows or catalogue is None or self._jobs.running(self._key):
            return
        found = project.thumbnails(catalogue, np.array(rows), self._size, outlined=self._outlined)

        def work(progress: Progress) -> None:
            for row, pixels in found:
                progress("", None)
                self._jobs.post(self._keep, row, picture(pixels))
                if self._near.isdisjoint(rows):
                    return

        def failed(error: MrhcpError) -> None:
            self._kept.update({row: QImage() for row in rows if row not in self._kept})
            self._browser.session.fail(error)
            self._fetch()

        self._jobs.start(self._key, work, lambda _: self._fetch(), failed=failed)

    def _keep(self, row: int, made: QImage) -> None:
        self._kept[row] = made.convertToFormat(QImage.Format.Format_RGB32)  # drawn fastest
        if len(self._kept) > max(_KEPT_PIXELS // self._size**2, 2 * len(self._near)):
            self._kept.popitem(last=False)
        self.arrived.emit()
