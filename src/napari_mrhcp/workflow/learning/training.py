"""Fitting models on the labels that may train."""

import uuid
import zlib
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.objectness import Objectness
from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.errors import MrhcpError, TooFewLabelsError
from napari_mrhcp.core.predictions import Scoring
from napari_mrhcp.core.progress import Progress, within
from napari_mrhcp.core.taxonomy import NO_LABEL, NOT_OBJECT
from napari_mrhcp.evaluation.sampling import affordable, capped, representative
from napari_mrhcp.features.spec import FeatureSpec, choose_spec
from napari_mrhcp.store import decisions, instances, records
from napari_mrhcp.store.cache import Arrays, joined
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.learning import measuring, predicting
from napari_mrhcp.workflow.learning.measuring import Part
from napari_mrhcp.workflow.learning.state import (
    LearningState,
    ModelRecord,
    Version,
    load_model,
    model_version,
)
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace

FEWEST_OF_A_CLASS = 2
"""Training takes this many labels in each of two classes."""
_BUDGET, _COST_OF_A_LABEL = 200_000, 3
"""Of cross-fitting, in instances held in memory. A label is copied for each fold."""
_SHARE_OF_THE_LATEST = 0.25
_STAND_INS, _REPLACED_BY_A_LABEL = 40, 4
_IMAGES_FOR_SPEC = 24
_SAMPLE_OF_THE_STUDY, _MOST_OF_A_CLASS = 20_000, 10_000


def table_of(parts: Sequence[Part], state: LearningState) -> InstanceTable:
    """The instances of many images, with no predictions."""
    return InstanceTable([image for image, _ in parts], measuring.rows_of(parts), state)


def table_of_ids(project: Workspace, state: LearningState, ids: Iterable[int]) -> InstanceTable:
    """Those of some instances that are present, with no predictions."""
    stored = instances.by_id(project.db, ids)
    stored = stored[stored["state"] == State.PRESENT]
    return InstanceTable(project.images(np.unique(stored["image"]).tolist()), stored, state)


def labelled_parts(project: Workspace, state: LearningState) -> list[Part]:
    """The images that have labels, and then their probes, each labelled as its twin is."""
    parts = list(measuring.read_parts(project, decisions.images_with_any(project.db)))
    table, probed = table_of(parts, state), []
    trains, sampled = table.trains, table.random_sample
    for image in (image for image, _ in parts if image.complete):
        if len(probes := project.stored_instances(image, State.PROBE)):
            twin, false = places(table.ids, probes["twin"]), probes["twin"] == 0
            label = np.where((twin >= 0) & trains[twin], table.given[twin], NO_LABEL)
            # False detections join the sample at the rate at which the true ones are in it.
            own = sampled[table.inside & (table.stored["image"] == image.id)]
            drawn = np.where(false, probes["rank"] * max(len(own), 1) < own.sum(), sampled[twin])
            probes["image"], probes["label"] = -image.id, np.where(false, NOT_OBJECT, label)
            probes["reason"] = np.where(drawn, Reason.IMPORTED, Reason.IMPORTED_PICKED)
            probed.append((image._replace(id=-image.id), probes))
    return [part for part in parts if len(part[1])] + probed


def can_train(table: InstanceTable) -> bool:
    counts = np.unique(table.given[table.trains], return_counts=True)[1]
    return bool(np.count_nonzero(counts >= FEWEST_OF_A_CLASS) >= 2)


