import numpy as np
import pytest
from PIL import Image
from skimage.draw import disk

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.proposals import quick
from napari_mrhcp.detection.proposals.views import DiameterRange, ExampleObject, Search, View
from tests import blobs


def discs(shape, centres, radius, inside=60, outside=180, noise=5):
    labels = np.zeros(shape, int)
    for number, centre in enumerate(centres, 1):
        labels[disk(centre, radius, shape=shape)] = number
    grey = np.where(labels, inside, outside) + np.random.default_rng(0).normal(0, noise, shape)
    return grey.clip(0, 255).astype(np.uint8), list(outlines_of_labels(labels).values())


def find(plane, diameter, region=None, example=None):
    found = []
    quick.find(
        plane,
        Search(DiameterRange.around(diameter), region or plane.specimen, example),
        found.extend,
    )
    return [each.outline for each in found]


def same(found, truth, min_iou=0.85):
    return len(found) == len(truth) == len(match(found, truth, min_iou)[0])


@pytest.mark.parametrize("ends", [(0, 10), (10, 10), (20, 10), (5, np.inf), (np.nan, 10)])
def test_a_range_must_be_one(ends):
    with pytest.raises(MrhcpError, match="make no range"):
        DiameterRange(*ends)


@pytest.mark.parametrize(("zoom", "step"), [(1, 1), (0.37, 1), (0.45, 4), (2.3, 4)])
def test_a_view_puts_a_field_back_where_it_came_from(zoom, step):
    view = View((100, 50, 700, 650), (100, 50, 700, 650), zoom)
    cells = np.indices((200, 200)).transpose(1, 2, 0) * step + (step - 1) / 2 + (16, 32)
    found = view.outline(40 - np.hypot(*(view.to_image(cells) - (220, 190)).T).T, 16, 32, step)
    assert found.centre == pytest.approx((220, 190), abs=0.1)
    assert found.area == pytest.approx(np.pi * 40**2, rel=0.02)


@pytest.mark.parametrize(("inside", "outside"), [(60, 180), (200, 30)])
@pytest.mark.parametrize("radius", [6, 45])
def test_dark_or_bright_objects_of_any_size_are_found(inside, outside, radius):
    centres = radius * np.array([(2, 2), (3, 7), (7, 3), (8, 8)])
    grey, truth = discs((11 * radius, 11 * radius), centres, radius, inside, outside)
    assert same(find(Plane(grey), 2 * radius), truth, 0.75)


def test_twelve_bit_data_in_uneven_light():
    grey, truth = discs((200, 400), [(100, c) for c in range(40, 400, 60)], 15, 120, 160, 2)
    lit = (grey * np.linspace(8, 16, 400)).astype(np.uint16)
    assert same(find(Plane(lit), 30), truth)


def test_touching_objects_are_parted_and_pale_middles_filled():
    grey, truth = discs((120, 160), [(60, 50), (60, 86)], 20)
    grey[disk((60, 50), 7)] = 180
    assert same(find(Plane(grey), 40), truth)


def test_objects_on_seams_come_out_once_and_whole():
    grey, truth = discs((90, 2300), [(45, c) for c in range(30, 2280, 37)], 14)
    assert same(find(Plane(grey), 28), truth)


def test_the_size_the_region_and_the_data_bar_limit_the_search():
    grey, truth = discs((300, 300), [(50, 50), (50, 200), (200, 50), (275, 200)], 15)
    grey[disk((120, 120), 3)] = 60
    assert same(find(Plane(grey, bar_rows=50), 30), truth[:3])
    assert same(find(Plane(grey), 30, region=(0, 0, 100, 300)), truth[:2])


def test_the_example_says_whether_dark_or_bright_objects_are_meant():
    grey, dark = discs((200, 300), [(50, c) for c in (50, 150, 250)], 15, 20, 128)
    light, bright = discs((200, 300), [(150, c) for c in (50, 200)], 15, 235, 128)
    plane = Plane(np.vstack([grey[:100], light[100:]]))
    assert same(find(plane, 30, example=ExampleObject(plane, dark[0])), dark)
    assert same(find(plane, 30, example=ExampleObject(plane, bright[0])), bright)


@pytest.mark.parametrize("noise", [0, 3, 20])
@pytest.mark.parametrize("diameter", [6, 30])
def test_an_empty_field_has_no_objects(noise, diameter):
    assert find(Plane(discs((300, 300), [], 1, noise=noise)[0]), diameter) == []


def test_points_and_boxes_become_outlines():
    grey, truth = discs((200, 200), [(50, 50), (5, 150), (150, 50)], 15)
    marks = [Outline.of_point(55, 45), Outline.of_point(3, 150), Outline.of_box(*truth[2].box)]
    *found, nothing = quick.outline(
        Plane(grey), [*marks, Outline.of_point(150, 150)], DiameterRange(12, 75)
    )
    assert same(found, truth)
    assert nothing is None


def test_a_point_in_a_nucleus_gives_the_nucleus_and_not_its_cell():
    grey, _ = discs((200, 200), [(100, 100)], 45, 140, 230)
    nucleus, truth = discs((200, 200), [(100, 100)], 12, 70)
    grey = np.where(nucleus < 120, nucleus, grey)
    assert same(
        quick.outline(Plane(grey), [Outline.of_point(100, 100)], DiameterRange(10, 60)), truth, 0.75
    )


@pytest.mark.parametrize("name", ["2", "141", "727"])
def test_red_cells(name, shared_data):
    picture = np.asarray(Image.open(shared_data / "rbc" / "images" / f"{name}.jpg"))
    labels = np.asarray(Image.open(shared_data / "rbc" / "masks" / f"{name}.png"))
    found, truth = find(Plane(picture), 37), list(outlines_of_labels(labels).values())
    assert 2 * len(match(found, truth)[0]) / (len(found) + len(truth)) > 0.88


def test_quick_finds_faint_objects_among_strong_ones():
    pixels, truth, names = blobs.draw(0)
    found = find(Plane(pixels), 11)
    matched = match(found, truth)[1]
    assert len(found) == len(matched)
    assert np.count_nonzero(np.take(names, matched) == "Pale") >= 0.9 * names.count("Pale")
