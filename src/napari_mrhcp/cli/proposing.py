"""Commands that outline objects without a detector."""

from typing import Annotated, Literal

import typer

from napari_mrhcp.cli.common import ProjectFolder, fail_if_any, opened, progress_bar
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import steps
from napari_mrhcp.core.words import counted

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
    failures = []
    with opened(folder) as project, progress_bar() as progress:
        chosen = (
            project.images(images) if images else [i for i in project.images() if not i.complete]
        )
        if not chosen:
            raise MrhcpError(f"{folder}: no image lacks outlines. Add some with 'mrhcp import'.")
        for image, step in steps(chosen, progress):
            try:
                added = project.find_objects(
                    image, example=example, diameter=diameter, method=method, progress=step
                )
            except MrhcpError as error:
                if image.name not in str(error):  # then the next image would fare no better
                    raise
                failures.append(str(error))
            else:
                print(f"{image.name}: {counted(len(added), 'new object')}.")
    fail_if_any(failures)


def outline(
    folder: ProjectFolder,
    images: Images = None,
    method: Method = "quick",
    diameter: Diameter = None,
) -> None:
    """Turn imported points and boxes into outlines. They keep their labels."""
    with opened(folder) as project, progress_bar() as progress:
        outlined = project.outline_marks(
            images or None, method=method, diameter=diameter, progress=progress
        )
    print(outlined)
