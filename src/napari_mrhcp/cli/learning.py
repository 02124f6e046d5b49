"""Commands that train, calibrate and apply models."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_mrhcp.cli.common import ProjectFolder, Scheduler, fail_if_any, opened, progress_bar
from napari_mrhcp.core.words import counted

model = typer.Typer(help="List, choose, freeze and share model versions.", no_args_is_help=True)


def train(
    folder: ProjectFolder,
    recipe: Annotated[
        Literal["default", "reference"], typer.Option(help="'reference' follows the paper.")
    ] = "default",
    embeddings: Annotated[
        bool | None, typer.Option(help="Use a pretrained network, downloaded once. Remembered.")
    ] = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Fine-tune the network too: slow, and better.")
    ] = False,
    cap: Annotated[
        int | None, typer.Option(min=0, help="The most labels of a class to train on; 0: all.")
    ] = None,
    measurement: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An imported measurement to learn from."),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a new model on the labels, and calibrate it."""
    with opened(folder) as project, progress_bar() as progress:
        print(
            project.train(
                recipe,
                embeddings=embeddings,
                thorough=thorough,
                cap=cap,
                measurements=measurement,
                scheduler=scheduler,
                progress=progress,
            )
        )


def calibrate(
    folder: ProjectFolder,
    max_error: Annotated[
        float | None, typer.Option(help="The share of auto-accepted labels that may be wrong.")
    ] = None,
    coverage: Annotated[
        float | None, typer.Option(help="Instead: the share of sets that hold the right class.")
    ] = None,
    confidence: Annotated[
        float | None, typer.Option(help="How sure the limit must be, as 0.95; 0: on average.")
    ] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Default: mrhcp.")] = None,
    bins: Annotated[int | None, typer.Option(help="Bins of image intensity.")] = None,
    audit_rate: Annotated[
        float | None, typer.Option(help="The share to audit; 0: as the limit needs.")
    ] = None,
) -> None:
    """Choose thresholds. The options are remembered; at first, --max-error is 0.05."""
    with opened(folder) as project, progress_bar() as progress:
        print(
            project.calibrate(
                max_error=max_error,
                confidence=confidence,
                audit_rate=audit_rate,
                coverage=coverage,
                method=method,
                bins=bins,
                progress=progress,
            )
        )


def classify(
    folder: ProjectFolder,
    scheduler: Scheduler = None,
) -> None:
    """Give every instance its label set."""
    with opened(folder) as project, progress_bar() as progress:
        done = project.classify(scheduler=scheduler, progress=progress)
        fail_if_any(done.failures)
        found = project.status(progress=progress)
    auto, flagged = found["status"]["auto"], found["status"]["flagged"]
    print(f"{counted(done.images, 'image')}: {auto:,} auto-accepted, {flagged:,} flagged.")
    if stopped := [image for image in found["images"] if image["stopped"] and image["to_review"]]:
        example = "{image}: {stopped}".format(**stopped[0])
        print(f"Stopped in {counted(len(stopped), 'image')}, such as {example}.")


@model.command("list")
def list_models(folder: ProjectFolder) -> None:
    """Print the versions. A star marks the one in use."""
    with opened(folder) as project:
        for info in project.models():
            notes = ["frozen"] * (info.in_use and project.settings.frozen)
            notes += ["does not fit the taxonomy"] * (not info.fits)
            line = f"{info.number}  {info.time}  {info.recipe}  {info.labels:,} labels"
            print("*" if info.in_use else " ", line, *(f"({note})" for note in notes))


@model.command()
def use(folder: ProjectFolder, version: int) -> None:
    """Go back to a version."""
    with opened(folder) as project, progress_bar() as progress:
        print(project.use_model(version, progress=progress))


@model.command()
def freeze(folder: ProjectFolder) -> None:
    """Store the labels as they stand, so that only a person's decision changes them."""
    with opened(folder) as project, progress_bar() as progress:
        project.freeze(progress=progress)
    print("The model is frozen.")


@model.command()
def unfreeze(folder: ProjectFolder) -> None:
    """Let the model learn again."""
    with opened(folder) as project, progress_bar() as progress:
        project.freeze(False)
        print(f"The model is no longer frozen. {project.learn(progress=progress) or ''}".rstrip())


@model.command("export")
def export_model(
    folder: ProjectFolder,
    file: Path,
    version: Annotated[int | None, typer.Option(help="Default: the one in use.")] = None,
) -> None:
    """Write a model to one file, for another project."""
    with opened(folder) as project:
        project.export_model(file, version)
    print(f"Wrote {file}.")


@model.command("import")
def import_model(folder: ProjectFolder, file: Path) -> None:
    """Take a model from another project into use."""
    with opened(folder) as project, progress_bar() as progress:
        print(project.import_model(file, progress=progress))
