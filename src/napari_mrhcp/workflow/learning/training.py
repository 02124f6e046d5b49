"""Training a model on the labels that may train."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from napari_mrhcp.classifier.objectness import Objectness
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.scores import Scores
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.features.spec import FeatureSpec, choose_spec
from napari_mrhcp.store import decisions, records
from napari_mrhcp.workflow.finding.probing import refresh_probes
from napari_mrhcp.workflow.learning import scoring
from napari_mrhcp.workflow.learning.calibrating import adopt, refuse_if_frozen
from napari_mrhcp.workflow.learning.evidence import columns_of
from napari_mrhcp.workflow.learning.guard import why_stopped
from napari_mrhcp.workflow.learning.population import Labelled
from napari_mrhcp.workflow.learning.syllabus import training_labels, with_stand_ins
from napari_mrhcp.workflow.learning.versions import ModelRecord, Version, calibrated, model_version
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.classifier.field import Field

FEWEST_LABELS = 4
_GROWTH = 0.2
"""Retraining is due once the decisions since the last one add this share to the labels."""
_IMAGES_FOR_SPEC = 24


class TooFewLabels(MrhcpError):
    pass


class _Columns(NamedTuple):
    """Of a model's scores. "Not an object" is both a class and a group, where it is learnt."""

    labels: tuple[int, ...]
    groups: tuple[int, ...]
    group_of: tuple[int, ...]

    @classmethod
    def of(cls, taxonomy: Taxonomy, *, rejected: bool) -> Self:
        more = (NOT_OBJECT,) * rejected
        groups = (*(group.id for group in taxonomy.groups), *more)
        owners = (*(entry.group for entry in taxonomy.classes), *more)
        return cls((*taxonomy.class_ids, *more), groups, tuple(map(groups.index, owners)))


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
    lost = project.missing(decisions.images_with_any(project.db))
    examples = training_labels(project, cap, within(progress, 0, 0.02), without=lost)
    columns = _Columns.of(taxonomy, rejected=NOT_OBJECT in _enough(examples))
    count = sum(int(each.trains.sum()) for each in examples if not each.population.probes)
    examples = [each for each in with_stand_ins(examples, taxonomy) if each.trains.any()]
    previous = model_version(project)
    spec = _spec(project, examples, recipe, embeddings, previous and previous.record.spec)
    fields = _fields(project, examples, spec, columns, within(progress, 0.02, 0.5))

    from napari_mrhcp.classifier.fitting import fit

    step = within(progress, 0.5, 0.9)
    model = fit(fields, columns.group_of, spec, thorough=thorough, progress=step)
    objectness = {}
    if NOT_OBJECT in columns.labels and spec.recipe == "default":
        objectness = _objectness(project, examples, model.score(fields, within(step, 1, 1)))
    with project.new_version("model") as folder:
        model.save(folder)
    units = {field.unit for field in fields if field.familiar} or {field.unit for field in fields}
    record = ModelRecord(
        folder=folder.name,
        labels=columns.labels,
        groups=columns.groups,
        spec=spec,
        scoring=model.scoring,
        alphas=model.alphas,
        by_regions=model.by_regions,
        vouches_for=tuple(units) if model.by_regions else None,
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
    without = f", without {counted(len(lost), 'missing image')}" if lost else ""
    return f"Trained on {record.examples:,} labels{without}. {calibration}"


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


def _enough(examples: Sequence[Labelled]) -> set[int]:
    """The distinct labels that train, which must be enough to train on."""
    given = np.concatenate([[], *(each.label[each.trains] for each in examples)])
    distinct = set(np.unique(given).astype(int).tolist())
    if len(given) < FEWEST_LABELS or len(distinct) < 2:
        raise TooFewLabels(
            f"Too few labels to train: {len(given)}, in {counted(len(distinct), 'class')}. "
            f"It takes {FEWEST_LABELS} in two classes, and those that stop at a group do not count."
        )
    return distinct


def _fields(
    project: Workspace,
    examples: Sequence[Labelled],
    spec: FeatureSpec,
    columns: _Columns,
    progress: Progress,
) -> list["Field"]:
    features = scoring.features(project, spec, [each.population for each in examples], progress)
    fields = []
    for each, values, stopped in zip(examples, features, _stopped(project, examples), strict=True):
        field, own = each.population.field(project, values, columns.groups), slice(len(each.label))
        field.targets[own] = np.where(each.trains, columns_of(each.label, columns.labels), -1)
        field.calibrates[own] = each.trains & each.fair & ~each.skipped
        # A few audits do not make a stopped image familiar; a whole image's labels do.
        familiar = bool(each.fair.any()) and (each.wholesale or not stopped)
        fields.append(replace(field, familiar=familiar))
    return fields


def _objectness(
    project: Workspace, examples: Sequence[Labelled], scores: Sequence[Scores]
) -> dict[int, Objectness]:
    parts = []
    for each, own in zip(examples, scores, strict=True):
        rows = each.population.as_found[each.trains]
        confidence = each.population.confidences(project)
        detector = each.population.owners["detector"]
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
