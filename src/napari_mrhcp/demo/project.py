"""The demo project: synthetic micrographs, a detector and a review that is nearly done."""

from itertools import count
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, Status
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.store import images
from napari_mrhcp.workflow.project import Project, workspace_of
from napari_mrhcp.workflow.regions import with_regions
from napari_mrhcp.workflow.workspace import STORE_NAME

WEIGHTS = Path(__file__).with_name("detector.safetensors")
DETECTED, FRESH = "synthetic-1.tif", "synthetic-2.tif"
_IMAGES = 6
_READER = "synthetic truth"
_LEFT = 60
"""At most so many answers are left for the user."""
_AT_ONCE = 100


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
        f"Of {len(table)} objects in {DETECTED}, {table.settled.sum()} are answered, {auto} are "
        f"auto-accepted and {table.open.sum()} need review.\n"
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

    names = [f"synthetic-{number + 1}.tif" for number in range(_IMAGES)]
    drawn = {}
    for seed, name in enumerate(track(names, "Drawing micrographs", within(progress, 0, 0.15))):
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
        if name != FRESH:
            drawn[image.id] = outlines, list(map(project.taxonomy.label, classes))
    project.use_detector(WEIGHTS, progress=within(progress, 0.15, 0.2))
    project.detect(list(drawn), progress=within(progress, 0.2, 0.6))
    _review(project, _true_answers(project, drawn), within(progress, 0.6, 1))


def _true_answers(
    project: Project, drawn: dict[int, tuple[list[Outline], list[int]]]
) -> dict[int, int]:
    """For each detection, the class of the drawn object that it lies on."""
    from napari_mrhcp.detection.matching import lying_on

    answers = {}
    for image, (outlines, labels) in drawn.items():
        ids = project.sheet(image).ids.tolist()
        for number, on in zip(ids, lying_on(project.outlines(ids), outlines), strict=True):
            answers[number] = labels[on] if on >= 0 else NOT_OBJECT
    return answers


def _review(project: Project, answers: dict[int, int], progress: Progress) -> None:
    """Follow the queue as a person would, in larger rounds, and stop short of its end."""
    given = 0
    while len(waiting := project.queue(everything=bool(given))) > _LEFT or not given:
        progress("Answering the first rounds", given / (given + len(waiting)))
        audits = [question for question in waiting if question.audit]
        # Retraining settles some of the rest, so a larger part could leave the user nothing.
        asked = audits or waiting[: min(_AT_ONCE, len(waiting) // 3) if given else None]
        labels = {question.instance: answers[question.instance] for question in asked}
        project.decide(labels, reader=_READER, recalibrate=False)
        if not given:
            project.train(embeddings=False)  # so that no later model downloads a network
        given += len(asked)
