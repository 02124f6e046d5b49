"""Cells and the parts left out of them: which objects they hold, and their rows of counts."""

import csv
import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from napari_mrhcp import MrhcpError, Outline, Project
from napari_mrhcp.cli import main
from napari_mrhcp.core.instance import outlines_of_labels
from napari_mrhcp.core.regions import Region, RegionSet, as_polygon
from tests import blobs


def square(top, left, bottom, right):
    return Outline.of_box(top, left, bottom, right)


@pytest.fixture
def cells(blank):
    """An 8 by 8 grid of objects, with two cells of 16, of which one has 4 in its nucleus."""
    image, _ = blobs.add(blank, 0, "all")
    blank.update_images([image], pixel_size_um=0.01, subject="s1", condition="control")
    blank.add_regions(image, [square(24, 24, 72, 72)], excluded=True)
    blank.add_regions(image, [square(0, 0, 96, 96), square(96, 96, 192, 192)], ["Cell", "Cell"])
    return blank


@pytest.mark.parametrize("seed", range(3))
def test_regions_from_masks_hold_exactly_their_pixels(seed):
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(2, 60, 80)), (0, 2, 2))
    labels, holes = np.digitize(noise[0], [-0.1, 0, 0.1]), noise[1] > 0.1
    shapes = outlines_of_labels(labels)
    regions = [Region(n, str(n), as_polygon(shape)) for n, shape in shapes.items()]
    found = pickle.loads(pickle.dumps(RegionSet.of(regions, [as_polygon(Outline.of_mask(holes))])))
    expected = np.where(holes, 0, labels)
    points = rng.uniform(-0.5, (59.4, 79.4), (2000, 2)).round(1)
    assert (found.locate(points) + 1 == expected[*np.floor(points + 0.5).astype(int).T]).all()
    assert (
        found.areas_in((0, 0, 50, 80)).tolist() == np.bincount(expected[:50].ravel())[1:].tolist()
    )
    assert (found.mask((0, 0, 60, 80), (60, 80)) == (expected > 0)).all()


def test_each_cell_has_a_row_without_its_nucleus(cells, tmp_path, capsys):
    first, second = cells.counts("region").strata
    assert (first.region, first.objects, second.region, second.objects) == (
        "Cell",
        12,
        "Cell 2",
        16,
    )
    assert (first.area, first.excluded_area) == pytest.approx((0.96**2 - 0.48**2, 0.48**2))
    assert cells.counts().strata[0].objects == 28
    table = cells.sheet(1)
    inside = (table.stored["y"] > 96) & (table.stored["x"] > 96)
    covered = table.stored["area"][inside].sum() / 96**2
    assert sum(c.area_fraction for c in second.classes) == pytest.approx(covered)
    assert main(["counts", str(cells.folder), str(tmp_path / "c.csv"), "--by", "region"]) == 0
    _, row = csv.DictReader((tmp_path / "c.csv").read_text("utf-8-sig").splitlines())
    assert (row["region"], row["subject"], row["density_unit"]) == ("Cell 2", "s1", "per µm²")
    assert float(row["Pale density"]) == pytest.approx(float(row["Pale count"]) / 0.96**2)
    assert main(["counts", str(cells.folder), "--by", "region"]) == 0
    assert "per µm²" in capsys.readouterr().out


def test_a_region_within_another_takes_its_objects_and_its_area(cells):
    cells.add_regions(1, [square(96, 96, 144, 144)], ["Golgi"])
    rows = {s.region: (s.objects, s.area) for s in cells.counts("region").strata}
    assert rows["Golgi"] == pytest.approx((4, 0.48**2))
    assert rows["Cell 2"] == pytest.approx((12, 0.96**2 - 0.48**2))


def test_each_change_is_one_undo_and_a_region_is_not_added_twice(cells):
    before = cells.image(1).regions
    cells.add_regions(1, [square(0, 0, 96, 96)])
    assert cells.image(1).regions == before
    for change, names, parts in [
        (lambda: cells.add_regions(1, [square(0, 0, 96, 120)]), ["Cell", "Cell 2"], 1),
        (lambda: cells.rename_region(1, "Cell", "=A"), ["=A", "Cell 2"], 1),
        (lambda: cells.remove_regions(1, at=(40, 40)), ["Cell", "Cell 2"], 0),
        (lambda: cells.remove_regions(1, at=(5, 5)), ["Cell 2"], 1),
        (lambda: cells.remove_regions(1, ["Cell 2"]), ["Cell"], 1),
        (lambda: cells.remove_regions(1), [], 0),
    ]:
        change()
        now = cells.image(1).regions
        assert now != before
        assert ([region.name for region in now], len(now.excluded)) == (names, parts)
        cells.undo()
        assert cells.image(1).regions == before


@pytest.mark.parametrize(
    "shape", [[(0, 0), (5, 5)], [(0, 0), (5, 5), (9, 9)], square(500, 500, 600, 600), "cell"]
)
def test_a_shape_that_covers_nothing_is_refused(cells, shape):
    with pytest.raises(MrhcpError, match="region"):
        cells.add_regions(1, [shape])


def test_finding_keeps_to_the_cells_and_a_later_cell_is_not_yet_looked_at(blank):
    from napari_mrhcp import Plane

    image = blank.add_image(Plane(blobs.draw(0)[0]))
    blank.add_regions(image, [square(24, 24, 72, 72)], excluded=True)
    blank.add_regions(image, [square(0, 0, 96, 96), square(94, 94, 98, 98)], ["Full", "Empty"])
    assert 10 <= len(blank.find_objects(image, diameter=(5, 22))) <= 12
    assert blank.sheet(image).inside.all()
    blank.add_regions(image, [square(120, 120, 192, 192)], ["Later"])
    found = blank.counts("region")
    assert [stratum.region for stratum in found.strata] == ["Full", "Empty"]
    assert found.not_searched == ["image.tif: Later"]


def test_whole_images_beside_cells_are_named(cells, capsys):
    blobs.add(cells, 1, "all")
    assert main(["counts", str(cells.folder), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["whole_images"] == ["blobs-1.tif"]
    assert "Counted whole" in found["notes"][0]


def test_the_region_of_format_1_becomes_one_of_several_and_can_still_be_undone(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "store/fixtures/format-1.zip", tmp_path)
    corners = [[0, 0], [0, 48], [48, 48], [48, 0]]
    with closing(sqlite3.connect(tmp_path / "project.mrhcp")) as store, store:
        step = store.execute("INSERT INTO history (author, summary) VALUES ('a', 'Set')").lastrowid
        store.execute("UPDATE images SET region = ? WHERE id = 1", [json.dumps(corners)])
        change = step, json.dumps(corners)
        store.execute("INSERT INTO changes VALUES (?, 'images.region', 1, NULL, ?)", change)
        store.execute("INSERT INTO stacks VALUES (?, 'undo', 'Set')", [step])
    with Project(tmp_path) as project:
        [region] = project.image(1).regions
        assert (region.outline.area, project.sheet(1).inside.sum()) == (48 * 48, 4)
        project.undo(recalibrate=False)
        assert project.sheet(1).inside.all()
        project.redo(recalibrate=False)
        assert list(project.image(1).regions) == [region]
