"""Setting a study up: scale bars, subjects and conditions, and the choices that it remembers."""

import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import counted, listed
from napari_mrhcp.store import images, records
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.batches import map_images, on_cluster
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.scale_bars import ScaleBar

_LENGTH = re.compile(r"\s*(\d+(?:[.,]\d+)?|[.,]\d+)\s*([^\d\s.,]+)\s*")
_MARGIN = 4


class ScaleBarGroup(NamedTuple):
    """Images whose scale bars have the same length and the same label."""

    images: list[Image]
    bar: "ScaleBar"
    picture: NDArray
    """RGB pixels of the bar and its label, for a person to read."""


class ScaleBars(NamedTuple):
    """The scale bars of some images."""

    groups: list[ScaleBarGroup]
    without: list[Image]
    """The images in which none was found."""
    failures: list[str]

    def __str__(self) -> str:
        found = sum(len(group.images) for group in self.groups)
        count = counted(found + len(self.without), "image")
        return " ".join([f"Found a scale bar in {found:,} of {count}.", *self.failures])


class ScaleSet(NamedTuple):
    """The pixel sizes that scale bars gave, in µm."""

    sizes: list[tuple[Image, float]]
    failures: list[str]
    """A line for each image that was left as it was."""

    def __str__(self) -> str:
        sizes = listed(list(dict.fromkeys(f"{size:.4g} µm" for _, size in self.sizes)))
        return f"Set the pixel size of {counted(len(self.sizes), 'image')}: {sizes}."


class StudyStatus(NamedTuple):
    """How far a study has been set up."""

    set_up: bool = False
    """Its images were gone through, or the work on them has begun."""
    by_region: bool | None = None
    """Whether it keeps to regions such as cells. None until that has been chosen."""
    find_method: str | None = None
    """The way of finding objects that was chosen."""


