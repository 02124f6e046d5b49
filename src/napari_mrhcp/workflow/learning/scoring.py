"""Features and scores of populations, computed once for each outline and then cached."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.scores import Scores
from napari_mrhcp.features.spec import FeatureSpec
from napari_mrhcp.store.cache import Arrays, Slot, joined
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


def batches(
    populations: Iterable[Population], count: int, progress: Progress
) -> Iterator[tuple[list[Population], Progress]]:
    """Runs that are large enough to be quick and small enough for memory, with their progress."""
    batch: list[Population] = []
    outlines = pixels = 0
    for done, population in enumerate(populations, 1):
        batch.append(population)
        outlines += len(population)
        pixels += population.image.height * population.image.width
        if outlines >= _BATCH_OUTLINES or pixels >= _BATCH_PIXELS or done == count:
            yield batch, within(progress, (done - len(batch)) / count, done / count)
            batch, outlines, pixels = [], 0, 0


def features(
    project: Workspace,
    spec: FeatureSpec,
    populations: Sequence[Population],
    progress: Progress = silent,
) -> list[NDArray[np.float32]]:
    """A row for each outline of each population."""
    found: list[NDArray[np.float32]] = []
    for batch, step in batches(populations, len(populations), progress):
        step("Measuring objects", 0)
        slots = _slots(project, _features_kind(spec), batch)
        stale = [slot for slot in slots if len(slot.missing)]
        measured = _measure_missing(spec, project, stale, step)
        project.cache.extend(_features_kind(spec), map(_Slot.entry, stale, measured))
        for slot, new in zip(stale, measured, strict=True):
            slot.fill(new)
        found += [
            np.hstack([slot.rows("handmade"), slot.rows("embedding")], dtype=np.float32)
            for slot in slots
        ]
    return found


def measure_on_cluster(
    project: Workspace,
    model: Version,
    images: Sequence[Image],
    scheduler: str,
    progress: Progress = silent,
) -> None:
    """Cache the features that scoring will need. Images that fail are left for it to report."""
    spec, stale = model.record.spec, []
    for image in images:
        populations = [Population.of(project, image)]
        kinds = _scores_kind(model), _features_kind(spec)
        if all(len(_slots(project, kind, populations)[0].missing) for kind in kinds):
            stale.append(image)
    work = partial(_measure_image, spec)
    for image, new in map_images(project, work, stale, [], scheduler, progress):
        project.cache.extend(_features_kind(spec), [(image.id, image.look, new)])


def _measure_image(
    spec: FeatureSpec, project: Workspace, image: Image, progress: Progress
) -> Arrays:
    slots = _slots(project, _features_kind(spec), [Population.of(project, image)])
    return _measure_missing(spec, project, slots, progress)[0]


def _measure_missing(
    spec: FeatureSpec, project: Workspace, slots: Sequence["_Slot"], progress: Progress
) -> list[Arrays]:
    if not slots:
        return []
    from napari_mrhcp.features.measure import measure

    samples = [slot.population.sample(project, slot.missing) for slot in slots]
    return [
        {
            "outline": slot.population.outline_ids[slot.missing],
            "handmade": values[:, : len(spec.names)],
            # Most of the cache, and no network is exact to more digits than these.
            "embedding": values[:, len(spec.names) :].astype(np.float16),
        }
        for slot, values in zip(slots, measure(spec, samples, progress), strict=True)
    ]


def scored(
    project: Workspace,
    model: Version,
    populations: Sequence[Population],
    progress: Progress = silent,
    *,
    compute: bool = True,
) -> list[Scored | None]:
    """None for a population that is empty or, without `compute`, not wholly cached."""
    kind = _scores_kind(model)
    slots = {slot.population: slot for slot in _slots(project, kind, populations)}
    stale = [population for population, slot in slots.items() if compute and len(slot.missing)]
    for batch, step in batches(stale, len(stale), progress):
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
            slot = slots[population]
            _reweigh(project, model, population, slot.missing, scores.probabilities)
            slot.fill(vars(scores) | {"outline": population.outline_ids[slot.missing]})
            slot.arrays |= {
                "unfamiliar": np.array(likeness.reason or (_UNTRIED if new else "")),
                "signature": likeness.signature,
            }
        project.cache.put(kind, (slots[p].entry(slots[p].arrays) for p in batch))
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
    project.cache.prune("scores:", map(_scores_kind, models))
    project.cache.prune("features:", [_features_kind(model.record.spec) for model in models])


def _scores_kind(model: Version) -> str:
    return f"scores:{model.record.folder}"


def _features_kind(spec: FeatureSpec) -> str:
    return f"features:{spec.key}"


class _Slot:
    """Cached rows by outline. Those of outlines that are gone stay, since undo may want them."""

    def __init__(self, population: Population, arrays: Arrays | None) -> None:
        self.population = population
        self.arrays = arrays or {"outline": np.empty(0, np.int64)}
        self.missing = np.empty(0, np.intp)
        if not self._in_order():
            self.missing = np.flatnonzero(~np.isin(population.outline_ids, self.arrays["outline"]))

    def entry(self, arrays: Arrays) -> Slot:
        return self.population.slot, self.population.image.look, arrays

    def fill(self, new: Arrays) -> None:
        old = [self.arrays] if len(self.arrays["outline"]) else []
        self.arrays, self.missing = joined(new, *old), self.missing[:0]

    def rows(self, name: str) -> NDArray:
        if self._in_order():
            return self.arrays.get(name, np.empty((0, 0), np.float32))
        return self.arrays[name][places(self.arrays["outline"], self.population.outline_ids)]

    def _in_order(self) -> bool:
        return self.arrays["outline"].tobytes() == self.population.outline_ids.tobytes()


def _slots(project: Workspace, kind: str, populations: Sequence[Population]) -> list[_Slot]:
    cached = project.cache.get(kind, {p.slot: p.image.look for p in populations})
    return [_Slot(population, cached.get(population.slot)) for population in populations]
