import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pooch
import pytest
from PIL import Image

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.demo import samples

PIXELS = np.arange(48, dtype=np.uint8).reshape(6, 8)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A sample of one picture on a loopback server, the picture's file, and the paths asked for."""
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    file, asked = tmp_path / "cell.png", []
    Image.fromarray(PIXELS).save(file)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest()}
        yield samples.Sample("us", f"http://127.0.0.1:{server.server_port}/", hashes), file, asked
        server.shutdown()


def test_a_sample_is_downloaded_once_and_keeps_its_credit(served):
    sample, _, asked = served
    for _ in range(2):
        [(data, settings, kind)] = samples.layers(sample)
    np.testing.assert_array_equal(data, PIXELS)
    assert (kind, settings["name"], settings["metadata"]["credit"]) == ("image", "cell", "us")
    assert asked == ["/cell.png"]


def test_a_damaged_copy_is_downloaded_again(served):
    sample, file, _ = served
    [copy] = samples.fetch(sample)
    copy.write_bytes(b"damaged")
    assert samples.fetch(sample)[0].read_bytes() == file.read_bytes()


def test_another_file_is_refused_and_not_kept(served, tmp_path):
    sample, file, _ = served
    Image.fromarray(PIXELS[::-1]).save(file)
    with pytest.raises(MrhcpError, match=r"cell\.png: this is not the published file"):
        samples.fetch(sample)
    assert not list((tmp_path / "cache").rglob("*.png"))


def test_a_failed_download_names_the_file(served):
    sample, file, _ = served
    file.unlink()
    with pytest.raises(MrhcpError, match=r"cell\.png: cannot be downloaded"):
        samples.fetch(sample)


@pytest.mark.parametrize(
    ("sample", "folder"),
    [(samples.NEUTROPHILS, "neutrophil-tem"), (samples.BLOOD_SMEARS, "rbc/images")],
)
def test_the_hashes_are_those_of_the_published_files(sample, folder, shared_data):
    for name, expected in sample.sha256.items():
        assert hashlib.sha256((shared_data / folder / name).read_bytes()).hexdigest() == expected


def test_the_synthetic_sample_has_its_outlines():
    (image, _, _), (labels, _, kind) = samples.synthetic_micrograph()
    assert (kind, labels.shape) == ("labels", image.shape)
    assert len(np.unique(labels)) == labels.max() + 1 > 200
