"""Commands that train and run the detector."""

from pathlib import Path
from typing import Annotated

import typer

from napari_mrhcp.cli.common import ProjectFolder, Scheduler, fail_if_any, opened, progress_bar


def train_detector(
    folder: ProjectFolder,
    minutes: Annotated[float | None, typer.Option(help="How long to train. Default: 10.")] = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="WEIGHTS",
            help="Weights to start from, or 'scratch'. Default: the project's own detector, "
            "else yolo11n-seg.pt (downloaded once), else scratch.",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a stopped training.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Use it even if it is no better.")] = False,
) -> None:
    """Train a detector on the images whose outlines are complete."""
    with opened(folder) as project, progress_bar() as progress:
        trained = project.train_detector(
            minutes, base, resume=resume, force=force, on_epoch=print, progress=progress
        )
    print(f"{trained}\nIts weights are in {trained.version.weights}")


def detect(
    folder: ProjectFolder,
    images: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[IMAGE]...", help="Files, folders or names. Default: all."),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YOLO weights to use from now on.")
    ] = None,
    scale: Annotated[
        float | None, typer.Option(help="Enlarge images by this for the network. Remembered.")
    ] = None,
    confidence: Annotated[
        float | None, typer.Option(help="The least that a detection needs. Remembered.")
    ] = None,
    scheduler: Scheduler = None,
    again: Annotated[bool, typer.Option("--again", help="Also redo finished images.")] = False,
    replace: Annotated[
        bool | None,
        typer.Option(
            "--replace/--keep",
            help="Replace all undecided outlines, or none. Default: only a detector's.",
        ),
    ] = None,
) -> None:
    """Find the objects in images, and classify them if there is a model."""
    with opened(folder) as project, progress_bar() as progress:
        if (weights, scale, confidence) != (None, None, None):
            project.use_detector(weights, scale=scale, confidence=confidence, progress=progress)
        done = project.detect(
            images, scheduler=scheduler, again=again, replace=replace, progress=progress
        )
    print(done)
    fail_if_any(done.failures)


def export_detector(folder: ProjectFolder, file: Path) -> None:
    """Write the detector as a .pt file, for ultralytics or another project."""
    with opened(folder) as project, progress_bar() as progress:
        project.export_detector(file, progress=progress)
    print(f"Wrote {file}.")
