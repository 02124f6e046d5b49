"""Small files and projects for the tests of formats."""

import json
from collections import Counter

import numpy as np
from PIL import Image

from napari_mrhcp.store import instances
from napari_mrhcp.workflow.project import workspace_of


def picture(path, shape=(20, 30), seed=0):
    """Noise, so that no two are alike and none looks like a label image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(1, 256, shape, np.uint8)).save(path)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def coco(objects, image="a.png", shape=(20, 30), groups=None):
    """A COCO file from (class, [x, y, width, height]) pairs, which become polygons."""
    names = list(groups or dict.fromkeys(name for name, _ in objects))
    return {
        "images": [{"id": 1, "file_name": image, "height": shape[0], "width": shape[1]}],
        "categories": [
            {"id": n, "name": name, "supercategory": (groups or {}).get(name, "")}
            for n, name in enumerate(names)
        ],
        "annotations": [
            {
                "id": 100 + n,
                "image_id": 1,
                "category_id": names.index(name),
                "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
            }
            for n, (name, (x, y, w, h)) in enumerate(objects)
        ],
    }


def contents(project):
    """Each instance as (image, outline, label's name, source id)."""
    taxonomy, found = project.taxonomy, []
    names = {label: taxonomy.name(label) for label in range(-3, taxonomy.next_id)}
    for image in project.images():
        stored = instances.of_image(workspace_of(project).db, image.id)
        outlines = instances.outlines(workspace_of(project).db, stored["outline"])
        sources = instances.source_ids(workspace_of(project).db, stored["id"])
        labels = (names[label] for label in stored["label"].tolist())
        found += [(image, *each) for each in zip(outlines, labels, sources, strict=True)]
    return found


def labels(project):
    return [label for _, _, label, _ in contents(project)]


def objects(project):
    """What a round trip must keep."""
    return Counter(
        (image.key, outline.box, outline.mask.tobytes(), label)
        for image, outline, label, _ in contents(project)
    )


def snapshot(project):
    files = [path for path in project.folder.rglob("*") if "cache" not in path.parts]
    return {path: path.is_file() and path.read_bytes() for path in files}
