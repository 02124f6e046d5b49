"""The project's images."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from napari_mrhcp.core.instance import Box
from napari_mrhcp.core.layout import PlaneLayout, ReadOptions
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.store import regions as region_sets
from napari_mrhcp.store.database import AMONG, Database
from napari_mrhcp.store.history import Entry

_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # without vowels, a code spells no word
_JSON_COLUMNS = "channels", "reading", "layout", "windows"


class CheckedWindow(NamedTuple):
    """A part of an image in which a person has said that every object is outlined."""

    box: Box
    grid: tuple[int, int]
    """The rows and columns of windows that the image is divided into."""
    outlines: str
    """Names the outlines that the image had from machines and files at the time."""


class Image(NamedTuple):
    """One plane of an image file, with what the project knows about it."""

    name: str
    path: str
    last_seen: str
    plane: int
    digest: str
    height: int
    width: int
    pixel_size_um: float | None = None
    channels: list[int] | None = None
    bar_rows: int = 0
    subject: str | None = None
    condition: str | None = None
    complete: bool = False
    """Every object is outlined: in the regions if there are any, else in the whole image."""
    regions: RegionSet = RegionSet()
    """The named parts that the work keeps to, such as cells, and the parts that are left out."""
    detected_by: int | None = None
    searched: bool = False
    """Objects were looked for in the whole image, so having none is a count of zero."""
    regions_searched: int = 0
    """Objects were looked for in the regions whose ids are at most this."""
    windows: tuple[CheckedWindow, ...] = ()
    slice_um: float | None = None
    """The distance between the slices of its stack."""
    reading: ReadOptions = ReadOptions()
    layout: PlaneLayout | None = None
    """None in an image from format 1, for which `Workspace.layout` asks the file."""
    revision: int = 0
    id: int = 0
    """0 until the image is stored."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.height, self.width

    @property
    def specimen(self) -> Box:
        """The box of the image without its data bar."""
        return 0, 0, self.height - self.bar_rows, self.width

    @property
    def key(self) -> str:
        """Names the pixels, in any project."""
        return f"{self.digest}:{self.plane}"

    @property
    def unit(self) -> str:
        """What folds and intervals go by."""
        if self.subject:
            return f"subject:{self.subject}"
        in_stack = self.layout and self.layout.slices > 1
        return f"{self.digest}:{self.layout[:2]}" if self.layout and in_stack else self.key

    @property
    def title(self) -> str:
        """Its file's name, with its scene, time point and slice where the file has several."""
        place = self.layout.describe() if self.layout else f"plane {self.plane}" * (self.plane > 0)
        return f"{self.name}, {place}" if place else self.name

    @property
    def code_name(self) -> str:
        """What its file is called in blind review. Not even the codes' order hints at the name."""
        digest = hashlib.sha256(f"{self.digest}:{self.name}".encode()).digest()
        return "Image " + "".join(_CODE_LETTERS[byte % len(_CODE_LETTERS)] for byte in digest[:5])

    @property
    def stack_title(self) -> str:
        """The same for all slices of one stack, which count as one field of view."""
        return self._replace(layout=self.layout and self.layout._replace(slices=1)).title

    @property
    def look(self) -> str:
        """Changes whenever measurements of the same outlines would."""
        read = "" if self.reading == ReadOptions() else f":{self.reading[:3]}"
        return f"{self.key}:{self.pixel_size_um}:{self.channels}:{self.bar_rows}{read}"


@lru_cache(maxsize=1024)
def _decode_tuple(kind: type, text: str) -> Any:
    return kind(*(tuple(each) if isinstance(each, list) else each for each in json.loads(text)))


@lru_cache(maxsize=1024)
def _decode_windows(text: str) -> tuple[CheckedWindow, ...]:
    return tuple(
        CheckedWindow(tuple(box), tuple(grid), rest) for box, grid, rest in json.loads(text)
    )


_REGIONS, _NO_REGIONS = Image._fields.index("regions"), RegionSet()
_DECODERS: list[tuple[int, Callable[[Any], Any]]] = [
    *((Image._fields.index(name), bool) for name in ("complete", "searched")),
    (Image._fields.index("channels"), json.loads),
    (Image._fields.index("windows"), _decode_windows),
    (Image._fields.index("reading"), partial(_decode_tuple, ReadOptions)),
    (Image._fields.index("layout"), partial(_decode_tuple, PlaneLayout)),
]


