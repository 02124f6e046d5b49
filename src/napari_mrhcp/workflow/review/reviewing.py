"""Recording a person's answers, and taking them back."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import NO_LABEL, SKIPPED, Taxonomy
from napari_mrhcp.store import decisions, history, instances
from napari_mrhcp.store.answers import Role
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.history import Change
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.loop import keep_up
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.learning.training import table_of_ids
from napari_mrhcp.workflow.readers.naming import reader_named
from napari_mrhcp.workflow.workspace import Workspace

How = Literal["queue", "picked", "bulk", "export", "second", "repeat", "settle"]
_ROLES: dict[How, Role] = {
    "picked": Role.INFORMED,
    "bulk": Role.INFORMED,
    "export": Role.INFORMED,
    "settle": Role.SETTLES,
}


def decide(
    project: Workspace,
    labels: Mapping[int, str | int],
    *,
    how: How = "queue",
    shown: InstanceTable | Iterable[InstanceTable] = (),
    recalibrate: bool = True,
    reader: str | None = None,
) -> Change:
    """Record a person's labels as one undoable step. They are on disk when this returns.

    A label replaces the reader's own earlier one. One that differs from another reader's stands
    beside it, as one of the `differences`.

    Parameters
    ----------
    labels : mapping of int to str or int
        For each instance: a class, a group, "not an object", "cannot tell" or "skip".
    how : {"queue", "picked", "bulk", "export", "second", "repeat", "settle"}
        Whether the instances came from the queue, were picked, or were labelled in bulk or in an
        exported file; or came from `second_reading`; or whether the labels settle `differences`.
    shown : InstanceTable or several, optional
        What the person saw. Its predictions are stored with the labels.
    recalibrate : bool
        Choose new thresholds afterwards, if they are due.
    reader : str, optional
        Who gave the labels. Default: the project's `reader`.
    """
    taxonomy = project.taxonomy
    known = {given: taxonomy.label(given) for given in set(labels.values())}
    answers = {int(number): known[given] for number, given in labels.items()}
    stored = present(project, answers)
    owners = np.unique(stored["image"]).tolist()
    seen = {
        table.image.id: table for table in ([shown] if isinstance(shown, InstanceTable) else shown)
    }
    unseen = tables(project, [image for image in owners if image not in seen], compute=False)
    by_image = seen | {table.image.id: table for table in unseen}
    with project.entry(
        _summary(answers, taxonomy, how), reader=reader_named(project, reader)
    ) as entry:
        # Read again under the lock: another program may have decided or detected meanwhile.
        stored = present(project, answers)
        for table in seen.values():
            _refuse_if_stale(table, stored[stored["image"] == table.image.id], taxonomy)
        made = [
            decision_on(by_image[now["image"]], now, answers[now["id"]], how, taxonomy)
            for now in stored
        ]
        decisions.add(entry, made)
    if recalibrate:
        _follow(project)
    return entry.change


def undo(project: Workspace, *, others: bool = True, recalibrate: bool = True) -> Change | None:
    """Take back the last step, also after a restart. None if there is nothing to undo.

    Parameters
    ----------
    others : bool
        If False, a step that another program made while this project was open is refused.
    recalibrate : bool
        Choose new thresholds afterwards, if they are due.
    """
    return _revert(project, "undo", others, recalibrate)


def redo(project: Workspace, *, others: bool = True, recalibrate: bool = True) -> Change | None:
    """Take back the last undo. None if there is nothing to redo.

    Parameters
    ----------
    others : bool
        If False, a step that another program made while this project was open is refused.
    recalibrate : bool
        Choose new thresholds afterwards, if they are due.
    """
    return _revert(project, "redo", others, recalibrate)


def log(project: Workspace, limit: int = 50) -> list[history.Logged]:
    """The latest entries of the history, newest first.

    Parameters
    ----------
    limit : int
        The most entries to return.
    """
    return history.log(project.db, limit)


def present(project: Workspace, ids: Iterable[int]) -> StoredInstances:
    """The stored rows of these instances, all of which must be there."""
    wanted = set(ids)
    stored = instances.by_id(project.db, wanted)
    if absent := wanted - set(stored["id"][stored["state"] == State.PRESENT].tolist()):
        raise MrhcpError(f"The project has no instance {min(absent)}.")
    return stored


def decision_on(
    table: InstanceTable, now: np.void, label: int, how: How, taxonomy: Taxonomy
) -> Decision:
    [row] = table.rows([now["id"]])
    role, reading = _ROLES.get(how, Role.INDEPENDENT), 2 if how == "repeat" else 1
    how = "queue" if how == "export" else how
    if how == "bulk":
        reason = Reason.BULK
    elif how == "queue" and table.audit[row]:
        reason = Reason.AUDIT
    elif how == "queue" and table.status[row] in (Status.FLAGGED, Status.UNCLASSIFIED):
        reason = Reason.FLAGGED
    else:
        reason = Reason.PICKED
    earlier = int(now["label"])
    partial = len(taxonomy.allowed(earlier)) > 1
    return Decision(
        instance=int(now["id"]),
        label=label,
        reason=reason,
        within=earlier if partial else NO_LABEL,
        corrects=int(now["answer"]) if earlier != NO_LABEL and not partial else None,
        calibration=table.calibration if table.model else None,
        predicted=table.label_set(row) if table.model else None,
        accepted=int(table.accepted[row]),
        role=role,
        reading=reading,
    )


def _revert(
    project: Workspace, side: history.Side, others: bool, recalibrate: bool
) -> Change | None:
    with project.db.transaction():
        change = history.revert(project.db, side, others=others)
        if change and "project.taxonomy" in change.fields:
            # Format 1 kept imports out of undo, so an older step may hold a class that they use.
            taxonomy = project.taxonomy
            if not all(map(taxonomy.allowed, decisions.labels_in_use(project.db))):
                raise MrhcpError(f"“{change.summary}” would leave labels without their class.")
    if change and recalibrate:
        # An object calibrates as it was found, so mending it moves no threshold.
        minor = change.only_decisions or change.fields == {"instances.outline"}
        audits = minor and table_of_ids(project, current_state(project), change.instances).audit
        _follow(project, now=not minor or bool(np.any(audits)))
    return change


def _follow(project: Workspace, now: bool = False) -> None:
    try:
        keep_up(project, now=now)
    except MrhcpError as error:
        raise MrhcpError(f"That is saved, but recalibrating failed: {error}") from error


def _refuse_if_stale(shown: InstanceTable, now: StoredInstances, taxonomy: Taxonomy) -> None:
    """A person must not replace a label that they have not seen."""
    unseen = now[now["label"] != shown.stored["label"][shown.rows(now["id"])]]
    for number, label in unseen[["id", "label"]].tolist():
        if label != NO_LABEL:
            raise MrhcpError(
                f"Instance {number} was labelled {taxonomy.name(label)} meanwhile, so nothing was "
                "saved. Answer again to replace that."
            )


def _summary(answers: Mapping[int, int], taxonomy: Taxonomy, how: How) -> str:
    given = set(answers.values())
    whom = f"instance {next(iter(answers))}" if len(answers) == 1 else f"{len(answers):,} instances"
    if given == {SKIPPED}:
        return f"Skip {whom}"
    verb = {"settle": "Settle", "second": "Read", "repeat": "Read"}.get(how, "Label")
    return f"{verb} {whom}" + (f" as {taxonomy.name(given.pop())}" if len(given) == 1 else "")
