"""YOLO networks in torch: building, loading, saving and exporting them. Runs in the child.

Our own weights are safetensors files, whose notes hold the layout and the settings. Users' are
ultralytics checkpoints, which are unpickled only as far as they hold layers and numbers.
"""

import napari_mrhcp.core.offline  # noqa: F401  # isort: skip

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from safetensors.torch import save as serialize
from ultralytics.nn.modules import Detect, Segment, Segment26, v10Detect
from ultralytics.nn.tasks import SegmentationModel, load_checkpoint, yaml_model_load
from ultralytics.utils import downloads
from ultralytics.utils.tal import make_anchors
from ultralytics.utils.torch_utils import intersect_dicts

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.detection.config import OWN_SUFFIX, STRIDE, DetectorConfig, notes_of

# This would drop apostrophes from a path, rename YOLOv5 files, and look for the result online.
downloads.attempt_download_asset = str

# YOLO11n-seg spends most of a training step on its coarsest level, on attention and on depthwise
# convolutions. Small objects need none of those, and without them a step takes under half the time.
_COMPACT_LAYOUT = {
    "nc": 1,
    "reg_max": 10,
    "backbone": [
        [-1, 1, "Conv", [16, 3, 2]],
        [-1, 1, "Conv", [32, 3, 2]],
        [-1, 1, "Bottleneck", [32]],
        [-1, 1, "Conv", [56, 3, 2]],
        [-1, 2, "C2f", [56, True]],
        [-1, 1, "Conv", [96, 3, 2]],
        [-1, 2, "C2f", [96, True]],
        [-1, 1, "SPPF", [96, 5]],
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 4], 1, "Concat", [1]],
        [-1, 2, "C2f", [56, True]],
        [[10, 7], 1, "Segment", ["nc", 24, 24]],
    ],
}
_COMPACT_REACH = 192
"""It is used where all but the largest objects are at most this long, in the network's pixels."""


def load(weights: Path) -> tuple[Any, DetectorConfig]:
    """A network that is ready to detect, or an error that says what is wrong with the file."""
    try:
        model, config = (_load_own if weights.suffix == OWN_SUFFIX else _load_checkpoint)(weights)
        head = model.model[-1]
    except MrhcpError:
        raise
    except Exception as error:  # a damaged or foreign file raises errors of every type
        raise MrhcpError(
            f"{weights}: not the weights of a YOLO detector. The file is damaged, of another "
            "kind, or holds code, which is never run."
        ) from error
    if type(head) not in (Detect, Segment, Segment26, v10Detect):
        raise MrhcpError(
            f"{weights}: these are YOLO weights of the wrong kind ({type(head).__name__}). "
            "It takes segmentation or detection weights."
        )
    if max(head.stride) > STRIDE or _channels(model) not in (1, 3):
        raise MrhcpError(f"{weights}: only networks of 1 or 3 channels, up to P5, can be used.")
    return model.eval(), config


def build(config: DetectorConfig, source: Any = None) -> Any:
    """A network to train: a new one, or one like `source` that starts from its weights."""
    classes = len(config.classes)
    if source is None:
        small = config.overlap <= _COMPACT_REACH
        layout = deepcopy(_COMPACT_LAYOUT) if small else yaml_model_load("yolo11n-seg.yaml")
        return _from_layout(layout, classes)
    layout = deepcopy(source.yaml) | {"end2end": False}
    inputs, repeats, head, _ = layout["head"][-1]
    if head != "Segment":
        layout["head"][-1] = [inputs, repeats, "Segment", ["nc", 32, 256]]
    model = _from_layout(layout, classes)
    # Not `model.load`, which widens the class branch: the saved layout would no longer fit.
    model.load_state_dict(intersect_dicts(source.state_dict(), model.state_dict()), strict=False)
    return model


