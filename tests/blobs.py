"""Small synthetic images whose classes are known and partly ambiguous."""

import numpy as np

from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, Status
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store import decisions, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.project import workspace_of

TAXONOMY = Taxonomy.of({"Dark": ["Small", "Large"], "Pale": ["Pale"]})
_LOOKS = {"Small": (4.5, 50), "Large": (7.0, 50), "Pale": (5.5, 140)}
CELL = 24


def draw(seed, side=8):
    """A grid of discs: the pixels, the outlines and the class names."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(200, 6, (side * CELL, side * CELL))
    outlines, names = [], rng.choice(list(_LOOKS), side * side).tolist()
    distance = np.hypot(*np.mgrid[:CELL, :CELL] - CELL / 2)
    for place, name in enumerate(names):
        radius, shade = rng.normal(_LOOKS[name], (0.9, 12))
        top, left = (CELL * index for index in divmod(place, side))
        outline = Outline.of_mask(distance <= np.clip(radius, 2, 11), top, left)
        pixels[outline.slices][outline.mask] += shade - 200
        outlines.append(outline)
    return pixels.clip(0, 255).astype(np.uint8), outlines, names


def add(project, seed, labels="none", side=8, alter=lambda pixels: pixels, reason=Reason.IMPORTED):
    """Add one image with `all`, `groups` or `none` of its labels. Returns it and the truth."""
    pixels, outlines, names = draw(seed, side)
    image = project.add_image(Plane(alter(pixels)), name=f"blobs-{seed}")
    taxonomy = project.taxonomy
    with workspace_of(project).entry("Import", undoable=False) as entry:
        ids = instances.add(entry, image, outlines, Origin.IMPORTED)
        truth = dict(zip(ids, map(TAXONOMY.label, names), strict=True))
        if labels != "none":
            given = {n: c if labels == "all" else taxonomy.get(c).group for n, c in truth.items()}
            decisions.add(entry, [Decision(n, label, reason) for n, label in given.items()])
    return image, truth


def trained(folder, images=16):
    project = Project.create(folder, TAXONOMY)
    for seed in range(images):
        add(project, seed, "all")
    project.train(embeddings=False)
    return project


def column(project, name):
    """One column of every image's table."""
    return np.concatenate([getattr(table, name) for table in project.sheets()])


def answer(project, questions, truth, learn=True):
    project.decide({question.instance: truth[question.instance] for question in questions})
    if learn:
        project.learn()


def finish(project, truth, images=None):
    """Follow the queue to its end."""
    while questions := project.queue(images):
        answer(project, questions, truth)


def auto_and_wrong(project, truth):
    auto = column(project, "status") == Status.AUTO
    true = [truth[number] for number in column(project, "ids")[auto]]
    return auto.sum(), (column(project, "label")[auto] != true).sum()
