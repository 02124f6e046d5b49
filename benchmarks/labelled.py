"""The labelled sets as the classifier takes them, without a project in between."""

import csv
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from napari_mrhcp.classifier.features import Features, ImageInfo
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.measure import measure
from napari_mrhcp.features.spec import FeatureSpec, Sample
from napari_mrhcp.formats import rle

SETS = ("rbc", "nuclei", "cervix", "leukocytes")
_GRADES = {"ASC-US": "low", "LSIL": "low", "ASC-H": "high", "HSIL": "high", "SCC": "high"}


@dataclass(frozen=True)
class Labelled:
    name: str
    samples: list[Sample]
    targets: list[np.ndarray]
    classes: list[str]
    group_of: tuple[int, ...]

    def only(self, images: Sequence[int]) -> "Labelled":
        samples, targets = ([each[n] for n in images] for each in (self.samples, self.targets))
        return replace(self, samples=samples, targets=targets)

    @property
    def y(self) -> np.ndarray:
        return np.concatenate(self.targets)

    def features(self, spec: FeatureSpec, cache: Path | None = None) -> Features:
        """With `cache`, they are measured once and kept in that folder."""
        file = cache and cache / f"{self.name}-{spec.key}.npy"
        if file and file.exists():
            values = np.load(file)
        else:
            values = np.concatenate(measure(spec, self.samples))
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
                np.save(file, values)
        images, count = [], len(values)
        for plane, outlines in self.samples:
            key = hashlib.sha256(plane.data.tobytes()).hexdigest()
            load = partial(tuple, (plane, outlines))
            images.append(ImageInfo(key, key, plane.shape, None, len(outlines), True, load))
        return Features(
            spec,
            images,
            values,
            np.array([outline.centre for _, outlines in self.samples for outline in outlines]),
            np.full((count, max(self.group_of) + 1), np.nan, np.float32),
            np.full((count, 1), 0.5, np.float32),
            np.random.default_rng(0).random(count, np.float32),
        )


def of_images(features: Features, images: Sequence[int]) -> tuple[Features, np.ndarray]:
    """The features of some images, given in rising order, and which rows those are."""
    rows = np.isin(features.image, images)
    names = "values", "centres", "detector", "covariates", "tie_breaker"
    columns = {name: getattr(features, name)[rows] for name in names}
    return replace(features, images=[features.images[n] for n in images], **columns), rows


def load(folder: Path) -> Labelled:
    objects, groups = defaultdict(list), {}
    if (folder / "annotations.json").exists():
        coco = json.loads((folder / "annotations.json").read_text())
        files = {image["id"]: folder / image["file_name"] for image in coco["images"]}
        names = {category["id"]: category["name"] for category in coco["categories"]}
        groups = {category["name"]: category["supercategory"] for category in coco["categories"]}
        for each in coco["annotations"]:
            runs = each["segmentation"]
            outline = rle.decode(runs["counts"], *runs["size"])
            objects[files[each["image_id"]]].append((outline, names[each["category_id"]]))
    elif (folder / "points.csv").exists():
        for row in csv.DictReader((folder / "points.csv").read_text().splitlines()):
            groups[row["label"]] = _GRADES.get(row["label"], "normal")
            point = Outline.of_point(int(row["y"]), int(row["x"]))
            objects[folder / "images" / row["image"]].append((point, row["label"]))
    else:
        for file in sorted(folder.glob("*/*/*.jpg")):
            groups[file.parent.name] = file.parent.parent.name
            objects[file].append((None, file.parent.name))

    classes, group_names = list(groups), list(dict.fromkeys(groups.values()))
    samples, targets = [], []
    for file, found in objects.items():
        plane = Plane(np.array(Image.open(file).convert("RGB")))
        samples.append(
            (plane, [outline or Outline.of_box(*plane.specimen) for outline, _ in found])
        )
        targets.append(np.array([classes.index(name) for _, name in found]))
    return Labelled(
        folder.name, samples, targets, classes, tuple(map(group_names.index, groups.values()))
    )
