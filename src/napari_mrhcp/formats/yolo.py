"""YOLO segmentation and detection folders.

The class names come from a `data.yaml`, `classes.txt` or `obj.names` in or above the folder. Paths
in `data.yaml` are not followed. A line that ends in a confidence gives no label.

An export holds no points, and has its boxes as polygons if there is any mask. It lists every fifth
subject, or else image, in `val.txt` for validation. YOLO has no attributes, so if any of an
export's labels was no random sample, all of them come back as picked.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.formats import geometry
from napari_mrhcp.formats.annotations import ImportContext, Shape
from napari_mrhcp.formats.dataset import Dataset
from napari_mrhcp.formats.names import listed_in, names_beside
from napari_mrhcp.formats.provenance import PREDICTED, is_predicted
from napari_mrhcp.formats.reading import each_file, read_lines, read_text, read_yaml, reading
from napari_mrhcp.formats.tables import joined
from napari_mrhcp.formats.tracing import bridged

_LEVELS_UP = 4
_UNITS_PER_HELD_OUT = 5
_NAMES = re.compile(r"\bnames\W*:")


def read(paths: list[Path], context: ImportContext) -> None:
    settings = cache(_settings_in)

    def read_one(path: Path) -> None:
        nearest = next(filter(None, map(settings, path.parents[:_LEVELS_UP])), None)
        _read(path, context, nearest or {"names": {}})

    each_file(paths, "YOLO labels", context.progress, read_one)


def write(target: Path, dataset: Dataset) -> None:
    picked, by_unit = False, dict[str, str]()
    for item in dataset.items:
        records = dataset.without(item, "point")
        picked = picked or any(record.picked for record in records)
        image = item.copy_image(target / "images")
        line = f"./{image.relative_to(target).as_posix()}\n"
        by_unit[item.unit] = by_unit.get(item.unit, "") + line
        item.file(target / "labels", ".txt").with_name(f"{image.stem}.txt").write_text(
            "".join(
                _line(dataset.number(r), r.outline, item.shape, dataset.boxes_only) for r in records
            )
        )
    # Validating on what was learnt from would flatter the network. One unit leaves no choice.
    train = list(by_unit.values())
    validation = train[1::_UNITS_PER_HELD_OUT] or train
    del train[1::_UNITS_PER_HELD_OUT]
    for name, lines in ("train", train), ("val", validation):
        (target / f"{name}.txt").write_text("".join(lines), "utf-8")
    settings = {
        "train": "train.txt",
        "val": "val.txt",
        "names": dict(enumerate(dataset.classes)),
        "mrhcp": {"picked": picked, "groups": dataset.classes},
    }
    (target / "data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False), "ascii")


def _settings_in(folder: Path) -> dict[str, Any] | None:
    """A folder's data set file, with `names` by number. Nothing that it names is run or read."""
    for path in sorted(filter(Path.is_file, folder.glob("*.[yY]*[mM][lL]"))):
        with reading(path, "a YOLO data set"):
            found = read_yaml(path) if _NAMES.search(read_text(path)) else {}
            if names := listed_in(found):
                return found | {"names": names}
    names = names_beside(folder)
    return {"names": names} if names else None


def _read(path: Path, context: ImportContext, settings: dict[str, Any]) -> None:
    names, own = settings["names"], settings.get("mrhcp", {})
    context.declare({name: own.get("groups", {}).get(name) for name in names.values()})
    if own.get("picked") == "true" or any(map(is_predicted, names.values())):
        context.picked.add(path)
    lines = read_lines(path)
    annotated = context.plane_named_after(path, len(lines), frame="upright")
    if annotated is None:
        return
    for number, line in lines:
        words = line.split()
        values = np.array(words[1:5] if "kpt_shape" in settings else words[1:], float)
        category = str(int(float(words[0])))
        if len(values) < 4 or not (np.abs(values - 0.5) < 1).all():
            raise MrhcpError(f"line {number} is not a class and then coordinates from 0 to 1.")
        if names and category not in names:
            raise MrhcpError(
                f"line {number} has class {category}, which the data set does not name."
            )
        scored = len(values) % 2  # a model's confidence ends the line
        xy = values[: len(values) - scored].reshape(-1, 2) * annotated.shape[::-1]
        if len(xy) == 2:
            (x, y), (across, down) = xy[0], xy[1] / 2
            outline = geometry.box(x - across, y - down, x + across, y + down, annotated.shape)
        elif own and geometry.is_rectangle(xy):  # a box among masks
            outline = geometry.box_around(xy, annotated.shape)
        else:
            outline = geometry.polygon(xy.round(3), annotated.shape)
        annotated.add(outline, names.get(category, category), number, PREDICTED if scored else {})


def _line(number: int, outline: Outline, shape: Shape, as_box: bool) -> str:
    top, left, bottom, right = outline.box
    box = ((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top)
    xy = (np.array(box) if as_box else bridged(outline)) / shape[::-1]
    return f"{number} {joined(xy.round(8).ravel().tolist(), ' ')}\n"
