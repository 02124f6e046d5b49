from itertools import islice

import numpy as np
import pytest

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import silent
from napari_mrhcp.core.regions import Region, RegionSet, as_polygon
from napari_mrhcp.detection.training import dataset
from napari_mrhcp.detection.training.augmentation import GRID, random_tiles


def wedges(size, pixel_size_um=None):
    """White triangles on black, which no flip maps onto themselves."""
    mask = np.tri(size, 2 * size, dtype=bool) | (np.arange(size) == size - 1)[:, None]
    outlines = [Outline(3 * size * r, 4 * size * c, mask) for r in range(6) for c in range(5)]
    pixels = np.zeros((18 * size, 20 * size), np.uint8)
    for outline in outlines:
        pixels[outline.slices] = 255 * mask
    plane = Plane(pixels, pixel_size_um)
    return dataset.AnnotatedArea(
        lambda: plane, pixel_size_um, plane.specimen, None, outlines, [0] * 30
    )


def test_scale_follows_the_objects_size_and_the_pixel_size():
    small, large = (dataset.plan([wedges(size)], ["cell"]) for size in (12, 96))
    assert small.scale / large.scale == pytest.approx(8, rel=0.15)
    assert large.overlap >= 2 * 96 * large.scale
    mixed = dataset.plan([wedges(12, 0.8), wedges(96, 0.1)], ["cell"])
    assert mixed.scale_for(0.8) == pytest.approx(small.scale, rel=0.1)


def test_masks_and_boxes_stay_on_their_objects_through_zooms_and_flips():
    example = wedges(20)
    patches = dataset.read_patches([example], dataset.plan([example], ["cell"]), 400, 10**9, silent)
    agreement = []
    for tile in islice(random_tiles(patches, 192, np.random.default_rng(0)), 60):
        for box, mask in zip(tile.boxes * 192, tile.masks, strict=True):
            rows, columns = ((a + GRID * (b - a)).astype(int) for a, b in (box[::2], box[1::2]))
            if min(rows[0], columns[0]) > 0 and max(rows[-1], columns[-1]) < 192:
                white = tile.pixels[np.ix_(rows, columns)][..., 0] > 128
                agreement.append((white & mask).sum() / (white | mask).sum())
    assert len(agreement) > 40
    assert np.mean(agreement) > 0.85


def test_objects_outside_a_complete_region_are_not_taught_as_background():
    whole = wedges(20)
    triangle = [(0, 0), (0, 399), (359, 0)]
    inside = [o for o in whole.outlines if o.centre[0] / 359 + o.centre[1] / 399 < 1]
    regions = RegionSet.of([Region(1, "Cell", as_polygon(triangle))])
    example = dataset.AnnotatedArea(
        whole.plane, None, whole.box, regions, inside, [0] * len(inside)
    )
    config = dataset.plan([example], ["cell"]).updated(scale=1)
    [patch] = dataset.read_patches([example], config, 2048, 10**9, silent)
    white = patch.pixels[..., 0] == 255
    assert white[-60:, -80:].any() and not patch.known[-60:, -80:].any()
    assert (white & patch.known).sum() == sum(outline.area for outline in inside)
    assert patch.known[:100, :100].all()
    for tile in islice(random_tiles([patch], 192, np.random.default_rng(0)), 20):
        outlined = np.zeros((192, 192), bool)
        for top, left, bottom, right in (tile.boxes * 192).round().astype(int).clip(0):
            outlined[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = True
        assert ((tile.pixels[..., 0] > 180) & tile.known & ~outlined).sum() < 100
