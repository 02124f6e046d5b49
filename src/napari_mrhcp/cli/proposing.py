"""Commands that outline objects without a detector."""

from typing import Annotated, Literal

import typer

from napari_mrhcp.cli.common import ProjectFolder, fail_if_any, opened, progress_bar
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import within

Images = Annotated[
    list[str] | None, typer.Argument(metavar="[IMAGE]...", help="Images of the project; else all.")
]
Method = Annotated[
    Literal["quick", "sam"],
    typer.Option(help="'quick' for objects that stand apart, 'sam' for crowded ones."),
]
Diameter = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="SMALLEST LARGEST", help="In pixels. Default: estimated for each image."),
]


def find(
    folder: ProjectFolder,
    images: Images = None,
    method: Method = "quick",
    diameter: Diameter = None,
    example: Annotated[
        int | None, typer.Option(metavar="INSTANCE", help="Look for objects like this one.")
    ] = None,
) -> None:
    """Propose outlines, with no training. Those already there stay, and so do complete images."""
    from napari_mrhcp.workflow.learning.classifying import problem_with

    failures = []
    with opened(folder) as project, progress_bar() as progress:
        chosen = (
            project.images(images) if images else [i for i in project.images() if not i.complete]
        )
        if not chosen:
            raise MrhcpError(f"{folder}: no image lacks outlines. Add some with 'mrhcp import'.")
        for done, image in enumerate(chosen):
            if problem := problem_with(project, image):
                failures.append(problem)
                continue
            step = within(progress, done / len(chosen), (done + 1) / len(chosen))
            added = project.find_objects(
                image, example=example, diameter=diameter, method=method, progress=step
            )
            print(f"{image.name}: {len(added):,} new objects.")
    fail_if_any(failures)


def outline(
    folder: ProjectFolder,
    images: Images = None,
    method: Method = "quick",
    diameter: Diameter = None,
) -> None:
    """Turn imported points and boxes into outlines. They keep their labels."""
    with opened(folder) as project, progress_bar() as progress:
        done, left = project.outline_marks(
            images or None, method=method, diameter=diameter, progress=progress
        )
    print(f"Outlined {done:,} points or boxes. {left:,} stay as they were.")
