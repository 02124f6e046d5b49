"""Outlines without training: the quick way on red cells, and SAM against its usual grid."""

import time

import numpy as np
import torch
from PIL import Image

from benchmarks.common import best_time, parser
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, outlines_of_labels
from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.proposals import quick, sam, sam_network
from napari_mrhcp.detection.proposals.views import SIDE, DiameterRange, Search, views
from napari_mrhcp.detection.tiling import read_scaled
from napari_mrhcp.formats.images import open_image

GRANULES = DiameterRange(40, 240)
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

    The time leaves out everything but the network, which favours the grid.
    """
    [view] = views(plane, sam.zoom_for(plane, size))
    model, start = sam_network.model(), time.perf_counter()
    maps = sam_network.features(read_scaled(plane, view.box, view.zoom))
    seconds, masks = time.perf_counter() - start, []
    steps = (torch.arange(GRID) + 0.5) * SIDE / GRID
    for points in torch.cartesian_prod(steps, steps).split(4):
        start = time.perf_counter()
        answer = model(image_embeddings=maps, input_points=points[None, :, None].to(model.device))
        seconds += time.perf_counter() - start
        all_logits = answer.pred_masks[0].flatten(0, 1).cpu().numpy()
        for logits, quality in zip(all_logits, answer.iou_scores.flatten().tolist(), strict=True):
            if size.holds((logits > 0).sum() * (4 / view.zoom) ** 2):
                masks.append((quality, sam.stability(logits), view.outline(logits, 0, 0, 4)))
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


def against_grid(name, plane, size, truth=None):
    def told(outlines):
        hits = f", {len(match(outlines, truth)[0])} of the {len(truth)} true ones" if truth else ""
        return f"{len(outlines)} objects{hits}"

    sam.outline(Plane(np.zeros((8, 8), np.uint8)), [Outline.of_point(4, 4)], size)  # loads SAM
    ours, _, our_time = find(sam, plane, size)
    masks, grid_time = grid(plane, size)
    print(f"{name}: ours {our_time:.1f} s, {told(ours)}; grid {grid_time:.1f} s")
    for title, cuts in CUTS.items():
        theirs = distinct(masks, *cuts)
        print(
            f"  grid with {title}: {told(theirs)}; we have {len(match(ours, theirs)[0])} of those"
        )


def part_of_a_cell(data):
    whole = open_image(data / "neutrophil-tem" / "CNT042_001.jpg")
    against_grid("a quarter of CNT042_001", Plane(whole.data[1400:3448, 200:2248]), GRANULES)


def synthetic(data):
    image, outlines, _ = micrograph(0)
    inside = (Outline.of_mask(outline.window(400, 500, 912, 1012)) for outline in outlines)
    truth = [outline for outline in inside if outline and outline.area > 80]
    against_grid("synthetic", Plane(image[400:912, 500:1012]), DiameterRange.around(24), truth)


def whole_cell(data):
    plane = Plane(open_image(data / "neutrophil-tem" / "CNT042_001.jpg").data, bar_rows=128)
    found, first, seconds = find(sam, plane, GRANULES)
    mark = Outline.of_point(*map(round, found[0].centre))
    click = best_time(lambda: sam.outline(plane, [mark], GRANULES))
    print(f"CNT042_001: {len(found)} objects in {seconds:.0f} s, the first after {first:.0f} s")
    print(f"  then a click takes {1000 * click:.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (whole_cell, part_of_a_cell, synthetic, red_cells)}
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = options.parse_args()
    for name in arguments.only:
        parts[name](arguments.data)
