import csv
import shutil
import socket

import numpy as np
import pytest
from PIL import Image

from napari_mrhcp import Project
from napari_mrhcp.cli import main
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.demo.project import DETECTED, FRESH, make_demo
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.detection.matching import match


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))
        with make_demo(tmp_path_factory.mktemp("demo")) as project:
            return project.folder


@pytest.fixture
def folder(made_once, tmp_path):
    return shutil.copytree(made_once, tmp_path / "demo")


def test_the_fresh_image_is_detected_and_mostly_labelled_rightly(folder):
    _, outlines, names = micrograph(1)
    with make_demo(folder) as project:
        assert len(project.sheet(FRESH)) == 0
        project.detect([FRESH])
        table = project.sheet(FRESH)
        rows, twins, _ = match(project.outlines(table.ids), outlines)
        truth = np.array([project.taxonomy.label(names[twin]) for twin in twins])
    auto = table.status[rows] == Status.AUTO
    assert len(rows) > 0.95 * max(len(table), len(outlines))
    assert 0.55 < auto.mean() < 0.95
    assert (table.label[rows] != truth)[auto].mean() < 0.1


def test_with_no_display_it_writes_the_picture_and_the_table(folder, capsys, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    earlier = folder / "results" / "table.csv"
    earlier.parent.mkdir()
    earlier.write_text("my notes")
    with Project(folder) as project:
        decided = int(project.sheet(DETECTED).ids[0])
        project.decide({decided: "Vacuole"})

    assert main(["demo", str(folder)]) == 0
    said, results = capsys.readouterr().out, folder / "results-2"
    assert "no display" in said
    assert str(results / "picture.png") in said
    assert np.ptp(np.asarray(Image.open(results / "picture.png"))[..., :3], axis=2).max() > 200
    with (results / "table.csv").open(encoding="utf-8-sig") as file:
        rows = {int(row["instance"]): row for row in csv.DictReader(file)}
    assert {row["status"] for row in rows.values()} == {"auto", "flagged", "confirmed"}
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
