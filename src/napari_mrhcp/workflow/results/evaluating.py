"""Comparing the methods and rating the classes, on the project's held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import DEFAULT_MAX_ERROR
from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.taxonomy import NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation import comparison, shaping
from napari_mrhcp.evaluation.comparison import Comparison, Detections
from napari_mrhcp.evaluation.reliability import Examples, Reliability, rate
from napari_mrhcp.evaluation.sample import HeldOutSample
from napari_mrhcp.store import decisions, records
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.learning.forecasting import calibration_set, units_of
from napari_mrhcp.workflow.learning.state import Version, current_state, usable_model
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.review import similarity
from napari_mrhcp.workflow.workspace import Workspace

DEFAULT_COVERAGE = 0.9
FEWEST_LABELS = 30
_MOST_LABELS = 50_000
"""More would narrow the intervals little, since those go by image."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The cross-fitted model, and the randomly sampled labels that can judge it."""

    model: Version
    taxonomy: Taxonomy
    goal: Goal
    table: InstanceTable

    @property
    def truth(self) -> NDArray[np.intp]:
        return self.table.columns_of(self.table.given)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """The held-out rows of real instances whose class is known."""
        return (self.truth >= 0) & (self.table.stored["image"] > 0)

    @property
    def relations(self) -> shaping.ClassRelations:
        labels, risks = self.model.record.labels, {c.id: c.risk for c in self.taxonomy.classes}
        pairs = ((labels.index(a), labels.index(b)) for a, b in self.taxonomy.confusable)
        return shaping.ClassRelations(tuple(map(risks.get, labels)), tuple(pairs))

    def sample(self, rows: NDArray | None = None, *, adjusted: bool = True) -> HeldOutSample:
        """By default the `labelled` rows, with the probabilities that the project's sets use."""
        rows, record = self.labelled if rows is None else rows, self.model.record
        assert self.table.predictions
        scores, units = self.table.predictions[rows], units_of(self.table)[rows]
        return HeldOutSample(
            self.goal.adjusted(scores) if adjusted else scores,
            self.truth[rows],
            units if len(np.unique(units)) > 1 else abs(self.table.stored["image"][rows]),
            record.scoring,
            tuple(map(self.taxonomy.name, record.labels)),
            tuple(map(self.taxonomy.name, record.groups)),
        )


def held_out(project: Workspace, progress: Progress = silent) -> HeldOut:
    usable_model(project)
    state = current_state(project)
    if (model := state.forecaster) is None:
        problem = "this takes a cross-fitted model. Train one, or finish the review."
        raise MrhcpError(problem, path=project.folder)
    table, labels, images = calibration_set(project, state, progress), 0, 0
    if table:
        found = HeldOut(
            model, state.taxonomy, model.record.goal(project.settings, state.taxonomy), table
        )
        labels, images = found.labelled.sum(), len(np.unique(table.place[found.labelled]))
    if labels < FEWEST_LABELS or images < 2:
        raise MrhcpError(
            f"too few randomly sampled labels to judge the model: {labels} in "
            f"{counted(images, 'image')}, and it takes {FEWEST_LABELS} in two. Review more images.",
            path=project.folder,
        )
    return found


def evaluate(
    project: Workspace,
    *,
    coverage: float | None = None,
    max_error: float | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare the conformal methods on held-out labels.

    It takes at least 30 randomly sampled labels from two images, and uses at most 50,000.

    Parameters
    ----------
    coverage : float, optional
        The share of sets that should hold the right class. Default: the project's, else 0.9.
    max_error : float, optional
        The limit on wrong auto-accepted labels. Default: the project's, else 0.05.
    """
    settings = project.settings
    target = (settings.coverage or DEFAULT_COVERAGE) if coverage is None else coverage
    budget = (settings.max_error or DEFAULT_MAX_ERROR) if max_error is None else max_error
    known = held_out(project, within(progress, 0, 0.2))
    sample = known.sample().at_most(_MOST_LABELS)
    found = comparison.compare(sample, target, budget, within(progress, 0.2, 0.8))
    found.detections = _detections(project, known, target, within(progress, 0.8, 0.9))
    plain = known.sample(adjusted=False).at_most(_MOST_LABELS)
    found.shaping = shaping.compare_heads(plain, known.relations, target, within(progress, 0.9, 1))
    return found


def reliability(project: Workspace, *, progress: Progress = silent) -> Reliability:
    """Rate each class, and say what would help it.

    A class's separability is the mean cosine similarity of its instances to their 20 nearest of the
    same class in other images, less the mean of that for each other class. Trust is high with a
    separability over 0.3 and a held-out F1 over 0.8, medium over 0.15 and 0.6, and else low. Those
    cuts are below the published ones, which in this feature space do not single out the classes
    that fail.
    """
    known = held_out(project, within(progress, 0, 0.3))
    labels, decided = known.model.record.labels, decisions.images_with_any(project.db)
    tables = [table for table in classifying.tables(project, decided, compute=False) if len(table)]
    vectors = similarity.embeddings(project, tables, within(progress, 0.3, 0.9)).vectors
    truth = places(np.array(labels), np.concatenate([s.label * s.settled for s in tables]))
    units = np.unique([table.image.unit for table in tables], return_inverse=True)[1]
    units = (units if units.any() else np.arange(len(tables))).repeat(list(map(len, tables)))
    progress("Rating the classes", 0.9)
    training = np.bincount(truth[truth >= 0], minlength=len(labels))
    capped = np.minimum(training, project.settings.cap or len(truth))
    return rate(known.sample(), Examples(vectors, truth, units), capped)


def _detections(
    project: Workspace, known: HeldOut, target: float, progress: Progress
) -> Detections | None:
    stored, given = known.table.stored, known.table.given
    image_of, number = abs(stored["image"]), records.in_use(project.db, "detector")
    answered = (known.truth >= 0) | (given == NOT_OBJECT)
    rows = (stored["detector"] == number) & answered
    if len(np.unique(image_of[rows])) < 2:
        return None
    probes = np.flatnonzero(rows & (stored["image"] < 0))
    truths = {iou: np.full(len(stored), -1) for iou in comparison.IOUS}
    objects = missed = 0
    for image in track(np.unique(image_of[probes]).tolist(), "Matching detections", progress):
        table = classifying.table(project, image, compute=False)
        real = table.inside & (table.label != NOT_OBJECT)
        twins = project.stored_instances(table.image, State.PROBE)["twin"]
        objects += int(real.sum())
        missed += int((real & ~np.isin(table.ids, twins)).sum())
        own = probes[image_of[probes] == image]
        labels = np.where(table.settled, table.label, NO_LABEL)[real]
        columns = known.table.columns_of(labels)
        for iou, (ours, theirs) in _matches(project, stored["id"][own], table.ids[real]):
            truths[iou][own[ours]] = columns[theirs]
    rematched = {
        iou: replace(known.sample(truth >= 0), truth=truth[truth >= 0])
        for iou, truth in truths.items()
        if (truth >= 0).any()
    }
    matched = given[rows] != NOT_OBJECT
    return comparison.on_detections(known.sample(rows), matched, rematched, target, objects, missed)


def _matches(
    project: Workspace, found: NDArray, objects: NDArray
) -> list[tuple[float, Sequence[NDArray]]]:
    """At each IoU, the places in both lists of ids of the pairs that match."""
    from napari_mrhcp.detection.matching import match

    shapes = classifying.outlines(project, found), classifying.outlines(project, objects)
    return [(iou, match(*shapes, iou)[:2]) for iou in comparison.IOUS]
