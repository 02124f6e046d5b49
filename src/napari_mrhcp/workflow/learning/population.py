"""The instances of one image that are measured and scored together."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT
from napari_mrhcp.features.spec import Sample
from napari_mrhcp.store import instances, records
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State, StoredInstances
from napari_mrhcp.workflow.learning.standing import Mask, Standing
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.classifier.field import Field


@dataclass(frozen=True, eq=False)
class Population:
    """An image's instances, deleted ones included, or else its probes.

    It has a row for each instance's outline, then one for the first outline of each that was
    found by a machine and mended by a person.
    """

    image: Image
    stored: StoredInstances
    probes: bool = False

    @classmethod
    def of(cls, project: Workspace, image: Image) -> Self:
        return cls(image, project.stored_instances(image, State.PRESENT, State.DELETED))

    def __len__(self) -> int:
        return len(self.outline_ids)

    @property
    def slot(self) -> int:
        """Its place in the cache."""
        return -self.image.id if self.probes else self.image.id

    @cached_property
    def mended(self) -> NDArray[np.intp]:
        origin = self.stored["origin"]
        by_machine = (origin == Origin.DETECTOR) | (origin == Origin.SEGMENTER)
        return np.flatnonzero(by_machine & (self.stored["outline"] != self.stored["first_outline"]))

    @cached_property
    def outline_ids(self) -> NDArray[np.int64]:
        return np.concatenate([self.stored["outline"], self.stored["first_outline"][self.mended]])

    @cached_property
    def owners(self) -> StoredInstances:
        """The instance of each row."""
        return np.concatenate([self.stored, self.stored[self.mended]])

    def confidences(self, project: Workspace) -> NDArray[np.float64]:
        """For each row. What no detector found has one half, which says nothing."""
        owners = self.owners
        found = np.array(instances.confidences(project.db, owners["id"]))
        return np.where(owners["detector"], found, 0.5)

    @property
    def as_found(self) -> NDArray[np.intp]:
        """For each instance, the row that calibrates."""
        rows = np.arange(len(self.stored))
        rows[self.mended] = np.arange(len(self.stored), len(self))
        return rows

    def sample(self, project: Workspace, rows: NDArray | slice = slice(None)) -> Sample:
        return project.plane(self.image), instances.outlines(project.db, self.outline_ids[rows])

    def field(self, project: Workspace, features: NDArray, groups: tuple[int, ...]) -> "Field":
        """What the classifier sees, with no labels."""
        from napari_mrhcp.classifier.field import Field

        owners = self.owners
        return Field(
            key=self.image.key,
            unit=self.image.unit,
            shape=self.image.shape,
            pixel_size_um=self.image.pixel_size_um,
            centres=np.column_stack([owners["y"], owners["x"]]),
            features=features,
            detector=_detector_beliefs(project, owners, groups),
            # The rank's low digits: uniform, and independent of being an audit.
            draw=(owners["rank"] * 2**24 % 1 * (1 - 1e-7)).astype(np.float32),
            targets=np.full(len(self), -1),
            calibrates=np.zeros(len(self), bool),
            familiar=False,
            load=partial(self.sample, project),
        )


@dataclass(frozen=True, eq=False)
class Labelled:
    """A population, and for each of its instances a label and what that label may do."""

    population: Population
    label: NDArray[np.int32]
    trains: Mask
    fair: Mask
    skipped: Mask
    audit: Mask
    """In the unbroken run, and answered or skipped by a person."""
    wholesale: bool
    """Its fair labels are more than its audits."""


def labelled(project: Workspace, image: Image) -> list[Labelled]:
    """The image's instances, and then its probes if it has any."""
    population = Population.of(project, image)
    stored = population.stored
    standing = Standing(stored, image, project.taxonomy, project.settings.audit_rate)
    fair = standing.fair & ~_taught(project, image, stored)
    audit = fair & standing.run & standing.audit & ~standing.pending
    wholesale = bool(standing.wholesale.any())
    found = [
        Labelled(
            population, standing.label, standing.trains, fair, ~standing.settled, audit, wholesale
        )
    ]
    probes = project.stored_instances(image, State.PROBE)
    if len(probes):
        twin = places(stored["id"], probes["twin"])
        false, matched = probes["twin"] == 0, twin >= 0
        label = np.where(false, NOT_OBJECT, np.where(matched, standing.label[twin], CANNOT_TELL))
        trains = matched & standing.trains[twin] | false & image.complete
        # False detections join the sample at the rate at which the true ones are in it.
        rate = standing.fair[standing.inside].mean() if standing.inside.any() else 0
        fair = matched & standing.fair[twin] | false & image.complete & (probes["rank"] < rate)
        fair &= ~_taught(project, image, probes)
        skipped = matched & ~standing.settled[twin]
        hidden = Population(image, probes, probes=True)
        found.append(Labelled(hidden, label, trains, fair, skipped, np.zeros_like(fair), wholesale))
    return found


def _detector(project: Workspace, number: int) -> dict[str, list]:
    return json.loads(records.get(project.db, "detector", number) or "{}")


def _taught(project: Workspace, image: Image, stored: StoredInstances) -> Mask:
    """Found by a detector that was trained on this very image."""
    numbers = set(stored["detector"].tolist()) - {0}
    taught = [n for n in numbers if image.key in _detector(project, n).get("trained_on", ())]
    return np.isin(stored["detector"], taught)


def _detector_beliefs(
    project: Workspace, owners: StoredInstances, groups: tuple[int, ...]
) -> NDArray:
    beliefs = np.full((len(owners), len(groups)), np.nan, np.float32)
    for number in set(owners["detector"].tolist()) - {0}:
        known = _detector(project, number).get("groups", [])
        if len(known) < 2 or not set(known) <= set(groups):
            continue
        rows = np.flatnonzero(owners["detector"] == number)
        logits = np.array(instances.logits(project.db, owners["id"][rows]))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        beliefs[rows] = odds / odds.sum(axis=1, keepdims=True) @ np.equal.outer(known, groups)
    return beliefs
