"""Running a segmenter, ours or any function, over a whole study, with progress and resume."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp.core.errors import Failure, MrhcpError
from napari_mrhcp.core.progress import Progress, silent, steps, within
from napari_mrhcp.core.words import counted
from napari_mrhcp.detection.proposals import segmenter
from napari_mrhcp.store.history import Step
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.workflow.finding.detecting import detections_of_labels, store_labels
from napari_mrhcp.workflow.finding.found import check_incomplete
from napari_mrhcp.workflow.finding.proposing import Diameters, default_method, find_in_step
from napari_mrhcp.workflow.learning.loop import classify
from napari_mrhcp.workflow.state import in_use
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Segmented(NamedTuple):
    """The result of running a segmenter over images."""

    added: dict[int, int]
    """The number of new instances in each image that was done now, by the image's id."""
    done_before: int
    complete: int
    """The number of images left alone since every object in them is outlined."""
    failures: list[str]
    """A line for each image that could not be done."""

    def __str__(self) -> str:
        objects = counted(sum(self.added.values()), "new object")
        text = f"Found {objects} in {counted(len(self.added), 'image')}."
        if self.done_before:
            text += f" Done before in the same way: {self.done_before:,}."
        if self.complete:
            text += f" Marked complete, and left alone: {self.complete:,}."
        return text


def find_all(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    example: int | None = None,
    diameter: Diameters | None = None,
    method: str | None = None,
    on_found: Callable[[list[int]], None] | None = None,
    progress: Progress = silent,
) -> Segmented:
    """Run `find_objects` on many images, as one undoable step.

    Each image is stored as it is finished, so the same call goes on where it stopped. A bad image
    does not stop the others.

    Parameters
    ----------
    images : iterable of images, optional
        By default, all that are not marked complete.
    example, diameter, method, on_found, progress
        As for `find_objects`.

    Returns
    -------
    Segmented
    """
    chosen = method or default_method(project)
    segmenter(chosen)  # so that a wrong name fails even with nothing to do

    def work(step: Step, image: Image, report: Progress) -> list[int]:
        return find_in_step(project, step, image, chosen, example, diameter, None, on_found, report)

    sizes = diameter and tuple(map(float, diameter))
    return _over_images(project, images, f"{chosen}:{example}:{sizes}", work, progress)


def detect_with(
    project: Workspace,
    function: Callable[[NDArray], ArrayLike],
    images: Iterable[ImageRef] | None = None,
    *,
    name: str | None = None,
    replace: bool | None = None,
    progress: Progress = silent,
) -> Segmented:
    """Use any function from an image to labels as the detector, and classify if there is a model.

    It is one undoable step. Each image is stored as it is finished, as by `add_segmentation`.

    Parameters
    ----------
    function : callable
        It gets an image's own values without the data bar, as (rows, columns), or as (rows,
        columns, channels) with the chosen channels. It returns (rows, columns) whole numbers: 0
        for the background, and another for each object.
    images : iterable of images, optional
        By default, all that are not marked complete.
    name : str, optional
        Names the function and its settings. Images that were finished under this name are not
        done again, so that a stopped run goes on. With no name, all are done.
    replace : bool, optional
        As for `add_segmentation`.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    Segmented
    """

    def work(step: Step, image: Image, report: Progress) -> list[int]:
        report("Segmenting", 0)
        check_incomplete(image)
        pixels = project.plane(image).read(image.specimen)
        labels = function(np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
        found = detections_of_labels(image, labels, pixels.shape[:2])
        with step.entry() as entry:
            return store_labels(entry, image, found, replace)

    share = 0.5 if in_use(project).calibration else 1
    way = name and f"function:{name}:{replace}"
    done = _over_images(project, images, way, work, within(progress, 0, share))
    if share < 1 and done.added:
        classified = classify(project, list(done.added), progress=within(progress, share, 1))
        done.failures.extend(classified.failures)
    return done


def _over_images(
    project: Workspace,
    images: Iterable[ImageRef] | None,
    way: str | None,
    work: Callable[[Step, Image, Progress], list[int]],
    progress: Progress,
) -> Segmented:
    def cache_key(image: Image) -> str:
        """It names the outlines too, so that an image is done again after an undo."""
        stored = project.stored_instances(image, State.PRESENT, State.DELETED)
        ids = stored["id"][stored["origin"] == Origin.SEGMENTER]
        searched = image.searched, image.regions_searched
        return f"{way}:{image.look}:{image.regions.digest}:{searched}:{len(ids)}:{ids.sum()}"

    chosen = list({image.id: image for image in project.images(images)}.values())
    wanted = [image for image in chosen if images is not None or not image.complete]
    finished = project.cache.get("segmented", {i.id: cache_key(i) for i in wanted}) if way else {}
    to_do = [image for image in wanted if image.id not in finished]
    title = chosen[0].name if len(chosen) == 1 else counted(len(chosen), "image")
    step, added = Step(project.db, f"Find objects in {title}"), {}
    failures: list[str] = []
    for image, report in steps(to_do, progress):
        try:
            added[image.id] = len(work(step, project.image(image), report))
        except MrhcpError as error:
            if error.path is None:  # then the next image would fare no better
                raise
            failures.append(Failure(error))
        else:
            project.cache.put("segmented", [(image.id, cache_key(project.image(image)), {})])
    return Segmented(added, len(finished), len(chosen) - len(wanted), failures)
