"""What the commands share. Like them, it imports the workflow only when it runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent

if TYPE_CHECKING:
    from napari_mrhcp import Project

ProjectFolder = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project's folder.")]
Reader = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who gives the labels. Default: your login name.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def opened(folder: Path) -> "Project":
    """Use it in a `with` block, which closes the project."""
    from napari_mrhcp import Project

    return Project(folder)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, where that is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda message, share: bar.update(task, description=message, completed=share)


def fail_if_any(failures: list[str]) -> None:
    """End a batch that went on past bad images: a line for each, and a failing exit status."""
    for failure in failures[:-1]:
        print(f"mrhcp: {failure}", file=sys.stderr)
    if failures:
        raise MrhcpError(failures[-1])
