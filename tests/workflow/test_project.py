import inspect
import pydoc
import subprocess
import sys

import napari_mrhcp
from napari_mrhcp import Project

# What the first release's manual names.
DOCUMENTED = """
create import_ preview_import add_image add_segmentation find_objects outline_at outline_marks
train_detector export_detector detect use_detector train learn calibrate set_audit_rate classify
sheet sheets queue browse decide decide_from undo redo log outlines add_outlines mend delete merge
split taxonomy set_taxonomy images plane update_images models use_model freeze export_model
import_model status promise export export_layer counts evaluate reliability report save_overlay
save_montage shape_sets correct_priors remove_adjustment relink restore
"""


def test_a_project_has_what_the_manual_names_and_no_internals(blank):
    assert set(DOCUMENTED.split()) <= set(dir(blank))
    assert not {"db", "cache", "entry", "stored_instances", "new_version"} & set(dir(blank))


def test_help_shows_a_method_as_it_is_called(blank):
    assert [*inspect.signature(blank.log).parameters] == ["limit"]
    assert "sheet(self, image" in pydoc.render_doc(Project.sheet, renderer=pydoc.plaintext)


def test_every_public_name_can_be_imported():
    assert all(getattr(napari_mrhcp, name) is not None for name in napari_mrhcp.__all__)


def test_the_command_starts_without_the_workflow():
    code = "import sys, napari_mrhcp.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
