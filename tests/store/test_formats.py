"""A project saved in each format version opens whole. Its images are synthetic."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store import database, migration
from napari_mrhcp.workflow.project import workspace_of
from tests.store.make_fixture import FIXTURES, shown

CLASSES = {"Small": 50, "Large": 50, "Pâle": 45}
"""What people labelled in the format 1 fixture. Five images are too few to forecast others."""


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path / "old")
    return tmp_path / "old"


def dump(store):
    with closing(sqlite3.connect(store)) as connection:
        return list(connection.iterdump())


def test_a_migrated_store_has_the_schema_of_a_new_one_and_a_lasting_backup(old, blank):
    before = dump(old / "project.mrhcp")
    schema = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    for turn in range(7):
        with Project(old) as project:
            assert workspace_of(project).db.read(schema) == workspace_of(blank).db.read(schema)
            project.update_images([1], subject=f"s{turn}")
    [backup] = (old / "backups").glob("*-format-1.sqlite")
    assert dump(backup) == before


def test_a_migration_that_fails_leaves_format_1(old, monkeypatch):
    before, run = dump(old / "project.mrhcp"), migration._run

    def fail_late(connection, script):
        run(connection, script)
        if script != "schema.sql":
            raise KeyboardInterrupt

    monkeypatch.setattr(migration, "_run", fail_late)
    with pytest.raises(KeyboardInterrupt):
        Project(old)
    assert dump(old / "project.mrhcp") == before


def make_read_only(old, monkeypatch):
    connect = database._connect

    def read_only(path):  # by this means, since permissions do not bind root
        if path == old / "project.mrhcp":
            return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        return connect(path)

    monkeypatch.setattr(database, "_connect", read_only)


def test_a_read_only_project_of_format_1_opens_and_stays_as_it_is(old, monkeypatch):
    before = (old / "project.mrhcp").read_bytes()
    make_read_only(old, monkeypatch)
    with Project(old) as project:
        assert project.status()["classes"] == CLASSES
        with pytest.raises(MrhcpError, match="cannot be written"):
            project.decide({1: "Large"})
    assert (old / "project.mrhcp").read_bytes() == before


@pytest.mark.parametrize("readable", [True, False])
def test_a_backup_of_format_1_is_restored_with_the_later_work_that_can_be_read(old, readable):
    project = Project(old)
    project.update_images([1], subject="later")
    workspace_of(project).db.close()  # with no backup
    if not readable:
        workspace_of(project).db.path.write_bytes(b"")
    assert Project.restore(old).whole == readable
    with Project(old) as project:
        assert project.status()["classes"] == CLASSES
        assert (project.image(1).subject == "later") == readable


def test_labels_that_undo_left_without_a_class_get_it_back(old, tmp_path):
    with closing(sqlite3.connect(old / "project.mrhcp")) as connection, connection:
        [(body,)] = connection.execute(
            "SELECT body FROM project JOIN records ON kind = 'taxonomy' AND number = taxonomy"
        )
        full = Taxonomy.model_validate_json(body)
        kept = tuple(entry for entry in full.classes if entry.name != "Small")
        body = full.model_copy(update={"classes": kept}).model_dump_json()
        connection.execute(
            "INSERT INTO records (kind, number, body) VALUES ('taxonomy', 9, ?)", [body]
        )
        connection.execute("UPDATE project SET taxonomy = 9, model = NULL, calibration = NULL")
    with Project(old) as project:
        assert project.export(tmp_path / "table.csv").path.read_text("utf-8").count(",Small,") > 40


def test_the_current_format_has_a_fixture_with_its_schema(blank, tmp_path):
    """Once a format is released, a change to schema.sql needs a new version and a migration."""
    shutil.unpack_archive(FIXTURES / f"format-{migration.FORMAT_VERSION}.zip", tmp_path / "p")
    columns = (
        'SELECT t.name, c.name, c.type, c."notnull", c.dflt_value '
        "FROM sqlite_schema t, pragma_table_info(t.name) c ORDER BY 1, 2"
    )
    with Project(tmp_path / "p") as project:
        assert workspace_of(project).db.read(columns) == workspace_of(blank).db.read(columns)


def test_format_2_keeps_its_readers_regions_frozen_labels_and_history(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-2.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text("utf-8"))
    assert expected["counts"][1]["auto"] and expected["differences"]
    with Project(tmp_path) as project:
        assert shown(project) == expected
        assert project.redo().summary == "Redo: Remove blobs-0.tif"
        project.freeze(False)
        assert all(table.model for table in project.sheets())


@pytest.mark.parametrize("read_only", [False, True])
def test_a_frozen_project_of_format_1_keeps_its_auto_accepted_labels(old, monkeypatch, read_only):
    with closing(sqlite3.connect(old / "project.mrhcp")) as connection, connection:
        connection.execute(
            "UPDATE project SET settings = json_set(settings, '$.frozen', json('true'))"
        )
    if read_only:
        make_read_only(old, monkeypatch)
    with Project(old) as project:
        status = project.status()
        assert status["classes"] == {"Small": 59, "Large": 56, "Pâle": 53}
        assert list(status["status"].values()) == [0, 23, 11, 145, 1, 0]


def test_format_1_keeps_its_labels_outlines_model_and_history(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path)
    with Project(tmp_path) as project:
        status = project.status()
        assert status["classes"] == CLASSES
        assert list(status["status"].values()) == [0, 0, 34, 145, 1, 0]
        assert project.settings.max_error == 0.1
        assert project.images()[-1].subject == "s1"
        assert project.outlines([149])[0].box == (1, 100, 9, 110)
        assert len(project.log()) == 20
        assert project.redo().summary == "Redo: Label instance 145 as Large"
        assert "Model 2" in str(project.train())
