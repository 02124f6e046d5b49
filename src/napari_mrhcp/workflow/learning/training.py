"""Training a model on the labels that may train."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.objectness import Objectness
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.scores import Scores
from napari_mrhcp.core.taxonomy import NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation.sampling import capped
from napari_mrhcp.features.spec import FeatureSpec, choose_spec
from napari_mrhcp.store import decisions, records
from napari_mrhcp.workflow.finding.probing import refresh_probes
from napari_mrhcp.workflow.learning import scoring
from napari_mrhcp.workflow.learning.calibrating import adopt, refuse_if_frozen
from napari_mrhcp.workflow.learning.evidence import columns_of
from napari_mrhcp.workflow.learning.guard import why_stopped
from napari_mrhcp.workflow.learning.population import Labelled, labelled
from napari_mrhcp.workflow.learning.versions import ModelRecord, Version, calibrated, model_version
from napari_mrhcp.workflow.workspace import Workspace

FEWEST_LABELS = 4
_GROWTH = 0.2
"""Retraining is due once the decisions since the last one add this share to the labels."""
_IMAGES_FOR_SPEC = 24
_STAND_INS, _REPLACED_BY_A_LABEL = 40, 4


class TooFewLabels(MrhcpError):
    pass


def train(
    project: Workspace,
    recipe: str | None = None,
    *,
    embeddings: bool | None = None,
    thorough: bool = False,
    cap: int | None = None,
    progress: Progress = silent,
) -> str:
    """Train a new model, calibrate it, put it in use, and say what changed.

    `cap` is the most labels of one class to train on, and 0 lifts it. It, the recipe and the use
    of embeddings stay as they are unless given.
    """
    refuse_if_frozen(project)
    refresh_probes(project, within(progress, 0, 0))
    last_decision, taxonomy = decisions.last(project.db), project.taxonomy
    cap = project.settings.cap if cap is None else cap
    examples = _capped(training_labels(project, within(progress, 0, 0.02)), cap)
    given = np.concatenate([[], *(each.label[each.trains] for each in examples)])
    if len(given) < FEWEST_LABELS or len(set(given)) < 2:
        raise TooFewLabels(
            f"Too few labels to train: {len(given)}, in {counted(len(set(given)), 'class')}. "
            f"It takes {FEWEST_LABELS} in two classes, and those that stop at a group do not count."
        )
    count = sum(int(each.trains.sum()) for each in examples if not each.population.probes)
    examples = [each for each in _with_stand_ins(examples, taxonomy) if each.trains.any()]
    rejected = (NOT_OBJECT,) if NOT_OBJECT in given else ()
    labels = (*taxonomy.class_ids, *rejected)
    groups = (*(group.id for group in taxonomy.groups), *rejected)
    group_of = tuple(map(groups.index, (*(entry.group for entry in taxonomy.classes), *rejected)))

    previous = model_version(project)
    spec = _spec(project, examples, recipe, embeddings, previous and previous.record.spec)
    populations = [each.population for each in examples]
    features = scoring.features(project, spec, populations, within(progress, 0.02, 0.5))
    fields = []
    for each, values, stopped in zip(examples, features, _stopped(project, examples), strict=True):
        field = each.population.field(project, values, groups)
        field.targets[: len(each.label)] = np.where(each.trains, columns_of(each.label, labels), -1)
        field.calibrates[: len(each.label)] = each.trains & each.fair & ~each.skipped
        # A few audits do not make a stopped image familiar; a whole image's labels do.
        familiar = bool(each.fair.any()) and (each.wholesale or not stopped)
        fields.append(replace(field, familiar=familiar))

    from napari_mrhcp.classifier.fitting import fit

    model = fit(fields, group_of, spec, thorough=thorough, progress=within(progress, 0.5, 0.9))
    objectness = {}
    if rejected and spec.recipe == "default":
        scores = model.score(fields, within(progress, 0.9, 0.9))
        objectness = _objectness(project, examples, scores)
    with project.new_version("model") as folder:
        model.save(folder)
    record = ModelRecord(
        folder=folder.name,
        labels=labels,
        groups=groups,
        spec=spec,
        scoring=model.scoring,
        alphas=model.alphas,
        by_regions=model.by_regions,
        vouches_for=tuple({f.unit for f in fields if f.familiar} or {f.unit for f in fields})
        if model.by_regions
        else None,
        objectness=objectness,
        thorough=thorough,
        examples=count,
        last_decision=last_decision,
    )
    if not record.fits(project.taxonomy):
        raise MrhcpError("The taxonomy changed during training. Train again.")
    refuse_if_frozen(project)
    version = Version(records.add(project.db, "model", record.model_dump_json()), record)
    calibration = adopt(project, version, within(progress, 0.9, 1), {"cap": cap})
    scoring.forget_all_but(project, [version, previous or version])
    project.back_up()
    return f"Trained on {record.examples:,} labels. {calibration}"


def retraining_due(project: Workspace) -> bool:
    """Whether enough has changed to try. There may still turn out to be too few labels."""
    if project.settings.frozen:
        return False
    # The newest model, so that going back to an earlier one is not undone at once.
    newest = model_version(project, len(records.every(project.db, "model")))
    if newest is None:
        return decisions.last(project.db) >= FEWEST_LABELS
    news = decisions.last(project.db) - newest.record.last_decision
    grown = news >= max(FEWEST_LABELS, _GROWTH * newest.record.examples)
    # The thorough option takes too long to start unasked, and a quick model would be a step back.
    return calibrated(project) is None or (grown and not newest.record.thorough)


def training_labels(project: Workspace, progress: Progress = silent) -> list[Labelled]:
    decided = decisions.images_with_any(project.db)
    images = [image for image in project.images() if image.id in decided]
    found = (labelled(project, image) for image in track(images, "Reading labels", progress))
    return [each for pair in found for each in pair if each.label.any()]


def _capped(examples: list[Labelled], cap: int | None) -> list[Labelled]:
    if not (cap and examples):
        return examples
    labels = np.concatenate([np.where(each.trains, each.label, NO_LABEL) for each in examples])
    claimed = np.concatenate([each.population.roster["accepted"] for each in examples])
    kept = capped(labels, (claimed != NO_LABEL) & (claimed != labels), cap)
    return _relabelled(examples, np.concatenate([e.label for e in examples]), kept & (labels != 0))


def _with_stand_ins(examples: list[Labelled], taxonomy: Taxonomy) -> list[Labelled]:
    """Deal some group-only labels out at random among their classes, while those have few labels.

    Else a class that was just split would be unknown, and its objects called something else.
    """
    labels = np.concatenate([each.label for each in examples])
    trains = np.concatenate([each.trains for each in examples])
    rng = np.random.default_rng(0)
    for coarse in np.unique(labels[~trains]).tolist():
        if len(classes := taxonomy.allowed(coarse)) > 1:
            known = np.isin(labels[trains], classes).sum()
            wanted = max(_STAND_INS - _REPLACED_BY_A_LABEL * known, 0)
            rows = rng.permutation(np.flatnonzero(labels == coarse))[:wanted]
            labels[rows], trains[rows] = np.resize(classes, len(rows)), True
    return _relabelled(examples, labels, trains)


def _relabelled(examples: list[Labelled], labels: NDArray, trains: NDArray) -> list[Labelled]:
    stops = np.cumsum([len(each.label) for each in examples])[:-1]
    parts = zip(examples, np.split(labels, stops), np.split(trains, stops), strict=True)
    return [replace(each, label=label, trains=mask) for each, label, mask in parts]


def _objectness(
    project: Workspace, examples: Sequence[Labelled], scores: Sequence[Scores]
) -> dict[int, Objectness]:
    parts = []
    for each, own in zip(examples, scores, strict=True):
        rows = each.population.as_found[each.trains]
        confidence, detector = (
            each.population.confidences(project),
            each.population.owners["detector"],
        )
        false = each.label[each.trains] == NOT_OBJECT
        parts.append((own.probabilities[rows], confidence[rows], false, detector[rows]))
    *columns, detectors = map(np.concatenate, zip(*parts, strict=True))
    return {
        detector: Objectness.fit(*(column[detectors == detector] for column in columns))
        for detector in np.unique(detectors).tolist()
    }


def _spec(
    project: Workspace,
    examples: Sequence[Labelled],
    recipe: str | None,
    embeddings: bool | None,
    previous: FeatureSpec | None,
) -> FeatureSpec:
    if embeddings is None:
        embeddings = not previous or previous.recipe != "default" or bool(previous.network)
    looked_at = examples[:: -(-len(examples) // _IMAGES_FOR_SPEC)]
    samples = [each.population.sample(project) for each in looked_at]
    recipe = recipe or (previous.recipe if previous else "default")
    return choose_spec(recipe, samples, embeddings=embeddings, previous=previous)


def _stopped(project: Workspace, examples: Sequence[Labelled]) -> list[bool]:
    """Which images are stopped for being unfamiliar to the model in use."""
    current = calibrated(project)
    if current is None or current.model.record.by_regions or not current.record.main.share:
        return [False] * len(examples)
    doubtful = [each.population for each in examples if not each.wholesale]
    results = zip(doubtful, scoring.scored(project, current.model, doubtful), strict=True)
    stopped = {
        population
        for population, scored in results
        if scored and scored.unfamiliar and why_stopped(current.record, population, scored)
    }
    return [each.population in stopped for each in examples]
