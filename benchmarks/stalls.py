"""Every feature of the widget: how long it takes, and how long it blocks the window at most.

It goes through a small project, one with 1,000 images and a million instances, and an image with
100,000, all of synthetic discs. Learning is on, as it is by default. It needs a display.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest

from benchmarks import scale, widget
from benchmarks.common import parser
from napari_mrhcp import Project
from napari_mrhcp.ui import toolbox
from napari_mrhcp.ui.keys import label_keys
from napari_mrhcp.ui.launch import session_of
from tests import blobs

Steps = Iterator[tuple[str, Callable[[], object]]]
BEAT_MS, KEY_MS, KEYS = 4, 250, 20
LEFT, CTRL, ENTER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier, Qt.Key.Key_Enter


def pause(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def timed(dock, action: Callable[[], object]) -> tuple[float, float, int]:
    """The seconds until every job has ended, the longest gap in a heartbeat, and the most bytes."""
    process, beats = psutil.Process(), []

    def beat() -> None:
        beats.append((time.perf_counter(), process.memory_info().rss))

    heart = QTimer(interval=BEAT_MS, timeout=beat)
    heart.start()
    beat()
    action()
    pause(2 * BEAT_MS)
    while not dock.session.jobs.idle:
        pause(10)
    total = time.perf_counter() - beats[0][0]
    pause(50)  # for what is painted last
    heart.stop()
    times, memory = np.transpose(beats)
    return total, np.diff(times).max(), memory.max()


def answer(dock, more: Callable[[], object]) -> None:
    """Press the likeliest class's key, card after card."""
    session, canvas = dock.session, dock.session.viewer.window._qt_viewer.canvas.native
    while more():
        [row] = session.table.rows(session.selection[-1:] or session.table.ids[:1])
        likeliest = session.table.columns[session.table.probabilities[row].argmax()]
        QTest.keyClick(canvas, label_keys(blobs.TAXONOMY)[likeliest])
        pause(KEY_MS)


def reviewing(dock) -> Steps:
    session, keys = dock.session, iter(range(KEYS, -1, -1))
    yield "review: the first card", dock.reviewer.advance
    yield f"review: {KEYS} keys", partial(answer, dock, keys.__next__)
    yield "review: undo", partial(dock.reviewer.revert, "undo")
    yield "review: stop", dock.reviewer.stop
    yield "the whole image", session.viewer.reset_view
    yield "colour by class", partial(dock.legend.mode.setCurrentIndex, 1)
    yield "colour by set", partial(dock.legend.mode.setCurrentIndex, 0)
    yield "slider: move", partial(dock.promise.slider.setValue, 3)
    yield "slider: apply", dock.promise.apply.click
    yield "image list", partial(dock.tabs.setCurrentWidget, dock.images)
    yield "model tab", partial(dock.tabs.setCurrentIndex, 3)


