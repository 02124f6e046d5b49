import ast
import inspect
import pydoc
import re
import subprocess
import sys
import typing
from collections import Counter
from pathlib import Path

import napari_mrhcp
from napari_mrhcp import Project
from napari_mrhcp.workflow.exchange import importing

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
    assert importing.Layer is napari_mrhcp.Layer
    assert not {"db", "cache", "entry", "stored_instances", "new_version"} & set(dir(blank))


def test_help_shows_a_method_as_it_is_called(blank):
    assert [*inspect.signature(blank.log).parameters] == ["limit"]
    shown = pydoc.render_doc(Project.sheet, renderer=pydoc.plaintext)
    assert "sheet(self,image" in "".join(shown.split())  # later Pythons wrap long signatures


def test_every_public_name_can_be_imported():
    assert all(getattr(napari_mrhcp, name) is not None for name in napari_mrhcp.__all__)


def methods():
    return {n: f for n, f in inspect.getmembers(Project, inspect.isroutine) if n[0] != "_"}


def test_every_method_lists_its_parameters():
    unlisted = [
        (name, parameter)
        for name, method in methods().items()
        for listed in [(inspect.getdoc(method) or "").partition("Parameters\n---")[2]]
        for parameter in inspect.signature(method).parameters.keys() - {"self", "progress"}
        if not re.search(rf"^([*\w]+, )*\**{parameter}\b", listed, re.MULTILINE)
    ]
    assert unlisted == []
    assert all(map(inspect.getdoc, methods().values()))


def test_the_package_exports_every_type_that_a_method_returns():
    def parts(annotation):
        return [annotation, *(p for each in typing.get_args(annotation) for p in parts(each))]

    returned = [inspect.signature(method).return_annotation for method in methods().values()]
    assert inspect.Signature.empty not in returned
    kinds = {part for each in returned for part in parts(each) if isinstance(part, type)}
    ours = {kind.__name__ for kind in kinds if kind.__module__.startswith("napari_mrhcp")}
    assert ours - set(napari_mrhcp.__all__) == set()


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name
        for path in Path(napari_mrhcp.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and node.name[0] != "_"
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_the_command_starts_without_the_workflow():
    code = "import sys, napari_mrhcp.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
