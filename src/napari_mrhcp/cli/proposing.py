"""Commands that outline objects without a detector."""

from typing import Annotated

import typer

from napari_mrhcp import SEGMENTERS
from napari_mrhcp.cli.common import ProjectFolder, Scheduler, fail_if_any, opened, progress_bar
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.words import counted

Images = Annotated[
    list[str] | None, typer.Argument(metavar="[IMAGE]...", help="Images of the project; else all.")
]
_METHODS = ", ".join(f"'{name}' for {info.suits}" for name, info in SEGMENTERS.items())
Method = Annotated[str, typer.Option(metavar="|".join(SEGMENTERS), help=f"{_METHODS}.")]
Diameter = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="SMALLEST LARGEST", help="In pixels. Default: estimated for each image."),
]


def find(
    folder: ProjectFolder,
    images: Images = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="|".join(SEGMENTERS), help=f"{_METHODS}. Default: the last chosen."),
    ] = None,
    diameter: Diameter = None,
    example: Annotated[
        int | None, typer.Option(metavar="INSTANCE", help="Look for objects like this one.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Propose outlines, with no training. Those already there stay, and so do complete images.

    A diameter is that of the disc of the same area. Without --diameter, objects may be 2.5 times
    smaller or larger than the example, else than the median of the image's outlines, else than the
    size at which the image looks most like round objects.
    """
    with opened(folder) as project, progress_bar() as progress:
        if not images and all(image.complete for image in project.images()):
            raise MrhcpError("no image lacks outlines. Add some with 'mrhcp import'.", path=folder)
        done = project.find_all(
            images or None,
            example=example,
            diameter=diameter,
            method=method,
            scheduler=scheduler,
            progress=progress,
        )
        if method:
            project.remember(find_method=method)
        for image, added in done.added.items():
            print(f"{project.image(image).name}: {counted(added, 'new object')}.")
    if done.done_before or done.complete:
        print(done)
    fail_if_any(done.failures)


def outline(
    folder: ProjectFolder,
    images: Images = None,
    method: Method = "quick",
    diameter: Diameter = None,
    scheduler: Scheduler = None,
) -> None:
    """Turn imported points and boxes into outlines. They keep their labels."""
    with opened(folder) as project, progress_bar() as progress:
        outlined = project.outline_marks(
            images or None, method=method, diameter=diameter, scheduler=scheduler, progress=progress
        )
    print(outlined)


def poor_outline(
    folder: ProjectFolder,
    instances: Annotated[list[int], typer.Argument(metavar="INSTANCE...")],
    clear: Annotated[bool, typer.Option("--clear", help="Take the mark away.")] = False,
) -> None:
    """Keep objects in the counts, but their outlines out of the sizes."""
    with opened(folder) as project:
        print(f"{project.mark_poor_outlines(instances, poor=not clear).summary}.")
