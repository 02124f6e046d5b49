"""How the gallery keeps up with many instances, and how good its order is. It needs a display.

The speed is measured on synthetic discs. The peer is Qt's own icon view with one ready picture for
every tile, so it reads nothing. The order and the likely mistakes are measured on `rbc`.
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QPixmap, QStandardItem, QStandardItemModel
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractScrollArea, QApplication, QListView

from benchmarks import scale
from benchmarks.common import parser
from benchmarks.widget import wait
from napari_mrhcp import Project
from napari_mrhcp.workflow.review.browsing import Catalogue

FRAMES, PIXELS_A_FRAME = 300, 34
"""At 60 frames a second, about 20 lines of tiles a second."""
SPOILT = 0.02


def scrolling(area: QAbstractScrollArea) -> str:
    """Frame times, with whatever else the GUI thread has to do in them."""
    bar, frames = area.verticalScrollBar(), []
    for _ in range(FRAMES):
        start = time.perf_counter()
        bar.setValue(bar.value() + PIXELS_A_FRAME)
        QApplication.processEvents()
        frames.append(time.perf_counter() - start)
        time.sleep(max(0, 1 / 60 - frames[-1]))
    median, slow = 1000 * np.percentile(frames, [50, 95])
    return f"a frame takes {median:.1f} ms (95th percentile {slow:.1f})"


def icon_view(count: int, size: QSize) -> QListView:
    picture, view = QPixmap(96, 96), QListView(uniformItemSizes=True, iconSize=QSize(96, 96))
    picture.fill(Qt.GlobalColor.gray)
    model, icon = QStandardItemModel(view), QIcon(picture)
    model.appendColumn([QStandardItem(icon, "62% Large") for _ in range(count)])
    view.setViewMode(QListView.ViewMode.IconMode)
    view.setModel(model)
    view.resize(size)
    view.show()
    QTest.qWaitForWindowExposed(view)
    return view


def speed(folder: Path) -> None:
    import napari

    from napari_mrhcp.ui import toolbox
    from napari_mrhcp.ui.launch import session_of

    project = Project(folder)
    count = sum(tally.instances for tally in project.tallies())
    project.freeze()
    session = session_of(napari.Viewer())
    session.open(project)
    wait(session.parent())

    def timed(what: str, action: Callable[[], object]) -> None:
        """Until the tiles in view are others, and each has its picture."""
        before, start = in_view(), time.perf_counter()
        action()
        while (rows := in_view()) in (before, []) or None in map(gallery.pictures.get, rows):
            QApplication.processEvents()
            time.sleep(0.002)
        print(f"{what}: {time.perf_counter() - start:.2f} s.")
        wait(session.parent())

    def in_view() -> list[int]:
        return grid.rows[grid.in_view()].tolist()

    gallery = toolbox.gallery(session)
    grid, bar = gallery.grid, gallery.grid.verticalScrollBar()
    timed("Opening for the first time", gallery.show)
    gallery.views.setCurrentRow(5)  # everything
    wait(session.parent())
    print(f"{len(grid.rows):,} tiles from {len(project.images())} images.")
    for pictures in ("new", "cached"):
        bar.setValue(0)
        print(f"Scrolling through {pictures} pictures: {scrolling(grid)}.")
        wait(session.parent())
    timed("A jump to the middle", lambda: bar.setValue(bar.maximum() // 2))
    grid.select(grid.rows[grid.in_view().start :][:1000])
    timed("Labelling 1,000", lambda: QTest.keyClick(grid, "x"))
    grid.select(grid.rows[:1])
    control = Qt.KeyboardModifier.ControlModifier
    timed("More like this", lambda: QTest.keyClick(grid, "f", control))
    print(f"Qt's icon view: {scrolling(icon_view(count, grid.size()))}.")
    session.finish()


def agreement(catalogue: Catalogue, order: str) -> float:
    """The share of tiles whose class is that of the tile before."""
    rows = np.random.default_rng(0).permutation(catalogue.view("all"))
    [section] = catalogue.sections(rows, "none", order)
    return np.mean(np.diff(catalogue.label[section.rows]) == 0)


def quality(folder: Path, data: Path) -> None:
    with Project.create(folder) as project:
        project.import_(data / "rbc" / "annotations.json")
        plain = project.browse()
        rng = np.random.default_rng(0)
        rows = rng.choice(len(plain), round(SPOILT * len(plain)), replace=False)
        wrong = {plain.ids[r]: rng.choice(plain.label[plain.label != plain.label[r]]) for r in rows}
        project.decide({number: int(label) for number, label in wrong.items()}, how="picked")
        project.train(embeddings=False)
        listed = (taught := project.browse()).view("mistakes")
        taught.label = plain.label
    print(
        f"Neighbours of one class: {agreement(plain, 'given'):.0%} shuffled, "
        f"{agreement(plain, 'similarity'):.0%} with no model, "
        f"{agreement(taught, 'similarity'):.0%} with one."
    )
    print(
        f"Of {len(rows)} labels made wrong, {np.isin(rows, listed).mean():.0%} are among the "
        f"{len(listed)} likely mistakes, out of {len(plain):,} labels."
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=100, help="of 1,024 instances each")
    arguments.add_argument("--keep", type=Path, help="build the project here, and reuse it")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        quality(Path(folder) / "rbc", options.data)
        scale.build(built := (options.keep or Path(folder)) / str(options.images), options.images)
        speed(shutil.copytree(built, Path(folder) / "copy"))


if __name__ == "__main__":
    main()
