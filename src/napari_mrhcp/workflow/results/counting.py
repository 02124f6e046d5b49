"""How many objects of each class a study has: counts, shares, densities and sizes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.evaluation.counts import ClassCount, Counts, Stratum
from napari_mrhcp.evaluation.estimation import UNKNOWN, crosstab, estimate_counts
from napari_mrhcp.formats.tables import write_table
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.outputs import writing
from napari_mrhcp.workflow.results.observations import Observations, observe, outcomes
from napari_mrhcp.workflow.workspace import Workspace

LEVELS: dict[str, Callable[[Image], str]] = {
    "project": lambda image: "All images",
    "condition": lambda image: image.condition or "(no condition)",
    "subject": lambda image: image.subject or "(no subject)",
    "image": lambda image: f"{image.name}, plane {image.plane}" if image.plane else image.name,
}


class ClassTotal(NamedTuple):
    """A class's count in the whole study, with its 95% interval."""

    count: float
    low: int
    high: int


def counts(
    project: Workspace, by: str = "project", *, border: bool = True, progress: Progress = silent
) -> Counts:
    """Count the objects of each class, and correct the counts with the audits.

    Parameters
    ----------
    by : {"project", "condition", "subject", "image"}
        What gets a row of its own.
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
    return counts_at(project, [by], border=border, progress=progress)[0]


def counts_at(
    project: Workspace, levels: Sequence[str], *, border: bool = True, progress: Progress = silent
) -> list[Counts]:
    """`counts` at several levels, from one reading of the project."""
    if unknown := set(levels) - set(LEVELS):
        raise MrhcpError(f"Cannot count by {unknown.pop()!r}. Choose from: {', '.join(LEVELS)}.")
    taxonomy = project.taxonomy
    failures: list[str] = []
    tables, waiting = [], []
    for table in classifying.tables(project, failures=failures, progress=progress):
        if len(table) or was_searched(project, table.image):
            tables.append(table)
        else:
            waiting.append(table.image)
    if not tables:
        problem = "there are no objects to count. Import or detect some."
        raise MrhcpError(problem, path=project.folder)
    observed, names = observe(tables, taxonomy), list(map(LEVELS["image"], waiting))
    return [
        Counts(
            by=by,
            strata=_strata(observed, by, taxonomy, border, waiting),
            not_searched=names,
            failures=failures,
        )
        for by in levels
    ]


def class_totals(tables: Sequence[InstanceTable], taxonomy: Taxonomy) -> dict[int, ClassTotal]:
    """Each class's count in these images together, by its id. It reads nothing from the store."""
    if not tables:
        return {}
    found = estimate_counts(observe(tables, taxonomy).data, len(outcomes(taxonomy)))
    rows = zip(taxonomy.class_ids, found.count[0], found.low[0], found.high[0], strict=False)
    return {label: ClassTotal(float(n), int(low), int(high)) for label, n, low, high in rows}


def was_searched(project: Workspace, image: Image) -> bool:
    """Whether anyone has looked for the image's objects, so that having none means zero."""
    if image.complete or image.detected_by:
        return True
    return bool(len(project.stored_instances(image, State.PRESENT, State.DELETED)))


