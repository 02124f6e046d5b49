"""The figures of a study's results, and the report's section on its conditions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import listed
from napari_mrhcp.evaluation.contrast_tables import contrast_tables
from napari_mrhcp.evaluation.contrasts import Contrast
from napari_mrhcp.evaluation.document import Block
from napari_mrhcp.evaluation.estimation import UNKNOWN
from napari_mrhcp.evaluation.replicates import MEASURES
from napari_mrhcp.workflow.results import comparing, figures
from napari_mrhcp.workflow.results.counting import LEVELS, counts_of
from napari_mrhcp.workflow.results.observations import NO_SIZES, Observations, read_observations
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_cell_plot(
    project: Workspace,
    path: str | Path,
    measure: str = "density",
    *,
    border: bool = True,
    progress: Progress = silent,
) -> None:
    """Save a figure with a dot for each region, or else each image, and each subject's mean.

    Parameters
    ----------
    path : str or Path
        A `.pdf`, `.svg` or `.png` file.
    measure : {"density", "share", "area_fraction", "diameter"}
        What the dots show.
    border : bool
        Whether objects that touch an image's edge count.
    """
    target, observed = figures.checked(project, path), _whole(project, progress)
    tested = comparing.comparison_of(observed, border).comparisons if _comparable(observed) else []
    figures.save(_cell_plot(observed, measure, border, tested), target)


def save_size_plot(
    project: Workspace, path: str | Path, *, border: bool = True, progress: Progress = silent
) -> None:
    """Save a figure with the distribution of each class's diameters in each condition.

    Parameters
    ----------
    path : str or Path
        A `.pdf`, `.svg` or `.png` file.
    border : bool
        Whether objects that touch an image's edge count.
    """
    target = figures.checked(project, path)
    figures.save(_size_plot(_whole(project, progress), border), target)


def conditions_section(
    observed: Observations, measure: str = "density", border: bool = True
) -> list[Block]:
    """The dot plot, the comparison of the conditions, and the sizes."""
    from napari_mrhcp.evaluation import plots

    blocks: list[Block] = [*observed.failures]
    tested: Sequence[Contrast] = []
    try:
        found = comparing.comparison_of(observed, border)
        blocks, tested = [*blocks, *contrast_tables(found), *found.notes], found.comparisons
    except MrhcpError as error:
        blocks.append(error.problem)
    unit = "region" if observed.areas[0].region else "image"
    note = f"Small dots are {unit}s and large ones subjects. The line is the subjects' mean."
    if observed.data.unseen.any() and not observed.data.inclusion.any():
        note += " No audit has checked the predicted labels yet, so go on reviewing first."
    elif observed.data.unseen.any():
        note += (
            " The dots borrow their condition's audits, so they can lie closer together than the "
            "subjects do. The tests and the tables below use each subject's own."
        )
    try:
        dots = _cell_plot(observed, measure, border, tested)
        blocks.insert(0, plots.for_report(f"A dot for each {unit}", dots, note))
        note = "Of the outlines that are decided or predicted to be of each class."
        blocks.append(plots.for_report("Sizes", _size_plot(observed, border), note))
    except MrhcpError as error:
        if error.problem not in blocks:
            blocks.append(error.problem)
    return blocks


def _whole(project: Workspace, progress: Progress) -> Observations:
    """A figure cannot name an image that failed, so that is an error."""
    observed = read_observations(project, progress)
    if observed.failures:
        raise MrhcpError(observed.failures[0])
    return observed


def _comparable(observed: Observations) -> bool:
    return len({area.image.condition for area in observed.areas} - {None, ""}) > 1


def _conditions(observed: Observations, needs_scale: bool) -> list[str]:
    """Their names in order, once it is clear that the areas can stand side by side."""
    comparing.refuse_mixed(observed.areas)
    lacking = [area.image.name for area in observed.areas if not area.image.pixel_size_um]
    if needs_scale and 0 < len(lacking) < len(observed.areas):
        raise MrhcpError(f"Set the pixel size of {listed(sorted(set(lacking)))} first.")
    if (observed.data.outcome == UNKNOWN).all() and len(observed.area):
        raise MrhcpError("No object has a class yet, so there is nothing to show.")
    return comparing.in_order(set(map(LEVELS["condition"], observed.areas)))


def _cell_plot(
    observed: Observations, measure: str, border: bool, tested: Sequence[Contrast]
) -> "Figure":
    from napari_mrhcp.evaluation import study_plots

    if measure not in MEASURES:
        raise MrhcpError(f"Unknown measure {measure!r}. Choose from: {', '.join(MEASURES)}.")
    if reason := observed.unmeasurable.get(measure):
        raise MrhcpError(reason)
    conditions = _conditions(observed, needs_scale=measure in ("density", "diameter"))
    rows = counts_of(observed, "region", border).strata
    return study_plots.cells(rows, conditions, measure, tested)


def _size_plot(observed: Observations, border: bool) -> "Figure":
    from napari_mrhcp.evaluation import study_plots

    conditions, areas = _conditions(observed, needs_scale=True), observed.areas
    pixel = np.array([area.image.pixel_size_um or 1 for area in areas])[observed.area]
    diameter = 2 * np.sqrt(observed.pixels / np.pi) * pixel
    kept = np.isfinite(diameter) & (~observed.on_border | border)
    outcome, classes = np.where(kept, observed.data.outcome, UNKNOWN), observed.taxonomy.classes
    if not ((outcome != UNKNOWN) & (outcome < len(classes))).any():
        raise MrhcpError(NO_SIZES)
    place = np.array([conditions.index(LEVELS["condition"](area)) for area in areas])[observed.area]
    diameters = {
        entry.name: {
            name: diameter[(outcome == column) & (place == n)] for n, name in enumerate(conditions)
        }
        for column, entry in enumerate(classes)
    }
    return study_plots.sizes(diameters, "µm" if areas[0].image.pixel_size_um else "px")
