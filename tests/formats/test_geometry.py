import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask
from shapely import affinity

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.formats import geometry, rle, tracing

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)
masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9), fill=st.nothing())
SHAPE = 40, 50


def whole(outline, shape):
    return outline.window(0, 0, *shape) if outline else np.zeros(shape, bool)


def centres_in(area, shape):
    rows, columns = np.indices(shape) + 0.5
    return shapely.contains_xy(area, columns, rows)


@quick
@given(masks)
def test_run_lengths_agree_with_pycocotools(mask):
    theirs = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"]
    assert np.array_equal(whole(rle.decode(theirs, *mask.shape), mask.shape), mask)
    if outline := Outline.of_mask(mask):
        runs = {"counts": rle.encode(outline, *mask.shape), "size": mask.shape}
        assert coco_mask.frPyObjects(runs, *mask.shape)["counts"] == theirs
        assert rle.encode_as_text(outline, *mask.shape) == theirs.decode()
        assert rle.pack(outline) == outline.pack()
        assert rle.decode(runs["counts"], *mask.shape).box == outline.box


@pytest.mark.parametrize("counts", [[5, 5], [50, 60], [110, -10], "5", "o" * 99, "é"])
def test_runs_that_do_not_add_up_are_refused(counts):
    with pytest.raises(MrhcpError, match="do not add up"):
        rle.decode(counts, 10, 10)


@quick
@given(masks.filter(np.any))
def test_traced_rings_are_valid_and_hold_the_same_pixels(mask):
    outline = Outline.of_mask(mask)
    area = shapely.MultiPolygon([(part[0], part[1:]) for part in tracing.traced(outline)])
    assert area.is_valid
    assert np.array_equal(centres_in(area, mask.shape), mask)
    seamed = geometry.polygon(tracing.bridged(outline), mask.shape)
    assert np.array_equal(whole(seamed, mask.shape), mask)


def test_polygons_agree_with_pycocotools_past_the_border_too():
    rng = np.random.default_rng(0)
    for _ in range(200):
        corners = (rng.uniform(0, 45, 2) + rng.normal(0, 12, (rng.integers(3, 9), 2))).round(2)
        [runs] = coco_mask.frPyObjects([corners.ravel().tolist()], *SHAPE)
        ours = whole(geometry.polygon(corners, SHAPE), SHAPE)
        assert np.array_equal(ours, coco_mask.decode(runs))
    far = geometry.polygon(np.array([[0, 0], [4, 0], [4, 3], [0, 3]]) + 90_000, (10**5, 10**5))
    assert (far.box, far.area) == ((90_000, 90_000, 90_003, 90_004), 12)


@pytest.mark.parametrize("degrees", [0, 30, 90, 135, -20])
def test_ellipses_turn_clockwise_on_the_screen(degrees):
    circle = shapely.Point(41.3, 20.2).buffer(1, quad_segs=512)
    area = affinity.rotate(affinity.scale(circle, 15, 6), degrees)  # y points down
    ours = geometry.ellipse(41.3, 20.2, 15, 6, degrees, SHAPE)
    assert np.array_equal(whole(ours, SHAPE), centres_in(area, SHAPE))


def test_specks_are_kept_and_strays_are_not():
    assert geometry.ellipse(3.1, 4.1, 0.1, 0.1, 0, SHAPE).box == (4, 3, 5, 4)
    assert geometry.polygon([3, 4, 3.2, 4, 3, 4.2], SHAPE).box == (4, 3, 5, 4)
    assert geometry.box(3, 4, 3.2, 4.2, SHAPE).box == (4, 3, 5, 4)
    assert geometry.point(50, 40, SHAPE).box == (39, 49, 40, 50)
    assert geometry.point(52, 3, SHAPE) is None
    assert geometry.polygon([60, 0, 70, 0, 70, 9], SHAPE) is None
    assert geometry.box(-9, 0, -1, 5, SHAPE) is None


@pytest.mark.parametrize("far", [1e12, float("inf"), float("nan")])
def test_absurd_corners_are_refused(far):
    with pytest.raises(MrhcpError, match="edge"):
        geometry.polygon([0, 0, far, 0, 5, 5], SHAPE)
