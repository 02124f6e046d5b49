"""Freezing a project, so that nothing but a person's decision changes its labels."""

import time
from contextlib import suppress
from itertools import islice

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import records
from napari_mrhcp.workflow.learning import format_1, frozen_labels
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.state import Forecast, current_state, store_record, usable_model
from napari_mrhcp.workflow.workspace import Workspace

_IMAGES_AT_ONCE = 200


def freeze(project: Workspace, frozen: bool = True, *, progress: Progress = silent) -> None:
    """Store every label as it stands, and stop retraining and recalibration.

    Parameters
    ----------
    frozen : bool
        False lets the model learn again.
    """
    db, state = project.db, current_state(project)
    if frozen == project.settings.frozen:
        return
    number = time.time_ns() if frozen else None
    if frozen:
        usable_model(project)
        every = tables(project, under=state, failures=[], progress=progress)
        while some := list(islice(every, _IMAGES_AT_ONCE)):
            with db.transaction():
                for table in (table for table in some if table.model):
                    table.state = state.but(frozen_as=number)
                    frozen_labels.add(project, table)
    record = state.record.but(
        frozen_as=number, format_1=None, round=state.record.round.but(entry=0)
    )
    if state.record.format_1 and state.forecaster:  # its thresholds may rest on too few images
        enough = format_1.rests_on_enough(project, state.forecaster.record)
        record = record if enough else record.but(forecast=Forecast())
    with db.transaction():
        if records.in_use(db, "calibration") != state.number:
            raise MrhcpError("The model changed meanwhile, so nothing was frozen. Try again.")
        records.update_settings(db, frozen=frozen)
        store_record(project, record)


def upgrade(project: Workspace) -> None:
    """Take over a project of format 1. If it is frozen, its labels are stored at once."""
    with project.db.upgrading():
        if not (state := format_1.converted(project)):
            return
        if project.settings.frozen:
            with suppress(MrhcpError):  # they are then stored when they can first be worked out
                for _ in tables(project, under=state, failures=[]):
                    pass
        format_1.adopt(project, state)  # last, so that an upgrade that is cut short goes on
