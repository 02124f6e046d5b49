"""The result of counting: each class's count, share, density and size, in each part of a study."""

from typing import Literal

from pydantic import BaseModel, computed_field

from napari_mrhcp.core.words import counted

_MOST_NAMED = 5


class ClassCount(BaseModel):
    """One class in one image, subject or condition, or in the whole project."""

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
    median_area: float
    """In square units, over the outlines that are decided or predicted to be of this class."""
    median_diameter: float


class Stratum(BaseModel):
    """The counts of one image, subject or condition, or of the whole project."""

    name: str
    images: int
    not_searched: int
    """Further images, which are left out since nobody has looked for their objects yet."""
    unit: Literal["µm", "px"]
    """Of lengths. Pixels, unless every image has a pixel size."""
    objects: float
    """The denominator of the shares: all the classes together."""
    unseen: int
    """Counted by their prediction."""
    audits: int
    unclear: int
    rejected: int
    unclassified: int
    on_border: int
    """Left out for touching the image's edge."""
    classes: list[ClassCount]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def density_unit(self) -> str:
        return "per mm²" if self.unit == "µm" else "per megapixel"


class Counts(BaseModel):
    """The counts of a project, divided `by` image, subject or condition."""

    by: str
    strata: list[Stratum]
    not_searched: list[str] = []
    """The images in which nobody has looked for objects yet. They are not counted as empty."""
    failures: list[str] = []
    """A line for each image that could not be classified. Only its decided objects are counted."""

    def __str__(self) -> str:
        from napari_mrhcp.evaluation import tables

        return "\n\n".join(map(str, [*map(tables.counts, self.strata), *self.notes]))

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the images that are left out."""
        if not (names := self.not_searched):
            return []
        listed = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
        return [f"Not yet looked at, and so left out: {counted(len(names), 'image')} ({listed})."]
