import os
import shutil
from pathlib import Path

import pytest

from napari_mrhcp import Project
from tests import blobs

os.environ["YOLO_OFFLINE"] = "1"  # tests never fetch pretrained YOLO weights
SHARED = Path(os.environ.get("MRHCP_SHARED", Path(__file__).parents[2] / "shared"))


def _shared(name):
    folder = SHARED / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set MRHCP_SHARED to the folder that holds {name}/")
    return folder


@pytest.fixture(scope="session")
def shared_data():
    return _shared("data")


@pytest.fixture(scope="session")
def shared_formats():
    return _shared("formats")


@pytest.fixture
def blank(tmp_path):
    """A project with the taxonomy of `tests.blobs` and nothing else."""
    with Project.create(tmp_path / "blank", blobs.TAXONOMY) as project:
        yield project


@pytest.fixture(scope="session")
def _taught_once(tmp_path_factory):
    with blobs.trained(tmp_path_factory.mktemp("taught") / "project") as project:
        return project.folder


@pytest.fixture
def taught(_taught_once, tmp_path):
    """A fresh copy of a project with sixteen labelled images and a calibrated model."""
    with Project(shutil.copytree(_taught_once, tmp_path / "taught")) as project:
        yield project
