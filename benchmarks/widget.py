"""How long the widget takes to open, and to answer a key. It needs a display.

A decision is timed from the key press until the overlay is painted anew for the next instance's
view and the next card is filled in, by when it is on disk or on its way there.
The peer is what recolouring a Labels layer of the same instances takes. Neither includes OpenGL's
drawing, which is reported apart.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import best_time, parser
from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import instances
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

SIDE = 8192
DECISIONS = 20
_OPENING = """
import time
start = time.perf_counter()
import napari
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
QApplication.processEvents()
opened = time.perf_counter()
viewer.window.add_plugin_dock_widget("napari-mrhcp", "Label objects")
QApplication.processEvents()
print(opened - start, time.perf_counter() - opened)
"""


def opening() -> None:
    def once() -> list[float]:
        output = subprocess.check_output([sys.executable, "-c", _OPENING], text=True)
        return [float(seconds) for seconds in output.split()[-2:]]

    alone, added = np.median([once() for _ in range(3)], axis=0)
    print(f"napari starts in {alone:.2f} s; the widget adds {added:.2f} s ({added / alone:.0%}).")


def add_field(project: Project, count: int) -> np.ndarray:
    """Add an image of synthetic discs, packed from its corner. Returns its label image."""
    tile, shapes, _ = blobs.draw(99, side=20)
    across = SIDE // len(tile)
    pixels, labels = np.full((SIDE, SIDE), 200, np.uint8), np.zeros((SIDE, SIDE), np.int32)
    outlines = []
    for number in range(count):
        place, which = divmod(number, len(shapes))
        top, left = (len(tile) * index for index in divmod(place, across))
        shape = shapes[which]
        if not which:
            pixels[top : top + len(tile), left : left + len(tile)] = tile
        outlines.append(Outline(top + shape.top, left + shape.left, shape.mask))
        labels[outlines[-1].slices][shape.mask] = number + 1
    image = project.add_image(Plane(pixels), name=f"discs-{count}")
    with workspace_of(project).entry("Import", undoable=False) as entry:
        instances.add(entry, image, outlines, Origin.IMPORTED)
    return labels


def deciding(viewer, dock) -> tuple[float, float]:
    """The median seconds until the next card is ready, and until it is all drawn."""
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QApplication

    canvas, ready, drawn = viewer.window._qt_viewer.canvas, [], []
    session, table = dock.session, dock.session.table
    dock.learner.keep_to([table.image.id])
    undecided = iter(table.ids[~table.settled][:: max(1, len(table) // (3 * DECISIONS))].tolist())
    session.go_to(next(undecided))
    for _ in range(DECISIONS):
        wait(dock)
        [asked], start = session.selection, time.perf_counter()
        QTest.keyClick(canvas.native, "c")
        if session.selection in ((), (asked,)):  # the queue has no next one in this image
            session.go_to(next(undecided))
        canvas.on_draw()  # napari asks the overlay for the new view here, before OpenGL draws
        if dock.overlay.repaint.isActive():
            dock.overlay.repaint.timeout.emit()
        ready.append(time.perf_counter() - start)
        QApplication.processEvents()
        drawn.append(time.perf_counter() - start)
        assert session.table.settled[session.table.rows([asked])].all()
    dock.reviewer.stop()
    return statistics.median(ready), statistics.median(drawn)


def recolouring(viewer, labels: np.ndarray) -> float:
    from napari.utils.colormaps import DirectLabelColormap

    layer = viewer.add_labels(labels)
    palette = np.array([(1, 0, 0, 1), (0, 1, 0, 1), (0, 0, 1, 1)], float)
    colors = {None: np.zeros(4)} | {n: palette[n % 3] for n in range(1, labels.max() + 1)}
    return best_time(lambda: setattr(layer, "colormap", DirectLabelColormap(color_dict=colors)))


def wait(dock) -> None:
    from qtpy.QtWidgets import QApplication

    QApplication.processEvents()
    while not (dock.session.jobs.idle and dock.learner.idle):
        time.sleep(0.01)
        QApplication.processEvents()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--instances", type=int, default=100_000)
    many = arguments.parse_args().instances
    opening()

    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget("napari-mrhcp", "Label objects")
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (1_000, many):
            project = blobs.trained(Path(folder) / str(count))
            labels = add_field(project, count)
            project.classify()
            project.freeze()  # learning is background work, and would be timed with the keys
            start = time.perf_counter()
            dock.session.open(project)
            wait(dock)
            opened = time.perf_counter() - start
            ready, drawn = deciding(viewer, dock)
            times.append(ready)
            print(
                f"{count:,} instances: the image opens in {opened:.1f} s; a decision takes "
                f"{1000 * ready:.1f} ms, or {1000 * drawn:.0f} ms with the drawing."
            )
        peer = recolouring(viewer, labels)
        dock.session.finish()
    print(f"A new DirectLabelColormap takes {peer:.2f} s: {peer / times[1]:.0f} times as long.")
    print(f"A decision among {many:,} takes {times[1] / times[0]:.2f} times one among 1,000.")


if __name__ == "__main__":
    main()