def find_scale_bars(
    project: Workspace,
    which: Iterable[ImageRef] | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> ScaleBars:
    """Find the images' burnt-in scale bars, and leave out their data bars as one undoable step.

    An image that has objects is left as it is, since its counts would change.

    A data bar is a flat strip with writing at the foot of an image. A scale bar is found there, or
    inside the picture if it is about white or black. Its length is taken between the middles of its
    end ticks. Images of over 100 megapixels are not searched.

    Parameters
    ----------
    which : iterable of images, optional
        By default, all.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    ScaleBars
        Give each of its groups to `set_scale_bar`, with the length that its label says.
    """
    found = _read(on_cluster(project, scheduler), project.images(which), progress)
    every = [*found.without, *(image for group in found.groups for image in group.images)]
    every = [image for image in every if not len(project.stored_instances(image))]
    if new := [image for image in every if image.bar_rows != project.image(image).bar_rows]:
        with project.entry(f"Leave out the data bar of {counted(len(new), 'image')}") as entry:
            for image in new:
                images.update(entry, image.id, bar_rows=image.bar_rows)
    return found


def set_scale_bar(
    project: Workspace,
    which: Iterable[ImageRef] | ScaleBarGroup | None,
    length: str,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> ScaleSet:
    """Set pixel sizes from each image's burnt-in scale bar, and leave out its data bar.

    Parameters
    ----------
    which : iterable of images, ScaleBarGroup or None
        None is all the images.
    length : str
        What the bar stands for, with its unit, such as "2um" or "500 nm".
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    ScaleSet
    """
    micrometres = _in_micrometres(length)
    if isinstance(which, ScaleBarGroup):
        found = ScaleBars([which], [], [])
    else:
        found = _read(on_cluster(project, scheduler), project.images(which), progress)
    legible = [
        group for group in found.groups if group.images[0].bar_rows and group.bar.label.any()
    ]
    for group in legible if which is None else ():
        first = legible[0]
        if group.images[0].shape == first.images[0].shape and not group.bar.reads_like(first.bar):
            raise MrhcpError(
                f"The scale bars of {first.images[0].name} and {group.images[0].name} have "
                f"different labels. Name the images whose bar is {length}."
            )
    unsure = "no single scale bar was found. Give its pixel size, or measure the bar in napari."
    failures = found.failures + [f"{image.name}: {unsure}" for image in found.without]
    sizes = [(i, micrometres / group.bar.length) for group in found.groups for i in group.images]
    if not sizes:
        raise MrhcpError(failures[0] if failures else "The project has no images.")
    with project.entry(f"Set the scale of {counted(len(sizes), 'image')}") as entry:
        for image, size in sizes:
            rows = project.image(image).bar_rows or image.bar_rows
            images.update(entry, image.id, pixel_size_um=size, bar_rows=rows)
    return ScaleSet(sizes, failures)


def with_data_bar(project: Workspace, image: Image) -> Image:
    """The image, with the data bar that it shows if it has been given none. Nothing is stored."""
    from napari_mrhcp.detection.scale_bars import data_bar_rows

    return image._replace(bar_rows=image.bar_rows or data_bar_rows(project.plane(image)))


def study_status(project: Workspace) -> StudyStatus:
    """How far the study has been set up, which tells a front end what to offer next."""
    settings, db = project.settings, project.db
    begun = bool(images.select(db, "id = (SELECT image FROM instances WHERE state = 0 LIMIT 1)"))
    regions = bool(db.value("SELECT 1 FROM images WHERE regions NOT NULL AND NOT removed LIMIT 1"))
    by_region = True if regions else False if begun or settings.whole_images else None
    return StudyStatus(settings.set_up or by_region is not None, by_region, settings.find_method)


def remember(
    project: Workspace,
    *,
    set_up: bool | None = None,
    whole_images: bool | None = None,
    find_method: str | None = None,
) -> None:
    """Keep choices about the study, so that they are not asked for again.

    Parameters
    ----------
    set_up : bool, optional
        Pixel sizes, subjects and conditions need no more attention.
    whole_images : bool, optional
        Objects are counted in whole images, and not in regions.
    find_method : str, optional
        What `find_objects` uses by default.
    """
    given = {"set_up": set_up, "whole_images": whole_images, "find_method": find_method}
    records.update_settings(project.db, **{k: v for k, v in given.items() if v is not None})


def _read(project: Workspace, chosen: list[Image], progress: Progress) -> ScaleBars:
    """The images in the result have their data bars, which the store may lack."""
    found = ScaleBars([], [], [])
    with closing(map_images(project, _read_one, chosen, found.failures, progress)) as results:
        for _, (image, own) in results:
            if own is None:
                found.without.append(image)
            elif alike := [group for group in found.groups if group.bar.is_like(own.bar)]:
                alike[0].images.append(image)
            else:
                found.groups.append(own)
    return found


def _read_one(
    project: Workspace, stored: Image, progress: Progress
) -> tuple[Image, ScaleBarGroup | None]:
    from napari_mrhcp.detection.scale_bars import find_scale_bar

    progress("Looking for scale bars", 0)
    image = with_data_bar(project, stored)
    plane = replace(project.plane(stored), bar_rows=image.bar_rows)
    if (bar := find_scale_bar(plane)) is None:
        return image, None
    top, left, bottom, right = bar.box
    box = top - _MARGIN, left - _MARGIN, bottom + _MARGIN, right + _MARGIN
    return image, ScaleBarGroup([image], bar, plane.rgb(box))


def _in_micrometres(length: str) -> float:
    from napari_mrhcp.formats.units import micrometres

    match = _LENGTH.fullmatch(length)
    if match and re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[1]):
        raise MrhcpError(f"{length!r} can be read in two ways. Write it without the comma.")
    if value := match and micrometres(match[1].replace(",", "."), match[2]):
        return value
    raise MrhcpError(f"{length!r} is no length. Give a number and a unit, such as 2um or 500nm.")
