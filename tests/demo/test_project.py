import csv
import shutil
import socket

import numpy as np
import pytest
from PIL import Image

from napari_mrhcp import Project
from napari_mrhcp.cli import main
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.instance import Basis, Status
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.demo.project import DETECTED, FRESH, make_demo
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.detection.matching import lying_on
from tests import blobs


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))
        with make_demo(tmp_path_factory.mktemp("demo")) as project:
            return project.folder


@pytest.fixture
def folder(made_once, tmp_path):
    return shutil.copytree(made_once, tmp_path / "demo")


def finish(project):
    """Answer the queue with the truth. Returns how many were asked, and in how many images."""
    truth = {}
    for seed, table in enumerate(project.sheets()):
        _, outlines, names = micrograph(seed) if len(table) else ((), (), ())
        on = lying_on(project.outlines(table.ids), outlines) if len(table) else ()
        labels = [project.taxonomy.label(names[n]) if n >= 0 else NOT_OBJECT for n in on]
        truth |= dict(zip(table.ids.tolist(), labels, strict=True))
    asked = []
    while questions := project.queue():
        blobs.answer(project, questions, truth, learn=False)
        asked += questions
    accepted, wrong = blobs.auto_and_wrong(project, truth)
    assert accepted > len(truth) / 2 and wrong < 0.1 * accepted
    return asked


def test_a_few_answers_finish_the_study_and_a_fresh_image_gets_its_own_audits(folder):
    with make_demo(folder) as project:
        assert set(project.sheet(DETECTED).basis) == {Basis.NONE, Basis.AUDITED}
        asked = finish(project)
        assert 0 < len(asked) <= 80 and len({question.image for question in asked}) > 1
        assert len(project.sheet(FRESH)) == 0
        project.detect([FRESH])
        asked = finish(project)
        assert {question.image for question in asked if question.audit} == {FRESH}
        assert (project.sheet(FRESH).status == Status.AUTO).mean() > 0.5


def test_with_no_display_it_writes_the_picture_and_the_table(folder, capsys, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    earlier = folder / "results" / "table.csv"
    earlier.parent.mkdir()
    earlier.write_text("my notes")
    with Project(folder) as project:
        table = project.sheet(DETECTED)
        decided = int(table.ids[~table.settled][0])
        project.decide({decided: "Vacuole"})

    assert main(["demo", str(folder)]) == 0
    said, results = capsys.readouterr().out, folder / "results-2"
    assert "no display" in said
    assert str(results / "picture.png") in said
    assert np.ptp(np.asarray(Image.open(results / "picture.png"))[..., :3], axis=2).max() > 200
    with (results / "table.csv").open(encoding="utf-8-sig") as file:
        rows = {int(row["instance"]): row for row in csv.DictReader(file)}
    assert {row["status"] for row in rows.values()} >= {"auto", "flagged", "confirmed"}
    assert rows[decided]["label"] == "Vacuole"
    assert earlier.read_text() == "my notes"


def test_a_folder_with_other_things_is_left_alone(tmp_path, blank):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(MrhcpError, match="not empty"):
        make_demo(tmp_path)
    with pytest.raises(MrhcpError, match="another project"):
        make_demo(blank.folder)
    assert sorted(tmp_path.rglob("*")) == before


def test_cancelling_leaves_nothing(tmp_path):
    def cancel(message, share):
        if share:
            raise Cancelled

    with pytest.raises(Cancelled):
        make_demo(tmp_path / "demo", cancel)
    assert not list(tmp_path.iterdir())
