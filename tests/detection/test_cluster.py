"""Batches on `dask scheduler` and two `dask worker` processes, on loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest

from napari_mrhcp import Project
from napari_mrhcp.features import measure
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    shared = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    shared += [f"--scheduler-file={folder / 'scheduler.json'}"]
    worker = ["worker", "--nthreads=1", "--nworkers=2", f"--local-directory={folder}"]
    programs = [
        psutil.Popen([sys.executable, "-m", "dask", *command, *shared], stderr=subprocess.DEVNULL)
        for command in (["scheduler", "--port=0"], worker)
    ]
    try:
        with distributed.Client(scheduler_file=folder / "scheduler.json") as client:
            yield client
    finally:
        for program in programs:
            for process in [program, *program.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            program.wait()


class Killer:
    """A progress callback that kills one worker in the middle of an image."""

    def __init__(self, cluster):
        cluster.wait_for_workers(2, 60)
        self.cluster, self.pids, self.killed = cluster, cluster.run(os.getpid), False

    def __call__(self, message, share):
        busy = [worker for worker, tasks in self.cluster.processing().items() if tasks]
        if busy and not self.killed:
            psutil.Process(self.pids[busy[0]]).kill()
            self.killed = True


def test_detections_equal_the_local_ones(cluster, equipped, add, tmp_path):
    images = [add(equipped, number) for number in range(4)]
    equipped.path(lost := blobs.add(equipped, 0)[0]).unlink()
    with Project(shutil.copytree(equipped.folder, tmp_path / "local")) as local:
        local.detect()
        expected = [instances.of_image(workspace_of(local).db, image.id) for image in images]

    killer = Killer(cluster)
    [failure] = equipped.detect(scheduler=cluster.scheduler.address, progress=killer).failures
    assert killer.killed
    assert lost.name in failure
    for image, stored in zip(images, expected, strict=True):
        np.testing.assert_array_equal(
            instances.of_image(workspace_of(equipped).db, image.id), stored
        )


def test_probabilities_equal_the_local_ones(cluster, taught, tmp_path, monkeypatch):
    images = [blobs.add(taught, 100 + number)[0] for number in range(3)]
    with Project(shutil.copytree(taught.folder, tmp_path / "local")) as local:
        expected = [table.probabilities for table in local.sheets(images)]

    monkeypatch.setattr(measure, "measure", lambda *_: pytest.fail("measured by the caller"))
    killer = Killer(cluster)
    assert taught.classify(scheduler=cluster.scheduler.address, progress=killer).failures == []
    assert killer.killed
    for table, probabilities in zip(taught.sheets(images, compute=False), expected, strict=True):
        np.testing.assert_allclose(table.probabilities, probabilities, atol=1e-6)
