"""Marking an outline as poor: its object is counted, and its size is not."""

from collections.abc import Iterable

from napari_mrhcp.core.words import counted
from napari_mrhcp.store import history
from napari_mrhcp.store.history import Change
from napari_mrhcp.workflow.review.reviewing import present
from napari_mrhcp.workflow.workspace import Workspace


def mark_poor_outlines(
    project: Workspace, ids: Iterable[int], *, poor: bool = True, part_of: Change | None = None
) -> Change:
    """Keep objects in the counts but out of the sizes, as one undoable step.

    A detector does not learn their shapes. Mending an outline takes its mark away.

    Parameters
    ----------
    ids : iterable of int
        The instances.
    poor : bool
        False takes the mark away.
    part_of : Change, optional
        The step just before, such as the answer with the class, to be undone together with this.

    Returns
    -------
    Change
    """
    with project.db.transaction():
        stored = present(project, ids)
        summary = f"Mark {counted(len(stored), 'outline')} as {'poor' if poor else 'good'}"
        step = history.Step(project.db, summary, part_of.entry if part_of else None)
        with step.entry() as entry:
            outlines = stored[["id", "outline"]].tolist()
            entry.set("instances.poor_outline", {n: o if poor else None for n, o in outlines})
    return entry.change
