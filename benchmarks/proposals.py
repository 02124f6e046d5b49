"""Outlines without training: the quick way on red cells, and SAM against its usual grid."""

import tempfile
import time

import numpy as np
import torch
from PIL import Image

from benchmarks.common import best_time, parser
from napari_mrhcp import Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.proposals import quick, sam, sam_encoder
from napari_mrhcp.detection.proposals.views import LOGIT_STEP, SIDE, DiameterRange, Search, views
from napari_mrhcp.detection.tiling import read_scaled
from napari_mrhcp.formats.images import open_image

GRANULES = DiameterRange(40, 240)
MICROGRAPH = "neutrophil-tem/CNT042_001.jpg"
CELL, NUCLEI = (250, 330, 3620, 3650), [(600, 970, 1850, 3400), (2150, 1110, 3400, 2860)]
GRID = 32
CUTS = {"its usual cuts": (0.8, 0.95), "our cuts": (sam.MIN_QUALITY, sam.MIN_STABILITY)}


def find(method, plane, size):
    """The outlines, the seconds to the first, and the seconds to the last."""
    found, times, start = [], [], time.perf_counter()

    def take(batch):
        found.extend(each.outline for each in batch)
        times.extend(time.perf_counter() - start for _ in batch)

    method.find(plane, Search(size, plane.specimen), take)
    return found, times[0], time.perf_counter() - start


@torch.inference_mode()
def grid(plane, size):
    """Each mask of the right size from 32 × 32 prompts, with its quality and stability.

    It is transformers' own model, on the view that we use. The time leaves out everything but the
    network, which favours the grid.
    """
    [view] = views(plane, sam.zoom_for(plane, size))
    model = sam_encoder.model()
    pixels = sam_encoder.normalised(read_scaled(plane, view.box, view.zoom), SIDE)
    start = time.perf_counter()
    maps = model.get_image_embeddings(pixels)
    seconds, masks = time.perf_counter() - start, []
    steps = (torch.arange(GRID) + 0.5) * SIDE / GRID
    for points in torch.cartesian_prod(steps, steps).split(4):
        start = time.perf_counter()
        answer = model(image_embeddings=maps, input_points=points[None, :, None].to(model.device))
        seconds += time.perf_counter() - start
        all_logits = answer.pred_masks[0].flatten(0, 1).cpu().numpy()
        for logits, quality in zip(all_logits, answer.iou_scores.flatten().tolist(), strict=True):
            if quality >= sam.MIN_QUALITY and size.holds(
                (logits > 0).sum() * (LOGIT_STEP / view.zoom) ** 2
            ):
                masks.append(
                    (quality, sam.stability(logits), view.outline(logits, 0, 0, LOGIT_STEP))
                )
    return sorted(masks, key=lambda mask: -mask[0]), seconds


def distinct(masks, least_quality, least_stability):
    kept = []
    for quality, stability, outline in masks:
        good = outline and quality >= least_quality and stability >= least_stability
        if good and not any(outline.overlap(k) > 0.4 * min(outline.area, k.area) for k in kept):
            kept.append(outline)
    return kept


def red_cells(data):
    counts, seconds = np.zeros(3), []
    for path in sorted((data / "rbc" / "masks").iterdir()):
        truth = list(outlines_of_labels(np.asarray(Image.open(path))).values())
        plane = open_image(data / "rbc" / "images" / f"{path.stem}.jpg")
        found, _, took = find(quick, plane, DiameterRange.around(37))
        counts += len(match(found, truth)[0]), len(found), len(truth)
        seconds.append(took)
    precision, recall = counts[0] / counts[1:]
    print(
        f"rbc: precision {precision:.3f}, recall {recall:.3f}, {np.median(seconds):.2f} s an image"
    )


def load_sam():
    """With a thin image, whose one view is soon encoded."""
    sam.outline(Plane(np.zeros((8, 64), np.uint8)), [Outline.of_point(4, 4)], GRANULES)


def part_of_a_cell(data):
    plane = Plane(open_image(data / MICROGRAPH).data[1400:3448, 200:2248])
    load_sam()
    ours, _, our_time = find(sam, plane, GRANULES)
    masks, grid_time = grid(plane, GRANULES)
    print(
        f"SAM on a quarter of CNT042_001: {len(ours)} objects in {our_time:.1f} s. "
        f"Its grid takes {grid_time:.1f} s: {grid_time / our_time:.1f} times as long"
    )
    for title, cuts in CUTS.items():
        theirs = distinct(masks, *cuts)
        shared = len(match(ours, theirs)[0])
        print(f"  grid with {title}: {len(theirs)} objects, of which we have {shared}")


def synthetic(data):
    image, outlines, _ = micrograph(0)
    inside = (Outline.of_mask(outline.window(400, 500, 912, 1012)) for outline in outlines)
    truth = [outline for outline in inside if outline and outline.area > 80]
    load_sam()
    found, _, seconds = find(sam, Plane(image[400:912, 500:1012]), DiameterRange.around(24))
    print(
        f"SAM on a synthetic crop: {len(found)} objects in {seconds:.1f} s, "
        f"with {len(match(found, truth)[0])} of the {len(truth)} true ones"
    )


def whole_cell(data):
    plane = Plane(open_image(data / MICROGRAPH).data, bar_rows=128)
    load_sam()
    found, first, seconds = find(sam, plane, GRANULES)
    mark = Outline.of_point(*map(round, found[0].centre))
    click = best_time(lambda: sam.outline(plane, [mark], GRANULES))
    print(f"SAM on CNT042_001: {len(found)} objects in {seconds:.0f} s, the first at {first:.1f} s")
    print(f"  then a click takes {1000 * click:.0f} ms")
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        image = project.add_image(data / MICROGRAPH)
        project.outline_region(image, box=CELL)
        for box in NUCLEI:
            project.outline_region(image, box=box, excluded=True)
        start = time.perf_counter()
        count = len(project.find_objects(image, method="sam", diameter=(40, 240)))
        print(f"  in its cell's cytoplasm: {count} objects in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (whole_cell, part_of_a_cell, synthetic, red_cells)}
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = options.parse_args()
    for name in arguments.only:
        parts[name](arguments.data)
