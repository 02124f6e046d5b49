import numpy as np

from napari_mrhcp import Project
from tests.features.test_intensity import CONTROL, MIXED, TAXONOMY, add, cells


def test_the_dim_cells_of_a_control_are_dim_on_screen(dock, settle, tmp_path):
    with Project.create(tmp_path / "p", TAXONOMY) as project:
        add(project, "mixed", *cells(MIXED, side=2))
        add(project, "control", *cells(CONTROL, side=2))
    dock.session.open(Project(tmp_path / "p"))
    settle()
    assert dock.session.image.name.startswith("control")
    for pixels in dock.session.viewer.layers[0].data, dock.session.display_plane.read8():
        assert 20 < np.asarray(pixels)[8, 8] < 80
