"""How many of each class: counts, shares, densities and sizes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.evaluation.counts import UNKNOWN, Census, ClassCount, Counts, Stratum, estimate
from napari_mrhcp.evaluation.metrics import ratio
from napari_mrhcp.formats.tables import write_table
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import KINDS
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.learning.evidence import columns_of
from napari_mrhcp.workflow.learning.standing import Standing
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace

LEVELS: dict[str, Callable[[Image], str]] = {
    "project": lambda image: "All images",
    "condition": lambda image: image.condition or "(no condition)",
    "subject": lambda image: image.subject or "(no subject)",
    "image": lambda image: f"{image.name}, plane {image.plane}" if image.plane else image.name,
}


@dataclass(frozen=True, eq=False)
class _Counted:
    """One image's part."""

    image: Image
    census: Census
    labelled: NDArray
    """The outcome of each instance that is decided or auto-accepted, else `UNKNOWN`."""
    areas: NDArray
    """In pixels; NaN for points and boxes."""
    on_border: int


def counts(
    project: Workspace, by: str = "project", *, border: bool = True, progress: Progress = silent
) -> Counts:
    """Counts by project, condition, subject or image, corrected with the audits.

    Without `border`, objects that touch an image's edge are left out.
    """
    return counts_at(project, [by], border=border, progress=progress)[0]


def counts_at(
    project: Workspace, levels: Sequence[str], *, border: bool = True, progress: Progress = silent
) -> list[Counts]:
    """`counts` at several levels, from one reading of the project."""
    if unknown := set(levels) - set(LEVELS):
        raise MrhcpError(f"Cannot count by {unknown.pop()!r}. Choose from: {', '.join(LEVELS)}.")
    rules = classifying.rules(project)
    failures: list[str] = []
    every = classifying.tables(project, under=rules, failures=failures, progress=progress)
    # An image in which nothing was ever looked for would only dilute the densities.
    parts = [_count(s, border) for s in every if len(s) or s.image.complete or s.image.detected_by]
    if not parts:
        raise MrhcpError(f"{project.folder}: there are no objects to count. Import or detect some.")
    found = []
    for by in levels:
        groups = defaultdict(list)
        for part in parts:
            groups[LEVELS[by](part.image), by == "image" and part.image.id].append(part)
        strata = [_stratum(name, group, rules.taxonomy) for (name, _), group in groups.items()]
        found.append(Counts(by=by, strata=strata, failures=failures))
    return found


def save_counts(found: Counts, path: str | Path) -> None:
    """Write a CSV file with a row for each class of each stratum."""
    if Path(path).suffix.lower() != ".csv":
        raise MrhcpError(f"{path}: the name of a table of counts must end in .csv.")
    _, *own = ClassCount.model_fields
    _, *shared, _ = Stratum.model_fields
    rows = (
        [stratum.name, entry.name, *attrgetter(*own)(entry), *attrgetter(*shared)(stratum)]
        for stratum in found.strata
        for entry in stratum.classes
    )
    with atomic(Path(path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        write_table(file, [found.by, "class", *own, *shared], rows)


def _outcomes(taxonomy: Taxonomy) -> tuple[int, ...]:
    return *taxonomy.class_ids, NOT_OBJECT, CANNOT_TELL


def _count(table: InstanceTable, border: bool) -> _Counted:
    image, stored, outcomes = table.image, table.stored, _outcomes(table.rules.taxonomy)
    audit = table.audit & ~table.pending
    audit &= Standing(stored, image, table.rules.taxonomy, table.rules.audit_rate).run
    accepted, predicted = table.accepted != NO_LABEL, table.accepted
    if table.scores is not None:
        audit &= table.scores.held_out
        likeliest = np.take(table.columns, table.probabilities.argmax(axis=1))
        predicted = np.where(accepted, table.accepted, likeliest)
    grouped = (stored["within"] != NO_LABEL) | (~table.settled & (stored["label"] != NO_LABEL))
    census = Census(
        predicted=columns_of(predicted, outcomes),
        kind=accepted + 2 * grouped,
        answer=np.where(table.settled, columns_of(table.label, outcomes), UNKNOWN),
        audit=audit,
        image=stored["image"],
    )
    known = table.settled | (table.status == Status.AUTO)
    labelled = np.where(known, columns_of(table.label, outcomes), UNKNOWN)
    areas = np.where(stored["kind"] == KINDS.index("mask"), stored["area"], np.nan)
    touching = (stored["top"] <= 0) | (stored["left"] <= 0) | (stored["right"] >= image.width)
    touching |= stored["bottom"] >= image.height - image.bar_rows
    left_out = table.inside & touching & (not border)
    kept = table.inside & ~left_out
    return _Counted(image, census[kept], labelled[kept], areas[kept], int(left_out.sum()))


def _stratum(name: str, parts: Sequence[_Counted], taxonomy: Taxonomy) -> Stratum:
    def joined(column: str) -> NDArray:
        return np.concatenate([attrgetter(column)(part) for part in parts])

    census = Census(*(joined(f"census.{field.name}") for field in fields(Census)))
    found, labelled = estimate(census, len(_outcomes(taxonomy))), joined("labelled")
    physical = all(part.image.pixel_size_um for part in parts)
    scales = np.array([part.image.pixel_size_um if physical else 1 for part in parts], float) ** 2
    areas = joined("areas") * scales.repeat([len(part.areas) for part in parts])
    surface = scales @ [_surface(part.image) for part in parts]
    objects, classes = found.count[:-2].sum(), []
    for column, entry in enumerate(taxonomy.classes):
        sizes = areas[(labelled == column) & ~np.isnan(areas)]
        area = np.median(sizes) if len(sizes) else np.nan
        classes.append(
            ClassCount(
                name=entry.name,
                labelled=(labelled == column).sum(),
                count=found.count[column],
                low=found.low[column],
                high=found.high[column],
                share=ratio(found.count[column], objects),
                share_low=ratio(found.low[column], objects),
                share_high=min(ratio(found.high[column], objects), 1),
                density=ratio(1e6 * found.count[column], surface),
                median_area=area,
                median_diameter=2 * np.sqrt(area / np.pi),
            )
        )
    answered = census.answer != UNKNOWN
    return Stratum(
        name=name,
        images=len(parts),
        unit="µm" if physical else "px",
        objects=objects,
        unseen=found.predicted.sum(),
        audits=(census.audit & answered).sum(),
        rejected=round(found.count[-2]),
        unclear=round(found.count[-1]),
        unclassified=(~answered & (census.predicted == UNKNOWN)).sum(),
        on_border=sum(part.on_border for part in parts),
        classes=classes,
    )


def _surface(image: Image) -> float:
    """The pixels in which objects were counted."""
    height = image.height - image.bar_rows
    if image.region is None:
        return height * image.width
    import shapely

    region = shapely.make_valid(shapely.Polygon(image.region))
    return region.intersection(shapely.box(-0.5, -0.5, height - 0.5, image.width - 0.5)).area
