"""The fair labels of a project, beside what a model says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.calibration import Calibration
from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.core.scores import Scores
from napari_mrhcp.core.taxonomy import NO_LABEL, SKIPPED, Taxonomy
from napari_mrhcp.store import decisions, records
from napari_mrhcp.store.cache import Arrays, joined
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.learning import scoring
from napari_mrhcp.workflow.learning.population import Labelled, Population, labelled
from napari_mrhcp.workflow.learning.versions import ModelRecord, Version
from napari_mrhcp.workflow.workspace import Workspace

_FACTS = ("instance", "image", "detector", "probe", "label", "within", "audit", "cell")
_GRID = 4


@dataclass(frozen=True, eq=False)
class Evidence:
    """A row for each fair label. Only rows whose scores are `held_out` say how good they are."""

    scores: Scores
    truth: NDArray[np.intp]
    """The label's column; -1 if it was skipped, or if the model does not know it."""
    units: NDArray[np.intp]
    """Numbers the subject, else the image, or with too few of those a part of the image."""
    instance: NDArray[np.int64]
    image: NDArray[np.int64]
    detector: NDArray[np.int64]
    """The detector that found the instance, or 0."""
    probe: NDArray[np.int64]
    """1 for a hidden detection, whose labelled twin has a row of its own."""
    label: NDArray[np.int64]
    within: NDArray[np.int64]
    """The group-only label that the instance had, or 0."""
    audit: NDArray[np.int64]
    """For an audit, a number that grows with the time of its answer. Else 0."""
    unfamiliar: dict[int, NDArray]
    """The signature of each image that is unlike those the model knows."""

    def outcome(
        self, calibration: Calibration, rows: NDArray, allowed: NDArray | None = None
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which of these rows would be auto-accepted, and which of those wrongly."""
        sets, accepted = calibration.apply(self.scores[rows], allowed)
        return accepted, accepted & (sets.argmax(axis=1) != self.truth[rows])


def gather(project: Workspace, model: Version, progress: Progress = silent) -> Evidence:
    """Cached by image, so that after a decision only its image is looked at again."""
    images = decisions.images_with_any(project.db)
    stamps = revision_stamps(project, images, _FACTS, model.record.folder)
    parts = project.cache.through(
        "evidence", stamps, lambda stale: _gather(project, model, project.images(stale), progress)
    )
    if len(parts) < len(images):
        project.missing(images)  # a few may be done without
    images = [image for image in images if parts.get(image.id)]
    filled = [parts[image.id] for image in images]
    facts = np.concatenate([np.empty((0, len(_FACTS)), np.int64), *(p["facts"] for p in filled)])
    columns = dict(zip(_FACTS, facts.T, strict=True))
    units = np.repeat(unit_numbers(images), [len(part["facts"]) for part in filled])
    cells = columns["image"] * _GRID**2 + columns.pop("cell")
    return Evidence(
        scores=Scores.join([no_scores(model.record), *map(_scores, filled)]),
        truth=columns_of(columns["label"], model.record.labels),
        units=np.unique(cells, return_inverse=True)[1] if model.record.by_regions else units,
        unfamiliar={
            image.id: part["signature"]
            for image, part in zip(images, filled, strict=True)
            if part["unfamiliar"]
        },
        **columns,
    )


def audited(
    project: Workspace, by_regions: bool, progress: Progress = silent
) -> tuple[NDArray, NDArray]:
    """Of the audits that stood auto-accepted when answered: the wrong ones and all, by unit."""

    def count(stale: list[int]) -> dict[int, Arrays]:
        chosen = track(project.images(stale), "Reading audits", progress)
        return {image.id: _audited(labelled(project, image)[0]) for image in chosen}

    images = decisions.images_with_any(project.db)
    parts = project.cache.through("audited", revision_stamps(project, images), count)
    by_cell = np.reshape([parts[image.id]["by_cell"] for image in images], (-1, 2, _GRID**2))
    wrong, total = by_cell[:, 0], by_cell[:, 1]
    if by_regions:
        return wrong.ravel(), total.ravel()
    units = unit_numbers(images)
    return np.bincount(units, wrong.sum(axis=1)), np.bincount(units, total.sum(axis=1))


def unit_numbers(images: Sequence[Image]) -> NDArray[np.intp]:
    return np.unique([image.unit for image in images], return_inverse=True)[1]


def columns_of(labels: NDArray, known: Sequence[int]) -> NDArray[np.intp]:
    """Each label's place among those known, or -1."""
    return places(np.array(known), labels)


def allowed_columns(labels: NDArray, taxonomy: Taxonomy, known: Sequence[int]) -> NDArray[np.bool_]:
    """(n, known): the classes that each group-only label may mean."""
    distinct, rows = np.unique(labels, return_inverse=True)
    table = [np.isin(known, taxonomy.allowed(label)) for label in distinct.tolist()]
    return np.array(table, bool).reshape(-1, len(known))[rows]


def no_scores(model: ModelRecord) -> Scores:
    def empty(*width: int) -> NDArray[np.float32]:
        return np.empty((0, *width), np.float32)

    classes = empty(len(model.labels))
    return Scores(classes, classes, empty(len(model.groups)), empty(), empty(), np.empty(0, bool))


def revision_stamps(project: Workspace, images: Sequence[Image], *more: object) -> dict[int, str]:
    """For caching what follows from an image's labels and audits, and from `more`."""
    context = f"{more}:{records.in_use(project.db, 'taxonomy')}:{project.settings.audit_rate}"
    return {image.id: f"{context}:{image.revision}" for image in images}


def _audited(each: Labelled) -> Arrays:
    claimed = each.population.stored["accepted"]
    checked = each.audit & (claimed != NO_LABEL)
    wrong = checked & (each.skipped | (claimed != each.label))
    cells = _cells(each.population)
    return {"by_cell": np.stack([np.bincount(cells, m, _GRID**2) for m in (wrong, checked)])}


def _cells(population: Population) -> NDArray[np.intp]:
    """The part of the image that each instance lies in."""
    stored, (height, width) = population.stored, population.image.shape
    return (stored["y"] * _GRID // height * _GRID + stored["x"] * _GRID // width).astype(np.intp)


def _scores(arrays: Arrays) -> Scores:
    return Scores(*(arrays[field.name] for field in fields(Scores)))


def _gather(
    project: Workspace, model: Version, images: Sequence[Image], progress: Progress
) -> dict[int, Arrays]:
    found = [
        each
        for image in track(images, "Reading labels", progress)
        for each in labelled(project, image)
        if each.fair.any()
    ]
    populations = [each.population for each in found]
    gone = {image.id for image in images if not project.path(image).exists()}
    results: dict[Population, scoring.Scored | None] = {}
    for missing in False, True:  # an image with no file may still have its scores
        some = [p for p in populations if (p.image.id in gone) == missing]
        scored = scoring.scored(project, model, some, progress, compute=not missing)
        results.update(zip(some, scored, strict=True))
    lost = {population.image.id for population, result in results.items() if not result}
    rows: dict[int, list[Arrays]] = {image.id: [] for image in images if image.id not in lost}
    likeness: dict[int, Arrays] = {}
    for each in found:
        image, result = each.population.image.id, results[each.population]
        if result and image in rows:
            scores = result.scores[each.population.as_found[each.fair]]
            rows[image].append(vars(scores) | {"facts": _facts(each)})
            own = {"unfamiliar": np.array(bool(result.unfamiliar)), "signature": result.signature}
            likeness.setdefault(image, own)
    return {image: joined(*own) | likeness[image] if own else {} for image, own in rows.items()}


def _facts(each: Labelled) -> NDArray[np.int64]:
    stored = each.population.stored
    known_group = np.where(each.skipped & (each.label != NO_LABEL), each.label, stored["within"])
    facts = {
        "instance": stored["id"],
        "image": stored["image"],
        "detector": stored["detector"],
        "probe": np.full(len(stored), each.population.probes),
        "label": np.where(each.skipped, SKIPPED, each.label),
        "within": NO_LABEL * known_group if each.population.probes else known_group,
        "audit": each.audit * np.maximum(stored["answer"], 1),
        "cell": _cells(each.population),
    }
    return np.column_stack([facts[name] for name in _FACTS]).astype(np.int64)[each.fair]
