"""Nothing passes for an independent sample that is none."""

import pytest

from napari_mrhcp import Plane, Project
from tests import blobs


def test_yolo_validates_on_other_subjects_than_it_trains_on(blank, tmp_path):
    for seed in range(6):
        blank.update_images([blobs.add(blank, seed, "all", side=2)[0]], subject=f"s{seed % 3}")
    folder = blank.export(tmp_path / "yolo", "yolo").path
    train, val = ((folder / name).read_text().split() for name in ("train.txt", "val.txt"))
    assert val == [f"./images/blobs-{seed}.8bit.png" for seed in (1, 4)]
    assert sorted(folder / line for line in train + val) == sorted((folder / "images").iterdir())
    with Project.create(tmp_path / "again") as again:
        assert again.import_(folder).new_instances == 24


@pytest.mark.parametrize(("unlabelled", "calibrating"), [(0, 40), (1, 39), (10, 0)])
def test_labels_on_only_some_objects_of_an_image_are_no_random_sample(
    blank, tmp_path, unlabelled, calibrating
):
    image = blank.add_image(Plane(blobs.draw(0)[0]))
    rows = (f"{image.name},{4 * n + 2},9,{'Small' * (n >= unlabelled)}\n" for n in range(40))
    (points := tmp_path / "points.csv").write_text("image,x,y,label\n" + "".join(rows))
    blank.import_(points)
    table = blank.sheet(image)
    assert (table.trains.sum(), table.random_sample.sum()) == (40 - unlabelled, calibrating)
