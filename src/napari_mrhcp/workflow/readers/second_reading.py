"""Drawing a random sample of labelled objects, to be read again without sight of their labels."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.store import answers, decisions, instances
from napari_mrhcp.store.answers import Answer
from napari_mrhcp.store.written_tables import remember_reading
from napari_mrhcp.workflow.readers.naming import reader_named, readers
from napari_mrhcp.workflow.workspace import Workspace

DEFAULT_SAMPLE = 100
_AT_ONCE = 2000


class SampledObject(NamedTuple):
    """Where to find an object, and nothing about its label."""

    instance: int
    image: str
    x: float
    y: float


class SecondReading(NamedTuple):
    """Objects to read again, in random order, so that any first part is a random sample too."""

    objects: list[SampledObject]
    how: Literal["second", "repeat"]
    """What to pass to `decide` with the answers."""


def second_reading(
    project: Workspace,
    size: int = DEFAULT_SAMPLE,
    *,
    reader: str | None = None,
    repeat: bool | None = None,
) -> SecondReading:
    """Draw labelled objects at random for a second reading.

    Every reader, and every copy of the project, gets them in the same order. Those that the reader
    has already read are left out.

    Parameters
    ----------
    size : int
        The most objects to draw.
    reader : str, optional
        Who will read them. Default: the project's `reader`.
    repeat : bool, optional
        Draw from the reader's own labels, to measure their repeatability. By default that is done
        only if nobody else has given any.

    Returns
    -------
    SecondReading
    """
    if size < 1:
        raise MrhcpError(f"A second reading needs at least one object, not {size}.")
    name = reader_named(project, reader)
    repeat = readers(project) == [name] if repeat is None else repeat

    def waits(given: list[Answer]) -> bool:
        own = [answer for answer in given if answer.reader == name]
        if repeat:
            return bool(own) and all(a.reading == 1 and not a.settles for a in own)
        return not own

    chosen = list(islice((n for n, given in _in_random_order(project) if waits(given)), size))
    if not chosen:
        whose = f"of {name}'s labels" if repeat else "label by another reader"
        raise MrhcpError(f"There is no{'ne' * repeat} {whose} that {name} has yet to read again.")
    remember_reading(project.db, chosen, repeat)
    names = {image.id: image.name for image in project.images()}
    stored = instances.by_id(project.db, chosen)[["id", "image", "x", "y"]].tolist()
    found = {n: SampledObject(n, names[image], x, y) for n, image, x, y in stored}
    return SecondReading([found[n] for n in chosen], "repeat" if repeat else "second")


def _in_random_order(project: Workspace) -> Iterator[tuple[int, list[Answer]]]:
    """The objects that a person gave a class or a verdict, each with its answers."""
    taxonomy, ids, ranks = project.taxonomy, [np.empty(0, int)], [np.empty(0)]
    for image in decisions.images_with_any(project.db):
        stored = project.stored_instances(image)
        labels = set(stored["label"].tolist()) - {NO_LABEL}
        settled = np.isin(stored["label"], [n for n in labels if len(taxonomy.allowed(n)) < 2])
        stored = stored[settled & image.regions.contains(np.c_[stored["y"], stored["x"]])]
        ids.append(stored["id"])
        ranks.append(stored["rank"])
    # A rank's later digits are as random as its first, which decide what is audited.
    order = np.concatenate(ids)[np.argsort(np.concatenate(ranks) * 2**20 % 1)].tolist()
    for start in range(0, len(order), _AT_ONCE):
        part = order[start : start + _AT_ONCE]
        standing = answers.standing(project.db, part)
        yield from ((number, standing[number]) for number in part if number in standing)