def save_counts(project: Workspace, found: Counts, path: str | Path) -> None:
    """Write counts as a CSV file, with a row for each class of each image, subject or condition.

    Parameters
    ----------
    found : Counts
        What `counts` returned.
    path : str or Path
        The file. It must end in `.csv`.
    """
    if Path(path).suffix.lower() != ".csv":
        raise MrhcpError("the name of a table of counts must end in .csv.", path=path)
    own = [name for name in ClassCount.model_fields if name != "name"]
    shared = [name for name in Stratum.model_fields if name not in ("name", "unit", "classes")]
    header = [found.by, "class", *own, "density_unit", "area_unit", "diameter_unit", *shared]
    rows = (
        [s.name, c.name, *(getattr(c, name) for name in own), s.density_unit, f"{s.unit}²", s.unit]
        + [getattr(s, name) for name in shared]
        for s in found.strata
        for c in s.classes
    )
    with writing(project, path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        write_table(file, header, rows)


def _strata(
    observed: Observations, by: str, taxonomy: Taxonomy, border: bool, waiting: list[Image]
) -> list[Stratum]:
    def key(image: Image) -> tuple[str, int]:
        return LEVELS[by](image), image.id if by == "image" else 0

    images = observed.images
    keys, part = _numbered(map(key, images))
    size, width = len(keys), len(outcomes(taxonomy))
    # Audits are borrowed only within a condition, since the errors may differ between them.
    conditions: list[set[str | None]] = [set() for _ in keys]
    for place, image in zip(part, images, strict=True):
        conditions[place].add(image.condition)
    pools = _numbered(map(frozenset, conditions))[1]

    kept = ~observed.on_border | border
    data, image_of = observed.data[kept], observed.image[kept]
    domain, outcome = part[image_of], data.outcome
    found = estimate_counts(data, width, domain, pools)

    pixel = np.array([image.pixel_size_um or np.nan for image in images])
    physical = ~np.isnan(np.bincount(part, pixel))
    scale = np.where(physical[part], pixel, 1) ** 2
    surface = np.bincount(part, scale * list(map(_surface, images)))
    areas = _medians(observed.area[kept] * scale[image_of], domain, outcome, (size, width))
    labelled = observed.labelled[kept] & (outcome != UNKNOWN)
    objects = found.count[:, :-2].sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        whole = np.where(objects > 0, objects, np.nan)
        by_class = {
            "labelled": crosstab((size, width), domain[labelled], outcome[labelled]),
            "count": found.count,
            "low": found.low,
            "high": found.high,
            "share": found.count / whole,
            "share_low": found.low / whole,
            "share_high": np.minimum(found.high / whole, 1),
            "density": 1e6 * found.count / np.where(surface > 0, surface, np.nan)[:, None],
            "median_area": areas,
            "median_diameter": 2 * np.sqrt(areas / np.pi),
        }
    not_searched = Counter(map(key, waiting))
    overall = {
        "name": np.array([name for name, _ in keys], object),
        "images": np.bincount(part),
        "not_searched": np.array([not_searched[each] for each in keys]),
        "unit": np.where(physical, "µm", "px"),
        "objects": objects[:, 0],
        "unseen": found.predicted.sum(axis=1),
        "audits": crosstab((size,), domain[data.inclusion > 0]),
        "rejected": found.count[:, -2].round(),
        "unclear": found.count[:, -1].round(),
        "unclassified": crosstab((size,), domain[outcome == UNKNOWN]),
        "on_border": crosstab((size,), part[observed.image[~kept]]),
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


def _numbered(values: Iterable[Hashable]) -> tuple[list, NDArray[np.intp]]:
    """The distinct values in order of appearance, and the place of each value among them."""
    places: dict[Hashable, int] = {}
    numbers = [places.setdefault(value, len(places)) for value in values]
    return list(places), np.array(numbers, np.intp)


def _medians(values: NDArray, domain: NDArray, outcome: NDArray, shape: tuple[int, int]) -> NDArray:
    """The median for each domain and outcome, or NaN where there is no value."""
    known = (outcome != UNKNOWN) & ~np.isnan(values)
    values, domain, outcome = values[known], domain[known], outcome[known]
    ordered = np.append(values[np.lexsort([values, outcome, domain])], np.nan)
    sizes = crosstab(shape, domain, outcome)
    starts = sizes.cumsum().reshape(shape) - sizes
    middle = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2
    return np.where(sizes > 0, middle, np.nan)


def _surface(image: Image) -> float:
    """The pixels in which objects were counted."""
    height = image.height - image.bar_rows
    if image.region is None:
        return height * image.width
    import shapely

    region = shapely.make_valid(shapely.Polygon(image.region))
    return region.intersection(shapely.box(-0.5, -0.5, height - 0.5, image.width - 0.5)).area
