"""Blind review, in which a reader is not shown an image's name, subject or condition."""

from napari_mrhcp.store import answers, images, records
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.workflow.workspace import Workspace


def is_blind(project: Workspace) -> bool:
    """Whether review is blind. By default it is once any image has a condition.

    Returns
    -------
    bool
    """
    chosen = project.settings.blind
    return images.any_condition(project.db) if chosen is None else chosen


def set_blind(project: Workspace, blind: bool | None) -> None:
    """Turn blind review on or off.

    Parameters
    ----------
    blind : bool or None
        None returns to the default.
    """
    records.update_settings(project.db, blind=blind)


def blinding_sentence(project: Workspace) -> str:
    """For a paper: how many of the labels that were given in this project were given blind."""
    blind, total = answers.count_blind(project.db, but=[Reason.IMPORTED, Reason.IMPORTED_PICKED])
    hidden = "each image's name, subject and condition"
    if not total or not (blind or is_blind(project) or images.any_condition(project.db)):
        return ""
    if blind == total:
        return f"Review was blind: {hidden} were hidden for all {total:,} labels."
    if blind:
        return f"Review was partly blind: {hidden} were hidden for {blind:,} of {total:,} labels."
    return "Review was not blind: readers could see which image an object came from."
