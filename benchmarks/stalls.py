"""Every feature of the widget: how long it takes, and how long it blocks the window at most.

It goes through a small project and one with 1,000 images and a million instances, both of synthetic
discs. "crowded" names one whose last image has 100,000. Learning is on, as it is by default.
A stall is a gap in a timer's beats. The GUI thread's CPU time in a gap leaves out its waits: for a
processor, for another thread and for OpenGL. It needs a display.
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import napari
import numpy as np
import psutil
import tifffile
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest

from benchmarks import scale, widget
from benchmarks.common import parser
from napari_mrhcp import STORE_NAME
from napari_mrhcp.ui import toolbox
from napari_mrhcp.ui.keys import label_keys
from napari_mrhcp.ui.launch import session_of
from napari_mrhcp.ui.promise import LIMITS
from napari_mrhcp.ui.steps import DRAW_CELL, open_tool
from napari_mrhcp.ui.tools.window_check import WindowCheck
from napari_mrhcp.ui.widgets import show_window
from tests import blobs

Steps = Iterator[tuple[str, Callable[[], object]]]
BEAT_MS, KEY_MS, KEYS = 4, 250, 10
LIMIT_MS = 100
UNASKED, UNASKED_SECONDS = {"learning", "totals", "examples", "scale bars"}, 0.8
"""After this long, the next feature starts beside the jobs that nobody asked for."""
LEFT, CTRL, ENTER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier, Qt.Key.Key_Enter


def pause(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def timed(dock, action: Callable[[], object]) -> tuple[float, float, float, int]:
    """Seconds until its jobs have ended, the longest stall by the clock and in CPU, most bytes."""
    process, beats, jobs = psutil.Process(), [], dock.session.jobs

    def beat() -> None:
        beats.append((time.perf_counter(), time.thread_time()))

    heart, memory = QTimer(interval=BEAT_MS, timeout=beat), 0
    heart.start()
    beat()
    action()
    pause(2 * BEAT_MS)
    while awaited(dock) or (not jobs.idle and time.perf_counter() - beats[0][0] < UNASKED_SECONDS):
        memory = max(memory, process.memory_info().rss)
        pause(30)
    total = time.perf_counter() - beats[0][0]
    pause(50)  # for what is painted last
    heart.stop()
    beat()
    return total, *np.diff(beats, axis=0).max(axis=0), max(memory, process.memory_info().rss)


def awaited(dock) -> bool:
    return bool(dock.reviewer.advancing or dock.session.jobs._wanted.keys() - UNASKED)


def answer(dock, more: Callable[[], object]) -> None:
    """Press the likeliest class's key, card after card."""
    session, canvas = dock.session, dock.session.viewer.window._qt_viewer.canvas.native
    while more():
        for row in session.table.rows(session.selection) if session.table else ():
            likeliest = session.table.columns[session.table.probabilities[row].argmax()]
            QTest.keyClick(canvas, label_keys(blobs.TAXONOMY)[likeliest])
        pause(KEY_MS)


def reviewing(dock) -> Steps:
    session = dock.session

    def keys() -> None:
        answer(dock, iter(range(KEYS, -1, -1)).__next__)

    def keys_while_locked() -> None:
        store = session.project.folder / STORE_NAME
        with closing(sqlite3.connect(store, isolation_level=None, timeout=0)) as other:
            while not other.in_transaction:
                with suppress(sqlite3.OperationalError):
                    other.execute("BEGIN EXCLUSIVE")
                pause(5)
            keys()

    yield "slider: move", partial(dock.promise.slider.setValue, LIMITS.index(0.01))
    yield "slider: apply", dock.promise.apply.click  # at 5%, the study was finished
    yield "review: the first card", dock.reviewer.advance
    assert session.selection, dock.guide.sentence.text()
    yield f"review: {KEYS} keys", keys
    yield "review: keys while the store is locked", keys_while_locked
    yield "review: undo", partial(dock.reviewer.revert, "undo")
    yield "review: stop", dock.reviewer.stop
    yield "the whole image", session.viewer.reset_view
    yield "colour by class", partial(dock.legend.mode.setCurrentIndex, 1)
    yield "colour by set", partial(dock.legend.mode.setCurrentIndex, 0)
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
    yield "go to an object", partial(session.go_to, int(session.table.ids[500]))
    yield "brush: pick up", partial(session.use_tool, "Brush")
    yield "brush: a stroke", stroke
    session.use_tool("Eraser")
    yield "eraser: a stroke", stroke
    yield "mending: undo", partial(session.edits.revert, "undo")
    session.use_tool("Delete")
    yield "delete", partial(QTest.mouseClick, canvas, LEFT, pos=middle)
    session.go_to(int(session.table.ids[509]))
    session.use_tool("Split")
    QTest.mouseClick(canvas, LEFT, pos=middle - QPoint(9, 0))
    yield "split", partial(QTest.mouseClick, canvas, LEFT, pos=middle + QPoint(9, 0))

    def polygon() -> None:
        for corner in (-150, -150), (150, -150), (150, 150), (-150, 150):
            QTest.mouseMove(canvas, middle + QPoint(*corner))
            QTest.mouseClick(canvas, LEFT, pos=middle + QPoint(*corner))
            pause(30)
        QTest.mouseDClick(canvas, LEFT, pos=middle + QPoint(-150, 150))

    yield "cells: pick up the polygon", partial(session.use_tool, DRAW_CELL)
    yield "cells: draw one", polygon
    assert session.image.regions
    yield "cells: undo", partial(session.edits.revert, "undo")
    session.use_tool("")
    dock.tabs.setCurrentIndex(0)


