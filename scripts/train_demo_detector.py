"""Train the demo's detector on synthetic micrographs that the demo itself never shows."""

import argparse
from pathlib import Path

from napari_mrhcp import demo
from napari_mrhcp.core.image import Plane
from napari_mrhcp.demo.synthetic import PIXEL_SIZE_UM, micrograph
from napari_mrhcp.detection.training.dataset import AnnotatedArea, plan
from napari_mrhcp.detection.training.fitting import fit
from napari_mrhcp.formats.taxonomy import read_taxonomy

TAUGHT, KEPT_BACK = range(1000, 1060), range(2000, 2003)
TAXONOMY = read_taxonomy("neutrophil-tem")


def example(seed: int) -> AnnotatedArea:
    pixels, outlines, names = micrograph(seed)
    plane = Plane(pixels, PIXEL_SIZE_UM)
    groups = [group.id for group in TAXONOMY.groups]
    classes = [groups.index(TAXONOMY.get(TAXONOMY.label(name)).group) for name in names]
    return AnnotatedArea(lambda: plane, PIXEL_SIZE_UM, plane.specimen, None, outlines, classes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2.5, help="enough on a GPU")
    parser.add_argument(
        "--out", type=Path, default=Path(demo.__file__).with_name("detector.safetensors")
    )
    arguments = parser.parse_args()
    taught, kept_back = ([example(seed) for seed in seeds] for seeds in (TAUGHT, KEPT_BACK))
    config = plan(taught, [group.name for group in TAXONOMY.groups])
    fit(taught, kept_back, config, None, 60 * arguments.minutes, arguments.out, on_epoch=print)


if __name__ == "__main__":
    main()
