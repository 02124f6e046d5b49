"""Running a segmenter, ours or any function, over a whole study, with progress and resume."""

import dataclasses
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_mrhcp.core.errors import Failure, MrhcpError
from napari_mrhcp.core.instance import Detection
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.words import counted
from napari_mrhcp.store.history import Step
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State
from napari_mrhcp.workflow.batches import map_images, on_cluster
from napari_mrhcp.workflow.finding.detecting import detections_of_labels, store_labels
from napari_mrhcp.workflow.finding.found import check_incomplete
from napari_mrhcp.workflow.finding.proposing import (
    Diameters,
    FindOptions,
    OnFound,
    default_method,
    plan_search,
    store_proposals,
)
from napari_mrhcp.workflow.learning.loop import classify
from napari_mrhcp.workflow.state import in_use
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_Finders = Generator[tuple[Image, Callable[[OnFound], None]], None, None]
"""Each image, with a function that hands its objects over in batches."""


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
    scheduler: str | None = None,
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
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    Segmented
    """
    options = FindOptions(method or default_method(project), example, diameter)
    options.check(project)
    project = on_cluster(project, scheduler)
    sizes = diameter and tuple(map(float, diameter))
    run = _Run(project, images, f"{options.method}:{example}:{sizes}")
    finders = (_from_workers if scheduler else _here)(project, options, run, progress)
    with closing(finders):
        for image, find in finders:
            store = partial(store_proposals, project, run.step, image, options.method, find)
            run.finish(image, partial(store, on_found))
    return run.result


def detect_with(
    project: Workspace,
    function: Callable[[NDArray], ArrayLike],
    images: Iterable[ImageRef] | None = None,
    *,
    name: str | None = None,
    replace: bool | None = None,
    scheduler: str | None = None,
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
    scheduler : str, optional
        The address of a Dask cluster to run on. The function is sent to its workers.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    Segmented
    """
    project = on_cluster(project, scheduler)
    run = _Run(project, images, name and f"function:{name}:{replace}")
    share = 0.5 if in_use(project).calibration else 1

    def store(image: Image, found: dict[Detection, str]) -> list[int]:
        check_incomplete(owner := project.image(image))
        with run.step.entry() as entry:
            return store_labels(entry, owner, found, replace)

    job = partial(_labelled, function), run.to_do, run.failures
    # A user's function may not be safe in other threads.
    with closing(map_images(project, *job, within(progress, 0, share), overlap=False)) as results:
        for image, found in results:
            run.finish(image, partial(store, image, found))
    if share < 1 and run.added:
        step = within(progress, share, 1)
        run.failures += classify(project, [*run.added], progress=step).failures
    return run.result


class _Run:
    """The images that a segmenter has still to do, and a tally of those that it has done.

    `way` names the segmenter and its settings. With None, no image counts as done before.
    """

    def __init__(
        self, project: Workspace, images: Iterable[ImageRef] | None, way: str | None
    ) -> None:
        self._project, self._way = project, way
        chosen = list({image.id: image for image in project.images(images)}.values())
        wanted = [image for image in chosen if images is not None or not image.complete]
        done = project.cache.get("segmented", {i.id: self._stamp(i) for i in wanted}) if way else {}
        self._left_alone = len(done), len(chosen) - len(wanted)
        self.to_do = [image for image in wanted if image.id not in done]
        title = chosen[0].name if len(chosen) == 1 else counted(len(chosen), "image")
        self.step = Step(project.db, f"Find objects in {title}")
        self.added: dict[int, int] = {}
        self.failures: list[str] = []

    @property
    def result(self) -> Segmented:
        return Segmented(self.added, *self._left_alone, self.failures)

    def finish(self, image: Image, store: Callable[[], list[int]]) -> None:
        """Store an image's objects, and remember that it is done."""
        try:
            self.added[image.id] = len(store())
        except MrhcpError as error:
            if error.path is None:  # then the next image would fare no better
                raise
            self.failures.append(Failure(error))
        else:
            stamp = self._stamp(self._project.image(image))
            self._project.cache.put("segmented", [(image.id, stamp, {})])

    def _stamp(self, image: Image) -> str:
        """It names the outlines too, so that an image is done again after an undo."""
        stored = self._project.stored_instances(image, State.PRESENT, State.DELETED)
        ids = stored["id"][stored["origin"] == Origin.SEGMENTER]
        searched = image.searched, image.regions_searched
        return f"{self._way}:{image.look}:{image.regions.digest}:{searched}:{len(ids)}:{ids.sum()}"


def _here(project: Workspace, options: FindOptions, run: _Run, progress: Progress) -> _Finders:
    """Objects come as they are found, and the next images are read meanwhile."""

    def report(message: str, share: float | None) -> None:
        progress(message, (len(run.added) + (share or 0)) / len(run.to_do))

    work = partial(plan_search, options)
    with closing(
        map_images(project, work, run.to_do, run.failures, within(report, 0, 0))
    ) as planned:
        for plan, following in pairwise(chain((plan for _, plan in planned), [None])):
            assert plan
            search = dataclasses.replace(
                plan.search, following=following and (following.plane, following.search)
            )
            yield plan.image, partial(plan._replace(search=search).find, options.method, report)


def _from_workers(
    project: Workspace, options: FindOptions, run: _Run, progress: Progress
) -> _Finders:
    work = partial(_proposals, options)
    with closing(map_images(project, work, run.to_do, run.failures, progress)) as done:
        for _, (image, found) in done:
            yield image, partial(_at_once, found)


def _proposals(
    options: FindOptions, project: Workspace, image: Image, progress: Progress
) -> tuple[Image, list[Detection]]:
    plan, found = plan_search(options, project, image), list[Detection]()
    plan.find(options.method, progress, found.extend)
    return plan.image, found


def _at_once(found: list[Detection], store: OnFound) -> None:
    store(found)


def _labelled(
    function: Callable[[NDArray], ArrayLike], project: Workspace, image: Image, progress: Progress
) -> dict[Detection, str]:
    progress("Segmenting", 0)
    check_incomplete(image)
    pixels = project.plane(image).read(image.specimen)
    labels = function(np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    return detections_of_labels(image, labels, pixels.shape[:2])
