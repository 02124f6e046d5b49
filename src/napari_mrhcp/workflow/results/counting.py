"""How many objects of each class a study has: counts, shares, densities and sizes."""

from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.evaluation.counts import NO_CONDITION, SCOPES, ClassCount, Counts, Stratum
from napari_mrhcp.evaluation.estimation import UNKNOWN, crosstab, estimate_counts
from napari_mrhcp.formats.tables import write_table
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.outputs import writing
from napari_mrhcp.workflow.results.missed_objects import with_missed
from napari_mrhcp.workflow.results.observations import (
    CountingArea,
    Observations,
    joined_predictions,
    numbered,
    outcomes,
    read_observations,
)
from napari_mrhcp.workflow.workspace import Workspace

LEVELS: dict[str, Callable[[CountingArea], str]] = {
    "project": lambda area: "All images",
    "condition": lambda area: area.image.condition or NO_CONDITION,
    "subject": lambda area: area.image.subject or "(no subject)",
    "image": lambda area: area.image_name,
    "region": lambda area: area.name,
}


class ClassTotal(NamedTuple):
    """A class's count in the whole study, with its 95% interval."""

    estimate: float
    low: int
    high: int


def counts(
    project: Workspace, by: str = "project", *, border: bool = True, progress: Progress = silent
) -> Counts:
    """Count the objects of each class, and correct the counts with the audits.

    The 95% interval covers labelling errors in these images, and missed objects once windows are
    checked. It never covers the variation between subjects. With no audits it runs from the decided
    count to all that nobody has seen.

    A condition is corrected with its own audits alone. A region, an image or a subject has few, so
    it borrows its condition's and has a wider interval. Rows need not add up to the project's.

    Shares are of all the classes together, without the unclear, rejected and unlabelled objects.
    Sizes are medians over the outlines that are decided or predicted to be of the class. A
    `density` is per mm², but a row is in pixels if any of its images lacks a pixel size. Leaving
    out the objects on the border does not shrink the area.

    Parameters
    ----------
    by : {"project", "condition", "subject", "image", "region"}
        What gets a row of its own. A region is typically a cell.
    border : bool
        Whether objects that touch an image's edge count.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    Counts
        An image that was searched and is empty counts as zero. One that nobody has searched yet
        is left out, and named in `not_searched`.
    """
    if by not in LEVELS:
        raise MrhcpError(f"Cannot count by {by!r}. Choose from: {', '.join(LEVELS)}.")
    return counts_of(read_observations(project, progress), by, border)


def counts_of(observed: Observations, by: str, border: bool) -> Counts:
    """`counts`, from objects that have been read."""
    frames = [area.name for area in observed.areas if area.region is None]
    return Counts(
        by=by,
        strata=_strata(observed, by, border),
        not_searched=[area.name for area in observed.not_searched],
        whole_images=frames if len(frames) < len(observed.areas) else [],
        unjoined=list(observed.unjoined),
        failures=list(observed.failures),
    )


def class_totals(project: Workspace, *, progress: Progress = silent) -> dict[str, ClassTotal]:
    """Each class's count among all outlined objects, by name. It is quicker than `counts`.

    No image is classified for it: objects with no prediction yet widen the intervals.
    """
    taxonomy, own = project.taxonomy, list(tables(project, compute=False, progress=progress))
    if not any(map(len, own)):
        return {}
    found = estimate_counts(joined_predictions(own, taxonomy), len(outcomes(taxonomy)))
    rows = zip(taxonomy.classes, found.count[0], found.low[0], found.high[0], strict=False)
    return {each.name: ClassTotal(float(n), int(low), int(high)) for each, n, low, high in rows}


