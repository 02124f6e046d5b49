"""Giving images their instances: by the detector, or from another segmenter's labels."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_mrhcp.core.errors import ImageError, MrhcpError
from napari_mrhcp.core.instance import Detection, outlines_of_labels
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.core.words import counted
from napari_mrhcp.store.history import Change, Entry, Step
from napari_mrhcp.store.images import Image, add, mark_detected, select, with_same_pixels
from napari_mrhcp.store.instances import Origin, count_present, remove_image
from napari_mrhcp.workflow.batches import map_images, on_cluster
from napari_mrhcp.workflow.finding.detectors import DetectorVersion, runnable, usable_detector
from napari_mrhcp.workflow.finding.found import (
    centred_in_region,
    check_incomplete,
    find_in,
    stamp,
    store_found,
    untouched,
)
from napari_mrhcp.workflow.finding.probing import use_detector
from napari_mrhcp.workflow.learning import loop
from napari_mrhcp.workflow.learning.state import current_state, load_model
from napari_mrhcp.workflow.regions import mark_searched
from napari_mrhcp.workflow.results.observations import was_searched
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Detected(NamedTuple):
    """The result of running the detector over images."""

    images: list[Image]
    """Those that were detected now."""
    added: int
    """The number of new instances."""
    removed: int
    """The number of untouched instances, found by a machine before, that were not found now."""
    done_before: int
    complete: int
    """The number of images left alone since every object in them is outlined."""
    failures: list[str]
    """A line for each image that could not be done."""
    kept: int = 0
    """The number of undecided outlines from other tools, which were not replaced."""
    copies: int = 0
    """The number of files left out since the project has the same pixels."""
    frozen: int = 0
    """The number of images left alone since they are counted, and the project is frozen."""

    def __str__(self) -> str:
        added = counted(self.added, "new instance")
        text = f"Detected {added} in {counted(len(self.images), 'image')}."
        if self.removed:
            text += f" Undecided ones that were not found again, and are gone: {self.removed:,}."
        if self.kept:
            text += f" Outlines from other tools, kept unless you replace them: {self.kept:,}."
        if self.copies:
            text += f" Copies of other images, left out: {self.copies:,}."
        if self.done_before:
            text += f" Done before with this detector: {self.done_before:,}."
        if self.complete:
            text += f" Marked complete, and left alone: {self.complete:,}."
        if self.frozen:
            text += f" Already counted, and left alone until you unfreeze: {self.frozen:,}."
        return text


def detect(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    weights: str | Path | None = None,
    scheduler: str | None = None,
    *,
    again: bool = False,
    replace: bool | None = None,
    classify: bool = True,
    progress: Progress = silent,
) -> Detected:
    """Detect, and classify if there is a model, as one undoable step. No person's work is lost.

    Each image is stored as it is finished. A bad image does not stop the others. In a frozen
    project, the images that are already counted are left alone.

    Data that is not 8-bit is stretched, and an image is scaled to the detector's pixel size where
    both have one. Large images are read tile by tile. Detections that overlap more than the
    training outlines do are joined as pieces of one object. A replaced instance that is found again
    keeps its id, and rejected or deleted ones do not come back. A file with the same content as an
    image of the project is not counted a second time.

    Parameters
    ----------
    images : iterable, optional
        Images of the project, or files and folders to add. By default, all that it has.
    weights : str or Path, optional
        A weights file, which becomes the project's detector.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    again : bool
        Also redo the images that this detector has finished.
    replace : bool, optional
        By default, undecided outlines from a detector are replaced, and those from other tools are
        kept. True replaces both, also in finished images, and False neither.
    classify : bool
        With False, an image is classified only when its `sheet` is asked for.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    Detected
    """
    project = on_cluster(project, scheduler)
    starting = within(progress, 0, 0)
    version = (
        use_detector(project, weights, progress=starting) if weights else usable_detector(project)
    )
    detector = runnable(project, version, starting)
    failures: list[str] = []
    listed = project.images() if images is None else _gather(project, images, failures, starting)
    chosen, copies = _without_copies(project, listed)
    step = Step(project.db, f"Detect in {_title(chosen)}")
    new_keys = {(image.path, image.plane) for image in chosen if not image.id}
    if new_keys:
        with step.entry() as entry:
            chosen = [add(entry, image) for image in chosen]
    wanted = [image for image in chosen if not image.complete]
    to_do = wanted if again else _unfinished(project, version, wanted, bool(replace))
    skipped, frozen = (len(wanted) - len(to_do), len(chosen) - len(wanted)), 0
    if project.settings.frozen:
        new_fields = [image for image in to_do if not was_searched(project, image)]
        to_do, frozen = new_fields, len(to_do) - len(new_fields)

    state = current_state(project)
    if (current := state.forecaster or state.model) and to_do and not scheduler:
        # The first time, each of these takes about a second of one core.
        list(run_all([detector.warm_up, lambda _: load_model(project, current)], starting))
    share = 0.5 if current and classify else 1
    done, added, removed = [], 0, 0
    work, finding = partial(find_in, detector), within(progress, 0, share)
    with closing(map_images(project, work, to_do, failures, finding)) as results:
        for image, found in results:
            # It may have been marked complete or removed meanwhile.
            if not select(project.db, "id = ? AND NOT complete", image.id):
                continue
            if found and _is_second_copy(project, image):
                copies += 1
                if (image.path, image.plane) in new_keys:
                    with step.entry() as entry:
                        remove_image(entry, image.id)
                continue
            new, gone = _store(project, step, version, image, found, replace)
            done.append(project.image(image))
            added, removed = added + new, removed + gone
    if classify and current_state(project).model:
        failed = {image.id for image in to_do} - {image.id for image in done}
        sound = [image for image in wanted if image.id not in failed]
        rest = within(progress, share, 1)
        failures += loop.classify(project, sound, progress=rest).failures
    kept = sum(_others_outlines(project, image) for image in done)
    return Detected(done, added, removed, *skipped, failures, kept, copies, frozen)


def count_replaceable(project: Workspace, images: Iterable[ImageRef] | None = None) -> int:
    """Count the undecided outlines that detecting with `replace=True` would replace.

    Parameters
    ----------
    images : iterable of images, optional
        By default, all.

    Returns
    -------
    int
    """
    if project.settings.frozen:
        return 0
    chosen = [image for image in project.images(images) if not image.complete]
    return sum(int(untouched(image, project.stored_instances(image)).sum()) for image in chosen)


def add_segmentation(
    project: Workspace,
    image: ImageRef,
    labels: ArrayLike,
    *,
    replace: bool | None = None,
    progress: Progress = silent,
) -> Change:
    """Take a label image's objects as `detect` takes the detector's, and classify them.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    labels : array of int
        Of the image's shape: 0 for the background, and another number for each object.
    replace : bool, optional
        By default, undecided outlines from an earlier label image are replaced, and those from
        other tools are kept. True replaces both, and False neither.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    Change
    """
    owner = project.image(image)
    progress("Reading the labels", 0)
    found = detections_of_labels(owner, labels, owner.shape)
    with project.entry(f"Take labels for {owner.name}") as entry:
        store_labels(entry, owner, found, replace)
    if current_state(project).model:
        loop.classify(project, [owner], progress=progress)
    return entry.change


def detections_of_labels(
    image: Image, labels: ArrayLike, shape: tuple[int, ...]
) -> dict[Detection, str]:
    """The objects of a label image that must have this shape, each with its number there."""
    values = np.asarray(labels)
    if values.shape != shape:
        problem = f"the labels have the shape {values.shape}, and the image {shape}."
        raise ImageError(problem, path=image.name)
    if values.dtype.kind not in "iu":
        raise ImageError("labels must be whole numbers, one for each object.", path=image.name)
    check_incomplete(image)
    outlines = outlines_of_labels(values[: image.specimen[2]])
    return {Detection(outline): str(value) for value, outline in outlines.items()}


def store_labels(
    entry: Entry, image: Image, names: dict[Detection, str], replace: bool | None
) -> list[int]:
    """Store what `detections_of_labels` gave. Returns the new ids."""
    found = centred_in_region(image, list(names))
    ids = [names[each] for each in found]
    mark_searched(entry, image)
    return store_found(entry, image, found, Origin.SEGMENTER, source_ids=ids, replace=replace)


def _title(images: list[Image]) -> str:
    return images[0].name if len(images) == 1 else counted(len(images), "image")


def _others_outlines(project: Workspace, image: Image) -> int:
    stored = project.stored_instances(image)
    return int((untouched(image, stored) & (stored["origin"] != Origin.DETECTOR)).sum())


def _unfinished(
    project: Workspace, version: DetectorVersion, images: list[Image], replace: bool
) -> list[Image]:
    def has_older_outlines(image: Image) -> bool:
        stored = project.stored_instances(image)
        return bool((untouched(image, stored) & (stored["detector"] != version.number)).any())

    same = project.cache.get("detected", {i.id: stamp(version.number, i) for i in images})
    return [
        image
        for image in images
        if not (image.id in same and image.detected_by == version.number)
        or (replace and has_older_outlines(image))
    ]


def _without_copies(project: Workspace, images: list[Image]) -> tuple[list[Image], int]:
    """Each image once, with the project's own in the place of a copy, and the number of copies.

    Fields in which nothing was found may well be alike, so there the name has to agree too.
    """
    chosen, copies = {}, 0
    for image in images:
        own = image
        for other in [] if image.id else with_same_pixels(project.db, image):
            empty = other.detected_by is not None and not count_present(project.db, other.id)
            if other.name == image.name or not empty:
                own, copies = other, copies + 1
                break
        chosen[own.path, own.plane] = own
    return list(chosen.values()), copies


def _is_second_copy(project: Workspace, image: Image) -> bool:
    """Whether the image's objects are already counted in another with the same pixels."""
    others = with_same_pixels(project.db, image)
    counted_there = any(count_present(project.db, other.id) for other in others)
    return counted_there and not count_present(project.db, image.id)


