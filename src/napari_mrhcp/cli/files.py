"""Commands for other tools' files."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from napari_mrhcp.cli.common import ProjectFolder, fail_if_any, opened, progress_bar
from napari_mrhcp.core.errors import MrhcpError


class Labels(StrEnum):
    ALL = "all"
    GROUPS = "groups"
    NONE = "none"


def import_(
    folder: ProjectFolder,
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Files or folders.")],
    images: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the annotations' images are.")
    ] = None,
    labels: Annotated[
        Labels, typer.Option(help="Keep the labels, only their groups, or only the outlines.")
    ] = Labels.ALL,
    complete: Annotated[
        bool, typer.Option("--complete", help="Every object in these images is outlined.")
    ] = False,
    picked: Annotated[
        bool, typer.Option("--picked", help="The labelled objects are no fair sample.")
    ] = False,
    maps: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="NAME=CLASS", help="Read a name as a class; NAME= as none."),
    ] = None,
    add_classes: Annotated[
        bool, typer.Option("--add-classes", help="Add unknown names to the taxonomy.")
    ] = False,
    classes: Annotated[
        Path | None, typer.Option(help="For label images: a table of classes, or class images.")
    ] = None,
    class_names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The names of classes 0, 1, 2 and so on.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as images, crops or labels.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Say what would be imported, and change nothing.")
    ] = False,
) -> None:
    """Import images, annotations or a sample sheet. The format is known from the source."""
    if stray := [pair for pair in maps or [] if "=" not in pair[1:]]:
        raise MrhcpError(f"--map takes NAME=CLASS, not {stray[0]!r}.")
    # A name may start with "=".
    mapping = {p[: p.index("=", 1)]: p[p.index("=", 1) + 1 :] for p in maps or []}
    with opened(folder) as project, progress_bar() as progress:
        done = (project.preview_import if preview else project.import_)(
            *sources,
            images=images,
            labels=labels.value,
            complete=complete,
            picked=picked,
            mapping=mapping,
            add_classes=add_classes,
            classes=classes,
            class_names=class_names,
            format=format,
            progress=progress,
        )
    print(*done.lines(), *["This was a preview: nothing has changed."] * preview, sep="\n")


def export(
    folder: ProjectFolder,
    target: Annotated[Path, typer.Argument(help="A file, or a new folder.")],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="csv, xlsx, coco, cvat, qupath, imagej, labelme, yolo, labels, crops, points or "
            "samples. Default: from the target's suffix.",
        ),
    ] = None,
    images: Annotated[
        list[str] | None, typer.Option("--image", help="Only this image. May be repeated.")
    ] = None,
) -> None:
    """Write the instances as a table, or as another tool's annotations."""
    with opened(folder) as project, progress_bar() as progress:
        done = project.export(target, format, images=images or None, progress=progress)
    print(*done.lines(), sep="\n")
    fail_if_any(done.failures)
