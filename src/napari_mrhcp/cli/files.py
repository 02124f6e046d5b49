"""Commands for other tools' files."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_mrhcp.cli.common import ProjectFolder, Reader, fail_if_any, opened, progress_bar
from napari_mrhcp.core.errors import MrhcpError


def import_(
    folder: ProjectFolder,
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Files or folders.")],
    images: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the annotations' images are.")
    ] = None,
    labels: Annotated[
        Literal["all", "groups", "none"],
        typer.Option(help="Keep the labels, only their groups, or only the outlines."),
    ] = "all",
    complete: Annotated[
        bool, typer.Option("--complete", help="Every object in these images is outlined.")
    ] = False,
    picked: Annotated[
        bool, typer.Option("--picked", help="The labelled objects are no random sample.")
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
    role: Annotated[
        Literal["images", "objects", "regions", "excluded", "measurements"] | None,
        typer.Option("--as", help="What the sources hold, in place of the guess."),
    ] = None,
    axes: Annotated[
        str | None, typer.Option(metavar="ZCYX", help="The images' axes, from T, Z, C, Y and X.")
    ] = None,
    plane: Annotated[
        int | None, typer.Option(help="Put all objects on this plane, counted from 0.")
    ] = None,
    scene: Annotated[
        int | None, typer.Option(help="The scene that the objects are in, counted from 0.")
    ] = None,
    units: Annotated[
        Literal["px", "um", "nm"] | None, typer.Option(help="The unit of a table's positions.")
    ] = None,
    values: Annotated[
        Literal["objects", "classes"] | None, typer.Option(help="What a mask's values stand for.")
    ] = None,
    channel_files: Annotated[
        Literal["auto", "join", "separate"],
        typer.Option(help="Whether files named like the channels of one image are that."),
    ] = "auto",
    reader: Reader = None,
    picture: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Preview, and draw the outlines into this new file."),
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
    preview = preview or picture is not None
    with opened(folder) as project, progress_bar() as progress:
        done = (project.preview_import if preview else project.import_)(
            *sources,
            images=images,
            labels=labels,
            complete=complete,
            picked=picked,
            mapping=mapping,
            add_classes=add_classes,
            classes=classes,
            class_names=class_names,
            format=format,
            reader=reader,
            role=role,
            axes=axes,
            plane=plane,
            scene=scene,
            units=units,
            values=values,
            channel_files=channel_files,
            progress=progress,
        )
    if picture:
        done.save_pictures(picture)
    print(*done.lines(), *["This was a preview: nothing has changed."] * preview, sep="\n")


def join(
    folder: ProjectFolder,
    images: Annotated[
        list[str] | None, typer.Argument(metavar="[IMAGE]...", help="Stacks. Default: all.")
    ] = None,
    overlap: Annotated[
        float, typer.Option(help="The share of the smaller outline that the other must cover.")
    ] = 0.5,
) -> None:
    """Join outlines that continue from slice to slice into objects in 3D."""
    with opened(folder) as project, progress_bar() as progress:
        print(project.join_slices(images or None, overlap=overlap, progress=progress))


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
