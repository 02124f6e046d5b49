"""ultralytics' own view of things. These run in the child, like all torch work."""

import napari_mrhcp.core.offline  # noqa: F401  # isort: skip

from unittest.mock import patch

import numpy as np
import openvino
import torch
from ultralytics import YOLO
from ultralytics.nn import tasks

from napari_mrhcp.core.instance import Outline
from napari_mrhcp.detection import network
from napari_mrhcp.detection.decoding import NMS_IOU, find_objects


def predict(checkpoint, pixels, confidence):
    """Each object's outline, confidence and class."""
    [result] = YOLO(checkpoint).predict(
        pixels[..., ::-1].copy(), imgsz=pixels.shape[:2], conf=confidence, iou=NMS_IOU,
        agnostic_nms=True, device="cpu",
    )  # fmt: skip
    if result.masks is None:
        corners = result.boxes.xyxy[:, [1, 0, 3, 2]].round().int().tolist()
        outlines = [Outline.of_box(*box) for box in corners]
    else:
        outlines = [Outline.of_mask(mask) for mask in result.masks.data.numpy()]
    return outlines, result.boxes.conf.numpy(), result.boxes.cls.numpy()


@torch.no_grad()
def decode_at_full_precision(weights, pixels, confidence):
    exported = network.InferenceNetwork(network.load(weights)[0])

    def forward(batch):
        return [output.numpy() for output in exported(torch.from_numpy(batch))]

    return find_objects(forward, confidence, pixels, (0, 0, *pixels.shape[:2]))


def classes(weights):
    with patch("socket.getaddrinfo", side_effect=OSError):  # a look online must fail here
        return network.load(weights)[1].classes


@torch.no_grad()
def outputs(weights, target):
    """For some sizes of input, the outputs of the exported network and those of torch."""
    network.export(weights, target)
    exact = network.InferenceNetwork(network.load(weights)[0].fuse(verbose=False))
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    exported = openvino.Core().compile_model(target / "network.xml", "CPU", settings)
    found = []
    for shape in (32, 32), (32, 160), (224, 96):
        pixels = np.random.default_rng(0).integers(0, 256, (1, *shape, 3), np.uint8)
        expected = [output.numpy() for output in exact(torch.from_numpy(pixels))]
        found.append((shape, (exported(pixels).to_tuple(), expected)))
    return found


def decode_a_speckled_ring():
    prototypes = np.ones((16, 16, 1), np.float32)
    prototypes[2, 2] = prototypes[6:10, 6:10] = -1
    one = np.ones((1, 1), np.float32)
    outputs = one, np.full((4, 1), 4.0), np.array([[32], [32], [8]]), one, prototypes
    return find_objects(lambda _: outputs, 0.5, np.zeros((64, 64, 3), np.uint8), (0, 0, 64, 64))


def decode_a_bar_that_outgrows_its_box(refined):
    """Two anchors find it, with boxes 8 pixels apart, and the mask has an island beside it."""
    prototypes = -np.ones((32, 32, 1), np.float32)
    prototypes[14:18, 4:28] = prototypes[11:13, 12:14] = 1
    two, anchors = np.ones((1, 2), np.float32), np.array([[60, 68], [64, 64], [8, 8]])
    outputs = two, np.array([[5.0] * 2, [3.0] * 2] * 2), anchors, two, prototypes
    pixels = np.zeros((128, 128, 3), np.uint8)
    return find_objects(lambda _: outputs, 0.5, pixels, (0, 0, 128, 128), refined)


def write(kind, layout, target, like=None, classes=4):
    """A checkpoint as ultralytics' trainer leaves it, with what fits of the weights `like`."""
    source = like and network.load(like)[0]
    model = getattr(tasks, kind)(layout, nc=classes, verbose=False)
    if source:
        model.load(source, verbose=False)
        model.names = source.names
    torch.save({"ema": model.half(), "model": None, "train_args": {"imgsz": 640}}, target)


def kept_share(base, target):
    """How much of `base` is in a network for two classes that was built on it, saved and loaded."""
    source, config = network.load(base)
    config = config.updated(classes=("a", "b"))
    network.save(network.build(config, source), config, target)
    before, after = source.state_dict(), network.load(target)[0].state_dict()
    kept = sum(t.numel() for name, t in before.items() if torch.equal(t, after[name]))
    return kept / sum(t.numel() for t in before.values())


def write_with_code(target, proof):
    class Trap:
        def __reduce__(self):
            return open, (str(proof), "w")

    torch.save({"model": Trap()}, target)
