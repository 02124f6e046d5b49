from itertools import islice

import numpy as np
import pytest

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import silent
from napari_mrhcp.core.regions import Region, RegionSet, as_polygon
from napari_mrhcp.detection.card import PADDING
from napari_mrhcp.detection.training import course
from napari_mrhcp.detection.training.lessons import GRID, lessons


def wedges(size, pixel_size_um=None):
    """White triangles on black, which no flip maps onto themselves."""
    mask = np.tri(size, 2 * size, dtype=bool) | (np.arange(size) == size - 1)[:, None]
    outlines = [Outline(3 * size * r, 4 * size * c, mask) for r in range(6) for c in range(5)]
    pixels = np.zeros((18 * size, 20 * size), np.uint8)
    for outline in outlines:
        pixels[outline.slices] = 255 * mask
    plane = Plane(pixels, pixel_size_um)
    return course.Example(lambda: plane, pixel_size_um, plane.specimen, None, outlines, [0] * 30)


def test_scale_follows_the_objects_size_and_the_pixel_size():
    small, large = (course.plan([wedges(size)], ["cell"]) for size in (12, 96))
    assert small.scale / large.scale == pytest.approx(8, rel=0.15)
    assert large.overlap >= 2 * 96 * large.scale
    mixed = course.plan([wedges(12, 0.8), wedges(96, 0.1)], ["cell"])
    assert mixed.scale_for(0.8) == pytest.approx(small.scale, rel=0.1)


def test_masks_and_boxes_stay_on_their_objects_through_zooms_and_flips():
    example = wedges(20)
    patches = course.read_patches([example], course.plan([example], ["cell"]), 400, 10**9, silent)
    agreement = []
    for lesson in islice(lessons(patches, 192, np.random.default_rng(0)), 40):
        for box, mask in zip(lesson.boxes * 192, lesson.masks, strict=True):
            rows, columns = ((a + GRID * (b - a)).astype(int) for a, b in (box[::2], box[1::2]))
            if min(rows[0], columns[0]) > 0 and max(rows[-1], columns[-1]) < 192:
                white = lesson.pixels[np.ix_(rows, columns)][..., 0] > 128
                agreement.append((white & mask).sum() / (white | mask).sum())
    assert len(agreement) > 40
    assert np.mean(agreement) > 0.85


def test_objects_outside_a_complete_region_are_not_shown_as_background():
    whole = wedges(20)
    triangle = [(0, 0), (0, 399), (359, 0)]
    inside = [o for o in whole.outlines if o.centre[0] / 359 + o.centre[1] / 399 < 1]
    regions = RegionSet.of([Region(1, "Cell", as_polygon(triangle))])
    example = course.Example(whole.plane, None, whole.box, regions, inside, [0] * len(inside))
    card = course.plan([example], ["cell"]).but(scale=1)
    [patch] = course.read_patches([example], card, 2048, 10**9, silent)
    assert (patch.pixels[-40:, -40:] == PADDING).all()
    assert all((patch.pixels[o.slices][o.mask] == 255).all() for o in inside)
    assert (patch.pixels[..., 0] == 255).sum() < 1.1 * sum(outline.area for outline in inside)
