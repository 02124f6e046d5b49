"""With the real SAM 2.1 tiny, on one small view that is encoded once."""

from importlib.util import find_spec

import numpy as np
import pytest
import shapely

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.regions import Region, RegionSet
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.proposals import sam
from napari_mrhcp.detection.proposals.views import DiameterRange, Search

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs the 'sam' extra")
CROP = 400, 620, 720, 960
SIZE = DiameterRange.around(24)


@pytest.fixture(scope="module")
def scene():
    """A crowded crop, its objects, and the batches in which SAM found some."""
    image, outlines, _ = micrograph(0)
    top, left, bottom, right = CROP
    plane = Plane(image[top:bottom, left:right])
    whole = (o for o in outlines if o.window(*CROP).sum() == o.area)
    truth = [Outline(o.top - top, o.left - left, o.mask) for o in whole]
    batches = []
    sam.find(plane, Search(SIZE, plane.specimen), batches.append)
    return plane, truth, batches


@pytest.fixture
def calls(monkeypatch):
    """The names of the functions that were called in the child."""
    seen, run = [], worker.run

    def spy(function, *args, **options):
        seen.append(function.partition(":")[2])
        return run(function, *args, **options)

    monkeypatch.setattr(worker, "run", spy)
    return seen


def test_crowded_granules_are_found_once_each_and_as_they_come(scene):
    _, truth, batches = scene
    found = [each.outline for batch in batches for each in batch]
    *_, iou = match(found, truth)
    assert len(iou) >= 0.9 * len(truth) > 30
    assert iou.mean() > 0.85
    assert len(found) < 1.5 * len(truth)
    assert len(batches[0]) == 1


def test_a_later_click_costs_one_prompt(scene, calls):
    plane, truth, _ = scene
    largest = max(truth, key=lambda outline: outline.area)
    found = sam.outline(
        plane, [Outline.of_point(*map(round, largest.centre))], DiameterRange.around(35, 5)
    )
    assert len(match(found, [largest], 0.8)[0]) == 1
    assert calls == ["answer", "knows"]


def test_boxes_become_outlines(scene):
    plane, truth, _ = scene
    found = sam.outline(plane, [Outline.of_box(*outline.box) for outline in truth[:10]], SIZE)
    rows, twins, _ = match(found, truth[:10], 0.75)
    assert len(rows) >= 9
    assert (rows == twins).all()


def test_known_objects_and_the_outside_of_the_cell_are_left_alone(scene):
    plane, truth, _ = scene
    known, wanted = truth[::2], [o for o in truth[1::2] if o.centre[0] < 150]
    cells, found = RegionSet.of([Region(1, "cell", shapely.box(0, 0, 340, 160))]), []
    sam.find(plane, Search(SIZE, plane.specimen, known=known, cells=cells), found.extend)
    outlines = [each.outline for each in found]
    assert not len(match(outlines, known, 0.3)[0])
    assert max(outline.box[0] for outline in outlines) < 160
    assert len(match(outlines, wanted)[0]) >= 0.85 * len(wanted)


def test_the_encoder_gives_what_transformers_own_does():
    pixels = np.random.default_rng(0).integers(0, 255, (250, 500, 3), np.uint8)
    assert worker.run("tests.detection.sam_peer:encoder_error", pixels) < 1e-3


@pytest.mark.parametrize("seed", range(10))
def test_views_cover_the_cells_once_and_little_else(seed):
    rng, plane = np.random.default_rng(seed), Plane(np.broadcast_to(np.uint8(0), (4000, 6000)))
    discs = shapely.buffer(shapely.points(rng.uniform(0, 4000, (3, 2))), rng.uniform(20, 300, 3))
    cells = RegionSet.of([Region(n, "cell", disc) for n, disc in enumerate(discs)])
    lattice = sam.views_for(plane, Search(DiameterRange.around(44), plane.specimen, cells=cells))
    boxes, cores = (np.array([getattr(view, part) for view in lattice]) for part in ("box", "core"))
    covered = sum(cells.areas_in(core) for core in cores)
    np.testing.assert_allclose(covered, cells.areas_in(plane.specimen))
    assert (boxes[:, :2] <= cores[:, :2]).all() and (cores[:, 2:] <= boxes[:, 2:]).all()
    assert (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() < 0.2 * 4000 * 6000


def test_the_next_image_is_encoded_while_one_is_searched(blank, monkeypatch):
    events = []
    monkeypatch.setattr(sam, "send", lambda _, plane, *rest: events.append(plane.shape[0]))
    monkeypatch.setattr(sam, "_find_in_view", lambda *_: events.append("search") or [])
    for height in 20, 30, 40:
        blank.add_image(Plane(np.zeros((height, 50), np.uint8)))
    blank.find_all(method="sam", diameter=(5, 20))
    assert events == [20, 30, "search", 30, 40, "search", 40, "search"]


@pytest.mark.parametrize("shape", [(50, 70), (480, 640), (4096, 4096), (300, 9000), (5000, 3100)])
@pytest.mark.parametrize("diameter", [12, 100, 900])
def test_views_fit_the_network_and_cover_the_image_once(shape, diameter):
    plane = Plane(np.broadcast_to(np.uint8(0), shape))
    lattice = sam.views_for(plane, Search(DiameterRange.around(diameter), plane.specimen))
    boxes, cores = (np.array([getattr(view, part) for view in lattice]) for part in ("box", "core"))
    assert (boxes[:, 2:] - boxes[:, :2]).max() * lattice[0].zoom < 1024 + lattice[0].zoom
    assert (cores[:, 2:] - cores[:, :2]).prod(axis=1).sum() == np.prod(shape)