def select(db: Database, where: str = "1", *parameters: Any) -> list[Image]:
    """The images that meet an SQL condition. Removed ones never do."""
    columns = ", ".join(Image._fields)
    sql = f"SELECT {columns} FROM images WHERE NOT removed AND ({where}) ORDER BY id"
    return [_decode(db, row) for row in db.read(sql, *parameters)]


def readings(db: Database, name: str) -> list[ReadOptions]:
    """The ways in which the project reads files of this name."""
    rows = db.read("SELECT DISTINCT reading FROM images WHERE name = ? AND NOT removed", name)
    return [_decode_tuple(ReadOptions, text) for (text,) in rows]


def names(db: Database) -> set[str]:
    """The names of all files that the project has ever had."""
    return {name for (name,) in db.read("SELECT name FROM images")}


def any_condition(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM images WHERE NOT removed AND condition != '' LIMIT 1"))


def revision(db: Database, image: int) -> int:
    return db.value("SELECT revision FROM images WHERE id = ?", image)


def add(entry: Entry, image: Image) -> Image:
    """Store a new image. One that has an id, or whose file and plane are known, is returned."""
    return add_many(entry, [image])[0]


def add_many(entry: Entry, images: Sequence[Image]) -> list[Image]:
    """`add` for each of these images."""
    db, place = entry.db, attrgetter("digest", "plane", "path")
    new = {place(image): image for image in images if not image.id}
    if not new:
        return list(images)
    clues = (json.dumps(column) for column in zip(*new, strict=True))
    known = select(db, f"digest {AMONG} AND plane {AMONG} AND path {AMONG}", *clues)
    stored = {place(image): image for image in known}
    first = db.value("SELECT coalesce(max(id), 0) + 1 FROM images")
    added = [
        image._replace(id=number, revision=entry.id)
        for number, image in enumerate((new[key] for key in new if key not in stored), first)
    ]
    marks = ", ".join("?" * len(Image._fields))
    sql = f"INSERT INTO images ({', '.join(Image._fields)}) VALUES ({marks})"
    db.write_many(sql, (_encode(db, Image._fields, image) for image in added))
    if ids := range(first, first + len(added)):
        entry.added("images.removed", ids, True)
        entry.change.images.update(ids)
    stored |= {place(image): image for image in added}
    return [image if image.id else stored[place(image)] for image in images]


def update(entry: Entry, image: int, **values: Any) -> None:
    """Set any of the image's columns that the history can take back."""
    for column, value in zip(values, _encode(entry.db, (*values,), values.values()), strict=True):
        entry.set(f"images.{column}", {image: value})


def relocate(db: Database, image: Image) -> None:
    sql = "UPDATE images SET path = ?, last_seen = ?, digest = ? WHERE id = ?"
    db.write(sql, image.path, image.last_seen, image.digest, image.id)


def mark_detected(entry: Entry, image: int, detector: int) -> None:
    entry.set("images.detected_by", {image: detector})


def with_same_pixels(db: Database, image: Image) -> list[Image]:
    """The project's other images whose files are copies of this one's."""
    return select(db, "digest = ? AND plane = ? AND id != ?", image.digest, image.plane, image.id)


def _decode(db: Database, row: tuple[Any, ...]) -> Image:
    values = list(row)
    values[_REGIONS] = region_sets.get(db, row[_REGIONS]) if row[_REGIONS] else _NO_REGIONS
    for place, decode in _DECODERS:
        if values[place] is not None:
            values[place] = decode(values[place])
    return Image._make(values)


def _encode(db: Database, columns: tuple[str, ...], values: Iterable[Any]) -> list[Any]:
    """The values of these columns as the store keeps them."""
    row = list(values)
    for place, column in _encoded_among(columns):
        if column == "regions":
            row[place] = region_sets.put(db, row[place])
        elif row[place] is not None:
            plain = column in ("reading", "layout") or row[place] == ()
            row[place] = (_encode_tuple if plain else json.dumps)(row[place])
    return row


@lru_cache
def _encoded_among(columns: tuple[str, ...]) -> list[tuple[int, str]]:
    return [each for each in enumerate(columns) if each[1] in ("regions", *_JSON_COLUMNS)]


_encode_tuple = lru_cache(maxsize=1024)(json.dumps)
