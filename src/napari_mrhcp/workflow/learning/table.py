"""One image's instances as they stand: their statuses, labels and label sets."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import alike
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.workflow.learning.evidence import allowed_columns
from napari_mrhcp.workflow.learning.guard import why_stopped
from napari_mrhcp.workflow.learning.population import Population
from napari_mrhcp.workflow.learning.scoring import Scored
from napari_mrhcp.workflow.learning.standing import Standing
from napari_mrhcp.workflow.learning.versions import Calibrated

_FEWEST_EXAMPLES = 3
"""Nothing is accepted as a class that calibration has met less often than this."""


class Rules(NamedTuple):
    """Everything beside an image's own data that its table depends on."""

    taxonomy: Taxonomy
    audit_rate: float
    calibrated: Calibrated | None


class InstanceTable:
    """A row for each present instance, in order of id.

    Its predictions are those of the calibration that it was made with, whatever comes later.
    """

    def __init__(self, population: Population, scored: Scored | None, rules: Rules) -> None:
        present = np.flatnonzero(population.stored["state"] == State.PRESENT)
        self.image: Image = population.image
        self.stored: StoredInstances = population.stored.take(present)
        self.ids: NDArray[np.int64] = self.stored["id"].copy()
        self.rules = rules
        self.calibrated = rules.calibrated if scored else None
        self.scores = scored.scores[present] if scored else None
        self.columns = self.calibrated.model.record.labels if self.calibrated else ()
        """The label of each column of `sets` and `probabilities`."""
        self.stopped = ""
        """Why nothing is auto-accepted in this image, if so."""
        if self.calibrated and scored:
            self.stopped = why_stopped(self.calibrated.record, population, scored)

        count = len(present)
        self.status = np.zeros(count, np.int8)
        self.label = np.zeros(count, np.int32)
        """A person's label, else the auto-accepted one, else a group-only one, else 0."""
        self.accepted = np.zeros(count, np.int32)
        """The label that the model would auto-accept, whatever a person said, or 0."""
        self.sets = np.zeros((count, len(self.columns)), bool)
        self.probabilities = np.zeros((count, len(self.columns)), np.float32)
        """Among the classes that a group-only label leaves open."""
        self.audit = np.zeros(count, bool)
        self.pending = np.zeros(count, bool)
        """An audit that waits for its answer."""
        self.skipped = np.zeros(count, bool)
        self.settled = np.zeros(count, bool)
        """A person gave it a class, "not an object" or "cannot tell"."""
        self.inside = np.zeros(count, bool)
        """In the image's region of interest, or there is none."""
        self._derive(np.arange(count))

    @property
    def taxonomy(self) -> Taxonomy:
        return self.rules.taxonomy

    @property
    def model(self) -> int | None:
        """The version that made the predictions, or None if there are none."""
        return self.calibrated.model.number if self.calibrated else None

    @property
    def calibration(self) -> int | None:
        """The calibration that was in use when the table was made."""
        return self.rules.calibrated.number if self.rules.calibrated else None

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: Iterable[int]) -> NDArray[np.intp]:
        wanted = np.fromiter(ids, np.int64)
        rows = np.searchsorted(self.ids, wanted)
        if (rows == len(self)).any() or (self.ids[rows] != wanted).any():
            absent = np.setdiff1d(wanted, self.ids)[0]
            raise MrhcpError(f"{self.image.name} has no instance {absent}.")
        return rows

    def label_set(self, row: int) -> list[int]:
        """The labels in a row's set, likeliest first."""
        members = np.flatnonzero(self.sets[row])
        order = np.argsort(-self.probabilities[row, members], kind="stable")
        return [self.columns[c] for c in members[order]]

    def label_sets(self, rows: NDArray[np.intp]) -> tuple[list[list[int]], NDArray[np.intp]]:
        """The distinct `label_set`s of many rows, and which of them each row has."""
        order = np.argsort(-self.probabilities[rows], axis=1, kind="stable")
        members = np.where(np.take_along_axis(self.sets[rows], order, 1), order + 1, 0)
        first, which = alike(members)
        return [self.label_set(row) for row in rows[first].tolist()], which

    @property
    def blind(self) -> NDArray[np.bool_]:
        """Audits that have no answer yet, skipped ones included. Show no prediction for them."""
        return self.audit & ~self.settled

    @property
    def open(self) -> NDArray[np.bool_]:
        """Waits for a person: audits, and whatever is neither decided nor auto-accepted."""
        return self.pending | (self.inside & ~self.settled & (self.status != Status.AUTO))

    def queue(self) -> NDArray[np.intp]:
        """The open rows: audits by rank, then the flagged set by set, then the skipped."""
        rows = np.flatnonzero(self.open)
        sets = np.packbits(self.sets[rows] & ~self.pending[rows, None], axis=1).T
        keys = self.stored["rank"][rows], *sets, ~self.pending[rows], self.skipped[rows]
        return rows[np.lexsort(keys)]

    def update(self, changed: StoredInstances) -> NDArray[np.intp]:
        """Take in new decisions on some instances, and return their rows."""
        rows = self.rows(changed["id"])
        self.stored[rows] = changed
        self._derive(rows)
        return rows

    def _derive(self, rows: NDArray[np.intp]) -> None:
        stored = self.stored.take(rows)
        standing = Standing(stored, self.image, self.rules.taxonomy, self.rules.audit_rate)
        for name in ("audit", "pending", "skipped", "settled", "inside"):
            getattr(self, name)[rows] = getattr(standing, name)
        self._predict(rows, np.where(standing.partial, standing.label, stored["within"]))
        predicted = standing.inside & (self.scores is not None)
        # What a person found too hard to answer is not decided for them.
        undecided = ~standing.settled & ~standing.skipped
        auto = predicted & undecided & (self.accepted[rows] != NO_LABEL)
        self.label[rows] = np.where(auto, self.accepted[rows], standing.label)
        statuses: dict[Status, Any] = {
            Status.REJECTED: standing.label == NOT_OBJECT,
            Status.UNCLEAR: standing.label == CANNOT_TELL,
            Status.CONFIRMED: standing.settled,
            Status.AUTO: auto,
            Status.FLAGGED: predicted,
        }
        self.status[rows] = np.select([*statuses.values()], [*statuses], Status.UNCLASSIFIED)

    def _predict(self, rows: NDArray[np.intp], group: NDArray) -> None:
        if self.scores is None or self.calibrated is None:
            return
        record = self.calibrated.record
        accepted = np.zeros(len(rows), bool)
        self.probabilities[rows] = record.main.goal.adjusted(self.scores[rows]).probabilities
        detectors, free = self.stored["detector"][rows], group == NO_LABEL
        for detector in np.unique(detectors[free]).tolist():
            part = free & (detectors == detector)
            decided = record.of_detector(detector).apply(self.scores[rows[part]])
            self.sets[rows[part]], accepted[part] = decided
        if not free.all():
            confined, within = rows[~free], record.thresholds.within
            allowed = allowed_columns(group[~free], self.rules.taxonomy, self.columns)
            self.sets[confined], accepted[~free] = within.apply(self.scores[confined], allowed)
            # Thresholds pooled over other groups say nothing of classes that were just split off.
            accepted[~free] &= allowed @ record.thresholds.support >= 1 / within.goal.level
            odds = (self.probabilities[confined] + 1e-30) * allowed
            self.probabilities[confined] = odds / odds.sum(axis=1, keepdims=True)
        column = self.sets[rows].argmax(axis=1)
        if record.main.goal.max_error:
            accepted &= np.take(record.thresholds.support, column) >= _FEWEST_EXAMPLES
        label = np.take(self.columns, column)
        self.accepted[rows] = np.where(accepted & (not self.stopped), label, NO_LABEL)
