"""Nothing acknowledged is lost."""

import csv
import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.store import history, records
from napari_mrhcp.store.migration import FORMAT_VERSION
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

DECIDE_EACH = """
import sys
from napari_mrhcp import Project
with Project(sys.argv[1]) as project:
    for number in sys.argv[3:]:
        project.decide({int(number): sys.argv[2]})
"""


def test_two_programs_deciding_at_once_lose_nothing(blank):
    _, truth = blobs.add(blank, 0)
    ids = list(truth)
    command = [sys.executable, "-c", DECIDE_EACH, blank.folder]
    others = [
        subprocess.Popen([*command, name, *map(str, ids[start::2])])
        for start, name in enumerate(["Small", "Large"])
    ]
    while any(other.poll() is None for other in others):
        blank.status()
    assert [other.returncode for other in others] == [0, 0]
    assert blank.status()["classes"] == {"Small": 32, "Large": 32, "Pale": 0}


def test_a_full_disk_is_named_and_changes_nothing(blank):
    _, truth = blobs.add(blank, 0, side=20)
    before = history.last_entry(workspace_of(blank).db)
    workspace_of(blank).db.read(
        f"PRAGMA max_page_count = {workspace_of(blank).db.value('PRAGMA page_count')}"
    )
    with pytest.raises(MrhcpError, match="disk is full"):
        blank.decide(truth)
    assert history.last_entry(workspace_of(blank).db) == before
    workspace_of(blank).db.read("PRAGMA max_page_count = 1000000")
    blank.decide(truth)
    assert blank.status()["status"]["confirmed"] == 400


def test_a_read_only_store_can_be_read_and_says_what_to_do(blank):
    _, truth = blobs.add(blank, 0)
    workspace_of(blank).db.read("PRAGMA query_only = ON")
    assert blank.status()["instances"] == 64
    with pytest.raises(MrhcpError, match="Copy the project"):
        blank.decide(truth)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"x" * 99, lambda d: d[:9000]])
def test_a_damaged_store_is_restored_in_one_step(tmp_path, damage):
    with Project.create(tmp_path, blobs.TAXONOMY) as project:
        _, truth = blobs.add(project, 0)
    with Project(tmp_path) as project:  # at once, when no backup is due
        project.decide(truth)
        before = project.status()
    workspace_of(project).db.path.write_bytes(damage(workspace_of(project).db.path.read_bytes()))
    with pytest.raises(MrhcpError, match="mrhcp restore"), Project(tmp_path) as project:
        project.status()
    assert Project.restore(tmp_path).aside.exists()
    with Project(tmp_path) as project:
        assert project.status() == before


def spoil(store, name):
    """Overwrite the first page of a table or an index."""
    with closing(sqlite3.connect(store)) as connection:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [name])
    with store.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"x" * 4096)


def test_work_on_a_store_that_is_damaged_unnoticed_is_reported_and_then_restored(tmp_path):
    with Project.create(tmp_path, blobs.TAXONOMY) as project:
        blobs.add(project, 0)
    project = Project(tmp_path)
    blobs.add(project, 1, "all")
    workspace_of(project).db.close()  # with no backup
    spoil(workspace_of(project).db.path, "images_by_digest")
    project = Project(tmp_path)
    project.decide({1: "Pale", 2: "Dark"})
    project.mend({3: Outline.of_box(0, 0, 4, 4), 4: None})
    project.set_taxonomy(project.taxonomy.add("Rod"))
    before = project.status(), project.log(), project.outlines([3])[0].box
    with pytest.raises(MrhcpError, match="mrhcp restore"):
        project.close()
    assert "Nothing was lost" in str(Project.restore(tmp_path))
    shutil.rmtree(tmp_path / "cache")
    with Project(tmp_path) as project:
        assert (project.status(), project.log(), project.outlines([3])[0].box) == before
        assert project.undo().summary == "Undo: Edit classes"


def test_restoring_takes_frozen_labels_that_have_grown_since_the_backup(tmp_path):
    with Project.create(tmp_path, blobs.TAXONOMY) as project:
        records.put(workspace_of(project).db, "frozen 1", 1, "some")
    project = Project(tmp_path)
    records.put(workspace_of(project).db, "frozen 1", 1, "more")
    workspace_of(project).db.close()  # with no backup
    assert Project.restore(tmp_path).whole
    with Project(tmp_path) as project:
        assert records.get(workspace_of(project).db, "frozen 1", 1) == "more"


