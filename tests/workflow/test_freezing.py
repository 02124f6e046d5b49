"""Nothing but a person's decision changes the labels of a frozen project."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from napari_mrhcp import MrhcpError, Project
from tests import blobs
from tests.blobs import column
from tests.store.test_formats import FIXTURES


def labels(project):
    return list(zip(*(column(project, name).tolist() for name in ("label", "status")), strict=True))


def counts(project):
    return project.status()["classes"]


@pytest.fixture
def frozen(taught):
    _, truth = blobs.add(taught, 100, side=12)
    blobs.answer(taught, taught.queue(), truth)
    taught.freeze()
    assert taught.status()["status"]["auto"] > 80
    return taught


def edit(project, change):
    project.set_taxonomy(change(project.taxonomy, project.taxonomy.label("Small")))


def refused_calibration(project):
    with pytest.raises(MrhcpError, match="frozen"):
        project.calibrate(audit_rate=0.9)
    assert project.settings.audit_rate is None


def lose_the_model_and_the_cache(project):
    shutil.rmtree(project.folder / "models")
    shutil.rmtree(project.folder / "cache")


CHANGES = {
    "add a class": lambda p: edit(p, lambda taxonomy, _: taxonomy.add("New", "Pale")),
    "move a class": lambda p: edit(p, lambda taxonomy, small: taxonomy.move(small, "Pale")),
    "correct a pixel size": lambda p: p.update_images(p.images()[-1:], pixel_size_um=9),
    "name a subject": lambda p: p.update_images(p.images(), subject="one"),
    "a refused calibration": refused_calibration,
    "lose the model": lose_the_model_and_the_cache,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_labels_and_the_counts_stay(frozen, change):
    def state(project):
        rows = project.counts().strata[0].classes
        return labels(project), {
            row.name: (row.count, row.low, row.high) for row in rows if row.name != "New"
        }

    before = state(frozen)
    frozen.close()
    with Project(frozen.folder) as project:
        change(project)
    with Project(frozen.folder) as project:
        project.learn()
        assert state(project) == before


def test_merged_classes_add_up_and_undo_parts_them(frozen):
    before = counts(frozen)
    edit(frozen, lambda taxonomy, small: taxonomy.merge(small, taxonomy.label("Large")))
    assert counts(frozen) == {"Large": before["Small"] + before["Large"], "Pale": before["Pale"]}
    frozen.undo()
    assert counts(frozen) == before


def test_decisions_elsewhere_move_nothing_and_new_labels_are_stored_too(frozen):
    before = labels(frozen)
    _, truth = blobs.add(frozen, 101, side=12)
    blobs.add(frozen, 102)
    frozen.decide(dict.fromkeys(truth, "Pale"))
    frozen.learn()
    after = labels(frozen)
    assert after[: len(before)] == before and sum(status == 1 for _, status in after[-64:]) > 40
    CHANGES["add a class"](frozen)
    assert labels(frozen) == after
    with pytest.raises(MrhcpError, match="frozen"):
        frozen.train()
    frozen.freeze(False)
    assert frozen.status()["status"]["auto"] == 0


@pytest.mark.parametrize("images_at_first", [True, False])
def test_a_project_frozen_in_format_1_keeps_its_labels(tmp_path, images_at_first):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "project.mrhcp")) as db, db:
        db.execute("UPDATE project SET settings = json_set(settings, '$.frozen', json('true'))")
    if not images_at_first:
        (tmp_path / "images").rename(tmp_path / "away")
        Project(tmp_path).close()
        (tmp_path / "away").rename(tmp_path / "images")
    with Project(tmp_path) as project:
        if images_at_first:
            project.update_images(project.images(), pixel_size_um=0.5)
        assert counts(project) == {"Small": 59, "Large": 56, "Pâle": 53}
        assert list(project.status()["status"].values()) == [0, 23, 11, 145, 1, 0]
        project.freeze(False)  # its thresholds rest on too few images for a forecast
        assert project.status()["status"]["auto"] == 0
