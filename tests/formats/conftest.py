from contextlib import ExitStack
from itertools import count

import pytest

from napari_mrhcp import Project
from napari_mrhcp.workflow.project import workspace_of


@pytest.fixture
def fresh(tmp_path):
    """Makes empty projects."""
    numbers = count()
    with ExitStack() as stack:

        def make(taxonomy=None):
            folder = tmp_path / "projects" / str(next(numbers))
            project = stack.enter_context(Project.create(folder, taxonomy))
            workspace_of(project).db.read("PRAGMA synchronous = OFF")
            return project

        yield make
