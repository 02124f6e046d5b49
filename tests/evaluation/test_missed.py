import numpy as np
import pytest

from napari_mrhcp.evaluation.missed import estimate_marks, estimate_share


@pytest.mark.parametrize("checked", [15, 75, 600])
def test_intervals_hold_the_marks_that_are_left_though_images_differ(checked):
    rng, held, found_held, errors = np.random.default_rng(0), [], [], []
    for _ in range(150):
        image = np.arange(12).repeat(80)
        outlines = rng.poisson(rng.gamma(2, 4, 12)[image])
        rate = rng.gamma(3, 1 / 3, (12, 2)) * [0.15, 0.01]
        marks, sizes = rng.poisson((outlines + 1)[:, None] * rate[image]), outlines + 3.0
        order = (rng.exponential(size=len(sizes)) / sizes).argsort()
        seen, rest = order[:checked], order[checked:]
        for domain in 0 * image, image:
            unchecked, outlined, *left = (
                np.bincount(domain[rest], each[rest], domain[-1] + 1)
                for each in (sizes, outlines, *marks.T)
            )
            outlined, left = np.column_stack([outlined] * 2), np.transpose(left)
            value, low, high = estimate_marks(
                marks[seen], sizes[seen], domain[seen], unchecked, outlined
            )
            held.append(((low <= left) & (left <= high)).mean(axis=0))
            errors.append(value[:, 0].sum() / left[:, 0].sum() - 1)
        whole = outlines + marks[:, 0]
        _, low, high = estimate_share(outlines[seen], whole[seen], sizes[seen], sizes[rest].sum())
        found_held.append(low <= outlines.sum() / whole.sum() <= high)
    assert np.reshape(held, (-1, 2, 2)).mean(axis=0).min() >= 0.9
    assert np.mean(found_held) >= 0.9
    assert abs(np.mean(errors)) < 0.08
