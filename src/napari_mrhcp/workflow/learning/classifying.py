"""Giving instances their label sets."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import instances
from napari_mrhcp.store.history import Change
from napari_mrhcp.workflow.learning import scoring
from napari_mrhcp.workflow.learning.population import Population
from napari_mrhcp.workflow.learning.table import InstanceTable, Rules
from napari_mrhcp.workflow.learning.versions import calibrated, usable_model
from napari_mrhcp.workflow.workspace import ImageRef, Workspace


class Classified(NamedTuple):
    images: int
    failures: list[str]
    """A line for each image that could not be read."""


def rules(project: Workspace) -> Rules:
    return Rules(project.taxonomy, project.settings.audit_rate, calibrated(project))


def tables(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    compute: bool = True,
    under: Rules | None = None,
    failures: list[str] | None = None,
    progress: Progress = silent,
) -> Iterator[InstanceTable]:
    """Each image's table, under the current rules or those of an earlier table.

    Without `compute`, an image whose scores are not cached comes without predictions. So does one
    that cannot be read, if there is a list of `failures` to add it to.
    """
    chosen, under = project.images(images), under or rules(project)
    populations = (Population.of(project, image) for image in chosen)
    for batch, step in scoring.batches(populations, len(chosen), progress):
        step("Classifying objects", 0)
        results = _scored(project, under, batch, compute, failures, step)
        for population, scored in zip(batch, results, strict=True):
            yield InstanceTable(population, scored, under)


def table(
    project: Workspace,
    image: ImageRef,
    *,
    compute: bool = True,
    under: Rules | None = None,
    progress: Progress = silent,
) -> InstanceTable:
    """One image's table: see `tables`."""
    return next(tables(project, [image], compute=compute, under=under, progress=progress))


def refresh(project: Workspace, shown: InstanceTable, change: Change) -> list[int] | None:
    """Bring a table up to date in place, and return the rows that changed.

    Returns None where more than decisions changed: make a new table then.
    """
    if not change.only_decisions:
        return None
    changed = instances.by_id(project.db, change.instances)
    ours = (changed["image"] == shown.image.id) & (changed["state"] == instances.State.PRESENT)
    return shown.update(changed[ours]).tolist()


def outlines(project: Workspace, ids: Iterable[int]) -> list[Outline]:
    """The outlines of instances, in the order given."""
    ids = list(ids)
    stored = instances.by_id(project.db, ids)
    outline = dict(zip(stored["id"].tolist(), stored["outline"].tolist(), strict=True))
    if unknown := [number for number in ids if number not in outline]:
        raise MrhcpError(f"The project has no instance {unknown[0]}.")
    return instances.outlines(project.db, [outline[number] for number in ids])


def classify(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Classified:
    """Score every instance that has no cached score. A bad image does not stop the others.

    With a Dask `scheduler`, its workers measure the objects, which is most of the work.
    """
    model, images = usable_model(project), project.images(images)
    if scheduler:
        scoring.measure_on_cluster(project, model, images, scheduler, progress)
    failures: list[str] = []
    count = sum(1 for _ in tables(project, images, failures=failures, progress=progress))
    return Classified(count - len(failures), failures)


def _scored(
    project: Workspace,
    under: Rules,
    batch: list[Population],
    compute: bool,
    failures: list[str] | None,
    progress: Progress,
) -> list[scoring.Scored | None]:
    if under.calibrated is None:
        return [None] * len(batch)
    model = under.calibrated.model
    try:
        return scoring.scored(project, model, batch, progress, compute=compute)
    except MrhcpError as error:
        if failures is None or isinstance(error, Cancelled):
            raise
        problems = {p: problem for p in batch if (problem := project.problem_with(p.image))}
        if not problems:
            raise
        failures += problems.values()
        sound = [population for population in batch if population not in problems]
        results = dict(zip(sound, scoring.scored(project, model, sound, progress), strict=True))
        return [results.get(population) for population in batch]
