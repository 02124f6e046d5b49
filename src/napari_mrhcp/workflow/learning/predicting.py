"""A model's predictions for images, cached until their outlines change."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.predictions import Predictions
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.store.instances import StoredInstances
from napari_mrhcp.workflow.learning import measuring
from napari_mrhcp.workflow.learning.measuring import Part
from napari_mrhcp.workflow.learning.state import ModelRecord, Version, load_model
from napari_mrhcp.workflow.workspace import Workspace

_INCOMPARABLE = "its bit depth or exposure differs from that of the calibration images"
_WORTH_WAITING_FOR = 30
"""Fewer embeddings than this take about a tenth of a second."""


def predict(
    project: Workspace,
    model: Version,
    parts: Sequence[Part],
    progress: Progress = silent,
    *,
    compute: bool = True,
    failures: list[str] | None = None,
) -> dict[int, Arrays]:
    """By image: the columns of `Predictions`, each row's `outline`, and why it is `unfamiliar`.

    An image is left out if it is empty; if it is not cached, without `compute`; and if it cannot
    be read, given a list of `failures` to add it to.
    """
    kind, parts = f"predictions:{model.record.folder}", [part for part in parts if len(part[1])]
    stamps = {
        part[0].id: measuring.stamp(project, part, model.record.measurements) for part in parts
    }
    known = project.cache.get(kind, stamps)
    if compute and (stale := [part for part in parts if part[0].id not in known]):
        from napari_mrhcp.classifier.model import one_blas_thread

        measuring.measure_on_cluster(project, model.record.spec, (i for i, _ in stale), progress)
        work = partial(_or_fail, project, model, load_model(project, model), failures)
        jobs = [partial(work, batch) for batch, _ in measuring.batches(stale, len(stale), silent)]
        with one_blas_thread():
            for fresh in run_all(jobs, progress):
                project.cache.put(kind, ((n, stamps[n], each) for n, each in fresh.items()))
                known |= fresh
    return known


def predict_provisionally(
    project: Workspace, model: Version, part: Part, progress: Progress
) -> Predictions | None:
    """Predictions without the embeddings, which take most of the time. None if few are lacking."""
    from scipy.special import softmax

    spec = model.record.spec
    if not spec.network or measuring.count_unmeasured(project, spec, part) < _WORTH_WAITING_FOR:
        return None
    light, extra = spec.model_copy(update={"network": None}), model.record.measurements
    features = measuring.features_of(project, light, [part], (), progress, extra)
    logits = load_model(project, model).logits_without_network(features)
    found = softmax(logits, axis=1).astype(np.float32)
    return Predictions.plain(found, features.intensity, features.tie_breaker)


def predictions_for(stored: StoredInstances, found: Sequence[Arrays]) -> Predictions:
    """The predictions of these rows' outlines, among what `predict` found for their images."""
    names = "outline", *(field.name for field in fields(Predictions))
    outlines, *columns = (np.concatenate([each[name] for each in found]) for name in names)
    if np.array_equal(outlines, stored["outline"]):
        return Predictions(*columns)
    return Predictions(*columns)[places(outlines, stored["outline"])]


def encoded(
    project: Workspace,
    record: ModelRecord,
    inputs: Any,
    parts: Sequence[Part],
    progress: Progress,
) -> Arrays:
    """A `StudyModel`'s inputs for the rows of the parts. They outlast its retraining."""
    from napari_mrhcp.classifier.study_model import encode

    def compute(stale: list[int]) -> dict[int, Arrays]:
        some = [by_image[image] for image in stale]
        features = measuring.features_of(project, record.spec, some, (), progress, extra)
        return _by_image(encode(features, inputs), some)

    by_image, extra = {part[0].id: part for part in parts}, record.measurements
    stamps = {image: measuring.stamp(project, part, extra) for image, part in by_image.items()}
    found = project.cache.through(f"encoded:{record.encoding}", stamps, compute)
    return {name: np.concatenate([found[n][name] for n in by_image]) for name in found[min(found)]}


def forget_all_but(project: Workspace, models: Sequence[Version]) -> None:
    project.cache.prune("predictions:", [f"predictions:{m.record.folder}" for m in models])
    project.cache.prune("encoded:", [f"encoded:{m.record.encoding}" for m in models])
    measuring.forget_other_features(project, [model.record.spec for model in models])


def _or_fail(
    project: Workspace,
    version: Version,
    model: Any,
    failures: list[str] | None,
    parts: list[Part],
    progress: Progress,
) -> dict[int, Arrays]:
    try:
        return _predict(project, version, model, parts, progress)
    except MrhcpError as error:
        if failures is None or isinstance(error, Cancelled):
            raise
        problems = [project.problem_with(image) for image, _ in parts]
        if not any(problems):
            raise
        failures += filter(None, problems)
        sound = [part for part, problem in zip(parts, problems, strict=True) if not problem]
        return _predict(project, version, model, sound, progress) if sound else {}


def _predict(
    project: Workspace, version: Version, model: Any, parts: list[Part], progress: Progress
) -> dict[int, Arrays]:
    record, parts = version.record, list(map(measuring.with_first_outlines, parts))
    stored, reasons = measuring.rows_of(parts), [""] * len(parts)
    progress("Classifying objects", 0)
    if record.encoding:
        inputs = encoded(project, record, model.inputs, parts, progress)
        found = model.predict_encoded(inputs)
    else:
        features = measuring.features_of(project, record.spec, parts, record.groups, progress)
        found, unlike = model.predict(features, progress), model.why_unfamiliar(features)
        reasons = [
            r if i.comparable else _INCOMPARABLE
            for r, i in zip(unlike, features.images, strict=True)
        ]
        for detector, objectness in record.objectness.items():
            if (own := stored["detector"] == detector).any():
                confidence = features.covariates[own, 0]
                found.probabilities[own] = objectness(found.probabilities[own], confidence)
    by_image = _by_image(vars(found) | {"outline": stored["outline"]}, parts)
    for (image, _), reason in zip(parts, reasons, strict=True):
        by_image[image.id]["unfamiliar"] = np.array(reason)
    return by_image


def _by_image(arrays: Arrays, parts: Sequence[Part]) -> dict[int, Arrays]:
    stops = np.cumsum([len(stored) for _, stored in parts]).tolist()
    return {
        image.id: {name: column[stop - len(stored) : stop] for name, column in arrays.items()}
        for (image, stored), stop in zip(parts, stops, strict=True)
    }
