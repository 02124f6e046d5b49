"""SAM's masks for points and boxes on small objects. Runs in the child."""

import math
from collections.abc import Hashable
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray

from napari_mrhcp.detection.proposals.sam_encoder import STRIDE, EncodedViews, SingleCores, model
from napari_mrhcp.detection.proposals.sam_views import Masks
from napari_mrhcp.detection.proposals.views import LOGIT_STEP

_TOKEN = 16
"""The pixels along one cell of the coarsest feature map."""
_PROMPTS_PER_CORE = 8
_cores = SingleCores()
_views = EncodedViews(16, STRIDE)
knows, add = _views.knows, _views.add


def answer(key: Hashable, prompts: NDArray, reach: float) -> list[Masks] | None:
    """Three masks for each prompt; None if the view is not known.

    `prompts` is (n, 1, 2) for points, or (n, 2, 2) for the corners of boxes. The decoder sees only
    the features within `reach` of each. With their positions in the whole view it gives much the
    same masks, at a twentieth of the cost.
    """
    if not knows(key):
        return None
    batches = np.array_split(prompts, math.ceil(len(prompts) / _PROMPTS_PER_CORE))
    decoded = _cores.map(partial(_decode, _views.maps(key), reach), batches)
    return [masks for batch in decoded for masks in batch]


def _decode(maps: list[torch.Tensor], reach: float, prompts: NDArray) -> list[Masks]:
    tokens = np.array(maps[-1].shape[2:])
    sides = tokens.clip(max=math.ceil((2 * reach + np.ptp(prompts, axis=1).max()) / _TOKEN))
    corners = (prompts.mean(axis=1) / _TOKEN - sides / 2).round().clip(0, tokens - sides)
    boxes = np.hstack([corners, corners + sides]).astype(int)

    def near(whole: torch.Tensor, cells: int = 1) -> torch.Tensor:
        return torch.cat([whole[..., r0:r1, c0:c1] for r0, c0, r1, c1 in (cells * boxes).tolist()])

    xy = torch.tensor(prompts[:, None, :, ::-1].astype(np.float32), device=maps[0].device)
    if prompts.shape[1] == 1:
        sparse, dense = model().prompt_encoder(xy, xy.new_ones(xy.shape[:3]).int(), None, None)
    else:
        sparse, dense = model().prompt_encoder(None, None, xy.flatten(2), None)
    fine = [near(maps[0], _TOKEN // LOGIT_STEP), near(maps[1], 2)]
    unmasked = dense[..., :1, :1]  # the same everywhere
    decoded = model().mask_decoder(near(maps[2]), near(_positions()), sparse, unmasked, True, fine)
    logits, qualities = (each[:, 0].cpu().numpy() for each in decoded[:2])
    return list(map(Masks, logits, qualities, (_TOKEN * boxes[:, :2]).tolist()))


@cache
def _positions() -> torch.Tensor:
    return model().get_image_wide_positional_embeddings()
