"""The demo project: synthetic micrographs, a detector and a calibrated model. No download."""

from itertools import count
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.store import decisions, images, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.project import Project, workspace_of
from napari_mrhcp.workflow.regions import with_regions
from napari_mrhcp.workflow.workspace import STORE_NAME

WEIGHTS = Path(__file__).with_name("detector.safetensors")
DETECTED, FRESH = "synthetic-1.tif", "synthetic-2.tif"
_LABELLED = 5


def make_demo(folder: str | Path, progress: Progress = silent) -> Project:
    """Open the demo project in a folder, after making it if the folder is new or empty."""
    folder = Path(folder).resolve()
    if not (folder / STORE_NAME).exists():
        with atomic(folder) as draft, Project.create(draft, "neutrophil-tem") as project:
            _fill(project, progress)
    project = Project(folder)
    if DETECTED not in {image.name for image in project.images()}:
        project.close()
        raise MrhcpError(f"{folder}: this is another project, not the demo. Choose a new folder.")
    return project


def summary(project: Project) -> str:
    table = project.sheet(DETECTED)
    auto = ((table.status == Status.AUTO) & ~table.open).sum()
    return (
        f"Of {len(table)} objects in {DETECTED}, {auto} are auto-accepted and {table.open.sum()} "
        "need review, random audits included.\n"
        f"{project.promise().sentence}"
    )


def write_results(project: Project) -> tuple[Path, Path]:
    """Write the detected image, its table and the study's results, never over earlier ones."""
    names = ("results" if number == 1 else f"results-{number}" for number in count(1))
    folder = next(project.folder / name for name in names if not (project.folder / name).exists())
    picture, table = folder / "picture.png", folder / "table.csv"
    project.export(table, images=[DETECTED])
    project.save_overlay(DETECTED, picture)
    project.save_counts(project.counts("region"), folder / "cells.csv")
    project.save_cell_plot(folder / "cells.pdf")
    return picture, table


def _fill(project: Project, progress: Progress) -> None:
    from napari_mrhcp.demo.synthetic import PIXEL_SIZE_UM, with_compartments

    taxonomy = project.taxonomy
    examples = [f"synthetic-labelled-{number + 1}.tif" for number in range(_LABELLED)]
    names = track([DETECTED, FRESH, *examples], "Drawing micrographs", within(progress, 0, 0.15))
    for seed, name in enumerate(names):
        pixels, outlines, classes, (cell, nucleus) = with_compartments(seed)
        image = project.add_image(Plane(pixels, PIXEL_SIZE_UM), name=Path(name).stem)
        with workspace_of(project).entry(f"Set up {name}", undoable=False) as entry:
            # The conditions are made up, and do not differ.
            about = {
                "subject": f"subject {seed + 1}",
                "condition": ("patient", "control")[seed % 2],
            }
            regions = with_regions(image, [cell], ["Cell"], excluded=[nucleus])
            images.update(entry, image.id, regions=regions, **about)
        if name in examples:
            with workspace_of(project).entry(
                f"Import the labels of {name}", undoable=False
            ) as entry:
                ids = instances.add(entry, image, outlines, Origin.IMPORTED)
                labels = zip(ids, map(taxonomy.label, classes), strict=True)
                decisions.add(entry, [Decision(n, label, Reason.IMPORTED) for n, label in labels])
                images.update(entry, image.id, complete=True)
    project.use_detector(WEIGHTS, progress=within(progress, 0.15, 0.5))
    project.train(embeddings=False, progress=within(progress, 0.5, 0.9))
    project.detect([project.image(DETECTED)], progress=within(progress, 0.9, 1))
