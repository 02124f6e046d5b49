"""How well readers agree with each other and with the model, and how that is shown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation.document import ReportTable
from napari_mrhcp.evaluation.kappa import cohen_kappa

_HEADER = "Objects", "Agreement", "Kappa", "95% interval"
_MOST_CONFUSIONS = 10
NO_SECOND_READING = "No object has been labelled by two readers, or twice by one."


@dataclass(frozen=True)
class AgreementScore:
    """The share of objects on which two readings agree, and Cohen's kappa where it is defined."""

    name: str
    objects: int
    agreement: float
    kappa: float | None = None
    low: float | None = None
    high: float | None = None

    def cells(self) -> list[str]:
        kappa = ["", ""]
        if self.kappa is not None:
            kappa = [f"{self.kappa:.2f}", f"{self.low:.2f} to {self.high:.2f}"]
        return [self.name, f"{self.objects:,}", f"{self.agreement:.1%}", *kappa]


class ReaderConfusion(NamedTuple):
    """The objects to which two readers gave the same two different labels."""

    labels: tuple[str, str]
    instances: list[int]


@dataclass(frozen=True)
class ReaderPair:
    """The agreement of two readers, or of one reader's two readings."""

    readers: tuple[str, str]
    overall: AgreementScore
    on_groups: AgreementScore
    """With each label taken as its group."""
    classes: list[AgreementScore]
    """Each against all others. Its objects are those that either reader gave it."""
    groups: list[AgreementScore]
    model: list[AgreementScore]
    """Each reader against the model's likeliest class, on the objects that they could tell."""
    confusions: list[ReaderConfusion]
    """The commonest first."""

    def tables(self) -> list[ReportTable]:
        first, second = self.readers
        groups = [replace(group, name=f"Group {group.name}") for group in self.groups]
        by_group = [self.on_groups, *groups] if groups else []
        rows = [self.overall, *self.classes, *by_group, *self.model]
        note = "A class's or a group's objects are those that either reader put in it."
        note += " The rows on the model leave out “cannot tell”." * bool(self.model)
        found = [
            ReportTable(f"{first} and {second}", ["", *_HEADER], [r.cells() for r in rows], note)
        ]
        if self.confusions:
            common = [
                [*c.labels, f"{len(c.instances):,}"] for c in self.confusions[:_MOST_CONFUSIONS]
            ]
            found.append(ReportTable("Differences", [first, second, "Objects"], common, "", (0, 1)))
        return found

    def sentence(self) -> str:
        score, (first, second) = self.overall, self.readers
        value, interval = score.cells()[-2:]
        kappa = f" (Cohen's kappa {value}, 95% interval {interval})" if value else ""
        objects = counted(score.objects, "object")
        return f"{first} and {second} agreed on {score.agreement:.1%} of {objects}{kappa}."

    def as_dict(self) -> dict[str, Any]:
        found = asdict(self)
        overall = {name: value for name, value in found.pop("overall").items() if name != "name"}
        confusions = [confusion._asdict() for confusion in self.confusions]
        return {"readers": self.readers} | overall | found | {"confusions": confusions}


@dataclass(frozen=True)
class Agreement:
    """The agreement of every pair of readers who have labelled the same objects."""

    pairs: list[ReaderPair]
    max_error: float | None
    """The project's limit on wrong auto-accepted labels."""
    unsettled: int
    """The number of differences that nobody has settled."""

    @property
    def warnings(self) -> list[str]:
        """A sentence for each pair that differs more often than the limit on errors allows."""
        return [
            f"The limit of {100 * self.max_error:g}% wrong is tighter than the readers' own "
            f"agreement: {' and '.join(pair.readers)} differ on {1 - pair.overall.agreement:.1%}. "
            "A label that is right for one of them may be wrong for the other."
            for pair in self.pairs
            if self.max_error is not None and 1 - pair.overall.agreement > self.max_error + 1e-9
        ]

    def notes(self) -> list[str]:
        waiting = f"Differences that wait to be settled, and do not train: {self.unsettled:,}."
        return [*self.warnings, *[waiting] * bool(self.unsettled)]

    def as_dict(self) -> dict[str, Any]:
        """The plain values that `mrhcp agreement --json` prints."""
        pairs = [pair.as_dict() for pair in self.pairs]
        return asdict(self) | {"pairs": pairs, "warnings": self.warnings}

    def __str__(self) -> str:
        tables = [str(table) for pair in self.pairs for table in pair.tables()]
        return "\n\n".join([*(tables or [NO_SECOND_READING]), *self.notes()])


def compare_readers(
    readers: tuple[str, str],
    ids: Sequence[int],
    labels: NDArray,
    predicted: NDArray,
    taxonomy: Taxonomy,
) -> ReaderPair:
    """Compare two readings. `labels` is (2, objects); `predicted` is the model's label, or 0."""
    group_of = {entry.id: entry.group for entry in taxonomy.classes}
    groups = np.vectorize(lambda label: group_of.get(label, label))(labels)
    # No model answers "cannot tell", so those objects are left out, as they are of the promise.
    comparable = (predicted != NO_LABEL) & (labels != CANNOT_TELL)
    model = [
        _score(f"{reader} and the model", np.stack([own, predicted])[:, rows])
        for reader, own, rows in zip(readers, labels, comparable, strict=True)
        if rows.any()
    ]
    differing = Counter(zip(*labels[:, labels[0] != labels[1]].tolist(), strict=True))
    confusions = [
        ReaderConfusion(
            (taxonomy.name(a), taxonomy.name(b)),
            np.compress((labels[0] == a) & (labels[1] == b), ids).tolist(),
        )
        for (a, b), _ in differing.most_common()
    ]
    flat = len(taxonomy.groups) == len(taxonomy.classes)
    return ReaderPair(
        readers,
        _score("All classes", labels),
        _score("All groups", groups),
        _each(labels, taxonomy),
        [] if flat else _each(groups, taxonomy, [group.id for group in taxonomy.groups]),
        model,
        confusions,
    )


def _score(name: str, labels: NDArray, among: NDArray | slice = slice(None)) -> AgreementScore:
    same = (labels[0] == labels[1])[among]
    return AgreementScore(name, len(same), float(same.mean()), *(cohen_kappa(*labels) or ()))


def _each(labels: NDArray, taxonomy: Taxonomy, only: Sequence[int] = ()) -> list[AgreementScore]:
    used = sorted(np.unique(labels).tolist(), key=lambda label: (label < 0, abs(label)))
    return [
        _score(taxonomy.name(label), labels == label, (labels == label).any(axis=0))
        for label in used
        if label in only or not only
    ]
