"""SAM's answer to a box and clicks anywhere in a view. Runs in the child."""

from collections.abc import Hashable

import numpy as np
import torch
from numpy.typing import NDArray

from napari_mrhcp.detection.proposals.sam_encoder import EncodedViews, model
from napari_mrhcp.detection.proposals.views import SIDE

_views = EncodedViews(2, SIDE)
knows, add = _views.knows, _views.add


@torch.inference_mode()
def answer(
    key: Hashable, box: NDArray, inside: NDArray, outside: NDArray
) -> tuple[NDArray, NDArray] | None:
    """Masks, as logits at every fourth pixel, and their predicted IoU; None for an unknown view.

    Each prompt is (n, 2) rows and columns.
    """
    if not knows(key):
        return None
    maps = _views.maps(key)
    points = np.concatenate([inside, outside])[:, ::-1]
    prompts = {}
    if len(box):
        prompts["input_boxes"] = maps[0].new_tensor([[box[:, ::-1].ravel().tolist()]])
    if len(points):
        labels = [1] * len(inside) + [0] * len(outside)
        prompts["input_points"] = maps[0].new_tensor([[points.tolist()]])
        prompts["input_labels"] = maps[0].new_tensor([[labels]]).int()
    # One click is ambiguous, so SAM then offers three masks and rates them.
    ambiguous = len(points) == 1 and not len(box)
    decoded = model()(image_embeddings=maps, multimask_output=ambiguous, **prompts)
    return decoded.pred_masks[0, 0].cpu().numpy(), decoded.iou_scores[0, 0].cpu().numpy()