def mending(dock) -> Steps:
    session, canvas = dock.session, dock.session.viewer.window._qt_viewer.canvas.native
    middle = canvas.rect().center()

    def stroke() -> None:
        QTest.mousePress(canvas, LEFT, pos=middle)
        for step in range(1, 5):
            QTest.mouseMove(canvas, middle + QPoint(12 * step, 0))
            pause(20)
        QTest.mouseRelease(canvas, LEFT, pos=middle + QPoint(48, 0))

    yield "tools tab", partial(dock.tabs.setCurrentIndex, 4)
    session.go_to(int(session.table.ids[len(session.table) // 2 + 5]))
    yield "brush: pick up", partial(session.use_tool, "Brush")
    yield "brush: a stroke", stroke
    session.use_tool("Eraser")
    yield "eraser: a stroke", stroke
    yield "mending: undo", partial(session.revert, "undo")
    session.use_tool("Delete")
    yield "delete", partial(QTest.mouseClick, canvas, LEFT, pos=middle)
    session.go_to(int(session.table.ids[len(session.table) // 2 + 9]))
    session.use_tool("Split")
    QTest.mouseClick(canvas, LEFT, pos=middle - QPoint(9, 0))
    yield "split", partial(QTest.mouseClick, canvas, LEFT, pos=middle + QPoint(9, 0))
    session.use_tool("")
    dock.tabs.setCurrentIndex(0)


def browsing(dock) -> Steps:
    session = dock.session
    yield "gallery: open", partial(toolbox.gallery, session)
    gallery = toolbox.gallery(session)
    grid, bar = gallery.grid, gallery.grid.verticalScrollBar()
    yield "gallery: everything", partial(gallery.views.setCurrentRow, 5)
    yield "gallery: jump", lambda: bar.setValue(bar.maximum() // 2)
    yield "gallery: select all", partial(QTest.keyClick, grid, "a", CTRL)
    yield "gallery: select 100", lambda: grid.select(grid.rows[grid.in_view().start :][:100])
    yield "gallery: label them", partial(QTest.keyClick, grid, ENTER)
    yield "gallery: undo", partial(QTest.keyClick, grid, "z")
    grid.select(grid.rows[:1])
    yield "gallery: more like this", partial(QTest.keyClick, grid, "f", CTRL)
    yield "plot: open", partial(toolbox.plot, session)
    scatter = toolbox.plot(session).scatter
    middle = scatter.rect().center()

    def circle() -> None:
        QTest.mousePress(scatter, LEFT, pos=middle)
        for turn in np.linspace(0, 6, 30):
            QTest.mouseMove(scatter, middle + QPoint(80 * np.sin(turn), 80 - 80 * np.cos(turn)))
            pause(10)
        QTest.mouseRelease(scatter, LEFT, pos=middle)

    yield "plot: hover", partial(QTest.mouseMove, scatter, middle)
    yield "plot: circle", circle

    def decide() -> None:
        session.decide({session.table.ids[7]: 2}, "picked")
        pause(800)  # until both have followed

    yield "review: a key beside both", decide
    gallery.close()
    scatter.window().close()


def windows(dock) -> Steps:
    session = dock.session
    yield "classes: open", partial(toolbox.classes, session)
    name = toolbox.classes(session).name
    yield "classes: rename", partial(QTest.keyClicks, name, "s\r")
    yield "settings: open", partial(toolbox.image_settings, session)
    subject = toolbox.image_settings(session).form.subject.native
    yield "settings: the subject", partial(QTest.keyClicks, subject, "donor\r")
    yield "results: counts", partial(toolbox.results, session)
    results = toolbox.results(session)
    yield "results: by image", partial(QTest.keyClick, results.by, Qt.Key.Key_End)
    for place in range(1, results.tabs.count()):
        title = results.tabs.tabText(place).lower()
        yield f"results: {title}", partial(results.tabs.setCurrentIndex, place)
    images = session.project.folder / "images"
    yield "import: preview every image", partial(toolbox.import_, session, [images])
    yield "export: open", partial(toolbox.export, session)
    yield "export: a Labels layer", toolbox.export(session).layers["labels"].click
    session.viewer.layers.pop()
    for window in session.windows.values():
        window.close()


def learning(dock) -> Steps:
    """Last, since after a new model every image is classified again."""
    gallery = toolbox.gallery(dock.session)
    yield "gallery: open again", partial(gallery.views.setCurrentRow, 1)
    keys = iter(range(KEYS, 0, -1))

    def label_and_review() -> None:
        gallery.grid.select(gallery.grid.rows[:5_000])
        QTest.keyClick(gallery.grid, ENTER)
        gallery.close()
        dock.reviewer.advance()
        answer(dock, lambda: next(keys, 0) or (dock.session.selection and not dock.learner.idle))

    yield "label up to 5,000; keys while it learns", label_and_review


def tour(dock, folder: Path) -> Steps:
    session = dock.session
    yield "open the project", lambda: session.open(Project(folder))
    yield from reviewing(dock)
    yield from mending(dock)
    yield from browsing(dock)
    yield from windows(dock)
    yield from learning(dock)
    yield "next image", partial(session.show, session.project.image(scale.LABELLED + 1))


def build(folder: Path) -> None:
    if folder.name.isdecimal():
        scale.build(folder, int(folder.name))
    elif not folder.exists():
        with blobs.trained(folder) as project:
            widget.add_field(project, 100_000)
            project.classify()


def visit(built: Path, copy: Path) -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    dock = session_of(viewer).parent()
    print(f"\n{built.name:<38}  in all  longest stall  most memory")
    for feature, action in tour(dock, shutil.copytree(built, copy)):
        total, stall, memory = timed(dock, action)
        print(f"{feature:<38}{total:6.2f} s{1e3 * stall:12.0f} ms{memory / 1e9:10.1f} GB")
    dock.session.finish()
    viewer.close()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--keep", type=Path, help="build the projects here, and reuse them")
    arguments.add_argument("projects", nargs="*", default=["10", "1000", "crowded"])
    options = arguments.parse_args()
    for name in options.projects:
        with tempfile.TemporaryDirectory() as scratch:
            build(built := (options.keep or Path(scratch)) / name)
            # A process for each, so that none finds the other's memory in use or its code compiled.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(visit, built, Path(scratch, "copy")).result()


if __name__ == "__main__":
    main()