class Trainer:
    """The labels that may train as they are now, and the options to train on them with."""

    def __init__(
        self,
        project: Workspace,
        state: LearningState,
        settings: records.Settings,
        recipe: str | None = None,
        embeddings: bool | None = None,
    ) -> None:
        self.project, self.settings, self.previous = project, settings, model_version(project)
        last_decision, parts = decisions.last(project.db), labelled_parts(project, state)
        self.lost = project.missing([image for image, _ in parts if image.id > 0])
        self.parts = [part for part in parts if abs(part[0].id) not in self.lost]
        self.table = table = table_of(self.parts, state)
        if not can_train(table):
            raise TooFewLabelsError(
                f"Too few labels to train: there are {table.trains.sum()}. Label at least "
                f"{FEWEST_OF_A_CLASS} objects of each of two classes. A group alone does not count."
            )
        old = self.previous and self.previous.record.spec
        self.recipe = recipe or (old.recipe if old else "default")
        self.embeddings = embeddings
        if embeddings is None:
            self.embeddings = not old or old.recipe != "default" or bool(old.network)
        more = (NOT_OBJECT,) * bool((table.given[table.trains] == NOT_OBJECT).any())
        groups = (*(group.id for group in state.taxonomy.groups), *more)
        owners = (*(entry.group for entry in state.taxonomy.classes), *more)
        self.group_of = tuple(map(groups.index, owners))
        labels = (*state.taxonomy.class_ids, *more)
        self.y = places(np.array(labels), _training_labels(table, settings.cap))
        self.examples = (self.y >= 0) & table.trains & (table.stored["image"] > 0)
        self.learnt_from = examples = int(self.examples.sum())
        """How many labels the last model took. Past a budget, that is not all."""
        self.facts: dict[str, Any] = {"labels": labels, "groups": groups, "examples": examples}
        self.facts["last_decision"] = last_decision

    def cross_fitted(self, thorough: bool, progress: Progress) -> Version:
        """A model whose predictions for the labelled images are out of fold."""
        from napari_mrhcp.classifier.model import model_class

        kept = self._that_fit()
        parts, rows = list(compress(self.parts, kept)), kept[self.table.place]
        spec, y = self._spec(parts), self.y[rows]
        self.learnt_from = int(self.examples[rows].sum())
        if thorough and not spec.network:
            raise MrhcpError("The thorough option needs the default recipe, with embeddings.")
        step = within(progress, 0, 0.5)
        measuring.measure_on_cluster(self.project, spec, (image for image, _ in parts), step)
        features = measuring.features_of(self.project, spec, parts, self.facts["groups"], step)
        step, sampled = within(progress, 0.5, 1), self.table.random_sample[rows]
        model = model_class(spec.recipe).fit(
            features, y, self.group_of, random_sample=sampled, thorough=thorough, progress=step
        )
        objectness = {}
        if NOT_OBJECT in self.facts["labels"] and model.weighs_confidence:
            inputs = model.predict(features).probabilities, features.covariates[:, 0]
            detectors, false = self.table.stored["detector"][rows], y == len(self.group_of) - 1
            for detector in np.unique(detectors[y >= 0]).tolist():
                own = (detectors == detector) & (y >= 0)
                objectness[detector] = Objectness.fit(*(each[own] for each in (*inputs, false)))
        record = self._record(spec, alphas=model.alphas, objectness=objectness, thorough=thorough)
        return self._stored(model, record.but(by_regions=model.folds.level != "unit"))

    def for_the_study(self, every: Sequence[Part], progress: Progress) -> Version:
        """A model that learns from all the labels at once. `every` image is in the study."""
        from napari_mrhcp.classifier.model import Preprocessor, model_class

        if not model_class(self.recipe).retrains_quickly:
            return self.cross_fitted(False, progress)
        project, extra = self.project, self.settings.measurements
        every = [p for p in every if len(p[1]) and project.has_file(p[0])]
        some = every[:: -(-sum(len(stored) for _, stored in every) // _SAMPLE_OF_THE_STUDY)]
        key = zlib.crc32(repr((self.embeddings, extra, [i.look for i, _ in every])).encode())
        if self.previous and self.previous.record.encoding.startswith(f"{key}-"):
            old, encoding = load_model(project, self.previous), self.previous.record.encoding
            spec, inputs, compact = old.spec, old.inputs, old.compact
        else:
            spec, encoding = self._spec(every), f"{key}-{uuid.uuid4().hex[:8]}"
            step = within(progress, 0, 0.6)
            measuring.measure_on_cluster(project, spec, (image for image, _ in some), step)
            features = measuring.features_of(project, spec, some, (), step, extra)
            inputs = Preprocessor.fit(features, features.in_context)
            compact = inputs.fit_compact(features)
        record = self._record(spec, encoding=encoding, measurements=extra)
        rows = np.flatnonzero((self.y >= 0) & capped(self.y, self.y < 0, _MOST_OF_A_CLASS))
        self.learnt_from = int(self.examples[rows].sum())
        taught = np.bincount(self.table.place[rows], minlength=len(self.parts))

        def encoded(parts: list[Part], wanted: NDArray, step: Progress) -> Arrays:
            """The rows of these outlines, in the order of the parts."""
            measuring.measure_on_cluster(project, spec, (image for image, _ in parts), step)
            found, parts = [], list(map(measuring.with_first_outlines, parts))
            for batch, report in measuring.batches(parts, len(parts), step):
                own = np.isin(measuring.rows_of(batch)["outline"], wanted)
                arrays = predicting.encoded(project, record, inputs, batch, report)
                found.append({name: column[own] for name, column in arrays.items()})
            return joined(*found)

        outlines, step = self.table.stored["outline"][rows], within(progress, 0.6, 0.8)
        labelled = encoded(list(compress(self.parts, taught)), outlines, step)
        sample = encoded(some, measuring.rows_of(some)["outline"][::4], step)
        basis, step = (spec, inputs, compact), within(progress, 0.8, 1)
        in_study = np.isin(self.table.place[rows], self.table.place[~self.table.settled])
        in_study &= self.table.stored["image"][rows] > 0
        model = model_class("study").fit(
            labelled, self.y[rows], sample, basis, self.group_of, step, in_study
        )
        return self._stored(model, record)

    def _record(self, spec: FeatureSpec, **more: Any) -> ModelRecord:
        return ModelRecord(
            folder="", spec=spec, scoring=Scoring(self.group_of), **self.facts, **more
        )

    def _stored(self, model: Any, record: ModelRecord) -> Version:
        with self.project.new_version("model") as folder:
            model.save(folder)
        shares = tuple(model.prior.tolist())
        record = record.but(folder=folder.name, scoring=model.scoring, class_shares=shares)
        if not record.fits(self.project.taxonomy):
            raise MrhcpError("The taxonomy changed during training. Train again.")
        return Version(records.add(self.project.db, "model", record.model_dump_json()), record)

    def _spec(self, parts: Sequence[Part]) -> FeatureSpec:
        some = parts[:: -(-len(parts) // _IMAGES_FOR_SPEC)]
        samples = [measuring.sample_of(self.project, part) for part in some]
        previous = self.previous.record.spec if self.previous else None
        return choose_spec(
            self.recipe, samples, embeddings=bool(self.embeddings), previous=previous
        )

    def _that_fit(self) -> NDArray[np.bool_]:
        """The parts worked on last, which may be of a new kind, and a sample of the others."""
        counts = np.zeros((len(self.parts), len(self.group_of)))
        np.add.at(counts, (self.table.place[self.y >= 0], self.y[self.y >= 0]), 1)
        labels = counts.sum(axis=1)
        costs = (labels > 0) * (np.bincount(self.table.place) + _COST_OF_A_LABEL * labels)
        by_age = np.argsort([-image.revision for image, _ in self.parts])
        kept = affordable(by_age, costs, _SHARE_OF_THE_LATEST * _BUDGET)
        kept |= representative(counts, costs, (1 - _SHARE_OF_THE_LATEST) * _BUDGET)
        return (labels > 0) & (kept | (costs.sum() <= _BUDGET))


def _training_labels(table: InstanceTable, cap: int | None) -> NDArray:
    """Each row's label to train on, or 0. At most `cap` of a class are, corrections first.

    Some group-only labels are dealt out at random among their classes while those have few labels.
    Else a class that was just split would be unknown, and its objects called something else.
    """
    labels, claimed = table.given * table.trains, table.stored["accepted"]
    labels *= capped(labels, (claimed != NO_LABEL) & (claimed != labels), cap)
    coarse, rng = table.given * ~(table.settled | table.audit), np.random.default_rng(0)
    for label in np.unique(coarse[coarse != NO_LABEL]).tolist():
        classes = table.taxonomy.allowed(label)
        wanted = max(_STAND_INS - _REPLACED_BY_A_LABEL * np.isin(labels, classes).sum(), 0)
        rows = rng.permutation(np.flatnonzero(coarse == label))[:wanted]
        labels[rows] = np.resize(classes, len(rows))
    return labels
