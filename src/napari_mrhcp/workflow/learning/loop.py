"""Training and calibrating, when asked or as the answers come in."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import FEWEST_FORECAST_UNITS
from napari_mrhcp.core.errors import MrhcpError, TooFewLabelsError
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import decisions, history, instances, measurements
from napari_mrhcp.workflow.batches import on_cluster
from napari_mrhcp.workflow.learning import measuring
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.promise import Promise, promise_of
from napari_mrhcp.workflow.learning.state import (
    LearningState,
    Version,
    among,
    current_state,
    pack,
    refuse_if_frozen,
    usable_model,
)
from napari_mrhcp.workflow.learning.study import Study
from napari_mrhcp.workflow.learning.training import Trainer, can_train, table_of_ids
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_GROWTH = 0.2
"""Outside the rounds, a model is retrained once the labels have grown by this share."""
_INSTANCES_PER_ANSWER = 2500
"""Thresholds follow each answer in a study of this size, and in a larger one every few."""


@dataclass(frozen=True)
class Learnt:
    """What training or calibrating changed. It prints as a few sentences."""

    model: int | None
    """The version in use."""
    promise: Promise
    labels: int = 0
    """How many labels a new model was trained on, or 0 if none was."""
    missing_images: int = 0
    """The labelled images that it had to do without."""

    def __str__(self) -> str:
        lost = f", without {counted(self.missing_images, 'missing image')}" * bool(
            self.missing_images
        )
        trained = f"Trained on {self.labels:,} labels{lost}. " * bool(self.labels)
        return f"{trained}{f'Model {self.model} is in use. ' * bool(self.model)}{self.promise}"


class Classified(NamedTuple):
    """How many images `classify` did, and a line for each that could not be read."""

    images: int
    failures: list[str]

    def __str__(self) -> str:
        return " ".join([f"Classified {counted(self.images, 'image')}.", *self.failures])


def learn(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Learnt | None:
    """Take the study a step on: retrain, draw audits, cut and plan the next round, as each is due.

    It is quick when nothing is due, and then returns None. Call it after every `decide`.

    Parameters
    ----------
    images : list, optional
        The images to keep the work to. Default: those of the last round.
    scheduler : str, optional
        The address of a Dask cluster, whose workers measure the objects.
    """
    project = on_cluster(project, scheduler)
    project.back_up()
    scope = current_state(project).record.round.scope
    return advance(project, scope if images is None else scope_of(project, images), [], progress)


def scope_of(project: Workspace, images: Iterable[ImageRef]) -> str | None:
    chosen = {image.id for image in project.images(images)}
    return None if len(chosen) == len(project.images()) else pack(list(chosen))


def advance(
    project: Workspace, scope: str | None, failures: list[str], progress: Progress
) -> Learnt | None:
    """`learn`, in a scope."""
    state = current_state(project)
    if scope == state.record.round.scope and not _plan_is_due(project, state):
        return keep_up(project, progress)
    study, trainer = Study(project, progress, everywhere=True), None
    study.scope, study.failures = scope, failures
    with suppress(TooFewLabelsError):
        trainer = _retrain(study) if not study.settings.frozen else None
    study.calibrate(plan=True)
    if _learns(study) and study.spend_audits_of_lost_classes():
        trainer = _teach(study)
        study.calibrate(plan=True)
    if study.state.record.round.kind == "done" and _forecaster_is_due(study):
        trainer = _cross_fit(study, Trainer(project, study.state, study.settings))
        study.calibrate(plan=True)
    before, after = state.record, study.state.record
    changed = (before.fingerprint, before.round.questions) != (
        after.fingerprint,
        after.round.questions,
    )
    return _learnt(study, trainer) if study.save() and changed else None


def keep_up(project: Workspace, progress: Progress = silent, *, now: bool = False) -> Learnt | None:
    """Choose thresholds again if enough audits or other labels have come since, or `now`."""
    state, db = current_state(project), project.db
    record = state.record
    if state.model is None:
        return None
    news = decisions.since(db, record.last_decision)
    audits = table_of_ids(project, state, news[:, 0]).audit if len(news) < 10_000 else np.True_
    step = 1 + instances.last_outline(db) // _INSTANCES_PER_ANSWER
    examples = sum(each.examples for each in record.forecast.by_detector.values())
    sampled = audits.sum() >= step or (audits.any() and news[:, 1].any())
    last_audit = audits.any() and record.round.kind == "audit" and not _waiting(project, state)
    if not (now or sampled or last_audit or (examples and len(news) > max(step, examples / 100))):
        return None
    study = Study(project, progress)
    study.calibrate()
    changed = study.state.record.fingerprint != record.fingerprint
    return _learnt(study) if study.save() and changed else None


def retraining_due(project: Workspace) -> bool:
    """Whether `learn` may take a while, because a round is over or much has changed."""
    state = current_state(project)
    taught = state.record.round.kind in ("", "varied", "teach")
    return taught and not project.settings.frozen and _plan_is_due(project, state)


def train(
    project: Workspace,
    recipe: str | None = None,
    *,
    embeddings: bool | None = None,
    thorough: bool = False,
    cap: int | None = None,
    measurements: Sequence[str] | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Learnt:
    """Train a cross-fitted model on the labels, calibrate it, and put it in use.

    An option that is not given stays as it was, but for `thorough`.

    Parameters
    ----------
    recipe : {"default", "reference"}, optional
    embeddings : bool, optional
        Whether to use a pretrained network.
    thorough : bool
        Fine-tune that network too.
    cap : int, optional
        The most labels of one class to train on. 0 lifts it.
    measurements : list of str, optional
        Imported measurements, which the model of the study's rounds then takes as features.
    scheduler : str, optional
        The address of a Dask cluster, whose workers measure the objects.
    """
    from napari_mrhcp.workflow.finding.probing import refresh_probes

    refuse_if_frozen(project)
    _check_measurements(project, measurements or ())
    project = on_cluster(project, scheduler)
    refresh_probes(project, within(progress, 0, 0), recipe)
    given: dict[str, Any] = {"cap": cap, "measurements": measurements and tuple(measurements)}
    given = {name: value for name, value in given.items() if value is not None}
    study = Study(project, progress, bool(measurements or project.settings.measurements), **given)
    study.release_asked()
    trainer = Trainer(project, study.state, study.settings, recipe, embeddings)
    model = trainer.cross_fitted(thorough, within(progress, 0, 0.8))
    study.use(model, model)
    if model.record.learns_in_rounds and (
        study.state.record.samples or study.settings.measurements
    ):
        study.use(trainer.for_the_study(study.parts, within(progress, 0.8, 0.9)))
    learnt = adopt(study, trainer)
    project.back_up()
    return learnt


def calibrate(
    project: Workspace,
    *,
    max_error: float | None = None,
    confidence: float | None = None,
    coverage: float | None = None,
    method: str | None = None,
    bins: int | None = None,
    audit_rate: float | None = None,
    progress: Progress = silent,
) -> Learnt:
    """Set the goal and choose thresholds for it. It is remembered, also before there is a model.

    Parameters
    ----------
    max_error : float, optional
        The share of the auto-accepted labels that may be wrong. At first it is 0.05.
    confidence : float, optional
        How sure that must be, such as 0.95. With 0, as at first, it holds on average.
    coverage : float, optional
        Instead of both: the share of label sets that hold the right class.
    method : str, optional
        The conformal method. At first it is "mrhcp".
    bins : int, optional
        Bins of image intensity, each with its own thresholds for a coverage.
    audit_rate : float, optional
        As for `set_audit_rate`.
    """
    refuse_if_frozen(project)
    changes: dict[str, Any] = {"method": method, "bins": bins}
    changes = {name: value for name, value in changes.items() if value is not None}
    if max_error is not None or coverage is not None:
        changes |= {"max_error": max_error, "coverage": coverage}
    if confidence is not None or coverage is not None:
        changes["confidence"] = confidence or None
    if audit_rate is not None:
        if not 0 <= audit_rate <= 1:
            raise MrhcpError(f"The audit rate must be from 0 to 1, not {audit_rate:g}.")
        changes["audit_rate"] = audit_rate or None
    return adopt(Study(project, progress, **changes))


def set_audit_rate(project: Workspace, rate: float) -> None:
    """Audit a fixed share of the objects, in place of the number that the limit calls for.

    Parameters
    ----------
    rate : float
        At most 1. With 0, as at first, the limit sets the number.
    """
    calibrate(project, audit_rate=rate)


def classify(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Classified:
    """Give every instance its label set. A bad image does not stop the others.

    Parameters
    ----------
    images : list, optional
        Default: every image, and the audits that are due are then drawn too.
    scheduler : str, optional
        The address of a Dask cluster, whose workers measure the objects.
    """
    project = on_cluster(project, scheduler)
    chosen, failures = project.images(images), list[str]()
    if not project.settings.frozen:
        usable_model(project)
    if project.scheduler and not project.settings.frozen:  # all at once, where `tables` takes a few
        state = current_state(project)
        for model in filter(None, (state.model, state.forecaster)):
            own = (image for image in chosen if state.model_for(image.id) == model)
            measuring.measure_on_cluster(project, model.record.spec, own, progress)
    count = sum(1 for _ in tables(project, chosen, failures=failures, progress=progress))
    if images is None:
        study = Study(project, progress, everywhere=True)
        study.calibrate(draw=True)
        study.save()
    return Classified(count - len(failures), failures)


def adopt(study: Study, trainer: Trainer | None = None) -> Learnt:
    """Calibrate and store a study whose model or goal the user has changed."""
    study.calibrate(draw=bool(study.state.record.samples))
    study.state = study.state.but(round=study.state.record.round.but(entry=0))
    study.save(insist=True)
    return _learnt(study, trainer)


def _learnt(study: Study, trainer: Trainer | None = None) -> Learnt:
    trained = (trainer.learnt_from, len(trainer.lost)) if trainer else ()
    return Learnt(study.state.record.model, promise_of(study.state), *trained)


def _waiting(project: Workspace, state: LearningState) -> bool:
    """Whether the round has a question left."""
    plan = state.record.round
    asked = table_of_ids(project, state, plan.questions[: plan.size])
    return bool((asked.inside & ~asked.settled & ~asked.skipped).any())


def _plan_is_due(project: Workspace, state: LearningState) -> bool:
    db, plan = project.db, state.record.round
    if history.last_entry(db) == plan.entry:
        return False
    if not decisions.only_since(
        db, plan.entry, plan.decision
    ) or plan.outline != instances.last_outline(db):
        return True
    news, examples = decisions.last(db) - plan.decision, state.model and state.model.record.examples
    grown = news >= max(4, _GROWTH * (examples or 0)) and (
        plan.kind == "varied" or news > 2 * plan.size
    )
    return grown or not _waiting(project, state)


def _learns(study: Study) -> bool:
    """Whether the rounds may replace the model."""
    model, labels = study.state.model, study.labels
    if model is None or study.settings.frozen:
        return not study.settings.frozen
    fixed = study.goal.confidence and any(s.fixed_model for s in study.state.record.samples)
    borrowed = model.record.inherited and labels.trains.sum() < _GROWTH * model.record.examples
    return not (fixed or borrowed or model.record.thorough)


def _new_labels(study: Study, model: Version) -> NDArray[np.bool_]:
    """Confirming what was auto-accepted teaches little, and must not flag anything anew."""
    stored = study.labels.stored
    unseen = study.labels.trains & (stored["answer"] > model.record.last_decision)
    return unseen & (stored["accepted"] != study.labels.given)


def _forecaster_is_due(study: Study) -> bool:
    model = study.state.forecaster
    if study.settings.frozen or not can_train(study.labels):
        return False
    if model is None:
        return True
    grown = _new_labels(study, model).sum() >= max(4, _GROWTH * model.record.examples)
    return bool(grown) and not model.record.thorough


def _retrain(study: Study) -> Trainer | None:
    project, state, labels, plan = (
        study.project,
        study.state,
        study.labels,
        study.state.record.round,
    )
    if not can_train(labels):
        return None
    planes = (project.plane(i) for i in labels.images if not project.problem_with(i))
    outdated = not plan.kind and state.model and state.model.record.spec.is_outdated(planes)
    units = {labels.images[n].unit for n in np.unique(labels.place[labels.random_sample])}
    if outdated or (
        len(units) >= FEWEST_FORECAST_UNITS
        and not state.record.samples
        and _forecaster_is_due(study)
    ):
        study.release_asked()
        trainer = _cross_fit(study, Trainer(project, study.state, study.settings))
        study.use(study.state.forecaster)
        return trainer
    if state.model is None:
        return _teach(study) if study.undecided.any() else None
    new = _new_labels(study, state.model)
    if plan.kind in ("varied", "teach"):
        due = new.any() and (
            study.round_is_over or new.sum() >= _GROWTH * state.model.record.examples
        )
    else:  # a study that its last round finishes is left as it is
        unasked = new & ~among(labels.ids, study.state.record.asked)
        due = unasked.sum() >= max(4, _GROWTH * state.model.record.examples)
    needed = (study.undecided & among(labels.stored["image"], state.record.study_images)).any()
    return _teach(study) if due and needed and _learns(study) else None


def _teach(study: Study) -> Trainer:
    study.release_asked()
    trainer = Trainer(study.project, study.state, study.settings)
    model = trainer.for_the_study(study.parts, study.progress)
    study.use(model, None if model.record.encoding else model)
    return trainer


def _cross_fit(study: Study, trainer: Trainer) -> Trainer:
    study.use(forecaster=trainer.cross_fitted(False, study.progress))
    return trainer


def _check_measurements(project: Workspace, names: Sequence[str]) -> None:
    if unknown := set(names) - set(known := measurements.names(project.db)):
        raise MrhcpError(
            f"No measurement is called {min(unknown)!r}. There are: {', '.join(known) or 'none'}."
        )
