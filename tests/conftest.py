import os
from pathlib import Path

import pytest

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
