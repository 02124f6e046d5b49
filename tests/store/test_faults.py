"""Nothing acknowledged is lost."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.store import history
from napari_mrhcp.store.database import FORMAT_VERSION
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
    before = history.last_entry(blank.db)
    blank.db.read(f"PRAGMA max_page_count = {blank.db.value('PRAGMA page_count')}")
    with pytest.raises(MrhcpError, match="disk is full"):
        blank.decide(truth)
    assert history.last_entry(blank.db) == before
    blank.db.read("PRAGMA max_page_count = 1000000")
    blank.decide(truth)
    assert blank.status()["status"]["confirmed"] == 400


def test_a_read_only_store_can_be_read_and_says_what_to_do(blank):
    _, truth = blobs.add(blank, 0)
    blank.db.read("PRAGMA query_only = ON")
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
    project.db.path.write_bytes(damage(project.db.path.read_bytes()))
    with pytest.raises(MrhcpError, match="mrhcp restore"), Project(tmp_path) as project:
        project.status()
    _, aside = Project.restore(tmp_path)
    assert aside.exists()
    with Project(tmp_path) as project:
        assert project.status() == before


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
    with closing(sqlite3.connect(blank.db.path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(MrhcpError, match="Upgrade"):
        Project(blank.folder)


def test_the_journal_suits_a_network_drive(blank):
    assert blank.db.value("PRAGMA journal_mode") == "delete"
    assert blank.db.value("PRAGMA synchronous") == 3
