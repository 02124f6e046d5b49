import shutil

import numpy as np
import pytest

from napari_mrhcp import Project
from napari_mrhcp.features import measure
from tests import blobs


def test_workers_measure_and_the_results_equal_the_local_ones(taught, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    images = [blobs.add(taught, 100 + number)[0] for number in range(3)]
    with Project(shutil.copytree(taught.folder, tmp_path / "local")) as local:
        expected = [sheet.probabilities for sheet in local.sheets(images)]

    monkeypatch.setattr(measure, "measure", lambda *_: pytest.fail("measured by the caller"))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=str(tmp_path), **loopback
    ) as cluster:
        assert taught.classify(scheduler=cluster.scheduler_address).failures == []
    for sheet, probabilities in zip(taught.sheets(images, compute=False), expected, strict=True):
        np.testing.assert_allclose(sheet.probabilities, probabilities, atol=1e-6)
