"""Loading SAM 2.1, and its image encoder for views of any size. Runs in the child."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from loky import cpu_count
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers import Sam2Model
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.utils import logging

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.worker import report
from napari_mrhcp.detection.proposals.views import LOGIT_STEP, SIDE
from napari_mrhcp.features.device import device

T = TypeVar("T")
MODEL = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
STRIDE = 32
"""The pixels along one token of the encoder's last stage."""
_STRIP_VALUES = 400_000
_background = ThreadPoolExecutor(1)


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


class SingleCores:
    """Threads in which torch keeps to one core each.

    Small operations gain little from several cores, and crawl when one of those is busy.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(cpu_count(only_physical_cores=True), "", self._keep_to_one)

    def map(self, work: Callable[[Any], T], items: Sequence) -> list[T]:
        each = self._pool.map if model().device.type == "cpu" else map
        return list(each(torch.inference_mode()(work), items))

    @staticmethod
    def _keep_to_one() -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(1)


_cores = SingleCores()


def normalised(pixels: NDArray[np.uint8], multiple: int) -> Tensor:
    """(1, 3, rows, columns): RGB pixels as the network takes them, padded to a multiple."""
    colours = torch.tensor(pixels, device=device()) / 255
    colours -= colours.new_tensor(IMAGENET_DEFAULT_MEAN)
    colours /= colours.new_tensor(IMAGENET_DEFAULT_STD)
    rows, columns, _ = pixels.shape
    padded = functional.pad(colours, (0, 0, 0, -columns % multiple, 0, -rows % multiple))
    return padded[None].permute(0, 3, 1, 2)


@torch.inference_mode()
def features(pixels: NDArray[np.uint8], multiple: int) -> list[Tensor]:
    """The three feature maps, finest first, of an RGB image of at most `SIDE` pixels a side.

    Padded to `SIDE`, they are those of `Sam2Model.get_image_embeddings`. With less padding they
    cost less, in proportion.
    """
    sam, stages = model(), []
    hiera, laterals = sam.vision_encoder.backbone, sam.vision_encoder.neck.convs[::-1]
    x = hiera.patch_embed(normalised(pixels, multiple))
    x += _positions()[:, : x.shape[1], : x.shape[2]]
    for number, block in enumerate(hiera.blocks):
        x = _in_strips(block, x) if block.window_size else block(x)
        if number in hiera.stage_ends:
            stages.append(x.permute(0, 3, 1, 2))
    finest, fine, coarse, top = (conv(x) for conv, x in zip(laterals, stages, strict=True))
    coarse += functional.interpolate(top, scale_factor=2) + sam.no_memory_embedding.view(-1, 1, 1)
    return [sam.mask_decoder.conv_s0(finest), sam.mask_decoder.conv_s1(fine), coarse]


@cache
def _positions() -> Tensor:
    return model().vision_encoder.backbone._get_pos_embed((SIDE // LOGIT_STEP,) * 2).contiguous()


def _in_strips(block: Any, x: Tensor) -> Tensor:
    """Attention keeps within each window, so whole rows of them can be done in the CPU's cache."""
    window = block.window_size
    rows = window * max(_STRIP_VALUES // (window * x.shape[2] * x.shape[3]), 1)
    return torch.cat(_cores.map(block, x.split(rows, dim=1)), dim=1)


class EncodedViews:
    """The `features` of the views that were used last, so that a prompt need not wait for them."""

    def __init__(self, most: int, multiple: int) -> None:
        self._most, self._multiple = most, multiple
        self._views: dict[Hashable, tuple[NDArray[np.uint8], Future[list[Tensor]]]] = {}
        """The first is the next to be dropped."""

    def knows(self, key: Hashable) -> bool:
        return key in self._views

    def add(self, key: Hashable, pixels: NDArray[np.uint8]) -> None:
        """Begin to encode a view, while prompts in other views are answered."""
        # A GPU is quick enough to wait for, and Apple's allows no second thread.
        on_cpu = model().device.type == "cpu"
        maps = _background.submit(features, pixels, self._multiple) if on_cpu else Future()
        self._views[key] = pixels, maps
        if len(self._views) > self._most:
            self._views.pop(next(iter(self._views)))[1].cancel()

    def maps(self, key: Hashable) -> list[Tensor]:
        """A view's features. If they are still queued behind others, they are made first."""
        pixels, maps = self._views.pop(key)
        if maps.cancel():
            maps = Future()
            maps.set_result(features(pixels, self._multiple))
        found = maps.result()
        self._views[key] = pixels, maps
        return found
