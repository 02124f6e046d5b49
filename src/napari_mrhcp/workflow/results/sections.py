"""The report's sections one at a time, for the widget."""

from collections.abc import Sequence

from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.evaluation import document
from napari_mrhcp.workflow.readers.agreeing import AGREEMENT_SECTION, agreement_section
from napari_mrhcp.workflow.results import reporting, study_figures
from napari_mrhcp.workflow.results.observations import read_observations
from napari_mrhcp.workflow.workspace import Workspace

REPORT_SECTIONS = ("Counts", "Conditions", *reporting.SECTIONS)


def report_section(
    project: Workspace,
    title: str,
    *,
    levels: Sequence[str] = (),
    measure: str = "density",
    border: bool = True,
    pixel_ratio: float = 1,
    progress: Progress = silent,
) -> str:
    """One section of the report, as HTML that is plain enough for a Qt text browser.

    Parameters
    ----------
    title : str
        One of `napari_mrhcp.options.REPORT_SECTIONS`, or its `AGREEMENT_SECTION`.
    levels : sequence of str
        For "Counts": what to count by, besides the whole project.
    measure : str
        For "Conditions": what the figure shows.
    border : bool
        For those two: whether objects that touch an image's edge count.
    pixel_ratio : float
        The screen's pixels to each pixel of the page.
    """
    if title == AGREEMENT_SECTION:
        blocks = agreement_section(project, progress)
    elif title in reporting.SECTIONS:
        blocks = reporting.SECTIONS[title](project, progress)
    elif title == "Conditions":
        blocks = study_figures.conditions_section(
            read_observations(project, progress), measure, border
        )
    else:
        blocks = reporting.counts_section(read_observations(project, progress), levels, border)
    return document.html_fragment(blocks, pixel_ratio)
