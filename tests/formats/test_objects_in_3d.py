"""An object that spans slices is one instance."""

import json

import numpy as np
import pytest
import tifffile

from napari_mrhcp.core.progress import silent
from napari_mrhcp.workflow.finding import detector_dataset
from napari_mrhcp.workflow.project import workspace_of
from tests.formats.discs import LABELS, SHAPE, column, field, save, table
from tests.formats.files import write

_Z, _Y, _X = np.indices((5, *SHAPE))
BALLS = sum(
    n * (np.sqrt((_X - x) ** 2 + (_Y - y) ** 2 + (3 * (_Z - z)) ** 2) <= 8)
    for n, (x, y, z) in enumerate([(30, 20, 1), (90, 40, 2), (50, 70, 4)], 1)
).astype(np.uint16)
VOLUMES = np.bincount(BALLS.ravel())[1:].tolist()


@pytest.fixture
def stack(tmp_path):
    return save(tmp_path / "in" / "a.tif", field(5), "ZYX", 0.25, spacing=0.75)


def volumes(project):
    return [int(volume) for volume in column(project, "volume")]


def with_masks(fresh, stack, masks=BALLS):
    project = fresh()
    project.import_(save(stack.with_name("a_masks.tif"), masks, "ZYX"))
    return project


@pytest.mark.parametrize("masks", [BALLS, (BALLS > 0).astype(np.uint8)], ids=["labels", "binary"])
def test_a_3d_mask_gives_one_instance_with_a_volume(fresh, stack, masks):
    project = with_masks(fresh, stack, masks)
    assert (volumes(project), column(project, "z")) == (VOLUMES, [*"124"])
    cubic = [float(volume) for volume in column(project, "volume_um3")]
    assert cubic == pytest.approx(np.multiply(VOLUMES, 0.25 * 0.25 * 0.75))
    assert [part.outline.area for part in project.slices_of(1)] == [
        area for area in (BALLS == 1).sum(axis=(1, 2)) if area
    ]
    assert project.import_(stack.parent).new_instances == 0
    project.undo()
    assert not project.images()


def test_time_points_stay_apart(fresh, tmp_path):
    save(tmp_path / "in" / "a.tif", field(2, 5), "TZYX")
    save(tmp_path / "in" / "a_masks.tif", np.stack([BALLS] * 2), "TZYX")
    save(tmp_path / "in" / "b.tif", field(2), "TYX")
    save(tmp_path / "in" / "b_masks.tif", np.stack([LABELS] * 2), "TYX")
    project = fresh()
    project.import_(tmp_path / "in")
    assert project.join_slices().after == 6
    assert sorted((row["image"], row["t"]) for row in table(project)) == sorted(
        [(name, t) for name in ("a.tif", "b.tif") for t in "01"] * 3
    )


def test_a_point_on_any_slice_labels_the_whole_object(fresh, stack):
    points = write(stack.with_name("a.csv"), "x,y,z,class\n30,20,0,A\n50,70,3,B")
    together, later = with_masks(fresh, stack), with_masks(fresh, stack)
    together.undo()
    together.import_(stack.with_name("a_masks.tif"), points)
    later.import_(points)
    earlier = fresh()
    for source in points, stack.with_name("a_masks.tif"):
        earlier.import_(source)
    for project in together, later, earlier:
        assert (column(project, "label"), volumes(project)) == (["A", "", "B"], VOLUMES)


def test_slices_that_were_outlined_one_by_one_are_joined_in_one_step(fresh, stack):
    numbered_anew = np.stack(
        [np.uint16([0, *np.roll([1, 2, 3], z)])[s] for z, s in enumerate(BALLS)]
    )
    project = with_masks(fresh, stack, numbered_anew)
    slices = len(table(project))
    assert slices == sum(len(np.unique(plane)) - 1 for plane in BALLS)
    assert "slice by slice" in str(project.counts())
    project.set_taxonomy(project.taxonomy.add("A"))
    project.decide({1: "A"})
    joined = project.join_slices()
    assert (joined.before, joined.after, volumes(project)) == (slices, 3, VOLUMES)
    assert column(project, "label") == ["A", "", ""]
    assert "slice by slice" not in str(project.counts())

    project.undo()
    assert len(table(project)) == slices


@pytest.mark.parametrize("format", ["cvat", "coco", "qupath", "imagej", "labelme", "labels"])
def test_all_slices_go_out_and_come_back_as_one(fresh, stack, tmp_path, format):
    project, other = with_masks(fresh, stack), fresh()
    done = project.export(tmp_path / "out", format)
    assert done.instances == 3
    assert project.import_(done.path).new_instances == 0
    other.import_(done.path, images=stack)
    assert volumes(project) == volumes(other) == VOLUMES
    if format == "coco":
        frames = [image["file_name"] for image in json.loads(done.path.read_text())["images"]]
        assert sorted(path.name for path in done.frames.iterdir()) == frames
        assert len(frames) == 5


def test_stardists_nuclei(shared_formats, fresh):
    folder, project = shared_formats / "microscopes", fresh()
    project.import_(folder / "mask3d.tif", images=folder / "img3d.tif")
    values, counts = np.unique(tifffile.imread(folder / "mask3d.tif"), return_counts=True)
    found = {int(row["source_id"]): int(row["volume"]) for row in table(project)}
    assert found == dict(zip(values[1:], counts[1:], strict=True))
    assert len(found) == 51


def test_finding_again_neither_doubles_nor_replaces_joined_objects(fresh, stack):
    project = fresh()
    for _ in range(2):
        for image, plane in zip(project.import_(stack).images, BALLS, strict=True):
            project.add_segmentation(image, plane, replace=True)
        joined = project.join_slices()
    assert (joined.before, volumes(project)) == (3, VOLUMES)


def test_a_detector_learns_from_every_slice(fresh, stack, monkeypatch):
    monkeypatch.setattr(detector_dataset, "FEWEST_OBJECTS", 1)
    project = with_masks(fresh, stack)
    project.update_images(["a.tif"], complete=True)
    split = detector_dataset.training_split(workspace_of(project), (), silent)
    planes = {image.plane for image, area in split.training + split.validation if area.outlines}
    assert planes == set(range(5))


def test_merging_keeps_all_slices_and_a_stack_counts_as_one_field(fresh, stack):
    masks = BALLS.copy()
    masks[..., 90:][masks[..., 90:] == 2] = 4
    project = with_masks(fresh, stack, masks)
    project.merge([int(row["instance"]) for row in table(project) if row["source_id"] in "24"])
    assert volumes(project) == VOLUMES
    project.set_taxonomy(project.taxonomy.add("A"))
    project.decide({int(row["instance"]): "A" for row in table(project)})
    header, [row] = project.counts("image").long_table()
    found = dict(zip(header, row, strict=True))
    assert (found["image"], found["count"]) == ("a.tif", 3)
    assert not found["area_fraction"] or np.isnan(found["area_fraction"])
    assert found["density"] * 96 * 128 * 0.25**2 in (pytest.approx(3), pytest.approx(3e6))
