"""A project saved in each format version opens whole. Its images are synthetic."""

import shutil
from pathlib import Path

from napari_mrhcp import Project
from napari_mrhcp.store.database import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"format-{FORMAT_VERSION}.zip").exists()


def test_format_1_keeps_its_labels_outlines_model_and_history(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path)
    with Project(tmp_path) as project:
        status = project.status()
        assert status["classes"] == {"Small": 59, "Large": 56, "Pâle": 53}
        assert list(status["status"].values()) == [0, 23, 11, 145, 1, 0]
        assert project.settings.max_error == 0.1
        assert project.images()[-1].subject == "s1"
        assert project.outlines([149])[0].box == (1, 100, 9, 110)
        assert len(project.log()) == 20
        assert project.redo().summary == "Redo: Label instance 145 as Large"
        assert "Model 2" in project.train()
