"""Sample sheets: each image's subject, condition and pixel size."""

import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.core.words import counted, listed
from napari_mrhcp.formats.annotations import ImportContext, file_by_file
from napari_mrhcp.formats.columns import ALIASES, MISSING, SAMPLE_COLUMNS
from napari_mrhcp.formats.tables import Row, read_table

_NAMES = {"subject", "condition"}
_WORDS = {"subject": "subject", "condition": "condition", "pixel_size_um": "pixel size"}


@file_by_file("a sample sheet")
def read(path: Path, context: ImportContext) -> None:
    given: dict[tuple[Path, int, str], Any] = {}
    spellings: dict[tuple[str, str], str] = {}
    ignored: dict[str, None] = {}
    for row in read_table(path, ["image"], [*SAMPLE_COLUMNS, "plane"], ALIASES, others=True):
        settings = _settings(row)
        for column in settings.keys() & _NAMES:
            own = settings[column]
            if (first := spellings.setdefault((column, fold(own)), own)) != own:
                raise row.error(
                    f"the {column} {own!r} differs from {first!r} only in letter case. "
                    "Spell them alike, or if they are two, give one another name."
                )
        ignored |= dict.fromkeys(filter(None, row.others))
        image = context.finder.find(row["image"], path) if row["image"] else None
        if image is None:
            context.leave_out("rows of the sample sheet whose image was not found")
            continue
        for plane in (
            [row.integer("plane")] if row["plane"] else range(context.images.open(image).planes)
        ):
            for name, value in settings.items():
                if given.setdefault((image, plane, name), value) != value:
                    raise row.error(f"{row['image']} is given a second, different {name}.")
            context.plane_of(path, image, plane).settings = settings
            if "pixel_size_um" in settings:
                context.pixel_sizes[image, plane] = settings["pixel_size_um"]
    counts = Counter(name for _, _, name in given)
    parts = [f"the {words} of {counted(counts[name], 'image')}" for name, words in _WORDS.items()]
    context.note(f"{path.name} gives {', '.join(parts)}.")
    if ignored:
        context.note(f"Ignored in {path.name}: the columns {listed(list(ignored), 10)}.")


def _settings(row: Row) -> dict[str, Any]:
    """An empty cell changes nothing."""
    filled = {name for name in SAMPLE_COLUMNS if row[name] not in MISSING}
    settings: dict[str, Any] = {
        name: " ".join(unicodedata.normalize("NFC", row[name]).split()) for name in filled & _NAMES
    }
    for column, per_um in ("pixel_size_nm", 1000), ("pixel_size_um", 1):
        if column in filled:
            if row.number(column) <= 0:
                raise row.error(f"the pixel size must be above 0, not {row[column]}.")
            settings["pixel_size_um"] = row.number(column) / per_um
    return settings
