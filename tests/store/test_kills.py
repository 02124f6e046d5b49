"""Kill a working process at random moments. MRHCP_KILLS sets how often."""

import csv
import multiprocessing
import os
import random
import time

import numpy as np
import tifffile

from napari_mrhcp import Project
from napari_mrhcp.workflow.learning.versions import load_model, model_version
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

KILLS = int(os.environ.get("MRHCP_KILLS", 12))
TASKS = ("decide", "import", "train", "export")


def work(folder, task, seed, ids, pipe):
    """Do one task over and over, and tell the parent of each decision once it is acknowledged."""
    rng, project = random.Random(seed), Project(folder)
    pipe.send(None)
    for turn in range(10_000):
        if task == "decide":
            decision = {rng.choice(ids): rng.choice(blobs.TAXONOMY.class_ids)}
            pipe.send(("asked", decision))
            project.decide(decision)
            pipe.send(("done", decision))
        elif task == "import":
            pixels, outlines, _ = blobs.draw([seed, turn])
            labels = np.zeros(pixels.shape, np.uint16)
            for value, outline in enumerate(outlines, 1):
                labels[outline.slices][outline.mask] = value
            source = folder.parent / f"{seed}-{turn}"
            for kind, array in ("images", pixels), ("masks", labels):
                (source / kind).mkdir(parents=True)
                tifffile.imwrite(source / kind / f"{seed}-{turn}.tif", array)
            project.import_(source / "masks", images=source / "images")
        elif task == "train":
            project.train(cap=20)
        else:
            project.export(folder.parent / "table.csv")


def context():
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    # Loaded ahead, so that the kills fall in the work and not in the imports.
    ahead = ["napari_mrhcp.classifier.fitting", "napari_mrhcp.features.measure", __name__]
    multiprocessing.set_forkserver_preload(ahead)
    return multiprocessing.get_context("forkserver")


def test_a_killed_process_loses_no_acknowledged_decision(taught):
    image, truth = blobs.add(taught, 100)
    taught.close()
    rng, acknowledged, processes = random.Random(0), {}, context()
    for seed in range(KILLS):
        task = TASKS[seed % len(TASKS)]
        ours, theirs = processes.Pipe(duplex=False)
        child = processes.Process(target=work, args=(taught.folder, task, seed, [*truth], theirs))
        child.start()
        theirs.close()
        ours.recv()
        time.sleep(rng.uniform(0, 0.3 if task == "decide" else 1.2))
        assert child.is_alive()
        child.kill()
        child.join()
        in_flight = {}
        for stage, decision in drain(ours):
            in_flight = decision if stage == "asked" else {}
            acknowledged |= decision if stage == "done" else {}

        with Project(taught.folder) as project:
            assert workspace_of(project).db.value("PRAGMA integrity_check") == "ok"
            table = project.sheet(image)
            stored = dict(table.stored[table.settled][["id", "label"]].tolist())
            assert stored in (acknowledged, acknowledged | in_flight)
            acknowledged = stored
            assert {tally.instances for tally in project.tallies(compute=False)} == {64}
            for info in project.models():
                assert load_model(
                    workspace_of(project), model_version(workspace_of(project), info.number)
                )
        if (csv_file := taught.folder.parent / "table.csv").exists():
            with csv_file.open(encoding="utf-8-sig") as file:
                rows = list(csv.DictReader(file))
            assert len(rows) % 64 == 0
            assert None not in rows[-1].values()
    assert acknowledged


def drain(pipe):
    try:
        while True:
            yield pipe.recv()
    except (EOFError, OSError):
        return
