"""Which instances are audits, and which labels may train or calibrate."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State, StoredInstances
from napari_mrhcp.workflow.finding.found import in_region

Mask = NDArray[np.bool_]


class Standing:
    """What people have said about some of one image's instances. Each array has a row for each."""

    def __init__(
        self, stored: StoredInstances, image: Image, taxonomy: Taxonomy, audit_rate: float
    ) -> None:
        self._stored, self._image = stored, image
        given, rows = np.unique(stored["label"], return_inverse=True)
        meanings = [taxonomy.allowed(label) for label in given.tolist()]
        resolved = [
            m[0] if len(m) == 1 else label for m, label in zip(meanings, given, strict=True)
        ]
        self.label = np.array(resolved, np.int32)[rows]
        """The stored label, as a class wherever it now means just one."""
        self.partial: Mask = np.array([len(m) > 1 for m in meanings], bool)[rows]
        """Known only to be one of several classes."""
        self.label[(stored["state"] == State.DELETED) & (self.label == NO_LABEL)] = NOT_OBJECT
        self.settled: Mask = (self.label != NO_LABEL) & ~self.partial
        self.inside: Mask = in_region(image, np.column_stack([stored["y"], stored["x"]]))

        reason = stored["reason"]
        self._imported = self.settled & (reason == Reason.IMPORTED)
        self._picked = self.settled & (reason == Reason.IMPORTED_PICKED)
        self._picked |= (stored["origin"] == Origin.DRAWN) & (not image.complete)
        self._drawn = (stored["rank"] < audit_rate) & self.inside & ~self._picked
        self.audit: Mask = self._drawn & ~self._imported
        # To answer an audit with only its group is to skip the question.
        groups = [group.id for group in taxonomy.groups]
        half_answered = self.partial & (reason == Reason.AUDIT) & np.isin(self.label, groups)
        self.skipped: Mask = ~self.settled & (stored["skipped"] | half_answered)
        self.pending: Mask = self.audit & ~self.settled & ~self.skipped

    @property
    def trains(self) -> Mask:
        present = self._stored["state"] != State.DELETED
        return present & self.settled & (self.label != CANNOT_TELL) & ~self._stored["disputed"]

    @cached_property
    def run(self) -> Mask:
        """The unbroken run of answered audits, in order of rank. Needs the whole image."""
        order = np.flatnonzero(self._drawn)
        order = order[np.argsort(self._stored["rank"][order])]
        reason = self._stored["reason"][order]
        breaks = self.pending[order] | (reason == Reason.BULK)
        length = int(breaks.argmax()) if breaks.any() else len(order)
        # An audit left blank while later ones were answered was skipped, most likely for being
        # hard. Ending the run just before it would keep only easy ones.
        if (reason[length:] == Reason.AUDIT).any() and self.pending[order[length]]:
            length += 1
        run = np.zeros(len(self._stored), bool)
        run[order[:length]] = True
        return run

    @cached_property
    def wholesale(self) -> Mask:
        """The labels that are fair without being audits. Needs the whole image."""
        if self.settled[self.inside].all() and not self._picked.any():
            return self.inside
        # Where other labels stop at the group, those that name a class were not chosen at random.
        coarse = self.partial.any() or self._stored["within"].any()
        return self._imported & self.inside & (not coarse)

    @property
    def fair(self) -> Mask:
        """May calibrate. Those of them that are not `settled` are skipped audits."""
        return (self.run | self.wholesale) & (self.label != CANNOT_TELL)
