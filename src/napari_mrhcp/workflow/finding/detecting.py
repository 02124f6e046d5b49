"""Giving images their instances: by the detector, or from another segmenter's labels."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Detection, outlines_of_labels
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.core.words import counted
from napari_mrhcp.store.history import Change
from napari_mrhcp.store.images import Image, add, mark_detected
from napari_mrhcp.store.instances import Origin, count_present
from napari_mrhcp.workflow.batches import map_images
from napari_mrhcp.workflow.finding.detectors import DetectorVersion, runnable, usable_detector
from napari_mrhcp.workflow.finding.found import (
    centred_in_region,
    check_incomplete,
    find_in,
    stamp,
    store_found,
)
from napari_mrhcp.workflow.finding.probing import use_detector
from napari_mrhcp.workflow.learning.classifying import classify
from napari_mrhcp.workflow.learning.versions import calibrated, load_model
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Detected(NamedTuple):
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

    def __str__(self) -> str:
        added = counted(self.added, "new instance")
        text = f"Detected {added} in {counted(len(self.images), 'image')}."
        if self.removed:
            text += f" Undecided ones that were not found again, and are gone: {self.removed:,}."
        if self.done_before:
            text += f" Done before with this detector: {self.done_before:,}."
        if self.complete:
            text += f" Marked complete, and left alone: {self.complete:,}."
        return text


def detect(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    weights: str | Path | None = None,
    scheduler: str | None = None,
    *,
    again: bool = False,
    progress: Progress = silent,
) -> Detected:
    """Detect, and classify if there is a model. Nothing that a person did is lost.

    `images` are the project's, or files and folders to add; by default, all that it has. Each is
    stored as it is finished, and is not done twice by one detector unless `again` says so.
    `weights` become the project's detector. A bad image does not stop the others.
    """
    starting = within(progress, 0, 0)
    version = (
        use_detector(project, weights, progress=starting) if weights else usable_detector(project)
    )
    detector = runnable(project, version, starting)
    failures: list[str] = []
    chosen = project.images() if images is None else _gather(project, images, failures, starting)
    wanted = [image for image in chosen if not image.complete]
    to_do = wanted if again else _unfinished(project, version, wanted)

    if (current := calibrated(project)) and to_do and not scheduler:
        # The first time, each of these takes about a second of one core.
        list(run_all([detector.warm_up, lambda _: load_model(project, current.model)], starting))
    share = 0.5 if current else 1
    done, added, removed = [], 0, 0
    work, finding = partial(find_in, detector), within(progress, 0, share)
    with closing(map_images(project, work, to_do, failures, scheduler, finding)) as results:
        for image, found in results:
            if not project.image(image).complete:  # it may have been marked meanwhile
                new, gone = _store(project, version, image, found)
                done.append(project.image(image))
                added, removed = added + new, removed + gone
    if calibrated(project):
        failed = {image.id for image in to_do} - {image.id for image in done}
        sound = [image for image in wanted if image.id not in failed]
        classifying = within(progress, share, 1)
        failures += classify(project, sound, scheduler=scheduler, progress=classifying).failures
    skipped = len(wanted) - len(to_do), len(chosen) - len(wanted)
    return Detected(done, added, removed, *skipped, failures)


def add_segmentation(
    project: Workspace, image: ImageRef, labels: ArrayLike, *, progress: Progress = silent
) -> Change:
    """Take a label image's objects as `detect` takes the detector's, and classify them."""
    owner, values = project.image(image), np.asarray(labels)
    if values.shape != owner.shape:
        raise MrhcpError(
            f"{owner.name}: the labels have the shape {values.shape}, and the image {owner.shape}."
        )
    if values.dtype.kind not in "iu":
        raise MrhcpError(f"{owner.name}: labels must be whole numbers, one for each object.")
    check_incomplete(owner)
    progress("Reading the labels", 0)
    specimen = values[: owner.height - owner.bar_rows]
    names = {Detection(shape): str(value) for value, shape in outlines_of_labels(specimen).items()}
    if not names:
        raise MrhcpError(f"{owner.name}: the labels hold no object.")
    found = centred_in_region(owner, list(names))
    with project.entry(f"Take labels for {owner.name}", undoable=False) as entry:
        store_found(entry, owner, found, Origin.SEGMENTER, source_ids=[names[d] for d in found])
    if calibrated(project):
        classify(project, [owner], progress=progress)
    return entry.change


def _unfinished(project: Workspace, version: DetectorVersion, images: list[Image]) -> list[Image]:
    same = project.cache.get("detected", {i.id: stamp(version.number, i) for i in images})
    return [i for i in images if not (i.id in same and i.detected_by == version.number)]


def _store(
    project: Workspace, version: DetectorVersion, image: Image, found: list[Detection]
) -> tuple[int, int]:
    """Returns how many instances are new, and how many are gone."""
    with project.entry(f"Detect in {image.name}", undoable=False) as entry:
        before = count_present(project.db, image.id)
        added = len(store_found(entry, image, found, Origin.DETECTOR, version.number))
        removed = before + added - count_present(project.db, image.id)
        mark_detected(entry, image.id, version.number)
    project.cache.put("detected", [(image.id, stamp(version.number, image), {})])
    return added, removed


def _gather(
    project: Workspace, refs: Iterable[ImageRef], failures: list[str], progress: Progress
) -> list[Image]:
    """The images meant, each once. Every plane of a file that is new is added."""
    from napari_mrhcp.formats.images import count_planes, is_image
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
                images += [project.inspect(ref, plane) for plane in range(count_planes(ref))]
            else:
                images.append(project.image(ref))
        except MrhcpError as error:
            failures.append(str(error))
    if new := sum(not image.id for image in images):
        with project.entry(f"Add {counted(new, 'image')}", undoable=False) as entry:
            images = [add(entry, image) for image in images]
    return list({image.id: image for image in images}.values())