def save(model: Any, config: DetectorConfig, target: Path) -> None:
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    with atomic(target) as draft:
        notes = {"layout": json.dumps(model.yaml), "card": config.model_dump_json()}
        draft.write_bytes(serialize(tensors, notes))


def export(weights: Path, target: Path) -> DetectorConfig:
    """Make the folder `target`, with the network as `runtime` runs it, unless it is there."""
    model, config = load(weights)
    if target.exists():
        return config
    import openvino

    example = torch.zeros(1, 2 * STRIDE, 3 * STRIDE, 3, dtype=torch.uint8)
    sides = {axis: STRIDE * torch.export.Dim(f"cells{axis}", min=2) for axis in (1, 2)}
    with torch.no_grad():
        network = InferenceNetwork(model.fuse(verbose=False))
        program = torch.export.export(network, (example,), dynamic_shapes=[sides], strict=False)
    converted = openvino.convert_model(program, input=([1, -1, -1, 3], openvino.Type.u8))
    with atomic(target) as draft:
        openvino.save_model(converted, draft / "network.xml", compress_to_fp16=False)
    return config


def write_checkpoint(weights: Path, config: DetectorConfig, target: Path) -> None:
    """Write weights in ultralytics' own format, for other tools."""
    model, _ = load(weights)
    arguments = {"task": model.task, "imgsz": config.tile}
    with atomic(target) as draft:
        torch.save(
            {"model": model, "train_args": arguments, "card": config.model_dump_json()}, draft
        )


def as_input(pixels: torch.Tensor) -> torch.Tensor:
    return pixels.permute(0, 3, 1, 2).float() / 255


class InferenceNetwork(torch.nn.Module):
    """A network from 8-bit RGB, as (1, rows, columns, 3), to what `decoding` needs.

    That is, with a column an anchor: the class logits; the distances to the box's left, top, right
    and bottom, in strides; the anchor's x, y and stride. A network with masks adds the anchor's
    coefficients, and the prototypes as (rows, columns, coefficients).
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        model.model[-1].training = True  # the head alone, which then leaves its outputs undecoded

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        head = self.model.model[-1]
        raw = self.model(as_input(pixels)[:, : _channels(self.model)])
        raw = raw.get("one2many") or raw.get("one2one") or raw  # YOLO26 has two heads
        centres, strides = make_anchors(raw["feats"], head.stride)
        anchors = torch.cat([centres * strides, strides], dim=1).T
        outputs = raw["scores"][0], head.dfl(raw["boxes"])[0], anchors
        if not isinstance(head, Segment):
            return outputs
        return *outputs, raw["mask_coefficient"][0], raw["proto"][0].permute(1, 2, 0)


def _load_own(weights: Path) -> tuple[Any, DetectorConfig]:
    config = DetectorConfig.of(weights)
    model = _from_layout(json.loads(notes_of(weights)["layout"]), len(config.classes))
    model.load_state_dict(load_file(weights))
    model.names, model.task = dict(enumerate(config.classes)), "segment"
    return model, config


def _load_checkpoint(weights: Path) -> tuple[Any, DetectorConfig]:
    # An absolute path, since ultralytics deletes a damaged file with a bare name that it knows.
    model, checkpoint = load_checkpoint(str(weights.resolve(strict=True)))
    if "card" in checkpoint:
        return model, DetectorConfig.model_validate_json(checkpoint["card"])
    names = model.names.values() if isinstance(model.names, dict) else model.names
    tile = max(640, int(np.max(model.args["imgsz"])))
    return model, DetectorConfig(classes=tuple(map(str, names)), tile=tile, overlap=tile // 5)


def _from_layout(layout: dict[str, Any], classes: int) -> Any:
    if any(layer[2] == "TorchVision" for layer in layout["backbone"] + layout["head"]):
        raise MrhcpError("A network with a TorchVision layer is not built: that would download.")
    return SegmentationModel(layout, nc=classes, verbose=False)


def _channels(model: Any) -> int:
    return next(model.parameters()).shape[1]
