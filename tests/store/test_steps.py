"""An import or a removal is one step of undo, and no object is counted twice."""

import numpy as np
import pytest
import tifffile

from napari_mrhcp import MrhcpError
from napari_mrhcp.cli import main
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import decisions, history
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def squares(folder, height=12):
    """Write an image, and a mask of eight objects in two rows. Returns the mask's path."""
    mask = np.zeros((40, 80), np.uint8)
    for value, (top, left) in enumerate(np.mgrid[2:40:20, 2:80:20].reshape(2, -1).T, 1):
        mask[top : top + height, left : left + 12] = value
    for kind, array in ("images", np.arange(3200, dtype=np.uint8).reshape(40, 80)), (height, mask):
        (folder / str(kind)).mkdir(exist_ok=True)
        tifffile.imwrite(folder / str(kind) / "a.tif", array)
    return folder / str(height) / "a.tif"


def test_a_wrong_import_is_undone_with_its_images_and_classes(blank, tmp_path):
    blobs.add(blank, 0)
    blank.decide({1: "Small"})
    before = blank.status()
    squares(tmp_path)
    (points := tmp_path / "points.csv").write_text("image,x,y,label\na.tif,5,5,Rod\n")
    blank.import_(points, images=tmp_path / "images", add_classes=True)
    after = blank.status()
    assert after["classes"]["Rod"] == 1
    assert blank.undo().summary == "Undo: Import points.csv"
    assert blank.status() == before
    blank.redo()
    assert blank.status() == after
    blank.undo()
    assert blank.import_(points, images=tmp_path / "images", add_classes=True).new_images == 1


def test_no_undo_leaves_a_label_without_its_class(blank):
    blobs.add(blank, 0)
    blank.set_taxonomy(blank.taxonomy.add("Rod"))
    with workspace_of(blank).entry("An import of format 1", undoable=False) as entry:
        decisions.add(entry, [Decision(1, blank.taxonomy.label("Rod"), Reason.IMPORTED)])
    with pytest.raises(MrhcpError, match="without their class"):
        blank.undo()
    assert blank.status()["classes"]["Rod"] == 1


def test_a_removed_image_comes_back_whole(blank, capsys):
    (first, _), (second, _) = blobs.add(blank, 0, "all"), blobs.add(blank, 1, "all")
    before = blank.status()
    assert main(["remove", str(blank.folder), first.name]) == 0
    assert [image.id for image in blank.images()] == [second.id]
    assert blank.status()["instances"] == 64 and blank.path(first).exists()
    with pytest.raises(MrhcpError, match="no instance 1"):
        blank.decide({1: "Small"})
    blank.undo()
    assert blank.status() == before


def test_a_step_in_parts_is_one_undo_unless_a_gesture_comes_between(blank):
    image, _ = blobs.add(blank, 0)
    step = history.Step(workspace_of(blank).db, "Name")
    for subject in "abcd":
        with step.entry() as entry:
            entry.set("images.subject", {image.id: subject})
        if subject == "b":
            blank.decide({1: "Small"})
    assert [each.summary[:5] for each in blank.log(3)] == ["Name", "Label", "Name"]
    for revert, expected in (blank.undo, ["b", "b", None]), (blank.redo, ["b", "b", "d"]):
        assert [revert() and blank.image(image).subject for _ in range(3)] == expected


@pytest.mark.parametrize("height", [9, 7])
def test_other_masks_of_the_same_cells_add_nothing(blank, tmp_path, height):
    blank.import_(squares(tmp_path), images=tmp_path / "images")
    again = blank.import_(squares(tmp_path, height), images=tmp_path / "images")
    assert (again.new_instances, blank.status()["instances"]) == (0, 8)


def test_objects_under_a_data_bar_count_only_while_it_is_not_there(blank, tmp_path):
    mask = squares(tmp_path)
    [image] = blank.import_(mask, images=tmp_path / "images").images
    blank.decide(dict.fromkeys(blank.sheet(image).ids.tolist(), "Small"))
    blank.update_images([image], bar_rows=20)
    assert blank.status()["classes"]["Small"] == 4
    assert blank.export(tmp_path / "table.csv").instances == 4
    assert blank.import_(mask, images=tmp_path / "images").left_out == {"in the data bar": 4}
    with pytest.raises(MrhcpError, match="data bar"):
        blank.add_outlines(image, [Outline.of_box(30, 0, 35, 5)])
    blank.update_images([image], bar_rows=0)
    assert blank.status()["classes"]["Small"] == blank.status()["instances"] == 8
