"""Thresholds from other images, which accept labels in a new image before any audit."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.calibration import Calibration, Goal, calibrate_forecast
from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.workflow.learning import format_1, measuring
from napari_mrhcp.workflow.learning.classifying import joined_tables
from napari_mrhcp.workflow.learning.state import OUTLINED, Forecast, LearningState
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.learning.training import labelled_parts, table_of
from napari_mrhcp.workflow.workspace import Workspace

_FEWEST_FOR_A_CLASS = 10


def calibration_set(
    project: Workspace, state: LearningState, progress: Progress, *, all_probes: bool = False
) -> InstanceTable | None:
    """The randomly sampled labels and probes, with the forecaster's out-of-fold predictions.

    What a detector found in the images that it learnt from is left out. `all_probes` keeps the
    probes among that, which `forecast` allows for.
    """
    state = state.but(study_images="", frozen_as=None, refuted="", forecast=Forecast())
    parts = labelled_parts(project, state)
    labels = table_of(parts, state)
    probes = (labels.stored["image"] < 0) & all_probes
    sampled = labels.random_sample & (probes | ~_in_sample(project, labels))
    parts = [parts[place] for place in np.unique(labels.place[sampled])]
    project.missing([image for image, _ in parts])  # a few may be done without
    for table in joined_tables(project, state, parts, [], progress):
        assert table.predictions
        return table.under(
            state, np.isin(table.ids, labels.ids[sampled]) & table.predictions.held_out
        )
    return None


def units_of(table: InstanceTable) -> NDArray[np.intp]:
    """A number for each row's subject, or else its image."""
    return np.unique([image.unit for image in table.images], return_inverse=True)[1][table.place]


def forecast(
    project: Workspace, table: InstanceTable | None, state: LearningState, goal: Goal
) -> Forecast:
    """From a `calibration_set`. Where that gives none, a colleague's thresholds may serve."""
    model = state.forecaster and state.forecaster.record
    own = _fitted(project, table, goal) if table and model and not model.by_regions else Forecast()
    theirs = model and model.inherited and model.inherited.by_detector.get(OUTLINED)
    if not (model and model.inherited and theirs) or OUTLINED in own.by_detector:
        return own
    if theirs.goal.max_error and not format_1.rests_on_enough(project, model):
        return own
    kept = theirs.goal  # thresholds that keep one limit on errors keep any looser one
    if kept.max_error and goal.max_error and kept.max_error <= goal.max_error:
        kept = kept.model_copy(update={"max_error": goal.max_error})
    return (
        model.inherited.but(by_detector=own.by_detector | {OUTLINED: theirs})
        if kept == goal
        else own
    )


def _in_sample(project: Workspace, table: InstanceTable) -> NDArray[np.bool_]:
    """The rows that a detector found in an image that it learnt from."""
    found, detectors = np.zeros(len(table), bool), table.stored["detector"]
    for number in set(detectors.tolist()) - {OUTLINED}:
        seen = set(measuring.detector_record(project, number).get("trained_on", ()))
        learnt = np.array([image.key in seen for image in table.images])[table.place]
        found |= learnt & (detectors == number)
    return found


def _fitted(project: Workspace, table: InstanceTable, goal: Goal) -> Forecast:
    assert table.version and table.predictions
    model, predictions, units = table.version.record, table.predictions, units_of(table)
    y, detectors = table.columns_of(table.given), table.stored["detector"]
    familiar = ~np.array([*map(bool, table.unfamiliar)])[table.place]
    in_sample, twin = _in_sample(project, table), places(table.ids, table.stored["twin"])
    wrong_as_drawn = (twin >= 0) & (predictions.probabilities.argmax(axis=1) != y)[twin]
    familiar &= ~in_sample | bool(goal.max_error)  # only a limit on errors can allow for those
    support = np.bincount(y[familiar & (y >= 0)], minlength=len(table.columns))

    def fit(rows: NDArray, within: NDArray | None = None) -> Calibration | None:
        inputs = predictions[rows], y[rows], units[rows], model.scoring, goal
        detected = in_sample[rows], wrong_as_drawn[rows]
        return calibrate_forecast(*inputs, within, model.class_shares, *detected)

    fitted = {n: fit(familiar & (detectors == n)) for n in np.unique(detectors).tolist()}
    # What would have been known of each row, had it been labelled by group only.
    group = np.append(np.take(model.groups, model.scoring.group_of), NO_LABEL)[y]
    known = np.where(table.within, table.within, group)
    allowed = table.allowed(known)
    refined = (
        familiar & (known > NO_LABEL) & (allowed.sum(axis=1) > 1) & (table.stored["image"] > 0)
    )
    found = Forecast(
        by_detector={n: each for n, each in fitted.items() if each},
        within=fit(refined, allowed[refined]),
    )
    accepted = table.under(table.state.but(forecast=found)).accepted
    misnamed = np.bincount(
        y[y >= 0], ((accepted != 0) & (accepted != table.given))[y >= 0], len(support)
    )
    shares = misnamed / support.clip(1) * (support >= _FEWEST_FOR_A_CLASS)
    return found.but(worst=(table.columns[shares.argmax()], shares.max()) if shares.any() else None)
