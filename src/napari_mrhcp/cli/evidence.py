"""Commands that count, compare, rate and report."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_mrhcp.cli.common import AsJson, ProjectFolder, fail_if_any, opened, progress_bar
from napari_mrhcp.core.errors import MrhcpError

adjust = typer.Typer(
    help="Shape the label sets, or correct for class shares. One adjustment holds at a time.",
    no_args_is_help=True,
)
Border = Annotated[bool, typer.Option(help="Count objects that touch an image's edge.")]


def counts(
    folder: ProjectFolder,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE.csv]")] = None,
    by: Literal["project", "condition", "subject", "image", "region"] = "project",
    border: Border = True,
    as_json: AsJson = False,
) -> None:
    """Give counts, shares, densities and sizes, corrected with the audits."""
    with opened(folder) as project, progress_bar() as progress:
        found = project.counts(by, border=border, progress=progress)
        if file:
            project.save_counts(found, file)
    if as_json:
        print(found.model_dump_json())
    elif file:
        print(f"Wrote {file}.", *found.notes, sep="\n")
    else:
        print(found)
    fail_if_any(found.failures)


def compare(folder: ProjectFolder, border: Border = True, as_json: AsJson = False) -> None:
    """Compare the conditions, with the subject as the replicate.

    With --json, each of 'comparisons' has class, measure, unit, conditions, subjects, means,
    difference (the first condition less the second), its 95% interval low and high, test, p and
    p_uncorrected.
    """
    with opened(folder) as project, progress_bar() as progress:
        found = project.compare(border=border, progress=progress)
    print(found.model_dump_json() if as_json else found)
    fail_if_any(found.failures)


def evaluate(
    folder: ProjectFolder,
    coverage: Annotated[
        float | None, typer.Option(help="The target. Default: the project's, else 0.9.")
    ] = None,
    max_error: Annotated[
        float | None, typer.Option(help="For the share accepted. Default: the project's.")
    ] = None,
    by_class: Annotated[bool, typer.Option("--by-class", help="Add groups and classes.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare the conformal methods on held-out labels."""
    with opened(folder) as project, progress_bar() as progress:
        found = project.evaluate(coverage=coverage, max_error=max_error, progress=progress)
    if as_json:
        print(found.model_dump_json())
    else:
        print(found.as_text(by_class=by_class))


def reliability(folder: ProjectFolder, as_json: AsJson = False) -> None:
    """Say how far each class can be trusted, and what to label next."""
    with opened(folder) as project, progress_bar() as progress:
        found = project.reliability(progress=progress)
    print(found.model_dump_json() if as_json else found)


def report(
    folder: ProjectFolder,
    file: Annotated[Path, typer.Argument(metavar="FILE.html")],
    border: Border = True,
) -> None:
    """Write all the evidence as one HTML file."""
    with opened(folder) as project, progress_bar() as progress:
        project.report(file, border=border, progress=progress)
    print(f"Wrote {file}.")


def figure(
    folder: ProjectFolder,
    file: Annotated[Path, typer.Argument(help="A .png, .pdf or .svg file.")],
    image: Annotated[str | None, typer.Option(help="Draw this image's overlay.")] = None,
    each: Annotated[int, typer.Option(min=1, max=240, help="Crops a class in a montage.")] = 24,
    plot: Annotated[
        Literal["density", "share", "area_fraction", "diameter", "sizes"] | None,
        typer.Option(help="A dot for each cell by condition, or the distributions of size."),
    ] = None,
    border: Border = True,
) -> None:
    """Save a plot of the results, one image's overlay, or else a montage of each class."""
    if plot and image:
        raise MrhcpError("Give --plot or --image, not both.")
    with opened(folder) as project, progress_bar() as progress:
        if plot == "sizes":
            project.save_size_plot(file, border=border, progress=progress)
        elif plot:
            project.save_cell_plot(file, plot, border=border, progress=progress)
        elif image is None:
            project.save_montage(file, each=each, progress=progress)
        else:
            project.save_overlay(image, file, progress=progress)
    print(f"Wrote {file}.")


@adjust.command()
def sets(
    folder: ProjectFolder,
    rule: Annotated[
        str,
        typer.Argument(
            help="size-by-risk, one-risk, no-confusable, or a CSV file of class, other and margin."
        ),
    ],
) -> None:
    """Train a hinge-loss head, so that sets follow risk levels or avoid confusable pairs."""
    with opened(folder) as project, progress_bar() as progress:
        print(project.shape_sets(rule, progress=progress))


@adjust.command()
def priors(
    folder: ProjectFolder,
    images: Annotated[
        list[str] | None, typer.Argument(help="Default: those not wholly decided.")
    ] = None,
    shares: Annotated[
        Path | None, typer.Option(help="A CSV file of class and share. Default: estimate them.")
    ] = None,
) -> None:
    """Correct for the class shares of new images, if their audits show that it helps."""
    with opened(folder) as project, progress_bar() as progress:
        print(project.correct_priors(shares, images or None, progress=progress))


@adjust.command()
def remove(folder: ProjectFolder) -> None:
    """Go back to the model's own probabilities."""
    with opened(folder) as project, progress_bar() as progress:
        print(project.remove_adjustment(progress=progress))