def test_half_a_backup_that_a_kill_left_is_removed_but_not_one_being_written(blank):
    old, new = (blank.folder / "backups" / f".partial-{name}" for name in ("old", "new"))
    for folder in old, new:
        folder.mkdir(parents=True)
        (folder / "000000000001.sqlite").write_bytes(b"half")
    os.utime(old, (0, 0))
    blank.close()
    assert new.exists() and not old.exists()


def test_a_garbled_outline_is_named_as_damage_and_comes_back_from_the_backup(tmp_path):
    with Project.create(tmp_path, blobs.TAXONOMY) as project:
        blobs.add(project, 0)
        area = project.outlines([5])[0].area
    project = Project(tmp_path)
    workspace_of(project).db.write("UPDATE outlines SET bottom = -9 WHERE id = 5")
    for work in lambda: project.outlines([5]), project.close:
        with pytest.raises(MrhcpError, match="damaged"):
            work()
    Project.restore(tmp_path)
    with Project(tmp_path) as project:
        assert project.outlines([5])[0].area == area


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
def test_a_store_deleted_while_open_is_backed_up_and_a_bad_backup_is_passed_over(tmp_path):
    with Project.create(tmp_path, blobs.TAXONOMY) as project:
        blobs.add(project, 0, "all")
        workspace_of(project).db.path.unlink()
    (tmp_path / "backups" / "999999999999.sqlite").write_bytes(b"")
    for way_in in Project, Project.create:
        with pytest.raises(MrhcpError, match=r"store is missing.*mrhcp restore"):
            way_in(tmp_path)
    assert Project.restore(tmp_path).aside is None
    with Project(tmp_path) as project:
        assert project.status()["status"]["confirmed"] == 64


def test_the_work_goes_on_without_an_image_that_is_lost_for_good(taught, tmp_path):
    (lost, truth), _ = blobs.add(taught, 100), blobs.add(taught, 101)
    taught.decide(dict(list(truth.items())[:10]))
    for image in lost, blobs.add(taught, 102, "all")[0]:
        taught.path(image).unlink()
    workspace_of(taught).cache.prune("")
    with Project(taught.folder) as project:
        assert "without 2 missing images" in str(project.train())
        failures = []
        assert {question.image for question in project.queue(failures=failures)} == {
            "blobs-101.tif"
        }
        both = project.counts().failures
        assert both == project.export(tmp_path / "a.csv").failures and len(both) == 2
        assert failures == [line for line in both if lost.name in line]  # the other asks nothing
        rows = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines())
        statuses = Counter(row["status"] for row in rows if row["image"] == lost.name)
        assert statuses == {"confirmed": 10, "unclassified": 54}
        project.report(tmp_path / "report.html")
        assert "the image is missing" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_key_on_a_stale_view_does_not_replace_another_programs_label(blank):
    image, _ = blobs.add(blank, 0)
    shown = blank.sheet(image)
    with Project(blank.folder) as other:
        other.decide({1: "Pale"})
    with pytest.raises(MrhcpError, match="labelled Pale meanwhile"):
        blank.decide({1: "Small", 2: "Small"}, shown=shown)
    with pytest.raises(MrhcpError, match="another program: Label instance 1"):
        blank.undo(others=False)
    assert blank.status()["classes"] == {"Small": 0, "Large": 0, "Pale": 1}
    blank.decide({1: "Small"}, shown=blank.sheet(image))
    assert blank.undo(others=False)
    assert blank.status()["classes"] == {"Small": 0, "Large": 0, "Pale": 1}


def test_a_newer_store_is_refused(blank):
    with closing(sqlite3.connect(workspace_of(blank).db.path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(MrhcpError, match="Upgrade"):
        Project(blank.folder)
    with pytest.raises(MrhcpError, match="Upgrade"):
        Project.restore(blank.folder)


def test_the_journal_suits_a_network_drive(blank):
    assert workspace_of(blank).db.value("PRAGMA journal_mode") == "delete"
    assert workspace_of(blank).db.value("PRAGMA synchronous") == 3
    assert workspace_of(blank).db.value("PRAGMA fullfsync") == 1
