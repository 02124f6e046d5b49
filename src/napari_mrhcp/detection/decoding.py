"""From one tile through a network to detections, with each mask decoded inside its own box."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array

from napari_mrhcp.core.instance import Box, Detection, Outline
from napari_mrhcp.detection.config import PADDING, STRIDE

Forward = Callable[[NDArray[np.uint8]], Sequence[NDArray[np.float32]]]
"""From (1, rows, columns, 3) to the outputs of `network.InferenceNetwork`."""

NMS_IOU = 0.5
_BOX_MARGIN = 0.15
"""A refined mask may reach beyond its box by this share of the box's side."""
_ISLAND_SHARE = 0.3
"""A part of a refined mask that is smaller than this share of the largest is a neighbour's."""
_SPECK_CELLS = 2
"""A hole of no more prototype cells than this is noise: the network cannot draw so finely."""


def find_objects(
    forward: Forward, confidence: float, pixels: NDArray[np.uint8], box: Box, refined: bool = False
) -> list[Detection]:
    """The objects in grey or RGB `pixels`, placed in the image whose `box` those show.

    If `refined`, each mask is the average of all the anchors that found the object, and its box
    does not cut it. Otherwise it is the best anchor's, as in ultralytics.
    """
    rows, columns = pixels.shape[:2]
    coloured = pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    padding = (0, -rows % STRIDE), (0, -columns % STRIDE), (0, 0)
    padded = np.pad(coloured, padding, constant_values=PADDING)
    logits, reach, anchors, *mask_parts = forward(padded[None])

    scores = 1 / (1 + np.exp(-logits.max(axis=0).clip(-50, 50)))
    likely = np.flatnonzero(scores > confidence / (2 if refined else 1))
    logits, scores = logits.T[likely], scores[likely]
    centres, reach = anchors[:2, likely], reach[:, likely] * anchors[2, likely]
    candidates = np.vstack([centres - reach[:2], centres + reach[2:]]).T
    kept = _non_maximum_suppression(candidates, scores, confidence)
    corners, votes = candidates[kept], None
    if refined and mask_parts:
        votes = _votes(corners, candidates, scores)
        corners = votes @ candidates
        margin = _BOX_MARGIN * (corners[:, 2:] - corners[:, :2])
        corners += np.hstack([-margin, margin])
    extent = np.array([box[3] - box[1], box[2] - box[0]] * 2)
    zoom = extent / ([columns, rows] * 2)
    corners = (corners * zoom).clip(0, extent)
    if mask_parts:
        coefficients, prototypes = mask_parts[0].T[likely], mask_parts[1]
        coefficients = coefficients[kept] if votes is None else votes @ coefficients
        cells = prototypes.shape[0] / padded.shape[0] / zoom[:2]
        outlines = _masks(prototypes, coefficients, corners, cells, box, refined)
    else:
        boxes = (corners.round().astype(int)[:, [1, 0, 3, 2]] + box[:2] * 2).tolist()
        outlines = [Outline.of_box(*b) if b[0] < b[2] and b[1] < b[3] else None for b in boxes]
    return [
        Detection(outline, score, own)
        for outline, score, own in zip(outlines, scores[kept].tolist(), logits[kept], strict=True)
        if outline
    ]


def _non_maximum_suppression(boxes: NDArray, scores: NDArray, confidence: float) -> NDArray:
    """The row of one (x, y, x, y) box for each object, whatever its class."""
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    return np.array(cv2.dnn.NMSBoxes(sized.tolist(), scores.tolist(), confidence, NMS_IOU), int)


def _votes(kept: NDArray, boxes: NDArray, scores: NDArray) -> csr_array:
    """(kept, boxes): weights that average the boxes that each kept one suppressed, by score."""
    rows, columns = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.box(*kept.T))
    a, b = kept[rows], boxes[columns]
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).prod(axis=1)
    both = sum((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (a, b))
    weights = (shared * (1 + NMS_IOU) >= NMS_IOU * both) * scores[columns]
    weights /= np.bincount(rows, weights)[rows].clip(1e-9)
    return csr_array((weights, (rows, columns)), shape=(len(kept), len(boxes)))


def _masks(
    prototypes: NDArray,
    coefficients: NDArray,
    corners: NDArray,
    cells: NDArray,
    box: Box,
    refined: bool,
) -> list[Outline | None]:
    """`cells` is the number of prototype cells to a pixel of the image, across and down."""
    top, left, bottom, right = box
    down = _interpolation(bottom - top, prototypes.shape[0], cells[1])
    across = _interpolation(right - left, prototypes.shape[1], cells[0])
    speck, outlines = _SPECK_CELLS / cells.prod(), list[Outline | None]()
    for own, (c0, r0, c1, r1) in zip(
        coefficients, np.ceil(corners).astype(int).tolist(), strict=True
    ):
        mask = _mask(prototypes, own, down[r0:r1], across[c0:c1])
        contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        if len(contours) == 1:  # no island and no hole, as in most masks
            x, y, width, height = cv2.boundingRect(contours[0])
            tight = mask[y : y + height, x : x + width].copy()
            outlines.append(Outline(top + r0 + y, left + c0 + x, tight))
        else:
            mask = _without_islands(mask) if refined else mask
            outlines.append(Outline.of_mask(_filled(mask, speck), top + r0, left + c0))
    return outlines


def _interpolation(pixels: int, cells: int, cells_per_pixel: float) -> NDArray[np.float32]:
    """(pixels, cells): the weights of linear interpolation along one axis."""
    positions = ((np.arange(pixels) + 0.5) * cells_per_pixel - 0.5).clip(0, cells - 1)
    return (1 - abs(positions[:, None] - np.arange(cells))).clip(0).astype(np.float32)


def _mask(prototypes: NDArray, coefficients: NDArray, down: NDArray, across: NDArray) -> NDArray:
    if not (len(down) and len(across)):
        return np.zeros((1, 1), bool)
    rows, columns = (slice(max(w[0].argmax() - 1, 0), w[-1].argmax() + 2) for w in (down, across))
    return down[:, rows] @ (prototypes[rows, columns] @ coefficients) @ across[:, columns].T > 0


def _without_islands(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    count, parts = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    if count <= 2:
        return mask
    areas = np.bincount(parts[mask])
    return (areas >= _ISLAND_SHARE * areas.max())[parts]


def _filled(mask: NDArray[np.bool_], largest: float) -> NDArray[np.bool_]:
    outside = cv2.copyMakeBorder((~mask).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    count, parts = cv2.connectedComponents(outside, connectivity=4)
    if count <= 2:
        return mask
    small = np.bincount(parts.ravel()) <= largest
    small[parts[0, 0]] = False
    return mask | small[parts[1:-1, 1:-1]]
