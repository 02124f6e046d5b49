"""Saving overlays and montages of the project's images, for a paper or the report."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.outputs import check_output
from napari_mrhcp.workflow.review.status import sample_of_images, tallies
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from napari_mrhcp.workflow.review.browsing import Catalogue, Rows

FORMATS = ("png", "pdf", "svg")
_ACROSS = 12
_CROP = 96
_PRINT_DPI = 300
_MOST_INSTANCES = 30_000


def save_overlay(
    project: Workspace, image: ImageRef, path: str | Path, *, progress: Progress = silent
) -> None:
    """Save a figure of one image with its outlines, a legend and a scale bar.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    path : str or Path
        A `.png`, `.pdf` or `.svg` file.
    progress : callable, optional
        Called with a message and the share done.
    """
    from napari_mrhcp.workflow.results.overlay import overlay_figure

    target = checked(project, path)
    save(overlay_figure(project, classifying.table(project, image, progress=progress)), target)


def save_montage(
    project: Workspace, path: str | Path, *, each: int = 24, progress: Progress = silent
) -> None:
    """Save a figure of labelled objects of every class, drawn at random and shown at one scale.

    Parameters
    ----------
    path : str or Path
        A `.png`, `.pdf` or `.svg` file.
    each : int
        The most objects of one class.
    progress : callable, optional
        Called with a message and the share done.
    """
    target = checked(project, path)
    catalogue = browse_a_sample(project, within(progress, 0, 0.7))
    save(montage(project, catalogue, each, within(progress, 0.7, 1)), target)


def browse_a_sample(project: Workspace, progress: Progress) -> "Catalogue":
    """All the images of a small project, or enough of a large one to show every class."""
    from napari_mrhcp.workflow.review.browsing import browse

    found = tallies(project, failures=[], progress=within(progress, 0, 0.5))
    chosen = sample_of_images(found, project.taxonomy.class_ids, _MOST_INSTANCES)
    return browse(project, chosen, progress=within(progress, 0.5, 1))


def examples(catalogue: "Catalogue", most: int) -> dict[int, "Rows"]:
    """By class, a random few of its confirmed and auto-accepted rows."""
    labelled = np.flatnonzero(np.isin(catalogue.status, [Status.CONFIRMED, Status.AUTO]))
    if not len(labelled):
        raise MrhcpError("No object has a class yet, so there is nothing to show.")
    rows = np.random.default_rng(0).permutation(labelled)
    found = {c: rows[catalogue.label[rows] == c][:most] for c in catalogue.taxonomy.class_ids}
    return {label: own for label, own in found.items() if len(own)}


def montage(project: Workspace, catalogue: "Catalogue", each: int, progress: Progress) -> "Figure":
    """A figure with up to `each` crops of every class."""
    from napari_mrhcp.evaluation import plots
    from napari_mrhcp.workflow.review.thumbnails import thumbnails

    chosen = examples(catalogue, each)
    rows = np.concatenate(list(chosen.values()))
    cut = thumbnails(project, catalogue, rows, _CROP)
    crops = dict(next(cut) for _ in track(rows.tolist(), "Cutting out examples", progress))
    named = {catalogue.taxonomy.name(c): [crops[row] for row in own] for c, own in chosen.items()}
    return plots.montage(named, _ACROSS)


def checked(project: Workspace, path: str | Path) -> Path:
    """The path, if a figure may be written there."""
    if Path(path).suffix[1:].lower() not in FORMATS:
        raise MrhcpError(f"{path}: a figure's name must end in one of {', '.join(FORMATS)}.")
    return check_output(project, path)


def save(figure: "Figure", target: Path) -> None:
    """Write a figure to a path that `checked` has passed."""
    from napari_mrhcp.evaluation import plots

    with atomic(target) as draft:
        draft.write_bytes(plots.encoded(figure, target.suffix[1:].lower(), _PRINT_DPI))
