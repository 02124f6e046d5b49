import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.detection.matching import match, overlaps


def scatter(rng, count):
    masks = (rng.random(rng.integers(3, 12, 2)) < 0.9 for _ in range(count))
    return [Outline.of_mask(mask, *rng.integers(0, 25, 2)) for mask in masks]


def dense_iou(a, b):
    a, b = (np.array([o.window(0, 0, 40, 40).ravel() for o in side], int) for side in (a, b))
    shared = a @ b.T
    return shared / (a.sum(1)[:, None] + b.sum(1) - shared)


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_the_dense_hungarian_method(seed):
    rng = np.random.default_rng(seed)
    a, b = scatter(rng, 40), scatter(rng, 30)
    expected = dense_iou(a, b)
    found = np.zeros_like(expected)
    rows_a, rows_b, iou = overlaps(a, b)
    found[rows_a, rows_b] = iou
    assert iou.all()
    np.testing.assert_allclose(found, expected)

    expected[expected < 0.25] = 0
    rows_a, rows_b, iou = match(a, b, 0.25)
    assert len(set(rows_a)) == len(set(rows_b)) == len(iou)
    np.testing.assert_allclose(iou, expected[rows_a, rows_b])
    assert iou.sum() == pytest.approx(expected[linear_sum_assignment(expected, True)].sum())


def test_empty_lists_and_touching_boxes_have_no_pairs():
    left, right = [Outline.of_box(0, 0, 4, 4)], [Outline.of_box(0, 4, 4, 8)]
    for a, b in [([], []), (left, []), ([], right), (left, right)]:
        assert [len(part) for part in match(a, b, 0.01)] == [0, 0, 0]
