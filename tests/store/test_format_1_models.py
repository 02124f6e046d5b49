"""Frozen labels and a model zip that the first release wrote, from 20 labelled synthetic images.

To stay small, the fixture has the pixels of only four images: one that is partly reviewed, one that
the guard stopped, one labelled by group, and one with some answers that are only a group.
`expected.json` has each of their rows as that release showed it: id, status, label and label set.
"""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

from napari_mrhcp import Basis, Project
from napari_mrhcp.workflow.learning import frozen_labels
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs
from tests.store.test_formats import FIXTURES, make_read_only


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1-frozen.zip", tmp_path / "old")
    return tmp_path / "old"


def rows(project, name):
    table = project.sheet(name)
    columns = enumerate(zip(table.ids, table.status, table.label, strict=True))
    return [[*values, sorted(table.label_set(row))] for row, values in columns]


@pytest.mark.parametrize("read_only", [False, True])
def test_every_frozen_row_is_as_it_was(old, monkeypatch, read_only):
    expected = json.loads((old / "expected.json").read_bytes())
    if read_only:
        make_read_only(old, monkeypatch)
    with Project(old) as project:
        assert {name: rows(project, name) for name in expected} == expected
        assert (project.promise().wrong, project.promise().audited) == (4, 29)
    if not read_only:
        shutil.rmtree(old / "models")
        with Project(old) as project:
            assert {name: rows(project, name) for name in expected} == expected


def test_an_upgrade_that_is_cut_short_stores_the_labels_at_the_next_opening(old, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(frozen_labels, "add", interrupt)
        Project(old)
    expected = json.loads((old / "expected.json").read_bytes())
    with Project(old) as project:
        project.set_taxonomy(project.taxonomy.add("Rod"))  # the model no longer fits
        assert {name: rows(project, name) for name in expected} == expected


def test_a_project_that_failed_audits_had_stopped_promises_nothing(old):
    with closing(sqlite3.connect(old / "project.mrhcp")) as db, db:
        db.execute(
            "UPDATE records SET body = json_set(body, '$.guard.halted', '9 audits were wrong') "
            "WHERE kind = 'calibration'"
        )
    with Project(old) as project:
        assert "stopped: 9 audits were wrong" in project.promise().sentence
        assert not project.sheet("blobs-102.tif").basis.any()


def test_a_model_zip_gives_a_forecast_and_the_review_goes_on_to_its_end(old, blank, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for path in old / "mrhcp-model.json", *old.glob("models/*/*"):
            archive.write(path, path.name)
    blank.import_model(tmp_path / "model.zip")
    image, truth = blobs.add(blank, 200, side=12)
    assert (blank.sheet(image).basis == Basis.FORECAST).mean() > 0.8
    blobs.finish(blank, truth)
    auto, wrong = blobs.auto_and_wrong(blank, truth)
    assert auto > 100 and wrong <= 0.05 * auto


def test_a_detector_keeps_its_settings_detections_and_hidden_probes(tmp_path):
    """The first release ran the demo's weights. The fixture is that project's store alone."""
    shutil.unpack_archive(FIXTURES / "format-1-detector.zip", tmp_path)
    detections = "SELECT id, state, confidence, logits, twin FROM instances WHERE detector = 1"
    with closing(sqlite3.connect(tmp_path / "project.mrhcp")) as db:
        [(body,)] = db.execute("SELECT body FROM records WHERE kind = 'detector'")
        before, old = db.execute(detections).fetchall(), json.loads(body)
    with Project(tmp_path) as project:
        version, card = project.detector(), old["card"]
        assert version.weights.parts[-3:] == ("detectors", old["folder"], old["file"])
        card["learning_rate_scale"] = card.pop("pace")
        assert version.record.config.model_dump(mode="json", include=set(card)) == card
        assert [len(project.sheet(name)) for name in ("f100.tif", "f101.tif")] == [47, 44]
        assert project.image("f100.tif").detected_by == version.number
        assert workspace_of(project).db.read(detections) == before
