"""Making the tables of images: their instances with label sets and statuses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from napari_mrhcp.core.errors import MrhcpError, ReadOnlyStoreError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import instances
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.workflow.learning import format_1, frozen_labels, measuring
from napari_mrhcp.workflow.learning.measuring import Part
from napari_mrhcp.workflow.learning.predicting import (
    predict,
    predict_provisionally,
    predictions_for,
)
from napari_mrhcp.workflow.learning.state import LearningState, current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


def tables(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    compute: bool = True,
    under: LearningState | None = None,
    failures: list[str] | None = None,
    progress: Progress = silent,
) -> Iterator[InstanceTable]:
    """Each image's instances, with their label sets and statuses.

    Parameters
    ----------
    images : list, optional
        Default: every image.
    compute : bool
        If False, an image whose predictions are not cached comes without them.
    under : LearningState, optional
        An earlier table's `state`, to use its model and thresholds.
    failures : list of str, optional
        With it, an image that cannot be read is named here and comes without predictions.
    """
    chosen, state = project.images(images), under or current_state(project)
    parts = measuring.read_parts(project, chosen)
    for batch, step in measuring.batches(parts, len(chosen), progress):
        step("Classifying objects", 0)
        yield from _each(project, state, batch, compute, failures, step)


def table(
    project: Workspace,
    image: ImageRef,
    *,
    compute: bool = True,
    provisional: bool = False,
    under: LearningState | None = None,
    progress: Progress = silent,
) -> InstanceTable:
    """One image's instances, with their label sets and statuses.

    Parameters
    ----------
    image : str, Path, int or Image
    compute, under
        As for `sheets`.
    provisional : bool
        Do not wait for embeddings. If they are lacking, the table's `provisional` is True and its
        sets are suggestions from the other features. Ask again without this for the final ones.
    """
    state = under or current_state(project)
    if provisional and compute and not state.record.frozen_as:
        owner = project.image(image)
        part, model = (owner, project.stored_instances(owner)), state.model_for(owner.id)
        if found := model and predict_provisionally(project, model, part, progress):
            return InstanceTable([owner], part[1], state, found, provisional=True)
    return next(tables(project, [image], compute=compute, under=state, progress=progress))


def joined_tables(
    project: Workspace,
    state: LearningState,
    parts: Sequence[Part],
    failures: list[str] | None,
    progress: Progress,
) -> list[InstanceTable]:
    """Few tables for many images: one for each model. Images with no predictions are left out.

    Deleted instances are in them, and a decided one is predicted as it was found.
    """
    if state.record.frozen_as:
        return [
            each for each in _each(project, state, parts, True, failures, progress) if each.model
        ]
    found = _predicted(project, state, parts, True, failures, progress)
    return list(_joined(state, parts, found, as_found=True))


def outlines(project: Workspace, ids: Iterable[int]) -> list[Outline]:
    """The outlines of instances.

    Parameters
    ----------
    ids : list of int
        The instances, in the order wanted.
    """
    ids = list(ids)
    outline = dict(instances.by_id(project.db, ids)[["id", "outline"]].tolist())
    if unknown := [number for number in ids if number not in outline]:
        raise MrhcpError(f"The project has no instance {unknown[0]}.")
    return instances.outlines(project.db, [outline[number] for number in ids])


def _each(
    project: Workspace,
    state: LearningState,
    parts: Sequence[Part],
    compute: bool,
    failures: list[str] | None,
    progress: Progress,
) -> Iterator[InstanceTable]:
    """While frozen, labels come from the store, and those of new instances are added to it."""
    kept = {image.id: frozen_labels.read(project, state, image) for image, _ in parts}
    live = [part for part in parts if frozen_labels.lacks(kept[part[0].id], part[1])]
    found = _predicted(project, state, live, compute, failures, progress)
    parts = [(i, rows.compress(rows["state"] == instances.State.PRESENT)) for i, rows in parts]
    filled = {image.id: (image, stored) for image, stored in parts if len(stored)}
    joined = _joined(state, list(filled.values()), found)
    predicted = {own.image.id: own for each in joined for own in each.split()}
    for image, stored in parts:
        if image.id in predicted or not kept[image.id]:
            made = predicted.get(image.id) or InstanceTable([image], stored, state)
            if state.record.frozen_as and made.model:
                with suppress(ReadOnlyStoreError):
                    old = state.record.format_1
                    frozen_labels.add(project, format_1.as_frozen(project, made) if old else made)
                    kept[image.id] = frozen_labels.read(project, state, image)
        if kept[image.id]:
            made = InstanceTable([image], stored, state, frozen=kept[image.id])
        yield made


def _predicted(
    project: Workspace,
    state: LearningState,
    parts: Sequence[Part],
    compute: bool,
    failures: list[str] | None,
    progress: Progress,
) -> dict[int, Arrays]:
    found: dict[int, Arrays] = {}
    for forecast, own in _by_model(state, parts).items():
        if model := state.forecaster if forecast else state.model:
            found |= predict(project, model, own, progress, compute=compute, failures=failures)
    return found


def _joined(
    state: LearningState, parts: Sequence[Part], found: dict[int, Arrays], as_found: bool = False
) -> Iterator[InstanceTable]:
    """A table for each model, of the parts that have predictions."""
    parts = [part for part in parts if part[0].id in found]
    for own in _by_model(state, parts).values():
        images, stored = [image for image, _ in own], measuring.rows_of(own)
        if as_found:
            decided = measuring.mended(stored) & (stored["label"] != 0)
            stored["outline"][decided] = stored["first_outline"][decided]
        arrays = [found[image.id] for image in images]
        reasons = [str(each["unfamiliar"]) for each in arrays]
        yield InstanceTable(images, stored, state, predictions_for(stored, arrays), reasons)


def _by_model(state: LearningState, parts: Sequence[Part]) -> dict[bool, list[Part]]:
    """The parts, by whether the forecaster predicts in them."""
    found = defaultdict(list)
    for part in parts:
        found[state.by_forecast(abs(part[0].id))].append(part)
    return dict(sorted(found.items()))
