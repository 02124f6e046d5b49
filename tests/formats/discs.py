"""A synthetic field of three discs, saved as other tools would."""

import csv

import numpy as np
import roifile
import tifffile
from PIL import Image

SHAPE = 96, 128
CENTRES = [(30, 20), (90, 40), (50, 70)]
"""As (x, y)."""
_Y, _X = np.indices(SHAPE)
LABELS = sum(n * (np.hypot(_X - x, _Y - y) <= 8) for n, (x, y) in enumerate(CENTRES, 1)).astype(
    "u2"
)


def field(*leading, seed=0):
    noise = np.random.default_rng(seed).normal(40, 6, (*leading, *SHAPE))
    return (noise + 150 * (LABELS > 0)).astype(np.uint8)


def save(path, pixels, axes=None, um=None, **options):
    """With `axes`, as ImageJ would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if axes:
        metadata = {"axes": axes, **({"unit": "um"} if um else {}), **options}
        resolution = (1 / um, 1 / um) if um else None
        tifffile.imwrite(path, pixels, imagej=True, metadata=metadata, resolution=resolution)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, pixels, **options)
    else:
        Image.fromarray(pixels).save(path, **options)
    return path


def ring(x, y):
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.column_stack([x + 0.5 + 8 * np.cos(angles), y + 0.5 + 8 * np.sin(angles)])


def rois(**position):
    return [
        roifile.ImagejRoi.frompoints(ring(*c), name=f"{c[1]:04}-{c[0]:04}", **position)
        for c in CENTRES
    ]


def table(project, kind="points"):
    """The rows of the project's table of instances."""
    path = project.folder.parent / f"{project.folder.name}.csv"
    project.export(path, kind)
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def places(project):
    return sorted((round(float(row["x"])), round(float(row["y"]))) for row in table(project))


def column(project, name):
    """In the order of `CENTRES`, which is that of y."""
    return [row[name] for row in sorted(table(project), key=lambda row: float(row["y"]))]
