"""SAM 2.1 itself. Runs in the child."""

import math
from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Sam2Model
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.utils import logging

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.worker import report
from napari_mrhcp.detection.proposals.views import SIDE
from napari_mrhcp.features.device import device

MODEL = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_TOKEN = 16
"""The pixels along one cell of the coarsest feature map."""
_TOKENS = SIDE // _TOKEN


@cache
def model() -> Any:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return Sam2Model.from_pretrained(MODEL, revision=REVISION, local_files_only=True).to(
            device()
        )
    except OSError:
        report("Downloading SAM 2.1 (156 MB, once)", None)
    try:
        return Sam2Model.from_pretrained(MODEL, revision=REVISION).to(device())
    except OSError as error:
        raise MrhcpError(
            f"{MODEL}: cannot be downloaded from Hugging Face. SAM needs a connection the first "
            "time; the quick method needs none."
        ) from error


@torch.inference_mode()
def features(pixels: NDArray[np.uint8]) -> list[torch.Tensor]:
    """The three feature maps, finest first, of an RGB image of at most `SIDE` pixels a side."""
    padded = np.zeros((SIDE, SIDE, 3), np.float32)
    rows, columns, _ = pixels.shape
    padded[:rows, :columns] = (pixels / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    batch = torch.from_numpy(padded).permute(2, 0, 1)[None]
    return model().get_image_embeddings(batch.to(device()))


class EncodedViews:
    """The `features` of a few views, so that the next prompt in one need not encode it again."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.maps: dict[Hashable, list[torch.Tensor]] = {}
        """By view. The first is the next to be dropped."""

    def knows(self, key: Hashable) -> bool:
        return key in self.maps

    def encode(self, key: Hashable, pixels: NDArray[np.uint8]) -> None:
        self.maps[key] = features(pixels)
        if len(self.maps) > self._most:
            del self.maps[next(iter(self.maps))]


_views = EncodedViews(16)
knows, encode = _views.knows, _views.encode


@torch.inference_mode()
def answer(
    key: Hashable, prompt: NDArray, reach: float
) -> tuple[NDArray[np.float32], NDArray[np.float32], int, int] | None:
    """Three masks for a point or a box's two corners; None if the view is not encoded.

    Returns their logits at every fourth pixel, their predicted IoU, and the first row and column
    that the logits cover. The decoder sees only the features within `reach` of the prompt. With
    their positions in the whole view it gives much the same masks, at a tenth of the cost.
    """
    if not knows(key):
        return None
    maps = _views.maps[key] = _views.maps.pop(key)
    torch.set_num_threads(1)  # work this small gains nothing from more, and stalls on a busy core
    side = min(math.ceil((2 * reach + np.ptp(prompt, axis=0).max()) / _TOKEN), _TOKENS)
    corner = prompt.mean(axis=0) / _TOKEN - side / 2
    top, left = corner.round().clip(0, _TOKENS - side).astype(int)

    def near(whole: torch.Tensor) -> torch.Tensor:
        k = whole.shape[-1] // _TOKENS
        return whole[..., top * k : (top + side) * k, left * k : (left + side) * k]

    *fine, coarse = map(near, maps)
    xy = coarse.new_tensor(prompt[:, ::-1].tolist()).reshape(1, 1, -1)
    if len(prompt) == 1:
        sparse, dense = model().prompt_encoder(xy[None], xy.new_ones(1, 1, 1).int(), None, None)
    else:
        sparse, dense = model().prompt_encoder(None, None, xy, None)
    decoded = model().mask_decoder(coarse, near(_positions()), sparse, near(dense), True, fine)
    logits, quality = (each[0, 0].cpu().numpy() for each in decoded[:2])
    return logits, quality, int(top * _TOKEN), int(left * _TOKEN)


@cache
def _positions() -> torch.Tensor:
    return model().get_image_wide_positional_embeddings()
