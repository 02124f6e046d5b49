"""Commands that check random windows for missed objects."""

import sys
from typing import Annotated

import typer

from napari_mrhcp.cli.common import ProjectFolder, opened
from napari_mrhcp.core.errors import MrhcpError


def windows(
    folder: ProjectFolder,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 10,
) -> None:
    """List the next random windows to check for missed objects, as CSV. Keep to their order."""
    from napari_mrhcp.io import write_table

    with opened(folder) as project:
        rows = [
            [
                each.image.id,
                each.image.name,
                each.number,
                *each.box,
                " ".join(map(str, each.instances)),
            ]
            for each in project.windows(limit)
        ]
    header = ["image_id", "image", "window", "top", "left", "bottom", "right", "instances"]
    write_table(sys.stdout, header, rows)


def check_window(
    folder: ProjectFolder,
    image: Annotated[str, typer.Argument(help="The image's name or id.")],
    window: Annotated[int, typer.Argument(help="The window's number in the image.")],
    missed: Annotated[
        list[str] | None,
        typer.Option(metavar="ROW,COLUMN[,CLASS]", help="An object that has no outline."),
    ] = None,
    double: Annotated[
        list[int] | None, typer.Option(metavar="INSTANCE", help="A second outline on an object.")
    ] = None,
    reject: Annotated[
        list[int] | None, typer.Option(metavar="INSTANCE", help="An outline on nothing.")
    ] = None,
) -> None:
    """Record what is wrong in a window. All else in it counts as outlined once."""
    objects = [_missed(each) for each in missed or ()]
    with opened(folder) as project:
        project.check_window(project.window(image, window), objects, double or (), reject or ())
        print(project.recall())


def recall(folder: ProjectFolder) -> None:
    """Say what share of the objects has an outline, by the checked windows."""
    with opened(folder) as project:
        print(project.recall())


def _missed(text: str) -> tuple[float, float, str | None]:
    try:
        row, column, *name = text.split(",", 2)
        return float(row), float(column), name[0].strip() if name else None
    except ValueError:
        raise MrhcpError(f"--missed takes ROW,COLUMN or ROW,COLUMN,CLASS, not {text!r}.") from None
