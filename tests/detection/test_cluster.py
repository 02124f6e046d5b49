"""Batches on `dask scheduler` and two `dask worker` processes, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest
from scipy import ndimage

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.cli import main
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features import measure
from napari_mrhcp.store import instances
from napari_mrhcp.workflow import batches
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


def test_a_study_is_trained_and_asked_as_it_is_locally(cluster, blank, tmp_path, monkeypatch):
    for seed in range(3):
        pixels, shapes, names = blobs.draw(seed, 4)
        ids = sorted(blank.add_outlines(blank.add_image(Plane(pixels)), shapes).instances)
        if seed < 2:
            blank.decide(dict(zip(ids, names, strict=True)))

    def run(project, **where):
        project.train(embeddings=False, **where)
        project.learn(**where)
        return project.queue(**where), project.sheet(project.images()[-1]).probabilities

    with Project(shutil.copytree(blank.folder, tmp_path / "local")) as local:
        questions, probabilities = run(local)
    monkeypatch.setattr(measure, "measure", lambda *_: pytest.fail("measured by the caller"))
    cluster.wait_for_workers(1, 60)
    found = run(blank, scheduler=cluster.scheduler.address)
    assert sorted(found[0]) == sorted(questions) != []
    np.testing.assert_allclose(found[1], probabilities, atol=1e-6)


def outlines(project):
    shapes = (project.outlines(project.sheet(image).ids) for image in project.images())
    return [[(each.box, each.mask.tobytes()) for each in own] for own in shapes]


def threshold(project, **where):
    return project.detect_with(lambda pixels: ndimage.label(pixels < 150)[0], **where)


@pytest.mark.parametrize("run", [Project.find_all, Project.outline_marks, threshold])
def test_outlines_equal_the_local_ones(cluster, blank, tmp_path, run):
    for seed in range(3):
        pixels, shapes, _ = blobs.draw(seed, 4)
        image = blank.add_image(Plane(pixels))
        blank.add_outlines(image, [Outline.of_box(*shape.box) for shape in shapes[:2]])
    before = outlines(blank)
    with Project(shutil.copytree(blank.folder, tmp_path / "local")) as local:
        cluster.wait_for_workers(1, 60)
        assert run(blank, scheduler=cluster.scheduler.address) == run(local)
        assert outlines(blank) == outlines(local) != before


def test_scale_bars_equal_the_local_ones(cluster, blank):
    for length in 40, 60:
        pixels = np.full((200, 300), 128, np.uint8)
        pixels[180:185, 20 : 20 + length] = 255
        blank.add_image(Plane(pixels))
    cluster.wait_for_workers(1, 60)
    address = cluster.scheduler.address
    assert main(["image", str(blank.folder), "--scale-bar", "6um", "--scheduler", address]) == 0
    assert [image.pixel_size_um for image in blank.images()] == [6 / 40, 6 / 60]


@pytest.fixture
def empty_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **options) as own:
        yield own


def test_a_cluster_with_no_workers_and_a_closed_port_fail_without_waiting(
    empty_cluster, blank, monkeypatch
):
    blank.add_image(Plane(blobs.draw(0, 4)[0]))
    monkeypatch.setattr(batches, "_result", None)
    with pytest.raises(MrhcpError, match="has no workers"):
        blank.find_all(scheduler=empty_cluster.scheduler_address)
    monkeypatch.setattr(distributed, "Client", None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MrhcpError, match="no Dask scheduler answers"):
            blank.find_all(scheduler=f"127.0.0.1:{closed.getsockname()[1]}")


def test_a_cluster_that_loses_its_workers_says_so(empty_cluster, blank, monkeypatch):
    blank.add_image(Plane(blobs.draw(0, 4)[0]))
    monkeypatch.setattr(batches, "_RESTART_SECONDS", 0.3)
    said = []
    monkeypatch.setattr(distributed.Client, "nthreads", lambda _: {} if said else {"last": 1})
    with pytest.raises(MrhcpError, match="has no workers"):
        blank.find_all(
            scheduler=empty_cluster.scheduler_address, progress=lambda m, _: said.append(m)
        )
    assert said[:2] == ["Working on the cluster", "The cluster has no workers"]
