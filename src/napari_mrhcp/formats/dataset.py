"""The annotations that an export writes, in a form that is the same for every format."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.layout import PlaneLayout
from napari_mrhcp.formats.annotations import RegionAnnotation, Shape
from napari_mrhcp.formats.orientation import turn_pixels
from napari_mrhcp.formats.provenance import Attributes, has_status_suffix
from napari_mrhcp.formats.stack import MAX_DECODED_BYTES

FRAMES = "-frames"
"""Ends the name of the folder of pictures beside an export's one file."""


class ExportedInstance(NamedTuple):
    """One object to be written."""

    id: int
    outline: Outline
    label: str
    """The class's name, with a suffix that says if no person gave it."""
    color: str
    attributes: Attributes

    @property
    def picked(self) -> bool:
        """A person gave the label, but it is no part of a random sample."""
        return not has_status_suffix(self.label) and self.attributes["fair"] != "true"


class ImageAnnotations(NamedTuple):
    """One plane of one image, with its instances."""

    name: str
    stem: str
    """A relative path without extension that no other item has, for files about this one."""
    path: Path
    plane: int
    shape: Shape
    pixels: Callable[[], Plane]
    records: list[ExportedInstance]
    layout: PlaneLayout
    regions: Sequence[RegionAnnotation]
    """Their shapes are shapely polygons."""
    turn: int
    """The EXIF orientation that was applied to the outlines and the shape, but not the pixels."""
    is_plain_file: bool
    """Every tool sees the same in the file: it has no rotation, and no channel is elsewhere."""
    unit: str
    """Equal for the images of one subject, and for the slices of one stack."""

    @property
    def frame_name(self) -> str:
        """What a format without planes calls it: a plane of a stack goes by its picture."""
        return self.name if self.layout.is_only_plane else f"{self.stem}.8bit.png"

    def file(self, folder: Path, suffix: str) -> Path:
        path = folder / f"{self.stem}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def copy_image(self, folder: Path) -> Path:
        """Put the image in a folder as 8-bit PNG or JPEG, which is all that some tools show."""
        plane, common = self.pixels(), self.path.suffix.lower() in (".png", ".jpg", ".jpeg")
        if common and self.is_plain_file and plane.data.dtype == "u1" and not plane.channels:
            return shutil.copyfile(self.path, self.file(folder, self.path.suffix))
        return self.save_picture(self.file(folder, ".8bit.png"))

    def save_picture(self, path: Path) -> Path:
        from PIL import Image

        if 3 * self.shape[0] * self.shape[1] > MAX_DECODED_BYTES:
            raise MrhcpError("too large for this format. Use qupath.", path=self.path)
        plane = self.pixels()
        pixels = plane.read8()[..., 0] if plane.depth == 1 else plane.rgb()
        Image.fromarray(turn_pixels(pixels, self.turn)).save(path, compress_level=1, quality=98)
        return path


@dataclass
class Dataset:
    """The images and classes of one export, as a format's writer receives them."""

    items: Iterable[ImageAnnotations]
    """Made one at a time. A writer keeps none, so that memory does not grow with the project."""
    classes: dict[str, str]
    """The group of each class, in order. `number` adds the names with a suffix that turn up."""
    boxes_only: bool = False
    """No instance of the export has a mask."""
    left_out: Counter[str] = field(default_factory=Counter)
    _numbers: dict[str, int] = field(default_factory=dict)

    def number(self, record: ExportedInstance) -> int:
        """The position of the record's label among `classes`."""
        if record.label not in self._numbers:
            self.classes.setdefault(record.label, record.attributes["group"] or record.label)
            self._numbers = {name: number for number, name in enumerate(self.classes)}
        return self._numbers[record.label]

    def without(self, item: ImageAnnotations, *kinds: str) -> list[ExportedInstance]:
        """The item's records, less those of the kinds that the format cannot hold."""
        kept = [record for record in item.records if record.outline.kind not in kinds]
        if lost := len(item.records) - len(kept):
            self.left_out["without an outline, which this format needs"] += lost
        return kept


def as_json(content: Any) -> bytes:
    """In ASCII, since pycocotools and others open files in the system's encoding."""
    return to_json(content, ensure_ascii=True)
