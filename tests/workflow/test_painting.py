import numpy as np

from napari_mrhcp.core.instance import Outline
from tests import blobs


def block(top, left, height, width):
    return Outline(top, left, np.ones((height, width), bool))


def ring(top, left, side):
    outline = block(top, left, side, side)
    outline.mask[1:-1, 1:-1] = False
    return outline


def test_a_stroke_grows_one_instance_and_keeps_its_hole_and_its_neighbour(blank):
    image, _ = blobs.add(blank, 0, side=2)
    blank.mend({1: ring(2, 2, 5), 2: block(2, 9, 5, 5)})
    blank.paint(image, ring(2, 6, 5), 1)
    assert [outline.area for outline in blank.outlines([1, 2])] == [16 + 20, 25]


def test_a_loop_makes_an_instance_or_outlines_the_point_in_it(blank):
    image, _ = blobs.add(blank, 0, side=2)
    blank.mend({1: Outline.of_point(5, 5)})
    assert blank.paint(image, ring(3, 3, 5), None).instances == {1}
    assert blank.paint(image, ring(0, 9, 4), None).instances == {5}
    assert [outline.area for outline in blank.outlines([1, 5])] == [25, 16]


def test_erasing_reaches_overlapping_instances_in_one_step(blank):
    image, _ = blobs.add(blank, 0, side=2)
    blank.mend({1: block(0, 0, 4, 4), 2: block(2, 2, 4, 4)})
    blank.erase(image, block(0, 0, 4, 4))
    assert 1 not in blank.sheet(image).ids
    assert blank.outlines([2])[0].area == 12
    assert blank.erase(image, block(0, 0, 2, 2)) is None
    blank.undo()
    assert [outline.area for outline in blank.outlines([1, 2])] == [16, 16]