def save_counts(project: Workspace, found: Counts, path: str | Path) -> None:
    """Write counts as a CSV file, with a row for each region, or else for each class of each part.

    Parameters
    ----------
    found : Counts
        What `counts` returned.
    path : str or Path
        The file. It must end in `.csv`.
    """
    if Path(path).suffix.lower() != ".csv":
        raise MrhcpError("the name of a table of counts must end in .csv.", path=path)
    header, rows = found.wide_table() if found.by == "region" else found.long_table()
    with writing(project, path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        write_table(file, header, rows)


def _strata(observed: Observations, by: str, border: bool) -> list[Stratum]:
    def key(area: CountingArea) -> tuple[str, int]:
        return LEVELS[by](area), area.field if by in ("image", "region") else 0

    areas, taxonomy = observed.areas, observed.taxonomy
    keys, part = numbered(map(key, areas))
    size, width = len(keys), len(outcomes(taxonomy))
    members: list[list[CountingArea]] = [[] for _ in keys]
    for place, area in zip(part, areas, strict=True):
        members[place].append(area)
    # Audits are borrowed only within a condition, since the errors may differ between them.
    pools = numbered(frozenset(a.image.condition for a in own) for own in members)[1]

    kept = ~observed.on_border | border
    data, area_of = observed.data[kept], observed.area[kept]
    domain, outcome = part[area_of], data.outcome
    found = estimate_counts(data, width, domain, pools)
    missed = doubles = np.zeros((size, width + 1))
    if observed.windows:
        ids = np.array([area.image.id for area in areas])
        weights = np.bincount(observed.area, minlength=len(areas)) + 1
        found, missed, doubles = with_missed(found, observed.windows, ids, weights, part)

    pixel = np.array([area.image.pixel_size_um or np.nan for area in areas])
    physical = ~np.isnan(np.bincount(part, pixel))
    scale = np.where(physical[part], pixel, 1) ** 2
    surface = np.bincount(part, scale * [area.pixels for area in areas])
    sizes = observed.pixels[kept] * scale[area_of]
    median, mean = _median_and_mean(sizes, domain, outcome, (size, width))
    labelled = observed.labelled[kept] & (outcome != UNKNOWN)
    objects = found.count[:, :-2].sum(axis=1).round(6)  # or 278 would be written as 278.00000002
    whole, extent = (np.where(each > 0, each, np.nan)[:, None] for each in (objects, surface))
    # Objects in 3D lie above one another, so their areas are no share of the field's.
    in_3d = np.bincount(part, [bool(area.stack) for area in areas]) > 0
    flat_extent = np.where(in_3d[:, None], np.nan, extent)
    by_class = {
        "labelled": crosstab((size, width), domain[labelled], outcome[labelled]),
        "count": found.count.round(6),
        "low": found.low,
        "high": found.high,
        "share": found.count / whole,
        "share_low": found.low / whole,
        "share_high": np.minimum(found.high / whole, 1),
        "density": 1e6 * found.count / extent,
        "area_fraction": np.where(found.count > 0, found.count * mean, 0) / flat_extent,
        "median_area": median,
        "median_diameter": 2 * np.sqrt(median / np.pi),
    }
    not_searched = Counter(map(key, observed.not_searched))

    def common(value: Callable[[CountingArea], str | None]) -> NDArray:
        values = (set(map(value, own)) for own in members)
        return np.array([each.pop() if len(each) == 1 else None for each in values], object)

    overall = {
        "name": np.array([name for name, _ in keys], object),
        "image": common(attrgetter("image_name")),
        "region": common(lambda area: area.region if by == "region" else None),
        "subject": common(attrgetter("image.subject")),
        "condition": common(attrgetter("image.condition")),
        "images": np.array([len({area.field for area in own}) for own in members]),
        "regions": np.array([sum(bool(area.region) for area in own) for own in members]),
        "not_searched": np.array([not_searched[each] for each in keys]),
        "unit": np.where(physical, "µm", "px"),
        "area": surface,
        "excluded_area": np.bincount(part, scale * [area.left_out for area in areas]),
        "objects": objects,
        "scope": np.array([min((a.scope for a in own), key=SCOPES.index) for own in members]),
        "missed": missed[:, :-3].sum(axis=1).round(),
        "doubles": doubles[:, :-3].sum(axis=1).round(),
        "unseen": found.predicted.sum(axis=1),
        "audits": crosstab((size,), domain[data.inclusion > 0]),
        "rejected": found.count[:, -2].round(),
        "unclear": found.count[:, -1].round(),
        "unclassified": crosstab((size,), domain[outcome == UNKNOWN])
        + (missed - doubles)[:, -1].round().astype(int),
        "on_border": crosstab((size,), part[observed.area[~kept]]),
    }
    cells = np.stack(list(by_class.values()), axis=-1).tolist()
    rows = zip(*(values.tolist() for values in overall.values()), strict=True)
    return [
        Stratum(
            **dict(zip(overall, row, strict=True)),
            classes=[
                ClassCount(name=entry.name, **dict(zip(by_class, values, strict=True)))
                for entry, values in zip(taxonomy.classes, own, strict=False)
            ],
        )
        for row, own in zip(rows, cells, strict=True)
    ]


def _median_and_mean(
    values: NDArray, domain: NDArray, outcome: NDArray, shape: tuple[int, int]
) -> tuple[NDArray, NDArray]:
    """For each domain and outcome. Both are NaN where there is no value."""
    known = (outcome != UNKNOWN) & ~np.isnan(values)
    values, domain, outcome = values[known], domain[known], outcome[known]
    ordered = np.append(values[np.lexsort([values, outcome, domain])], np.nan)
    sizes = crosstab(shape, domain, outcome)
    starts = sizes.cumsum().reshape(shape) - sizes
    middle = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2
    mean = crosstab(shape, domain, outcome, weights=values) / np.where(sizes, sizes, np.nan)
    return np.where(sizes > 0, middle, np.nan), mean
