import shutil
from importlib.resources import files

import pytest

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.demo.synthetic import PIXEL_SIZE_UM, micrograph
from napari_mrhcp.detection.tiling import clipped
from napari_mrhcp.store import decisions, images, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.project import workspace_of


@pytest.fixture(scope="session")
def weights():
    return files("napari_mrhcp.demo") / "detector.safetensors"


@pytest.fixture(scope="session")
def fields():
    """Four small synthetic micrographs, each with its outlines and their class names."""
    pixels, outlines, names = micrograph(7)
    found = []
    for top, left in [(160, 128), (160, 512), (512, 128), (512, 512)]:
        parts = [clipped(o, (top, left, top + 352, left + 384)) for o in outlines]
        kept = [(o, name) for o, name in zip(parts, names, strict=True) if o and o.area > 30]
        shifted = [type(o)(o.top - top, o.left - left, o.mask) for o, _ in kept]
        found.append((pixels[top : top + 352, left : left + 384], shifted, [n for _, n in kept]))
    return found


@pytest.fixture(scope="session")
def _equipped_once(tmp_path_factory, weights):
    with Project.create(tmp_path_factory.mktemp("equipped") / "p", "neutrophil-tem") as project:
        project.use_detector(weights)
        return project.folder


@pytest.fixture
def equipped(_equipped_once, tmp_path):
    """A project with the demo's detector, already exported, and no images."""
    with Project(shutil.copytree(_equipped_once, tmp_path / "equipped")) as project:
        yield project


@pytest.fixture
def add(fields):
    """Add one of the fields to a project; if `complete`, with all its outlines and labels."""

    def add(project, number, complete=False):
        pixels, outlines, names = fields[number]
        image = project.add_image(Plane(pixels, PIXEL_SIZE_UM), name=f"field-{number}")
        if complete:
            with workspace_of(project).entry("Import", undoable=False) as entry:
                ids = instances.add(entry, image, outlines, Origin.IMPORTED)
                labels = zip(ids, map(project.taxonomy.label, names), strict=True)
                decisions.add(entry, [Decision(*pair, Reason.IMPORTED) for pair in labels])
                images.update(entry, image.id, complete=True)
        return project.image(image)

    return add
