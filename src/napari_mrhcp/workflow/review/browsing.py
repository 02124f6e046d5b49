"""The instances of many images side by side, for the gallery and the plot."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.store.instances import INSTANCE_DTYPE, StoredInstances
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.learning.state import LearningState, current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.review import similarity
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

Rows = NDArray[np.intp]
View = Literal["round", "open", "auto", "decided", "mistakes", "all"]
Grouping = Literal["set", "class", "disagreement", "image", "none"]
Order = Literal["similarity", "uncertainty", "size", "given"]
MISTAKE_ODDS = 10
"""A label is a likely mistake when the model finds another this many times as likely."""
_KNOWN = 0.2
"""The mean probability that a class's own instances must get, for the model to dispute any."""
NEAREST = 300
_OPPOSITES = ("top", "bottom"), ("left", "right")


class Section(NamedTuple):
    """Rows of a `Catalogue` that the gallery shows under one heading."""

    title: str
    labels: tuple[int, ...]
    """Those that the title names."""
    rows: Rows


class Catalogue:
    """The instances of many images as one table, which can be filtered, grouped and sorted.

    An unanswered audit is `blind`. It has no prediction here, and is in no view, since even its
    neighbours would hint at one, and since a label given in bulk would spoil it as an audit.
    """

    def __init__(
        self,
        tables: Sequence[InstanceTable],
        state: LearningState,
        embeddings: similarity.Embeddings,
        seriation: Rows,
    ) -> None:
        self.tables = {table.image.id: table for table in tables}
        self.taxonomy = state.taxonomy
        self.columns = state.columns
        self._round = state.record.round
        self.spec, self.vectors = embeddings
        self.stored = np.concatenate(
            [np.empty(0, INSTANCE_DTYPE), *(table.stored for table in tables)]
        )
        self.ids = self.stored["id"].copy()
        self.failures: list[str] = []
        """A line for each image that is left out because it could not be read."""

        count = len(self.ids)
        self.status = np.zeros(count, np.int8)
        self.label = np.zeros(count, np.int32)
        self.settled = np.zeros(count, bool)
        self.blind = np.zeros(count, bool)
        self.inside = np.zeros(count, bool)
        self.sets = np.zeros((count, len(self.columns)), bool)
        self.predicted = np.zeros(count, np.int32)
        """The likeliest label, or 0."""
        self.confidence = np.zeros(count, np.float32)
        """The probability of the prediction."""
        self.uncertainty = np.zeros(count, np.float32)
        """One less the probability of the label, or else of the prediction."""
        self._by_id = np.argsort(self.ids)
        self._seriation = seriation
        starts = np.cumsum([0, *map(len, tables)]).tolist()
        self._starts = dict(zip(self.tables, starts, strict=False))
        for table in tables:
            self._take(table, np.arange(len(table)))

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: Iterable[int]) -> Rows:
        """The rows of those instances that may be shown."""
        wanted = ids if isinstance(ids, np.ndarray) else np.fromiter(ids, np.int64)
        rows = places(self.ids, wanted, self._by_id)
        rows = rows[rows >= 0]
        return rows[~self.blind[rows]]

    def view(self, name: View) -> Rows:
        """The round's rows, all that need review, the accepted, the decided, mistakes, or all."""
        auto = self.status == Status.AUTO
        views = {
            "open": ~self.settled & ~auto,
            "auto": auto,
            "decided": self.settled,
            "all": np.True_,
        }
        if name == "round":
            members = ~self.settled & np.isin(self.ids, self._round.questions[: self._round.size])
        else:
            members = self._disputed() if name == "mistakes" else views[name]
        return np.flatnonzero(members & ~self.blind & (self.inside | self.settled))

    def hide(self, audits: Iterable[int]) -> bool:
        """Make audits blind that were drawn after this was read. Returns whether any were."""
        rows = self.rows(audits)
        rows = rows[~self.settled[rows]]
        self.blind[rows] = True
        return len(rows) > 0

    def nearest(self, examples: Rows, count: int = NEAREST) -> Rows:
        """The rows that look most like any of the examples, which come first."""
        from scipy.spatial.distance import cdist

        rows = self.view("all")
        spread = examples[:: -(-len(examples) // 50)]
        distances = cdist(self.vectors[rows], self.vectors[spread], "sqeuclidean").min(axis=1)
        distances[np.isin(rows, examples)] = -1
        return rows[np.argsort(distances, kind="stable")[: len(examples) + count]]

    @cached_property
    def positions(self) -> NDArray[np.float32]:
        """(n, 2): each row on the first two principal components."""
        return similarity.principal_plane(self.vectors)

    @cached_property
    def span(self) -> float:
        """The side of a picture that holds nearly any of the objects, in the spec's pixels."""
        sides = [
            self.spec.zoom(table.image.pixel_size_um)
            * np.maximum(*(table.stored[b] - table.stored[a] for a, b in _OPPOSITES))
            for table in self.tables.values()
        ]
        usual, large = np.percentile(np.concatenate(sides), [50, 95])
        # In steps, so that a few more objects do not outdate every cached picture.
        return 2 ** (np.ceil(4 * np.log2(max(1.5 * usual, 1.2 * large))) / 4)

    @property
    def likeliest(self) -> NDArray[np.int32]:
        """A person's or the auto-accepted label, else the prediction, else a group-only label."""
        return np.where(self.settled | (self.predicted == NO_LABEL), self.label, self.predicted)

    def sections(self, rows: Rows, grouping: Grouping, order: Order) -> list[Section]:
        """Some rows in groups. Classes come in the taxonomy's order, and sets largest first."""
        rows = self._ordered(rows, order)
        kinds = self._kinds(rows, grouping)
        by_kind = np.lexsort(kinds.T)
        cuts = np.flatnonzero(np.diff(kinds[by_kind], axis=0).any(axis=1)) + 1
        parts = [part for part in np.split(rows[by_kind], cuts) if len(part)]
        found = [Section(*self._heading(part[0], grouping), part) for part in parts]
        if grouping == "class":
            turns = {label: turn for turn, label in enumerate(self.taxonomy.class_ids)}
            found.sort(key=lambda section: turns.get(section.labels[0], len(turns)))
        elif grouping != "image":
            found.sort(key=lambda section: -len(section.rows))
        return found

    def update(self, changed: StoredInstances) -> None:
        """Take in `Project.stored_rows` with new decisions. After other changes, browse again."""
        rows = places(self.ids, changed["id"], self._by_id)
        self.stored[rows[rows >= 0]] = changed = changed[rows >= 0]
        for image in np.unique(changed["image"]).tolist():
            table = self.tables[image]
            self._take(table, table.update(changed[changed["image"] == image]))

    def _ordered(self, rows: Rows, order: Order) -> Rows:
        if order == "given":
            return rows
        if order == "similarity":
            chosen = np.zeros(len(self), bool)
            chosen[rows] = True
            return self._seriation[chosen[self._seriation]]
        values = self.uncertainty if order == "uncertainty" else self.stored["area"]
        return rows[np.argsort(-values[rows], kind="stable")]

    def _disputed(self) -> NDArray[np.bool_]:
        """The scores are out of fold, so a class that one image has to itself is never known."""
        rows = np.flatnonzero(self.settled & np.isin(self.label, self.columns))
        kinds, support = (
            np.unique(self.label[rows], return_inverse=True)[1],
            1 - self.uncertainty[rows],
        )
        known = np.bincount(kinds, support) >= _KNOWN * np.bincount(kinds)
        disputed = np.zeros(len(self), bool)
        disputed[rows] = known[kinds] & (self.confidence[rows] > MISTAKE_ODDS * support)
        return disputed

    def _take(self, table: InstanceTable, own: Rows) -> None:
        rows = own + self._starts[table.image.id]
        self.settled[rows], self.inside[rows] = table.settled[own], table.inside[own]
        self.blind[rows] = blind = table.blind[own]
        self.status[rows] = np.where(blind, Status.UNCLASSIFIED, table.status[own])
        self.label[rows] = np.where(blind, NO_LABEL, table.label[own])
        if not table.columns:
            return
        probabilities = table.widened(table.probabilities[own], self.columns) * ~blind[:, None]
        self.sets[rows] = table.widened(table.sets[own], self.columns) & ~blind[:, None]
        self.confidence[rows] = probabilities.max(axis=1)
        predicted = np.take(self.columns, probabilities.argmax(axis=1))
        predicted = np.where(table.accepted[own] == NO_LABEL, predicted, table.accepted[own])
        self.predicted[rows] = np.where(blind, NO_LABEL, predicted)
        meant = np.where(self.settled[rows], self.label[rows], predicted)
        self.uncertainty[rows] = 1 - (probabilities * np.equal.outer(meant, self.columns)).sum(
            axis=1
        )

    def _kinds(self, rows: Rows, grouping: Grouping) -> NDArray:
        """(rows, keys): equal for the rows of one section."""
        if grouping == "set":
            unsettled = ~self.settled[rows] & (self.predicted[rows] != NO_LABEL)
            sets = np.packbits(self.sets[rows] & unsettled[:, None], axis=1)
            return np.column_stack([unsettled, self.label[rows] * ~unsettled, sets])
        keys = {
            "class": [self.likeliest[rows]],
            "disagreement": [self.likeliest[rows], self.predicted[rows]],
            "image": [self.stored["image"][rows]],
            "none": [np.zeros(len(rows))],
        }
        return np.column_stack(keys[grouping])

    def _heading(self, row: int, grouping: Grouping) -> tuple[str, tuple[int, ...]]:
        name, label, predicted = self.taxonomy.name, int(self.label[row]), int(self.predicted[row])
        if grouping == "none":
            return "Objects", ()
        if grouping == "image":
            return self.tables[self.stored["image"][row]].image.name, ()
        if grouping == "disagreement" and self.settled[row] and predicted not in (label, NO_LABEL):
            return f"{name(label)}, but like {name(predicted)}", (label, predicted)
        if grouping == "set" and predicted and not self.settled[row]:
            members = tuple(self.columns[column] for column in np.flatnonzero(self.sets[row]))
            return " or ".join(map(name, members)) or "Unusual: like no class", members
        label = label if self.settled[row] else predicted or label
        return name(label) or "No label yet", (label,)


def browse(
    project: Workspace, images: Iterable[ImageRef] | None = None, *, progress: Progress = silent
) -> Catalogue:
    """The instances of some images, or of all. An image that cannot be read is left out.

    Parameters
    ----------
    images : iterable of images, optional
        Default: all.
    """
    state = current_state(project)
    failures: list[str] = []
    every = classifying.tables(
        project, images, under=state, failures=[], progress=within(progress, 0, 0.5)
    )
    tables = [table for table in every if len(table)]
    try:
        embeddings = similarity.embeddings(project, tables, within(progress, 0.5, 0.9))
    except Cancelled:
        raise
    except MrhcpError:
        problems = [project.problem_with(table.image) for table in tables]
        failures = list(filter(None, problems))
        tables = [table for table, problem in zip(tables, problems, strict=True) if not problem]
        embeddings = similarity.embeddings(project, tables, within(progress, 0.5, 0.9))
    seriation = similarity.cached_seriation(project, embeddings.vectors, within(progress, 0.9, 1))
    catalogue = Catalogue(tables, state, embeddings, seriation)
    catalogue.failures = failures
    return catalogue
