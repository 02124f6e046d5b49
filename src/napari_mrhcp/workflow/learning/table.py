"""The table of instances: what people said of them, what a model predicts, and their statuses."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.acceptance import Flag, accept
from napari_mrhcp.conformal.calibration import Calibration, Goal
from napari_mrhcp.core.arrays import alike, grouped, places
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Basis, Status
from napari_mrhcp.core.predictions import Predictions
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State, StoredInstances
from napari_mrhcp.workflow.finding.found import in_region
from napari_mrhcp.workflow.learning.state import Forecast, LearningState, among

Mask = NDArray[np.bool_]
OUTCOME = ("probabilities", "sets", "flags", "uncertainty", "grounds")
"""The columns that a model and its thresholds give, and that freezing stores."""
_FEWEST_IN_A_WHOLE_IMAGE = 20
"""An image with fewer instances may be wholly decided just because they were hard."""


class InstanceTable:
    """The instances of one image, or of several that one model predicts in, as columns.

    Its predictions are those of the `state` that it was made with, whatever comes later.

    Attributes
    ----------
    ids, stored : array
        The instances' ids, and their rows in the store.
    status, basis, flags : array
        Each row's `Status`; its `Basis` if it is auto-accepted; and else the `Flag` that says why.
    label : array
        A person's label, else the auto-accepted one, else a group-only one, else 0.
    accepted : array
        The label that would be auto-accepted, whatever a person said, or 0.
    sets, probabilities : (n, columns) array
        Within the classes that a group-only label leaves open. `columns` has their labels.
    settled, skipped, inside : array of bool
        A person gave a class or a verdict; or skipped it; it lies in the image's regions.
    audit, pending : array of bool
        It is an audit; and waits for its answer.
    inclusion : array
        For an audit in the unbroken run of answered ones, its chance of being drawn. Else 0.
    provisional : bool
        Its predictions lack the embeddings. No threshold holds for those, so its sets are
        suggestions, and it accepts nothing.
    """

    def __init__(
        self,
        images: Sequence[Image],
        stored: StoredInstances,
        state: LearningState,
        predictions: Predictions | None = None,
        unfamiliar: Sequence[str] = (),
        frozen: Arrays | None = None,
        provisional: bool = False,
    ) -> None:
        self.images, self.stored, self.state = images, stored, state
        self.ids: NDArray[np.int64] = stored["id"].copy()
        self.predictions, self._frozen, self.provisional = predictions, frozen, provisional
        self.version = state.model_for(abs(images[0].id)) if predictions else None
        self.columns: tuple[int, ...] = self.version.record.labels if self.version else ()
        self.model = self.version.number if self.version else None
        if frozen:
            self.columns, self.model = tuple(frozen["columns"].tolist()), int(frozen["model"])
        self.unfamiliar = unfamiliar or [""] * len(images)
        self.place = places(np.array([image.id for image in images]), stored["image"])
        self.inside = np.ones(len(stored), bool)
        if any(image.regions.digest for image in images):
            for rows in grouped(self.place):
                centres = np.c_[stored["y"][rows], stored["x"][rows]]
                self.inside[rows] = in_region(images[self.place[rows[0]]], centres)
        self.follow(state)

    sample: NDArray[np.intp]
    key: NDArray[np.float64]
    audit: Mask
    in_run: Mask
    status: NDArray[np.int8]
    label: NDArray[np.int32]
    given: NDArray[np.int32]
    within: NDArray[np.int32]
    settled: Mask
    skipped: Mask
    pending: Mask
    probabilities: NDArray[np.float32]
    sets: Mask
    flags: NDArray[np.int8]
    uncertainty: NDArray[np.float32]
    accepted: NDArray[np.int32]
    grounds: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.ids)

    def follow(self, state: LearningState) -> None:
        """Derive every column again, under other thresholds or audits."""
        self.state, stored = state, self.stored
        self.sample, self.key = np.full(len(stored), -1), np.ones(len(stored))
        self.audit, self.in_run = np.zeros((2, len(stored)), bool)
        for index, sample in enumerate(state.record.samples):
            rows = np.flatnonzero(among(stored["first_outline"], sample.members) & self.inside)
            self.sample[rows], self.key[rows] = index, sample.keys(stored["rank"][rows])
            self.audit[rows] = self.key[rows] < sample.rate
            self.in_run[rows] = self.key[rows] < sample.answered
        vars(self).update(self._derive(slice(None)))

    def of_images(self, ids: NDArray) -> "InstanceTable":
        """The rows of some of the images."""
        own = np.isin([image.id for image in self.images], ids)
        images, reasons = [*compress(self.images, own)], [*compress(self.unfamiliar, own)]
        found = self.predictions and self.predictions[own[self.place]]
        return InstanceTable(images, self.stored[own[self.place]], self.state, found, reasons)

    def split(self) -> Iterator["InstanceTable"]:
        """A table for each image, whose rows must lie together. Far quicker than making each."""
        columns = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray | Predictions)}
        ends = self.place.searchsorted(np.arange(len(self.images) + 1)).tolist()
        slices = map(slice, ends, ends[1:])
        for image, reason, rows in zip(self.images, self.unfamiliar, slices, strict=True):
            own = copy(self)
            vars(own).update({name: column[rows] for name, column in columns.items()})
            own.images, own.unfamiliar, own.place = [image], [reason], 0 * own.place
            yield own

    def under(self, state: LearningState, rows: Any = slice(None)) -> "InstanceTable":
        """Some rows, with the same predictions under other thresholds or audits."""
        found = self.predictions and self.predictions[rows]
        return InstanceTable(
            self.images,
            self.stored[rows],
            state,
            found,
            self.unfamiliar,
            self._frozen,
            self.provisional,
        )

    @property
    def image(self) -> Image:
        """The image, where the table is of just one."""
        [image] = self.images
        return image

    @property
    def taxonomy(self) -> Taxonomy:
        return self.state.taxonomy

    @property
    def calibration(self) -> int | None:
        """The number of the calibration that was in use, if there was a model."""
        return self.state.number if self.state.model or self._frozen else None

    @property
    def stopped(self) -> str:
        """Why the forecast does not hold in this image, if so."""
        return self.unfamiliar[0] if (self.flags == Flag.UNFAMILIAR_IMAGE).any() else ""

    @property
    def basis(self) -> NDArray[np.int8]:
        return self.grounds * (self.status == Status.AUTO)

    @property
    def blind(self) -> Mask:
        """Audits that have no answer yet, skipped ones included. Show no prediction for them."""
        return self.audit & ~self.settled

    @property
    def open(self) -> Mask:
        """Waits for a person: audits, and whatever is neither decided nor auto-accepted."""
        return self.pending | (self.inside & ~self.settled & (self.status != Status.AUTO))

    @property
    def sampled(self) -> Mask:
        """Is among those that some answered audits were drawn from."""
        return self._inclusion > 0

    @property
    def inclusion(self) -> NDArray[np.float64]:
        return self._inclusion * (self.in_run & self.settled)

    @property
    def trains(self) -> Mask:
        """Has a label that a model may learn from. An audit must not train what it judges."""
        usable = (
            self.settled & (self.given != CANNOT_TELL) & (self.stored["state"] != State.DELETED)
        )
        usable &= ~self.stored["disputed"]
        return usable & (~self.audit | among(self.ids, self.state.record.spent_audits))

    @property
    def random_sample(self) -> Mask:
        """Has an answer that was not asked for on account of what the object looks like."""

        def in_image(rows: Mask) -> NDArray:
            return np.bincount(self.place[rows], minlength=len(self.images))[self.place]

        stored, complete = self.stored, np.array([image.complete for image in self.images], bool)
        picked = self.settled & (stored["reason"] == Reason.IMPORTED_PICKED)
        picked |= (stored["origin"] == Origin.DRAWN) & ~complete[self.place]
        whole = in_image(self.inside) >= _FEWEST_IN_A_WHOLE_IMAGE
        whole &= in_image(picked | (self.inside & ~self.settled)) == 0
        # Where other labels stop at the group, those that name a class were not chosen at random.
        imported = (stored["reason"] == Reason.IMPORTED) & (in_image(self.within != NO_LABEL) == 0)
        drawn, taught = self.in_run.copy(), self.sample < 0
        for sample in self.state.record.samples:  # with the audits that have since been taught
            own = taught & among(stored["image"], sample.images)
            drawn, taught = (
                drawn | (own & (sample.keys(stored["rank"]) < sample.answered)),
                taught & ~own,
            )
        answered = (self.settled & (self.given != CANNOT_TELL)) | (self.skipped & drawn)
        return self.inside & answered & ~picked & (whole | imported | drawn)

    def rows(self, ids: Iterable[int]) -> NDArray[np.intp]:
        """The row of each of these instances."""
        wanted = np.fromiter(ids, np.int64)
        if ((rows := places(self.ids, wanted, self._by_id)) < 0).any():
            raise MrhcpError(f"{self.images[0].name} has no instance {wanted[rows < 0][0]}.")
        return rows

    def columns_of(self, labels: NDArray) -> NDArray[np.intp]:
        """Each label's column, or -1."""
        return places(np.array(self.columns), labels)

    def widened(self, values: NDArray, columns: Sequence[int]) -> NDArray:
        """Values for this table's `columns`, laid out for others. A label that it lacks gets 0."""
        padded = np.hstack([values, np.zeros((len(values), 1), values.dtype)])
        return padded[:, self.columns_of(np.array(columns))]

    def allowed(self, within: NDArray) -> Mask:
        """(n, columns): the classes that each group-only label may mean, and all for no label."""
        distinct, rows = np.unique(within, return_inverse=True)
        table = [np.isin(self.columns, self.taxonomy.allowed(n) or self.columns) for n in distinct]
        return np.array(table, bool).reshape(len(distinct), len(self.columns))[rows]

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

    def queue(self) -> NDArray[np.intp]:
        """The open rows: audits in their random order, the least certain, then the skipped."""
        rows = np.flatnonzero(self.open)
        turn = np.where(self.pending, self.key, -self.uncertainty)[rows]
        return rows[np.lexsort([turn, ~self.pending[rows], self.skipped[rows]])]

    def update(self, changed: StoredInstances) -> NDArray[np.intp]:
        """Take in new decisions on some instances, and return their rows."""
        rows = self.rows(changed["id"])
        self.stored[rows] = changed
        for name, values in self._derive(rows).items():
            getattr(self, name)[rows] = values
        return rows

    @cached_property
    def _by_id(self) -> NDArray[np.intp]:
        return np.argsort(self.ids, kind="stable")

    @property
    def _inclusion(self) -> NDArray[np.float64]:
        return np.array([*(each.inclusion for each in self.state.record.samples), 0])[self.sample]

    def _derive(self, rows: Any) -> Arrays:
        stored, taxonomy = self.stored[rows], self.taxonomy
        distinct, which = np.unique(stored["label"], return_inverse=True)
        partial = np.array([len(taxonomy.allowed(n)) > 1 for n in distinct.tolist()], bool)[which]
        given = np.array(list(map(taxonomy.resolve, distinct.tolist())), np.int32)[which]
        given[(stored["state"] == State.DELETED) & (given == NO_LABEL)] = NOT_OBJECT
        settled, within = (given != NO_LABEL) & ~partial, np.where(partial, given, stored["within"])
        # To answer a question with only a group is to skip it.
        asked = stored["answer"] > self.state.record.last_of_format_1
        asked = (stored["reason"] == Reason.AUDIT) | (asked & (stored["reason"] == Reason.FLAGGED))
        halfway = partial & asked & np.isin(given, [group.id for group in taxonomy.groups])
        skipped = ~settled & (stored["skipped"] | halfway)
        found = self._outcome(rows, within, skipped)
        predicted = self.inside[rows] & found["probabilities"].any(axis=1)
        auto = predicted & ~settled & (found["flags"] == Flag.NONE)
        statuses: dict[Status, Any] = {
            Status.REJECTED: given == NOT_OBJECT,
            Status.UNCLEAR: given == CANNOT_TELL,
            Status.CONFIRMED: settled,
            Status.AUTO: auto,
            Status.FLAGGED: predicted,
        }
        return found | {
            "status": np.select([*statuses.values()], [*statuses]).astype(np.int8),
            "label": np.where(auto, found["accepted"], given),
            "given": given,
            "within": within,
            "settled": settled,
            "skipped": skipped,
            "pending": self.audit[rows] & ~settled & ~skipped,
        }

    def _outcome(self, rows: Any, within: NDArray, skipped: Mask) -> Arrays:
        """The columns of `OUTCOME`: as they were frozen, or else from `accept`."""
        count, width = len(within), len(self.columns)
        found: Arrays = {
            "probabilities": np.zeros((count, width), np.float32),
            "sets": np.zeros((count, width), bool),
            "flags": np.full(count, Flag.UNCALIBRATED, np.int8),
            "uncertainty": np.zeros(count, np.float32),
            "grounds": np.zeros(count, np.int8),
        }
        allowed = self.allowed(within) if within.any() else None
        if self._frozen:
            known = places(self._frozen["id"], self.ids[rows])
            for name, column in found.items():
                column[known >= 0] = self._frozen[name][known[known >= 0]]
            found["flags"][skipped & (found["flags"] == Flag.NONE)] = Flag.SKIPPED
            if allowed is not None:  # a person has since given another group
                found["flags"][(found["sets"] & ~allowed).any(axis=1)] = Flag.AMBIGUOUS
        elif self.predictions:
            predictions, unfamiliar = (
                self.predictions[rows],
                np.array([*map(bool, self.unfamiliar)]),
            )
            for own, calibration, basis in self._calibrations(rows, within):
                inputs = predictions[own], None if allowed is None else allowed[own]
                stopped = unfamiliar[self.place[rows][own]] & (basis == Basis.FORECAST)
                outcome = accept(calibration, *inputs, unfamiliar=stopped, skipped=skipped[own])
                found["sets"][own], found["flags"][own], found["uncertainty"][own] = outcome
                found["probabilities"][own] = calibration.inputs(*inputs).p.T
                found["grounds"][own] = basis
        would = (found["flags"] == Flag.NONE) | (found["flags"] == Flag.SKIPPED)
        labels = np.take(self.columns, found["sets"].argmax(axis=1)) if width else NO_LABEL
        return found | {"accepted": (labels * would).astype(np.int32)}

    def _calibrations(self, rows: Any, within: NDArray) -> list[tuple[NDArray, Calibration, Basis]]:
        """Which rows each calibration is for, and what it rests on."""
        assert self.version
        record, model = self.state.record, self.version.record
        choices: dict[int, Calibration | None] = dict(enumerate(record.calibrations))
        indices = [-1 if each.calibration is None else each.calibration for each in record.samples]
        which, basis = np.array([*indices, -1])[self.sample[rows]], Basis.AUDITED
        if self.state.by_forecast(abs(self.images[0].id)):
            forecast = Forecast() if record.refuted else record.forecast
            choices = {**forecast.by_detector, -1: forecast.within}
            which, basis = np.where(within, -1, self.stored["detector"][rows]), Basis.FORECAST
        none = Calibration(
            goal=Goal(), scoring=model.scoring, class_shares=model.class_shares or ()
        )
        if self.provisional:
            choices = {}
        return [
            (np.flatnonzero(which == n), choices.get(n) or none, basis)
            for n in np.unique(which).tolist()
        ]
