"""Bringing images and annotations into a project, whole or not at all."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.workflow.exchange.options import ImportOptions
from napari_mrhcp.workflow.exchange.planning import ImportPlan
from napari_mrhcp.workflow.exchange.previews import preview_pictures
from napari_mrhcp.workflow.exchange.saving import save
from napari_mrhcp.workflow.exchange.source_reader import Layer as Layer
from napari_mrhcp.workflow.exchange.source_reader import Source, SourceReader, title
from napari_mrhcp.workflow.exchange.summary import Imported
from napari_mrhcp.workflow.workspace import Workspace


def import_(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """Import images, annotations, folders and layers, as one undoable step.

    An object that has the same outline as an instance, or an IoU of 0.5 with it, is that instance.
    So is a point that its outline holds, or a box that it fits, and the finer shape is kept. Labels
    go to instances that have none or only a group, and never replace a person's. Deleted instances
    stay deleted, and an object whose centre lies in the data bar is left out.

    If a file leaves over 5% of an image's objects without a label, that image's labels count as
    `picked`.

    Parameters
    ----------
    *sources : str, Path or Layer
        Files, folders and layers. Their formats are known from their content.
    progress : callable, optional
        Told how far the import is.
    **options
        Any of the following, by name.
    images : str or Path, optional
        Where to look for the images first: a folder, or the one image.
    role : {"images", "objects", "regions", "excluded", "measurements"}, optional
        What the sources hold, in place of the guess. "objects" also accepts a reading that
        looks implausible.
    labels : {"all", "groups", "none"}
        Keep the labels, only their groups, or only the outlines.
    complete : bool
        Every object in these images is outlined.
    picked : bool
        The labelled objects are no random sample.
    mapping : mapping, optional
        The class for a name in the file. None keeps those objects without a label.
    add_classes : bool
        Add unknown names to a taxonomy that already has classes.
    classes : str or Path, optional
        For label images: a table of classes, a class image, or a folder of either.
    class_names : str or Path, optional
        A list of the names of classes 0, 1, 2 and so on.
    format : str, optional
        The format's name, in place of the guess.
    axes : str, optional
        The images' axes, such as "ZCYX".
    plane, scene : int, optional
        The plane, or the scene, that all objects are on, counted from 0.
    units : {"px", "um", "nm"}, optional
        The unit of a table's positions.
    values : {"objects", "classes"}, optional
        What a mask's values stand for.
    channel_files : {"auto", "join", "separate"}
        Whether files whose names differ only in a channel are one image.
    reader : str, optional
        Who gave the labels. Those of objects that another reader has labelled are then kept too,
        as a second reading.

    Returns
    -------
    Imported
    """
    with _source_reader(project) as reader:
        plan = ImportPlan(
            project, reader, sources, ImportOptions(**options), within(progress, 0, 0.7)
        )
        save(
            project,
            plan,
            f"Import {', '.join(map(title, sources))}"[:200],
            within(progress, 0.7, 1),
        )
        return plan.summary


def preview_import(
    project: Workspace, *sources: Source, progress: Progress = silent, **options: Any
) -> Imported:
    """Say what `import_` would do, and draw it on some of the images. Nothing changes.

    Parameters
    ----------
    *sources, progress, **options
        As for `import_`.

    Returns
    -------
    Imported
        Unknown classes are listed in it, not raised.
    """
    with _source_reader(project) as reader:
        plan = ImportPlan(project, reader, sources, ImportOptions(**options), progress)
        plan.summary.pictures = list(preview_pictures(plan.context))
        return plan.summary


@contextmanager
def _source_reader(project: Workspace) -> Iterator[SourceReader]:
    # Searching millions of new objects for cycles would take a quarter of a large import.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with closing(SourceReader(project)) as reader:
            yield reader
    finally:
        if collecting:
            gc.enable()
