"""Commands for a second reader."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from napari_mrhcp.cli.common import AsJson, ProjectFolder, Reader, opened, progress_bar

_PLACE = "instance", "image", "x", "y"


def second_reading(
    folder: ProjectFolder,
    reader: Reader = None,
    size: Annotated[int, typer.Option(min=1, help="How many objects to draw.")] = 100,
    repeat: Annotated[
        bool | None,
        typer.Option(help="Draw from the reader's own labels. Default: if there are no others."),
    ] = None,
) -> None:
    """Print a random sample of labelled objects, as CSV. Fill in its label column for 'decide'."""
    from napari_mrhcp.io import write_table

    with opened(folder) as project:
        sample = project.second_reading(size, reader=reader, repeat=repeat)
    rows = ((*each[:2], round(each.x, 1), round(each.y, 1), "") for each in sample.objects)
    write_table(sys.stdout, [*_PLACE, "label"], rows)


def agreement(folder: ProjectFolder, as_json: AsJson = False) -> None:
    """Print how well readers agree, with each other and with the model.

    With --json, the keys are pairs, warnings, max_error and unsettled. Each pair has readers,
    objects, agreement, kappa, its 95% interval low and high, classes, on_groups, groups, model and
    confusions.
    """
    with opened(folder) as project, progress_bar() as progress:
        found = project.agreement(progress=progress)
    print(json.dumps(found.as_dict(), ensure_ascii=False) if as_json else found)


def differences(folder: ProjectFolder) -> None:
    """Print the objects on which readers differ, as CSV. Fill in its label column for 'decide'."""
    from napari_mrhcp.io import write_table

    with opened(folder) as project:
        found = project.differences()
    rows = ((*each[:2], round(each.x, 1), round(each.y, 1), str(each), "") for each in found)
    write_table(sys.stdout, [*_PLACE, "answers", "label"], rows)


def merge(
    folder: ProjectFolder,
    copy: Annotated[Path, typer.Argument(metavar="COPY", help="It is left as it is.")],
) -> None:
    """Take in the work done in another copy of the project."""
    with opened(folder) as project, progress_bar() as progress:
        merged = project.merge_copy(copy, progress=progress)
    print(merged)
