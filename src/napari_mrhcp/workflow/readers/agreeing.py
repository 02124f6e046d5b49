"""Measuring agreement on the objects that have been read twice, and reporting it."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from napari_mrhcp.conformal.acceptance import DEFAULT_MAX_ERROR
from napari_mrhcp.core.errors import ImageError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.evaluation.agreement import Agreement, ReaderPair, compare_readers
from napari_mrhcp.evaluation.document import Block
from napari_mrhcp.store import answers, instances
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.readers.blinding import blinding_sentence
from napari_mrhcp.workflow.readers.differences import reader_title
from napari_mrhcp.workflow.review.brightness import display_plane
from napari_mrhcp.workflow.review.thumbnails import cut, edge, square_around
from napari_mrhcp.workflow.workspace import Workspace

AGREEMENT_SECTION = "Agreement between readers"
_PICTURED_CONFUSIONS, _PICTURES, _PICTURE_SIZE = 6, 12, 96


def agreement(project: Workspace, *, progress: Progress = silent) -> Agreement:
    """Measure how well each pair of readers agrees, and each of them with the model.

    It takes the answers as they were before anyone saw the other's, so settling changes nothing.

    Kappa is given over all classes, and for each class and group. It is undefined where both
    readers used only one label. Its 95% interval is a Bayesian bootstrap with one added object, on
    which the readers differ for the lower limit and agree for the upper.

    Parameters
    ----------
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    Agreement
    """
    db, taxonomy = project.db, project.taxonomy
    stored = instances.by_id(db, answers.with_several(db))
    stored = stored[stored["state"] == State.PRESENT]
    shared = defaultdict(list)
    for number, given in answers.independent(db, answers.standing(db, stored["id"])).items():
        # One reader who answered in two copies counts with the later answer.
        labels = {
            reader_title(answer): taxonomy.resolve(answer.label)
            for answer in sorted(given, key=answers.age)
            if len(taxonomy.allowed(answer.label)) < 2
        }
        for first, second in combinations(sorted(labels), 2):
            shared[first, second].append((number, labels[first], labels[second]))
    predicted = _likeliest(project, stored, progress) if shared else {}
    pairs = []
    for readers, rows in sorted(shared.items()):
        ids, *read = zip(*sorted(rows), strict=True)
        model = np.array([taxonomy.resolve(predicted.get(number, NO_LABEL)) for number in ids])
        pairs.append(compare_readers(readers, ids, np.array(read), model, taxonomy))
    settings = project.settings
    limit = None if settings.coverage else settings.max_error or DEFAULT_MAX_ERROR
    return Agreement(pairs, limit, int(stored["disputed"].sum()))


def agreement_section(project: Workspace, progress: Progress) -> list[Block]:
    """The report's section, which is empty until an object has been read twice."""
    found = agreement(project, progress=progress)
    blocks: list[Block] = [*found.notes()]
    for pair in found.pairs:
        blocks += [*pair.tables(), *_pictures(project, pair)]
    return blocks


def readers_paragraph(project: Workspace) -> str:
    """The sentences of the methods paragraph on blinding and agreement."""
    found = agreement(project)
    sentences = [blinding_sentence(project), *(pair.sentence() for pair in found.pairs)]
    return " ".join(filter(None, [*sentences, *found.notes()]))


def _likeliest(project: Workspace, stored: StoredInstances, progress: Progress) -> dict[int, int]:
    found: dict[int, int] = {}
    for table in tables(
        project, np.unique(stored["image"]).tolist(), failures=[], progress=progress
    ):
        if table.model is not None:
            ids = stored["id"][stored["image"] == table.image.id]
            odds = table.probabilities[table.rows(ids)]
            labels = np.where(
                odds.any(axis=1), np.take(table.columns, odds.argmax(axis=1)), NO_LABEL
            )
            found |= dict(zip(ids.tolist(), labels.tolist(), strict=True))
    return found


def _pictures(project: Workspace, pair: ReaderPair) -> list[Block]:
    """The first objects of the commonest confusions, all at one scale in pixels."""
    from napari_mrhcp.evaluation import plots

    shown = {
        "; ".join(map("{}: {}".format, pair.readers, labels)): ids[:_PICTURES]
        for labels, ids in pair.confusions[:_PICTURED_CONFUSIONS]
    }
    stored = instances.by_id(project.db, {number for ids in shown.values() for number in ids})
    if not len(stored):
        return []
    stored = stored[np.argsort(stored["image"], kind="stable")]
    outlines = instances.outlines(project.db, stored["outline"])
    longest = max(max(outline.mask.shape) for outline in outlines)
    side = round(1.3 * longest) if longest > 1 else _PICTURE_SIZE  # points have no size
    crops = {}
    for (number, image), outline in zip(stored[["id", "image"]].tolist(), outlines, strict=True):
        try:
            plane = display_plane(project, image)
        except ImageError as error:
            return [f"The pictures of these differences are left out: {error.problem}"]
        box = square_around(outline.box, side)
        crops[number] = np.array(cut(plane, box).resize((_PICTURE_SIZE, _PICTURE_SIZE)))
        crops[number][edge(outline, box, _PICTURE_SIZE)] = 255, 150, 0
    figure = plots.montage(
        {title: [crops[n] for n in ids] for title, ids in shown.items()}, _PICTURES
    )
    return [plots.for_report("Objects on which they differ", figure)]
