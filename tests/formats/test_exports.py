"""Exports hold only what the other tools accept, and what those tools changed comes back."""

import json

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO

from napari_mrhcp import Outline, Taxonomy
from tests.formats.discs import SHAPE, field, save
from tests.formats.files import contents

SHAPES = [
    Outline(5, 5, np.ones((6, 9), bool)),
    Outline.of_box(30, 30, 40, 50),
    Outline.of_point(70, 70),
]


@pytest.fixture
def mixed(fresh, tmp_path):
    """A mask, a box and a point on one image, and a box alone on another."""
    project = fresh(Taxonomy.of({"Ratio 1:2": ["Tumor: Positive", "a:b"]}))
    for seed, name in enumerate(["a.png", "b.png"]):
        project.import_(save(tmp_path / "images" / name, field(seed=seed)))
        project.add_outlines(name, SHAPES[1:2] if seed else SHAPES)
    project.decide({1: "Tumor: Positive", 2: "a:b"})
    return project


@pytest.mark.parametrize("format", ["qupath", "coco", "yolo"])
def test_kinds_and_names_come_back(mixed, fresh, tmp_path, format):
    def described(project):
        found = [(o.kind, o.box, label) for _, o, label, _ in contents(project)]
        return [each for each in found if each[0] != "point" or format != "yolo"]

    other = fresh()
    other.import_(mixed.export(tmp_path / "out", format).path, images=tmp_path / "images")
    assert described(other) == described(mixed)


def test_what_qupath_ultralytics_and_pycocotools_insist_on(mixed, tmp_path):
    for format in "qupath", "coco", "yolo":
        mixed.export(tmp_path / format, format)
    features = json.loads((tmp_path / "qupath" / "a.geojson").read_text())["features"]
    names = [
        name for each in features[:2] for name in each["properties"]["classification"]["names"]
    ]
    assert len(names) == 4
    assert ":" not in "".join(names)

    labels = (tmp_path / "yolo" / "labels").iterdir()
    assert min(len(line.split()) for path in labels for line in path.read_text().splitlines()) > 5

    coco = COCO(tmp_path / "coco" / "annotations.json")
    for number, outline in enumerate(SHAPES, 1):
        assert np.array_equal(coco.annToMask(coco.anns[number]), outline.window(0, 0, *SHAPE))


def test_shapes_that_were_deleted_elsewhere_are_reported_and_stay(mixed, tmp_path):
    path = mixed.export(tmp_path / "a.geojson", images=["a.png"]).path
    assert not mixed.import_(path).absent
    content = json.loads(path.read_text())
    del content["features"][1]
    path.write_text(json.dumps(content))
    done = mixed.import_(path)
    assert (done.absent, len(contents(mixed))) == ([2], 4)
    assert "deleted" in str(done)


@pytest.mark.parametrize("format", ["qupath", "imagej"])
@pytest.mark.parametrize("role", [None, "regions"])
def test_regions_go_out_and_come_back_the_same(fresh, tmp_path, format, role):
    project, other = fresh(), fresh()
    project.import_(save(tmp_path / "a.png", field()))
    holed = shapely.box(60, 5, 120.25, 90).difference(shapely.box(70, 20, 80, 30))
    cells = [
        shapely.Polygon([(3.5, 4), (50, 9.75), (20, 60)]),
        holed.union(shapely.box(1, 80, 9, 90)),
    ]
    project.add_regions("a.png", cells, ["Cell: 1", "7"])
    project.add_regions("a.png", [shapely.box(90, 50, 100.5, 60)], excluded=True)
    before = project.image("a.png").regions
    path = project.export(tmp_path / "out", format).path
    for each in project, other:
        assert each.import_(path, images=tmp_path / "a.png", role=role).new_instances == 0
        after = each.image("a.png").regions
        assert [region.name for region in after] == ["Cell: 1", "7"]
        assert shapely.equals(after.counted, before.counted).all()
        assert len(after.excluded) == 1


def test_any_outlines_can_be_parts_to_leave_out(mixed, fresh, tmp_path):
    other = fresh()
    path = mixed.export(tmp_path / "out", "coco").path
    other.import_(path, images=tmp_path / "images", role="excluded")
    assert sorted(part.area for part in other.image("a.png").regions.excluded) == [54, 200]
    assert (contents(other), other.taxonomy.classes) == ([], ())
