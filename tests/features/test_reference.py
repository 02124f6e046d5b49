import numpy as np
import pytest
from scipy import ndimage

from benchmarks.descriptors import by_scikit_image
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.features.reference import describe_8_bit


def assert_agrees(plane, outlines):
    expected = [by_scikit_image(plane, outline) for outline in outlines]
    np.testing.assert_allclose(describe_8_bit(plane, outlines), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((90, 90), "uint8"), ((90, 90, 3), "uint8"), ((90, 90, 5), "uint16")]
)
def test_ragged_masks_with_holes_and_islands_agree_with_scikit_image(shape, dtype):
    random = np.random.default_rng(0)
    plane = Plane(random.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    outlines = []
    for _ in range(60):
        noise = ndimage.gaussian_filter(
            random.normal(size=random.integers(1, 45, 2)), random.uniform(0, 4)
        )
        mask = noise >= np.quantile(noise, random.uniform(0.1, 0.95))
        outlines.append(Outline.of_mask(mask, *random.integers(0, 45, 2)))
    assert_agrees(plane, outlines)


def test_degenerate_masks_agree_with_scikit_image():
    masks = [np.ones((1, 1)), np.ones((1, 9)), np.ones((7, 1)), np.eye(6), np.ones((2, 2))]
    outlines = [Outline.of_mask(mask, 3, 4) for mask in masks] + [Outline.of_box(0, 0, 20, 20)]
    assert_agrees(Plane(np.full((20, 20), 200, np.uint8)), outlines)


def test_no_outlines_give_no_rows():
    assert describe_8_bit(Plane(np.zeros((4, 4))), []).shape == (0, len(REFERENCE_NAMES))