def browsing(dock) -> Steps:
    session = dock.session
    yield "gallery: open", partial(open_tool, session, "gallery")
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
    scatter.window().close()
    yield "gallery: what needs review", partial(gallery.views.setCurrentRow, 1)

    def label_and_review() -> None:
        grid.select(grid.rows[:5_000])
        QTest.keyClick(grid, ENTER)
        gallery.close()
        dock.reviewer.advance()
        answer(dock, iter(range(2 * KEYS, -1, -1)).__next__)
        dock.reviewer.stop()

    yield "label up to 5,000; keys while it learns", label_and_review


def windows(dock) -> Steps:
    session = dock.session
    yield "classes: open", partial(toolbox.classes, session)
    name = toolbox.classes(session).name
    yield "classes: rename", partial(QTest.keyClicks, name, "s\r")
    yield "settings: open", partial(toolbox.image_settings, session)
    subject = toolbox.image_settings(session).form.subject.native
    yield "settings: the subject", partial(QTest.keyClicks, subject, "donor\r")
    toolbox.image_settings(session).close()
    yield "study: open", partial(toolbox.study, session)
    rows = toolbox.study(session).table.model
    yield "study: a condition", partial(rows.setData, rows.index(0, 3), "control")
    yield "study: close, and so review blind", toolbox.study(session).close
    session.jobs.drop("scale bars")  # which would go through every image
    yield "window check: open", partial(show_window, session, WindowCheck)
    check = show_window(session, WindowCheck)
    yield "window check: the next", partial(QTest.keyClick, check, ENTER)
    check.close()
    yield "second reading: open", partial(toolbox.second_reading, session)
    reading = toolbox.second_reading(session)
    reading.reader.setCurrentText("Second reader")
    yield "second reading: start", reading.start
    yield "second reading: a key", partial(QTest.keyClick, reading, "1")
    reading.close()
    yield "agreement", partial(toolbox.agreement, session)
    yield "results: counts", partial(toolbox.results, session)
    results = toolbox.results(session)
    yield "results: by image", partial(QTest.keyClick, results.by, Qt.Key.Key_End)
    for place in range(1, results.tabs.count()):
        title = results.tabs.tabText(place).lower()
        yield f"results: {title}", partial(results.tabs.setCurrentIndex, place)
    results.close()
    images = sorted((session.project.folder / "images").iterdir())[:10]
    yield "import: open", partial(toolbox.import_, session)
    yield "import: preview 10 images", partial(toolbox.import_, session, images)
    yield "export: open", partial(toolbox.export, session)
    yield "export: a Labels layer", toolbox.export(session).layers["labels"].click
    session.viewer.layers.pop()
    for window in session.windows.values():
        window.close()


def stacks(dock) -> Steps:
    session, path = dock.session, dock.session.project.folder / "stack.tif"
    slices = np.stack([blobs.draw(seed, 20)[0] for seed in range(8)])
    tifffile.imwrite(path, slices, imagej=True, metadata={"axes": "ZYX"})
    yield "stack: preview", partial(toolbox.import_, session, [path])
    yield "stack: import and show", toolbox.import_(session).go.click
    assert session.slice.index
    yield "stack: another slice", partial(session.viewer.dims.set_point, 0, 5)
    yield "stack: back to an image", partial(session.show, session.snapshot.images[scale.LABELLED])


def tour(dock, folder: Path) -> Steps:
    session = dock.session
    yield "open the project", partial(session.open_folder, folder)
    yield from reviewing(dock)
    yield from mending(dock)
    yield from windows(dock)
    yield from stacks(dock)
    yield from browsing(dock)  # last, since a new model has to classify every image again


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
    pause(1000)
    print(f"\n{built.name:<42} in all  longest stall    in CPU time  most memory")
    stalls = {}
    for feature, action in tour(dock, shutil.copytree(built, copy)):
        total, stall, cpu, memory = timed(dock, action)
        stalls[feature], more = 1e3 * stall, " " if dock.session.jobs.idle else ">"
        print(
            f"{feature:<41}{more}{total:5.1f} s{1e3 * stall:12.0f} ms{1e3 * cpu:12.0f} ms"
            f"{memory / 1e9:10.1f} GB",
            flush=True,
        )
    worst, within = max(stalls, key=stalls.get), sum(ms <= LIMIT_MS for ms in stalls.values())
    print(
        f"{within} of {len(stalls)} features stall for at most {LIMIT_MS} ms. "
        f"The longest stall is {stalls[worst]:.0f} ms ({worst})."
    )
    dock.session.finish()
    viewer.close()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--keep", type=Path, help="build the projects here, and reuse them")
    arguments.add_argument("projects", nargs="*", default=["10", "1000"])
    options = arguments.parse_args()
    for name in options.projects:
        with tempfile.TemporaryDirectory() as scratch:
            build(built := (options.keep or Path(scratch)) / name)
            # A process for each, so that none finds the other's memory in use or its code compiled.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(visit, built, Path(scratch, "copy")).result()


if __name__ == "__main__":
    main()
