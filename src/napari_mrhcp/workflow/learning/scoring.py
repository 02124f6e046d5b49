"""Features and scores of populations, computed once for each outline and then cached."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.scores import Scores
from napari_mrhcp.features.spec import FeatureSpec
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.batches import map_images
from napari_mrhcp.workflow.learning.population import Population
from napari_mrhcp.workflow.learning.versions import Version, load_model
from napari_mrhcp.workflow.workspace import Workspace

_BATCH_OUTLINES = 2_000
_BATCH_PIXELS = 30_000_000
_UNTRIED = "the model has learnt from too few images to vouch for this one"


class Scored(NamedTuple):
    scores: Scores
    unfamiliar: str
    """How the image differs from those that the model knows, or ""."""
    signature: NDArray


def batches(populations: Iterable[Population]) -> Iterator[list[Population]]:
    """Runs that are large enough to be quick, and small enough to hold in memory."""
    batch: list[Population] = []
    outlines = pixels = 0
    for population in populations:
        batch.append(population)
        outlines += len(population)
        pixels += population.image.height * population.image.width
        if outlines >= _BATCH_OUTLINES or pixels >= _BATCH_PIXELS:
            yield batch
            batch, outlines, pixels = [], 0, 0
    if batch:
        yield batch


def features(
    project: Workspace,
    spec: FeatureSpec,
    populations: Sequence[Population],
    progress: Progress = silent,
) -> list[NDArray[np.float32]]:
    """A row for each outline of each population."""
    found: list[NDArray[np.float32]] = []
    for batch in batches(populations):
        step = within(progress, *np.divide([len(found), len(found) + len(batch)], len(populations)))
        step("Measuring objects", 0)
        slots = _slots(project, f"features:{spec.key}", batch)
        if stale := [slot for slot in slots if len(slot.missing)]:
            from napari_mrhcp.features.measure import measure

            samples = [slot.population.sample(project, slot.missing) for slot in stale]
            for slot, values in zip(stale, measure(spec, samples, step), strict=True):
                slot.fill({"values": values})
            _save(project, f"features:{spec.key}", stale)
        found += [slot.rows("values") for slot in slots]
    return found


def measure_on_cluster(
    project: Workspace,
    spec: FeatureSpec,
    images: Sequence[Image],
    scheduler: str,
    progress: Progress = silent,
) -> None:
    """Fill the cache of features. Images that fail are left for `features` to report."""
    kind = f"features:{spec.key}"
    stale = [
        i for i in images if len(_slots(project, kind, [Population.of(project, i)])[0].missing)
    ]
    for image, arrays in map_images(
        project, partial(_measure, spec), stale, [], scheduler, progress
    ):
        project.cache.put(kind, [(image.id, image.look, arrays)])


def _measure(spec: FeatureSpec, project: Workspace, image: Image, progress: Progress) -> Arrays:
    from napari_mrhcp.features.measure import measure

    population = Population.of(project, image)
    [values] = measure(spec, [population.sample(project)], progress)
    return {"outline": population.outline_ids, "values": values}


def scored(
    project: Workspace,
    model: Version,
    populations: Sequence[Population],
    progress: Progress = silent,
    *,
    compute: bool = True,
) -> list[Scored | None]:
    """None for a population that is empty or, without `compute`, not wholly cached."""
    kind = f"scores:{model.record.folder}"
    slots = {slot.population: slot for slot in _slots(project, kind, populations)}
    stale = [population for population, slot in slots.items() if compute and len(slot.missing)]
    done = 0
    for batch in batches(stale):
        step = within(progress, done / len(stale), (done := done + len(batch)) / len(stale))
        measured = features(project, model.record.spec, batch, step)
        seen = [
            population.field(project, values, model.record.groups)
            for population, values in zip(batch, measured, strict=True)
        ]
        classifier = load_model(project, model)
        step("Classifying objects", 1)
        results = classifier.score(seen, within(step, 1, 1), [slots[p].missing for p in batch])
        for population, scores, likeness in zip(
            batch, results, classifier.familiarity(seen), strict=True
        ):
            vouched = model.record.vouches_for
            new = vouched is not None and population.image.unit not in vouched
            _reweigh(project, model, population, slots[population].missing, scores.probabilities)
            slots[population].fill(vars(scores))
            slots[population].arrays |= {
                "unfamiliar": np.array(likeness.reason or (_UNTRIED if new else "")),
                "signature": likeness.signature,
            }
        _save(project, kind, [slots[population] for population in batch])
    return [
        Scored(
            Scores(*(slot.rows(field.name) for field in fields(Scores))),
            str(slot.arrays["unfamiliar"]),
            slot.arrays["signature"],
        )
        if len(population) and not len(slot.missing)
        else None
        for population, slot in slots.items()
    ]


def _reweigh(
    project: Workspace,
    model: Version,
    population: Population,
    rows: NDArray,
    probabilities: NDArray,
) -> None:
    """Apply each detector's objectness, in place."""
    for detector, objectness in model.record.objectness.items():
        if (own := population.owners["detector"][rows] == detector).any():
            confidence = population.confidences(project)[rows[own]]
            probabilities[own] = objectness(probabilities[own], confidence)


def forget_all_but(project: Workspace, models: Sequence[Version]) -> None:
    project.cache.prune("scores:", [f"scores:{model.record.folder}" for model in models])
    project.cache.prune("features:", [f"features:{model.record.spec.key}" for model in models])


class _Slot:
    """Cached rows by outline. Those of outlines that are gone stay, since undo may want them."""

    def __init__(self, population: Population, arrays: Arrays | None) -> None:
        self.population = population
        self.arrays = arrays or {"outline": np.empty(0, np.int64)}
        self.missing = np.flatnonzero(~np.isin(population.outline_ids, self.arrays["outline"]))

    def fill(self, new: Arrays) -> None:
        new = new | {"outline": self.population.outline_ids[self.missing]}
        if len(self.arrays["outline"]):
            new = {name: np.concatenate([self.arrays[name], rows]) for name, rows in new.items()}
        self.arrays, self.missing = new, self.missing[:0]

    def rows(self, name: str) -> NDArray:
        known, wanted = self.arrays["outline"], self.population.outline_ids
        if np.array_equal(known, wanted):
            return self.arrays.get(name, np.empty((0, 0), np.float32))
        order = np.argsort(known)
        return self.arrays[name][order[np.searchsorted(known, wanted, sorter=order)]]


def _slots(project: Workspace, kind: str, populations: Sequence[Population]) -> list[_Slot]:
    cached = project.cache.get(kind, {p.slot: p.image.look for p in populations})
    return [_Slot(population, cached.get(population.slot)) for population in populations]


def _save(project: Workspace, kind: str, slots: Sequence[_Slot]) -> None:
    project.cache.put(kind, ((s.population.slot, s.population.image.look, s.arrays) for s in slots))
