"""The result of counting: each class's count, share, density and size, in each part of a study."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, computed_field

from napari_mrhcp.core.words import listed

NO_CONDITION = "(no condition)"
_NAMING = "name", "image", "region", "subject", "condition", "unit", "classes"
_MOST_PER_MM2 = 50_000
Scope = Literal["outlined", "estimated", "complete"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
"""What a count is of, from the least known to the most: only the outlined objects; all objects,
with the missed ones estimated from checked windows; all, as a person has said that none is."""


class ClassCount(BaseModel):
    """One class in one region, image, subject or condition, or in the whole project."""

    name: str
    labelled: int
    """Decided by a person or auto-accepted: the count with no correction."""
    count: float
    low: int
    high: int
    share: float
    share_low: float
    share_high: float
    density: float
    """Per mm², or per megapixel: see `Stratum.density_unit`."""
    area_fraction: float
    """The share of the counted area that the class covers."""
    median_area: float
    """In square units, over the outlines that are decided or predicted to be of this class."""
    median_diameter: float


class Stratum(BaseModel):
    """The counts of one region, image, subject or condition, or of the whole project."""

    name: str
    image: str | None
    """This and the next three are given where the whole stratum has the same."""
    region: str | None
    subject: str | None
    condition: str | None
    images: int
    regions: int
    not_searched: int
    """Further images or regions, left out since nobody has looked for their objects yet."""
    unit: Literal["µm", "px"]
    """Of lengths. Pixels, unless every image has a pixel size."""
    area: float
    """In which the objects were counted, in square units."""
    excluded_area: float
    """Of the parts that are left out, such as nuclei."""
    objects: float
    """The denominator of the shares: all the classes together."""
    scope: Scope
    missed: int
    """Objects with no outline, as estimated and added to the counts."""
    doubles: int
    """Second outlines on an object, as estimated and taken from the counts."""
    unseen: int
    """Counted by their prediction."""
    audits: int
    unclear: int
    rejected: int
    unclassified: int
    on_border: int
    """Left out for touching the image's edge."""
    classes: list[ClassCount]

    @property
    def is_estimate(self) -> bool:
        """Whether the counts have intervals."""
        return bool(self.unseen) or any(c.low < c.high for c in self.classes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def density_unit(self) -> str:
        return "per mm²" if self.unit == "µm" else "per megapixel"


class Counts(BaseModel):
    """The counts of a project, divided `by` region, image, subject or condition."""

    by: str
    strata: list[Stratum]
    not_searched: list[str] = []
    """The images and regions in which nobody has looked for objects yet. They are no zeros."""
    whole_images: list[str] = []
    """The images that have no regions and count whole, where others have regions."""
    unjoined: list[str] = []
    """The stacks whose outlines have not been joined into objects in 3D."""
    failures: list[str] = []
    """A line for each image that could not be classified. Only its decided objects are counted."""

    def __str__(self) -> str:
        from napari_mrhcp.evaluation import tables

        by_region = self.by == "region"
        parts = [tables.regions(self)] if by_region else map(tables.counts, self.strata)
        return "\n\n".join(map(str, [*parts, *self.notes]))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        """What a reader must know about the images that are left out, or are counted whole."""
        notes = {
            "Not yet looked at, and so left out": self.not_searched,
            "Counted whole for want of regions, while other images count only in theirs": (
                self.whole_images
            ),
            "Counted slice by slice, so an object counts on each until the slices are joined": (
                self.unjoined
            ),
        }
        return [f"{note}: {listed(names)}." for note, names in notes.items() if names]

    def long_table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each class of each stratum."""
        own = [name for name in ClassCount.model_fields if name != "name"]
        shared = [name for name in Stratum.model_fields if name not in _NAMING]
        units = ["density_unit", "area_unit", "diameter_unit"]
        rows = [
            [s.name, c.name, *attrgetter(*own)(c), s.density_unit, f"{s.unit}²", s.unit]
            + [getattr(s, name) for name in shared]
            for s in self.strata
            for c in s.classes
        ]
        return [self.by, "class", *own, *units, *shared], rows

    def wide_table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each stratum, with columns for each class."""
        first = "image", "region", "subject", "condition", "area", "excluded_area", "objects"
        last = ["scope", "missed", "doubles", "unseen", "audits", "unclear", "rejected"]
        last += ["unclassified", "on_border"]
        own = [name for name in ClassCount.model_fields if name != "name" and "share_" not in name]
        header = [*first, *(f"{c.name} {name}" for c in self.strata[0].classes for name in own)]
        units, rows = DensityUnit.suiting(self.strata), []
        for s in self.strata:
            unit, row = units[s.unit], list(attrgetter(*first)(s))
            for c in s.classes:
                row += [getattr(c, n) * (unit.factor if n == "density" else 1) for n in own]
            rows.append([*row, unit.name, f"{s.unit}²", s.unit, *attrgetter(*last)(s)])
        return [*header, "density_unit", "area_unit", "diameter_unit", *last], rows


class DensityUnit(NamedTuple):
    """A unit in which to show densities, and what `ClassCount.density` is multiplied by for it."""

    name: str
    factor: float

    @classmethod
    def of(cls, density: float, length_unit: str) -> Self:
        """The unit in which a density per mm², or per megapixel, is a handy number."""
        if length_unit != "µm":
            return cls("per megapixel", 1)
        return cls("per µm²", 1e-6) if density >= _MOST_PER_MM2 else cls("per mm²", 1)

    @classmethod
    def suiting(cls, strata: Sequence[Stratum]) -> dict[str, Self]:
        """One unit for all the strata that are in µm, and one for those in pixels."""
        physical = [s for s in strata if s.unit == "µm"]
        density = 1e6 * sum(s.objects for s in physical) / (sum(s.area for s in physical) or 1)
        return {unit: cls.of(density, unit) for unit in ("µm", "px")}
