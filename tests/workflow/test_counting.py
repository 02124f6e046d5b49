"""Which images and objects the counts are made of."""

import csv

import numpy as np
import pytest
from PIL import Image

from napari_mrhcp.cli import main
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Status
from tests import blobs


def empty_image(project, shade):
    return project.add_image(Plane(np.full((192, 192), shade, np.uint8)), name=f"empty-{shade}")


def test_an_image_that_nobody_has_searched_is_named_and_not_counted(blank, capsys):
    blobs.add(blank, 0, "all")
    blank.update_images([empty_image(blank, 1)], condition="late")
    found = blank.counts()
    assert (found.strata[0].images, found.strata[0].not_searched) == (1, 1)
    assert found.not_searched == ["empty-1.tif"]
    assert main(["counts", str(blank.folder), "--by", "condition"]) == 0
    assert "Not yet looked at, and so left out: empty-1.tif" in capsys.readouterr().out


def test_an_image_whose_objects_were_all_deleted_is_a_zero(blank):
    blobs.add(blank, 0, "all")
    _, truth = blobs.add(blank, 1)
    blank.delete(truth)
    assert [stratum.objects for stratum in blank.counts("image").strata] == [64, 0]


def test_sizes_are_of_all_the_objects_that_are_counted(taught):
    image, truth = blobs.add(taught, 100, side=12)
    taught.calibrate(coverage=0.99)
    table = taught.sheet(image)
    large = blobs.TAXONOMY.label("Large")
    areas = {n: a for n, a in table.stored[["id", "area"]].tolist() if truth[n] == large}
    flagged = table.ids[table.status != Status.AUTO].tolist()
    assert len(set(flagged) & set(areas)) > 5
    likeliest = np.take(table.columns, table.probabilities.argmax(axis=1))
    found = taught.counts("image").strata[-1].classes[1]
    assert found.median_area == np.median(table.stored["area"][likeliest == large])
    assert found.median_area == pytest.approx(np.median(list(areas.values())), rel=0.1)


def test_the_table_of_counts_names_each_unit(blank, tmp_path):
    blank.update_images([blobs.add(blank, 0, "all")[0]], pixel_size_um=0.5)
    blobs.add(blank, 1, "all")
    assert main(["counts", str(blank.folder), str(tmp_path / "c.csv"), "--by", "image"]) == 0
    first, *_, last = csv.DictReader((tmp_path / "c.csv").read_text("utf-8-sig").splitlines())
    units = "density_unit", "area_unit", "diameter_unit"
    assert [first[unit] for unit in units] == ["per mm²", "µm²", "µm"]
    assert [last[unit] for unit in units] == ["per megapixel", "px²", "px"]
    assert float(first["density"]) == pytest.approx(float(first["count"]) / 0.096**2)


def test_totals_from_tables_are_the_counts_of_the_project(taught):
    blobs.add(taught, 100)
    taught.decide({q.instance: "Pale" for q in taught.queue() if q.audit})
    totals = taught.class_totals()
    expected = [(c.count, c.low, c.high) for c in taught.counts().strata[0].classes]
    assert list(totals.values()) == expected


def by_import(name, content):
    def search(project, image, folder):
        path = folder / name
        content(path) if callable(content) else path.write_text(content)
        project.import_(path, images=project.path(image))

    return search


SEARCHES = {
    "find": lambda project, image, _: project.find_objects(image, diameter=(6, 20)),
    "sam": lambda project, image, _: project.find_objects(image, diameter=(6, 20), method="sam"),
    "layer": lambda project, image, _: project.add_segmentation(image, np.zeros(image.shape, int)),
    "mask": by_import("empty-1_mask.png", Image.new("L", (192, 192)).save),
    "qupath": by_import("empty-1.geojson", '{"type": "FeatureCollection", "features": []}'),
    "coco": by_import(
        "coco.json",
        '{"images": [{"id": 1, "file_name": "empty-1.tif"}], "annotations": [], "categories": []}',
    ),
}


@pytest.mark.parametrize("search", SEARCHES)
def test_an_image_that_was_searched_and_is_empty_is_a_zero(blank, tmp_path, monkeypatch, search):
    monkeypatch.setattr("napari_mrhcp.detection.proposals.sam.find", lambda *_: None)
    blobs.add(blank, 0, "all")
    alone = blank.counts().strata[0].classes[0].density
    blank.update_images([image := empty_image(blank, 1)], condition="none")
    SEARCHES[search](blank, image, tmp_path)
    assert blank.counts().strata[0].classes[0].density == pytest.approx(alone / 2)
    assert [stratum.objects for stratum in blank.counts("condition").strata] == [64, 0]
    blank.undo()
    assert blank.counts().not_searched == ["empty-1.tif"]


def test_our_own_export_makes_no_zero_of_an_unsearched_image(blank, tmp_path):
    blobs.add(blank, 0, "all")
    empty_image(blank, 1)
    blank.import_(blank.export(tmp_path / "all.json").path)
    assert blank.counts().not_searched == ["empty-1.tif"]
