"""The stored labels of a frozen project, which no model, threshold or later version can move."""

import base64
import io

import numpy as np

from napari_mrhcp.conformal.acceptance import Flag
from napari_mrhcp.store import records
from napari_mrhcp.store.cache import Arrays, joined
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.workflow.learning.state import LearningState
from napari_mrhcp.workflow.learning.table import OUTCOME, InstanceTable
from napari_mrhcp.workflow.workspace import Workspace


def add(project: Workspace, table: InstanceTable) -> None:
    """Store the outcome of those of an image's instances that have none stored yet."""
    rows = {name: getattr(table, name) for name in OUTCOME} | {"id": table.ids}
    about = {"columns": np.array(table.columns), "model": np.array(table.model)}
    with project.db.transaction():
        if old := _stored(project, table.state, table.image):
            new = ~np.isin(table.ids, old["id"])
            rows = joined({name: column[new] for name, column in rows.items()}, old)
        np.savez_compressed(stream := io.BytesIO(), allow_pickle=False, **rows, **about)
        body = base64.b64encode(stream.getvalue()).decode()
        records.put(project.db, _kind(table.state), table.image.id, body)


def read(project: Workspace, state: LearningState, image: Image) -> Arrays | None:
    """An image's stored outcomes, under today's classes: merged ones are added up."""
    found, taxonomy = _stored(project, state, image), state.taxonomy
    if found is None:
        return None
    meant = [taxonomy.allowed(label) or (label,) for label in found["columns"].tolist()]
    known = {label for each in meant for label in each if label < 0 or label in taxonomy.class_ids}
    columns = sorted(known, key=[label for each in meant for label in each].index)
    shares = np.array([np.isin(columns, each) / len(each) for each in meant], np.float32)
    sets = found["sets"] @ (shares > 0)
    found["flags"][(sets.sum(axis=1) != 1) & (found["flags"] == Flag.NONE)] = Flag.AMBIGUOUS
    probabilities = found["probabilities"] @ shares
    return found | {"columns": np.array(columns), "sets": sets, "probabilities": probabilities}


def lacks(kept: Arrays | None, stored: StoredInstances) -> bool:
    """Whether some of these instances have no stored outcome."""
    return not kept or not np.isin(stored["id"][stored["state"] == State.PRESENT], kept["id"]).all()


def _kind(state: LearningState) -> str:
    return f"frozen {state.record.frozen_as}"


def _stored(project: Workspace, state: LearningState, image: Image) -> Arrays | None:
    body = state.record.frozen_as and records.get(project.db, _kind(state), image.id)
    return dict(np.load(io.BytesIO(base64.b64decode(body)))) if body else None
