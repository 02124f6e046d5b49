import numpy as np
import pytest

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.workflow.review.footprints import Footprints, footprint


@pytest.mark.parametrize("size", [(300, 200), (300, 9000)])
def test_any_grid_agrees_with_painting_the_whole_image(size):
    rng = np.random.default_rng(0)
    shapes = [Outline.of_point(2, 3), Outline.of_box(10, 10, 150, 150)]
    for _ in range(80):
        mask = rng.random(rng.integers(3, 40, 2)) < 0.8
        shapes.append(Outline.of_mask(mask, *rng.integers(0, 160, 2)))
    whole = np.zeros(size, int)
    for row in sorted(range(len(shapes)), key=lambda row: -footprint(shapes[row]).mask.size):
        whole[footprint(shapes[row]).window(0, 0, *size)] = row + 1

    # By way of other selections, as mending gets there.
    footprints, others = Footprints(size), [*shapes, Outline.of_box(0, 0, 30, 190)]
    for numbers in np.r_[82, 5:82], np.r_[0:40, 41:82], np.arange(82):
        footprints = footprints.showing(numbers, lambda new: [others[n] for n in new])
    for spacing in (0.3, 1, 6):
        rows, columns = (np.arange(0, 200, spacing).astype(int) for _ in range(2))
        assert np.array_equal(footprints.sample(rows, columns), whole[np.ix_(rows, columns)])
    for row, column in rng.integers(0, 200, (200, 2)):
        assert footprints.row_at(row + 0.4, column - 0.4) == (
            whole[row, column] - 1 if whole[row, column] else None
        )
