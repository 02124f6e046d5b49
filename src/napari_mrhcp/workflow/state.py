"""What a front end asks in order to stay in step with a project."""

from collections.abc import Iterable
from typing import NamedTuple

from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import history, instances, records
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.workflow.learning.promise import Preview
from napari_mrhcp.workflow.learning.state import current_state, model_version
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace


class InUse(NamedTuple):
    """The detector, model and calibration that a project works with. None is "none yet"."""

    detector: int | None = None
    calibration: int | None = None
    frozen: bool = False
    max_error: float | None = None
    """The calibration's limit, unless it promises coverage instead."""
    recipe: str = "default"
    embeddings: bool = True
    """Whether retraining would use a pretrained network."""
    parameters: str = ""
    """The conformal method's parameters, for people to read."""


class Revision(NamedTuple):
    """Counters that tell whether the store has changed."""

    last_entry: int
    """The newest entry of the history."""
    others: int
    """It changes whenever another program has written."""


def in_use(project: Workspace) -> InUse:
    """The detector, model and calibration in use."""
    found = InUse(records.in_use(project.db, "detector"), frozen=project.settings.frozen)
    if model := model_version(project):
        spec = model.record.spec
        embeddings = spec.recipe != "default" or bool(spec.network)
        found = found._replace(recipe=spec.recipe, embeddings=embeddings)
    if (state := current_state(project)).model:
        goal, scoring = (
            state.model.record.goal(project.settings, state.taxonomy),
            state.model.record.scoring,
        )
        found = found._replace(
            calibration=state.number,
            max_error=goal.max_error,
            parameters=f"λ = {scoring.lam:g}, η = {scoring.eta:g}",
        )
    return found


def revision(project: Workspace) -> Revision:
    """Counters that tell whether this program or another has changed the store."""
    return Revision(history.last_entry(project.db), project.db.others_version)


def is_current(project: Workspace, table: InstanceTable) -> bool:
    """Whether `sheet` would give the same table now.

    Parameters
    ----------
    table : InstanceTable
        An earlier result of `sheet`.
    """
    return (table.image, table.state.record.fingerprint, table.taxonomy) == (
        project.image(table.image),
        current_state(project).record.fingerprint,
        project.taxonomy,
    )


def stored_rows(project: Workspace, ids: Iterable[int]) -> StoredInstances:
    """Read what is stored about some instances now. Those that were deleted are left out.

    Parameters
    ----------
    ids : iterable of int
        The instances, such as those of a `Change`.

    Returns
    -------
    structured array
        Rows like those of `InstanceTable.stored`, for its `update` and that of a `Catalogue`.
    """
    rows = instances.by_id(project.db, ids)
    return rows[rows["state"] == State.PRESENT]


def preview_limits(project: Workspace, *, progress: Progress = silent) -> Preview:
    """Prepare to count what other error limits would leave to review. Nothing is changed.

    Returns
    -------
    Preview
        Its `to_review(max_error)` gives each count.
    """
    return Preview(project, progress=progress)
