"""The cache never changes an answer."""

import shutil

import numpy as np
import pytest

from napari_mrhcp import Project
from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.store import cache, decisions, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.workflow.finding.found import store_found
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def test_rows_are_added_under_one_stamp_and_replaced_under_another(blank, monkeypatch):
    monkeypatch.setattr(cache, "_ROWS_IN_A_PART", 3)
    for rows in np.arange(7), np.arange(7, 9):
        workspace_of(blank).cache.extend("kind", [(1, "old", {"n": rows, "square": rows**2})])
    found = workspace_of(blank).cache.get("kind", {1: "old"})[1]
    assert sorted(found["n"]) == [*range(9)]
    assert (found["square"] == found["n"] ** 2).all()
    workspace_of(blank).cache.extend("kind", [(1, "new", {"n": np.arange(2)})])
    assert not workspace_of(blank).cache.get("kind", {1: "old"})
    assert len(workspace_of(blank).cache.get("kind", {1: "new"})[1]["n"]) == 2


def test_a_store_put_back_by_hand_does_not_get_the_lost_works_answers(tmp_path):
    folder = tmp_path / "project"
    with Project.create(folder, blobs.TAXONOMY) as project:
        blobs.add(project, 0)
    shutil.copy(workspace_of(project).db.path, tmp_path / "copy")
    for name in "Small", "Pale":
        shutil.copy(tmp_path / "copy", workspace_of(project).db.path)
        with Project(folder) as project:
            project.decide({1: name})
            assert project.status()["classes"][name] == 1
            assert project.taxonomy.name(project.sheet(1).label[0]) == name


def test_a_step_that_is_rolled_back_leaves_nothing_cached(blank):
    image, truth = blobs.add(blank, 0)

    def fail_halfway():
        with workspace_of(blank).entry("Label") as entry:
            decisions.add(entry, [Decision(1, truth[1], Reason.PICKED)])
            assert blank.sheet(image).settled.sum() == 1
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert not blank.sheet(image).settled.any()


def test_cached_instances_follow_every_kind_of_change(blank):
    (image, truth), _ = blobs.add(blank, 0, side=12), blobs.add(blank, 1)
    rng, box = np.random.default_rng(0), Outline.of_box(5, 5, 9, 9)

    def segment():
        with workspace_of(blank).entry("Segment", undoable=False) as entry:
            moved = Outline.of_box(40 + rng.integers(2), 40, 47, 47)
            store_found(entry, image, [Detection(moved)], Origin.SEGMENTER)

    def one():
        return int(rng.choice(instances.of_image(workspace_of(blank).db, image.id)["id"]))

    gestures = [
        lambda: blank.decide({one(): rng.choice(["Pale", "Dark", "skip"])}),
        lambda: blank.decide({len(truth) + 1: "Pale"}),
        lambda: blank.decide(
            dict.fromkeys([one(), *range(len(truth) + 1, len(truth) + 60)], "Small")
        ),
        lambda: blank.update_images([image], bar_rows=int(rng.choice([0, 30]))),
        lambda: blank.mend({one(): box}),
        lambda: blank.delete([one()]),
        lambda: blank.add_outlines(image, [box]),
        *(segment, blank.undo, blank.undo, blank.redo),
    ]
    for _ in range(60):
        for choice in rng.integers(len(gestures), size=rng.integers(1, 4)):
            gestures[choice]()
        for states in (), (State.PRESENT, State.DELETED):
            stored = instances.of_image(workspace_of(blank).db, image.id, *states)
            assert np.array_equal(workspace_of(blank).stored_instances(image, *states), stored)


def test_a_damaged_cache_costs_only_time_and_is_made_anew(taught):
    blobs.add(taught, 100)
    before = taught.status()
    workspace_of(taught).cache.close()
    (taught.folder / "cache" / "arrays.sqlite").write_bytes(b"x" * 9999)
    assert taught.status() == before
    for compute in True, False:
        with Project(taught.folder) as again:
            assert again.sheet("blobs-100.tif", compute=compute).model
