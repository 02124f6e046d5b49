"""How long a reviewer waits for the next question, in a study of many large images.

The study is of synthetic discs, and starts from a first model. Keys are pressed at a steady pace
with learning on. A wait runs from the key until the next card is filled in and its view is painted,
and then until OpenGL has drawn it. It needs a display.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import parser
from benchmarks.widget import wait
from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import instances
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

SIDE, ACROSS = 2048, 17


def make_study(folder: Path, images: int) -> dict[int, int]:
    """Make a project with a first model, and return each instance's true label."""
    truth = {}
    with Project.create(folder, blobs.TAXONOMY) as project:
        for seed in range(images):
            tile, shapes, names = blobs.draw(seed, ACROSS)
            pixels, corner = np.full((SIDE, SIDE), 200, np.uint8), (SIDE - len(tile)) // 2
            pixels[corner : corner + len(tile), corner : corner + len(tile)] = tile
            image = project.add_image(Plane(pixels), name=f"discs-{seed}")
            outlines = [Outline(corner + s.top, corner + s.left, s.mask) for s in shapes]
            with workspace_of(project).entry("Import", undoable=False) as entry:
                ids = instances.add(entry, image, outlines, Origin.IMPORTED)
            truth |= zip(ids, map(blobs.TAXONOMY.label, names), strict=True)
        blobs.answer(project, project.queue(), truth, learn=False)
        project.train(embeddings=False)
        project.learn()
    return truth


def review(viewer, dock, truth: dict[int, int], answers: int, pace: float) -> np.ndarray:
    """For each answer: whether the image changed; seconds until painted, until drawn, of CPU."""
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QApplication

    from napari_mrhcp.ui.keys import label_keys

    session, canvas, waits = dock.session, viewer.window._qt_viewer.canvas, []

    def work_until(over) -> None:
        while not over():
            QApplication.processEvents()
            time.sleep(0.001)  # unlike QTest.qWait, this lets the jobs' threads run

    dock.reviewer.advance()
    work_until(lambda: not dock.reviewer.advancing)
    while session.selection and len(waits) < answers:
        looked = time.perf_counter() + pace
        work_until(lambda: time.perf_counter() > looked)  # noqa: B023
        image, start, cpu = session.image.id, time.perf_counter(), time.process_time()
        QTest.keyClick(canvas.native, label_keys(blobs.TAXONOMY)[truth[session.selection[0]]])
        work_until(lambda: not dock.reviewer.advancing)
        canvas.on_draw()
        if dock.overlay.repaint.isActive():
            dock.overlay.repaint.timeout.emit()
        painted, cpu = time.perf_counter() - start, time.process_time() - cpu
        QApplication.processEvents()
        waits.append((session.image.id != image, painted, time.perf_counter() - start, cpu))
    return np.array(waits)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=90)
    arguments.add_argument("--answers", type=int, default=60)
    arguments.add_argument("--pace", type=float, default=0.4, help="seconds to look at a card")
    options = arguments.parse_args()

    import napari

    with tempfile.TemporaryDirectory() as folder:
        truth = make_study(Path(folder), options.images)
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        _, dock = viewer.window.add_plugin_dock_widget("napari-mrhcp", "Label objects")
        dock.session.open(Project(folder))
        wait(dock)
        waits = review(viewer, dock, truth, options.answers, options.pace)
        dock.session.finish()
    print(f"{len(truth):,} objects in {options.images} images of {SIDE} x {SIDE} pixels")
    for moved, place in enumerate(["the same image", "another image"]):
        if len(own := 1000 * waits[waits[:, 0] == moved, 1:]):
            (median, drawn, cpu), (high, *_) = np.percentile(own, [50, 95], axis=0)
            print(
                f"{len(own)} questions in {place}: median {median:.0f} ms ({drawn:.0f} ms with the "
                f"drawing), 95th percentile {high:.0f} ms, longest {own[:, 0].max():.0f} ms; "
                f"median CPU time of all threads {cpu:.0f} ms"
            )
    if hasattr(os, "getloadavg"):
        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
