"""Tables that give the objects of label images their classes."""

from collections import defaultdict
from pathlib import Path

from napari_mrhcp.formats import provenance
from napari_mrhcp.formats.columns import ALIASES
from napari_mrhcp.formats.filenames import image_key, image_named_by, parts_of, shared_end, spelling
from napari_mrhcp.formats.images import is_image
from napari_mrhcp.formats.tables import read_table

_ALIASES = ALIASES | {"id": [*ALIASES["id"], "label"]}
_OPTIONAL = "image", "plane", *provenance.ATTRIBUTES

Classes = dict[int, tuple[str, provenance.Attributes]]
"""A class and attributes for each value of a label image."""


class ClassTable:
    """The classes of the objects in label images, read from tables."""

    def __init__(self, paths: list[Path], one_image: bool) -> None:
        self._classes: dict[tuple[str, int], Classes] = {}
        """By the image's name as written, and the plane."""
        self._names: dict[tuple[str, int, tuple[str, ...]], list[str]] = defaultdict(list)
        """Those names by their key and plane: under their last folder, and under none."""
        for path in paths:
            unnamed = "" if one_image and len(paths) == 1 else path.stem
            for row in read_table(path, ["id", "class"], _OPTIONAL, _ALIASES):
                name = row["image"] or unnamed
                classes = self._of(name, row.integer("plane") if row["plane"] else 0)
                given = row["class"], provenance.attributes_in(row.cells)
                if classes.setdefault(row.integer("id"), given)[0] != row["class"]:
                    raise row.error(f"object {row['id']} of {name} is given two classes.")

    @property
    def unused(self) -> int:
        return sum(map(len, self._classes.values()))

    def classes(self, mask: Path, plane: int) -> list[Classes]:
        """Under each spelling of a label image's name, the best first. Pop those that are used."""
        name, named_plane = image_named_by(mask)
        plane, key, path = named_plane or plane, image_key(name), f"{mask.parent}/{name}"
        here = parts_of(path)
        choices = (key, plane, here[-2:-1]), (key, plane, ()), ("", plane, ())
        names = next(filter(None, map(self._names.get, choices)), [])

        def fit(written: str) -> tuple[int, ...]:
            there = parts_of(written)
            with_case = shared_end(spelling(path), spelling(written))
            return shared_end(here[:-1], there[:-1]), shared_end(here, there), with_case

        ranked = sorted(((fit(written), written) for written in names), reverse=True)
        telling = slice(2 if is_image(name) else 1)  # the extension, only if the mask has it too
        best = (written for score, written in ranked if score[telling] == ranked[0][0][telling])
        return [self._classes[written, plane] for written in best]

    def _of(self, name: str, plane: int) -> Classes:
        if (name, plane) not in self._classes:
            for folder in {(), parts_of(name)[-2:-1]}:
                self._names[image_key(name), plane, folder].append(name)
        return self._classes.setdefault((name, plane), {})
