"""Commands that make, open and look after a project."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_mrhcp.cli.common import ProjectFolder, Scheduler, fail_if_any, opened, progress_bar
from napari_mrhcp.cli.window import why_no_window
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.words import counted

if TYPE_CHECKING:
    from napari_mrhcp.core.taxonomy import Taxonomy

classes = typer.Typer(help="List and edit the groups and classes.", no_args_is_help=True)


def init(
    folder: ProjectFolder,
    taxonomy: Annotated[
        str | None,
        typer.Option(metavar="FILE_OR_PRESET", help="YAML, neutrophil-tem or white-blood-cells."),
    ] = None,
) -> None:
    """Make a project. With no taxonomy, it takes that of the first import."""
    from napari_mrhcp import Project

    with Project.create(folder, taxonomy) as project:
        known = counted(len(project.taxonomy.classes), "class")
        print(f"Made the project {project.folder}, with {known}.")


def open_(folder: ProjectFolder) -> None:
    """Open a project in napari."""
    with opened(folder) as project:
        if reason := why_no_window():
            raise MrhcpError(reason)
        from napari_mrhcp.ui.launch import launch

        launch(project)


def image(
    folder: ProjectFolder,
    names: Annotated[list[str] | None, typer.Argument(help="Default: every image.")] = None,
    pixel_size: Annotated[float | None, typer.Option(help="In micrometres.")] = None,
    scale_bar: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="What the burnt-in bar stands for: 2um.")
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(help="Read the file names, as in '{condition}_{subject}_*'.")
    ] = None,
    slice_spacing: Annotated[float | None, typer.Option(help="In micrometres.")] = None,
    bar_rows: Annotated[int | None, typer.Option(help="Height of a burnt-in data bar.")] = None,
    channel: Annotated[list[int] | None, typer.Option(help="From 0. Repeat for several.")] = None,
    subject: str | None = None,
    condition: str | None = None,
    complete: Annotated[bool | None, typer.Option(help="Every object is outlined.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Set images' pixel size, subject and the like."""
    given = {
        "pixel_size_um": pixel_size,
        "slice_um": slice_spacing,
        "bar_rows": bar_rows,
        "channels": channel,
        "subject": subject,
        "condition": condition,
        "complete": complete,
    }
    values = {name: value for name, value in given.items() if value is not None}
    if not (values or scale_bar or pattern):
        raise MrhcpError("Nothing to set. See 'mrhcp image --help'.")
    if scale_bar and pixel_size is not None:
        raise MrhcpError("Give --pixel-size or --scale-bar, not both.")
    with opened(folder) as project, progress_bar() as progress:
        if values:
            change = project.update_images(project.images(names), **values)
            print(f"{change.summary} of {counted(len(change.images), 'image')}.")
        if pattern:
            print(f"Set {project.read_names(pattern, names)}")
        if scale_bar:
            scaled = project.set_scale_bar(names, scale_bar, scheduler=scheduler, progress=progress)
            print(scaled)
            fail_if_any(scaled.failures)


def remove(
    folder: ProjectFolder, names: Annotated[list[str], typer.Argument(metavar="IMAGE...")]
) -> None:
    """Take images out of the project. Their files stay, and 'undo' brings them back."""
    with opened(folder) as project:
        print(f"{project.remove_images(names).summary}: done.")


def relink(
    folder: ProjectFolder,
    images: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the images are now.")],
    accept_changed: Annotated[
        bool, typer.Option("--accept-changed", help="Take an altered file of the same name.")
    ] = False,
) -> None:
    """Find images that have moved."""
    with opened(folder) as project, progress_bar() as progress:
        missing = project.relink(images, accept_changed=accept_changed, progress=progress)
    if missing:
        hint = " A changed file must have the same name and size in pixels." * accept_changed
        raise MrhcpError(
            f"{images}: did not find {counted(len(missing), 'image')}, such as {missing[0]}.{hint}"
        )
    print("Every image is found.")


def restore(folder: ProjectFolder) -> None:
    """Mend a damaged store from its newest backup.

    It adds the later work from the damaged store if all of that can be read, and keeps the damaged
    file.
    """
    from napari_mrhcp import Project

    print(Project.restore(folder))


@classes.command("list")
def list_classes(folder: ProjectFolder) -> None:
    """Print each group with its classes."""
    with opened(folder) as project:
        taxonomy = project.taxonomy
    for group in taxonomy.groups:
        print(f"{group.name}: {', '.join(map(taxonomy.name, taxonomy.allowed(group.id)))}")


@classes.command()
def add(folder: ProjectFolder, name: str, group: str | None = None) -> None:
    """Add a class."""
    _edit(folder, f"Add the class {name}", lambda t: t.add(name, group))


@classes.command()
def rename(folder: ProjectFolder, old: str, new: str) -> None:
    """Rename a class or a group."""
    _edit(folder, f"Rename {old} to {new}", lambda t: t.rename(t.label(old), new))


@classes.command()
def move(folder: ProjectFolder, name: str, group: str) -> None:
    """Move a class to another group."""
    _edit(folder, f"Move {name} to {group}", lambda t: t.move(t.label(name), group))


@classes.command()
def merge(folder: ProjectFolder, name: str, into: str) -> None:
    """Merge a class into another."""
    _edit(folder, f"Merge {name} into {into}", lambda t: t.merge(t.label(name), t.label(into)))


@classes.command()
def split(folder: ProjectFolder, name: str, parts: list[str]) -> None:
    """Split a class. Its instances are queued to be told apart."""
    _edit(folder, f"Split {name}", lambda t: t.split(t.label(name), parts))


@classes.command()
def protect(
    folder: ProjectFolder, name: str, on: Annotated[bool, typer.Option("--on/--off")] = True
) -> None:
    """Hold a class to the error limit on its own, at the cost of more review."""
    summary = f"Protect {name}" if on else f"Stop protecting {name}"
    _edit(folder, summary, lambda t: t.protect(t.label(name), on))


@classes.command()
def describe(folder: ProjectFolder, name: str, description: str) -> None:
    """Say how to tell a class by eye. The review card shows it."""
    _edit(folder, f"Describe {name}", lambda t: t.describe(t.label(name), description))


def _edit(folder: Path, summary: str, edit: Callable[["Taxonomy"], "Taxonomy"]) -> None:
    with opened(folder) as project:
        project.set_taxonomy(edit(project.taxonomy), summary)
        print(f"{summary}: done. {project.promise().sentence}")
