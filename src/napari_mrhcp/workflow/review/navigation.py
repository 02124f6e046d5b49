"""Which image and which question to turn to next."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.store import images
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.learning.measuring import read_part, read_parts
from napari_mrhcp.workflow.learning.promise import promise
from napari_mrhcp.workflow.learning.state import LearningState, current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.learning.training import table_of, table_of_ids
from napari_mrhcp.workflow.review.reviewing import present
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_HAS_INSTANCES = (
    f"EXISTS (SELECT 1 FROM instances WHERE image = images.id AND state = {State.PRESENT})"
)
_SPARE_IMAGES, _SPARES = 20, 200


class Turn(NamedTuple):
    """A place in the queue: a `Question` with no prediction."""

    instance: int
    image: Image
    audit: bool = False
    reserve: bool = False
    """It is for the time that retraining takes, once the round is over."""


class Upcoming(NamedTuple):
    """What is left of the round that was planned last."""

    turns: tuple[Turn, ...] = ()
    answers_left: int | None = None
    """About how many it takes to finish, if that is known."""
    skipped: tuple[Turn, ...] = ()
    """Listed once nothing else is left."""

    @property
    def planned(self) -> bool:
        """Whether more than the reserve is left."""
        return bool(self.turns) and not self.turns[0].reserve

    def without(self, answered: Collection[int]) -> "Upcoming":
        turns, skipped = (
            tuple(turn for turn in some if turn.instance not in answered)
            for some in (self.turns, self.skipped)
        )
        left = self.answers_left and max(self.answers_left - len(self.turns) + len(turns), 0)
        return Upcoming(turns, left, skipped)


def waiting(table: InstanceTable) -> NDArray[np.bool_]:
    """The rows that the queue will still ask about."""
    return table.open & ~table.skipped


def unsearched_images(project: Workspace) -> list[Image]:
    """The images in which nobody has looked for objects yet."""
    searched = "detected_by NOT NULL OR complete OR searched OR regions_searched"
    return images.select(project.db, f"NOT ({searched} OR {_HAS_INSTANCES})")


def image_of(project: Workspace, instance: int) -> Image:
    """The image that an instance lies in.

    Parameters
    ----------
    instance : int
        The instance's id.
    """
    [image] = present(project, [instance])["image"]
    return project.image(image)


def last_worked_on(project: Workspace) -> Image | None:
    """Of the images that have instances, the one changed last; else the first image."""
    chosen = images.select(project.db, _HAS_INSTANCES) or project.images()[:1]
    return max(chosen, key=lambda image: image.revision, default=None)


def upcoming(project: Workspace, images: Iterable[ImageRef] | None = None) -> Upcoming:
    """The planned questions that still wait, in order. Unlike `queue`, it computes nothing.

    Parameters
    ----------
    images : list, optional
        The images to keep to. Default: every image.
    """
    state, chosen = current_state(project), {image.id: image for image in project.images(images)}
    plan = state.record.round
    questions = np.array(plan.questions, np.int64)
    asked = table_of_ids(project, state, questions)
    rows = np.flatnonzero(waiting(asked) & np.isin(asked.stored["image"], [*chosen]))
    columns = places(questions, asked.ids), asked.ids, asked.stored["image"], asked.audit
    turns = tuple(
        Turn(instance, chosen[image], audit, place >= plan.size)
        for place, instance, image, audit in sorted(
            zip(*(column[rows].tolist() for column in columns), strict=True)
        )
    )
    if plan.kind == "varied":  # the first model takes longest, since every object is measured
        turns += _spares(project, state, chosen.values())
    skipped: tuple[Turn, ...] = ()
    if plan.kind == "done" and chosen:
        labels = table_of(list(read_parts(project, list(chosen.values()))), state)
        own = labels.open & labels.skipped & (labels.stored["state"] == State.PRESENT)
        skipped = tuple(Turn(n, chosen[i]) for n, i in labels.stored[own][["id", "image"]].tolist())
    return Upcoming(turns, promise(project).answers_left, skipped)


def _spares(project: Workspace, state: LearningState, among: Iterable[Image]) -> tuple[Turn, ...]:
    """A few undecided instances from each of some images, at random."""
    some, found = sorted(among, key=lambda image: image.digest)[:_SPARE_IMAGES], list[Turn]()
    for image in some:
        table = table_of([read_part(project, image)], state)
        free = waiting(table) & ~np.isin(table.ids, state.record.round.questions)
        stored = table.stored[free & ~table.audit & (table.stored["state"] == State.PRESENT)]
        ids = stored["id"][np.argsort(stored["rank"])[: _SPARES // len(some)]].tolist()
        found += [Turn(instance, image, reserve=True) for instance in ids]
    return tuple(found)
