import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from napari_mrhcp import MrhcpError
from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.progress import silent
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.training import pretrained
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.finding.detectors import detectors, runnable
from napari_mrhcp.workflow.project import workspace_of


def peer(function, *arguments):
    return worker.run(f"tests.detection.peer:{function}", *arguments)


def test_one_tile_matches_ultralytics(equipped, fields, weights, tmp_path):
    pixels = Plane(fields[0][0]).rgb()
    equipped.export_detector(checkpoint := tmp_path / "detector.pt")
    outlines, confidences, classes = peer("predict", checkpoint, pixels, 0.25)
    assert len(outlines) > 30

    exact = peer("decode_at_full_precision", weights, pixels, 0.25)
    rows, twins, _ = match([each.outline for each in exact], outlines, 0.995)
    assert len(rows) == len(exact) == len(outlines)
    np.testing.assert_allclose([exact[r].confidence for r in rows], confidences[twins], atol=1e-4)
    assert [exact[row].logits.argmax() for row in rows] == classes[twins].tolist()

    # The exported network may run in 16 bits.
    version = equipped.use_detector(scale=1, confidence=0.25)
    fast = runnable(workspace_of(equipped), version, silent).detect(Plane(pixels))
    rows, twins, iou = match([each.outline for each in fast], outlines)
    assert len(rows) >= max(len(fast), len(outlines)) - 1
    assert iou.mean() > 0.98
    assert np.mean([fast[row].logits.argmax() for row in rows] == classes[twins]) > 0.95


def test_box_only_weights_give_boxes_and_probes(equipped, fields, add, weights, tmp_path):
    peer("write", "DetectionModel", "yolo11n.yaml", boxes := tmp_path / "boxes.pt", weights)
    labelled, fresh = add(equipped, 1, complete=True), add(equipped, 0)
    equipped.detect(weights=boxes)
    found = equipped.outlines(instances.of_image(workspace_of(equipped).db, fresh.id)["id"])
    expected, _, _ = peer("predict", boxes, Plane(fields[0][0]).rgb(), 0.25)
    assert {outline.kind for outline in found} == {"box"}
    assert len(match(found, expected, 0.8)[0]) >= max(len(found), len(expected), 30) - 2
    assert detectors(workspace_of(equipped))[-1].record.groups == tuple(
        g.id for g in equipped.taxonomy.groups
    )

    probes = instances.of_image(workspace_of(equipped).db, labelled.id, instances.State.PROBE)
    assert np.mean(probes["twin"] > 0) > 0.9
    # Nobody knows what these weights were trained on, so their word on a class is no evidence.
    assert np.isnan(instances.logits(workspace_of(equipped).db, probes["id"])).all()


@pytest.mark.parametrize("name", ["Crohn's/best.pt", "yolov5n.pt"])
def test_weights_are_read_from_the_very_path_that_is_given(weights, tmp_path, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    peer("write", "SegmentationModel", "yolo11n-seg.yaml", path, weights)
    assert peer("classes", path) == peer("classes", weights)


def test_an_exported_network_computes_what_torch_does_at_any_size(tmp_path):
    peer("write", "SegmentationModel", "yolo26n-seg.yaml", tmp_path / "best.pt")
    for shape, (exported, exact) in peer("outputs", tmp_path / "best.pt", tmp_path / "out"):
        for found, expected in zip(exported, exact, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-3, err_msg=str(shape))


def test_specks_in_a_mask_are_filled_and_a_real_hole_stays():
    [ring] = peer("decode_a_speckled_ring")
    assert ring.outline.mask[8:12, 8:12].all()
    assert not ring.outline.mask[26:38, 26:38].any()


def test_a_base_with_the_published_80_classes_carries_over(tmp_path):
    peer("write", "SegmentationModel", "yolo11n-seg.yaml", tmp_path / "base.pt", None, 80)
    assert peer("kept_share", tmp_path / "base.pt", tmp_path / "tuned.safetensors") > 0.95


def test_bad_weights_are_refused_and_their_code_is_not_run(blank, tmp_path):
    peer("write", "PoseModel", "yolo11n-pose.yaml", tmp_path / "pose.pt")
    peer("write", "ClassificationModel", "yolo11n-cls.yaml", tmp_path / "classify.pt")
    peer("write_with_code", tmp_path / "trap.pt", tmp_path / "proof")
    for name in "text.pt", "text.safetensors", "model.onnx":
        (tmp_path / name).write_text("no weights")
    for name, cause in {
        "pose.pt": "wrong kind",
        "classify.pt": "wrong kind",
        "trap.pt": "never run",
        "text.pt": "not the weights",
        "text.safetensors": "not the weights",
        "model.onnx": "must be a .pt",
        "yolo11n.pt": "no such file",
    }.items():
        with pytest.raises(MrhcpError, match=f"{name}: .*{cause}"):
            blank.detect(weights=tmp_path / name)
    assert not (tmp_path / "proof").exists()
    assert not detectors(workspace_of(blank))
    assert not (blank.folder / "detectors").exists()


def test_pretrained_weights_are_fetched_once_or_done_without(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "weights.pt", "w") as archive:
        archive.writestr("data", "numbers")
    (tmp_path / "login.html").write_text("Please sign in")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()

        def fetch(name, offline=""):
            monkeypatch.setenv("YOLO_OFFLINE", offline)
            monkeypatch.setattr(pretrained, "URL", f"http://127.0.0.1:{site.server_port}/{name}")
            return pretrained.fetch()

        assert fetch("weights.pt", offline="1") is fetch("missing") is fetch("login.html") is None
        assert fetch("weights.pt").read_bytes() == (tmp_path / "weights.pt").read_bytes()
        assert fetch("missing").exists()
        site.shutdown()


WATCH = """
import os, sys

def watch(event, arguments):
    network = event.startswith(("socket.connect", "socket.send", "socket.getaddr"))
    if network or (event == "import" and arguments[0] in ("torch", "openvino")):
        with open(os.environ["WATCH_LOG"], "a") as log:
            print("network" if network else arguments[0], file=log)
    if network:
        raise OSError("sockets are mocked")

sys.addaudithook(watch)
"""


def test_outside_pytest_nothing_connects_and_detecting_needs_no_torch(equipped, add, tmp_path):
    """ultralytics and OpenVINO keep quiet under pytest and in CI, so neither may show."""
    add(equipped, 0, complete=True)
    add(equipped, 1)
    equipped.export_detector(base := tmp_path / "base.pt")
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    telling = ("PYTEST", "YOLO", "CI", "GITHUB", "TF_BUILD", "JENKINS", "XDG")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(telling)}
    environment |= dict.fromkeys(["PYTHONPATH", "HOME"], str(tmp_path))

    def events(*arguments):
        log = tmp_path / f"{arguments[0]}.log"
        program = "import sys, napari_mrhcp.cli as cli; sys.exit(cli.main())"
        command = [sys.executable, "-c", program, *map(str, arguments)]
        subprocess.run(command, env=environment | {"WATCH_LOG": str(log)}, check=True)
        return set(log.read_text().split())

    training = "train-detector", equipped.folder, "--base", base, "--minutes", 0.01, "--force"
    assert events(*training) == {"torch", "openvino"}
    assert events("detect", equipped.folder) == {"openvino"}
    assert len(instances.of_image(workspace_of(equipped).db, 2)) > 30


def test_a_refined_mask_is_not_cut_by_its_box_and_has_no_islands():
    [plain], [refined] = (peer("decode_a_bar_that_outgrows_its_box", on) for on in (False, True))
    assert plain.outline.box == (44, 20, 72, 100)
    assert refined.outline.box == (56, 16, 72, 112)
