"""Segmenters over a whole study."""

import numpy as np
import pytest
from scipy import ndimage

from napari_mrhcp import Cancelled
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.detection.proposals import SEGMENTERS, SegmenterInfo
from tests import blobs


def find(plane, search, on_found, progress):
    """With `outline`, this makes the test's module a segmenter."""
    progress("Finding", 0)
    on_found([Detection(Outline.of_box(2, 2, 8, 8))])


def outline(plane, marks, size, progress):
    return [Outline(mark.top, mark.left, np.ones((3, 3), bool)) for mark in marks]


@pytest.fixture
def images(blank):
    return [blank.add_image(Plane(blobs.draw(seed, 4)[0]), name=f"f{seed}") for seed in range(3)]


def sizes(project):
    return [len(project.sheet(image)) for image in project.images()]


def test_a_segmenter_is_one_module_and_one_line(blank, images, monkeypatch):
    monkeypatch.setitem(SEGMENTERS, "mine", SegmenterInfo("Mine", "tests", __name__))
    assert len(blank.find_objects(images[0], method="mine")) == 1
    [clicked] = blank.outline_at(images[0], 40, 40, method="mine").instances
    assert blank.outlines([clicked])[0].box == (40, 40, 43, 43)


def test_finding_in_all_images_goes_on_where_it_stopped_and_passes_a_bad_image(blank, images):
    def stop_after_the_first(message, share):
        if share and sizes(blank)[0]:
            raise Cancelled

    (blank.folder / images[2].path).unlink()
    with pytest.raises(Cancelled):
        blank.find_all(diameter=(6, 24), progress=stop_after_the_first)
    assert sizes(blank)[0] > 5 and sizes(blank)[2] == 0
    done = blank.find_all(diameter=(6, 24))
    assert (list(done.added), done.done_before, len(done.failures)) == ([images[1].id], 1, 1)
    blank.undo()
    assert list(blank.find_all(images[:2], diameter=(6, 24)).added) == [images[1].id]
    assert len(blank.find_all(images[:2], diameter=(6, 30)).added) == 2


def test_any_function_can_be_the_detector(taught):
    images = [taught.add_image(Plane(blobs.draw(seed, 4)[0]), name="new") for seed in (20, 21)]
    calls = []

    def threshold(pixels):
        calls.append(pixels.shape)
        return ndimage.label(ndimage.gaussian_filter(pixels, 1) < 180)[0]

    assert list(taught.detect_with(threshold, images, name="otsu").added.values()) == [16, 16]
    table = taught.sheet(images[0], compute=False)
    places = (table.stored["y"] // blobs.CELL * 4 + table.stored["x"] // blobs.CELL).astype(int)
    pale = np.array(blobs.draw(20, 4)[2])[places] == "Pale"
    assert ((table.probabilities.argmax(axis=1) == 2) == pale).all()
    assert taught.detect_with(threshold, images, name="otsu").done_before == 2
    assert calls == [(96, 96)] * 2
    failed = taught.detect_with(lambda pixels: pixels / 2, images)
    assert [line.endswith("one for each object.") for line in failed.failures] == [True, True]
    taught.undo()
    assert sizes(taught)[-2:] == [0, 0]