def _store(
    project: Workspace,
    step: Step,
    version: DetectorVersion,
    image: Image,
    found: list[Detection],
    replace: bool | None,
) -> tuple[int, int]:
    """Returns how many instances are new, and how many are gone."""
    with step.entry() as entry:
        before = count_present(project.db, image.id)
        added = len(
            store_found(entry, image, found, Origin.DETECTOR, version.number, replace=replace)
        )
        removed = before + added - count_present(project.db, image.id)
        mark_detected(entry, image.id, version.number)
        mark_searched(entry, image)
    project.cache.put("detected", [(image.id, stamp(version.number, image), {})])
    return added, removed


def _gather(
    project: Workspace, refs: Iterable[ImageRef], failures: list[str], progress: Progress
) -> list[Image]:
    """The images meant, with every plane of a file. Those that the project lacks have no id."""
    from napari_mrhcp.formats.images import is_image
    from napari_mrhcp.formats.reading import files_under

    listed: list[ImageRef] = []
    for ref in refs:
        if isinstance(ref, str | Path) and Path(ref).is_dir() and not is_image(ref):
            files = [path for path in files_under(Path(ref)) if is_image(path)]
            failures += [] if files else [f"{ref}: this folder has no images."]
            listed += files
        else:
            listed.append(ref)
    images = []
    for ref in track(listed, "Adding images", progress):
        try:
            if isinstance(ref, str | Path) and Path(ref).exists():
                images += project.inspect_all(ref)
            else:
                images.append(project.image(ref))
        except MrhcpError as error:
            failures.append(str(error))
    return images
