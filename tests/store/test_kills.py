"""Kill a working process at random moments. MRHCP_KILLS sets how often."""

import csv
import multiprocessing
import os
import random
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_mrhcp import Project
from napari_mrhcp.workflow.learning.state import load_model, model_version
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
    ahead = ["napari_mrhcp.classifier.recipes", "napari_mrhcp.features.measure", __name__]
    multiprocessing.set_forkserver_preload(ahead)
    return multiprocessing.get_context("forkserver")


def killed_after(delay, target, *arguments):
    """Run `target` with a pipe, kill it that long after its first message, and return the rest."""
    processes = context()
    ours, theirs = processes.Pipe(duplex=False)
    child = processes.Process(target=target, args=(*arguments, theirs))
    child.start()
    theirs.close()
    ours.recv()
    time.sleep(delay)
    assert child.is_alive()
    child.kill()
    child.join()
    return list(drain(ours))


def test_a_killed_process_loses_no_acknowledged_decision(taught):
    image, truth = blobs.add(taught, 100)
    taught.close()
    rng, acknowledged = random.Random(0), {}
    for seed in range(KILLS):
        task = TASKS[seed % len(TASKS)]
        delay = rng.uniform(0, 0.3 if task == "decide" else 1.2)
        said = killed_after(delay, work, taught.folder, task, seed, [*truth])
        in_flight = {}
        for stage, decision in said:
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


def migrate_over_and_over(template, folder, pipe):
    pipe.send(None)
    for turn in range(10_000):
        (copy := folder / str(turn)).mkdir(parents=True)
        shutil.copyfile(template / "project.mrhcp", copy / "project.mrhcp")
        pipe.send(copy)
        Project(copy).close()


def rows_of(project):
    tables = "instances", "decisions", "outlines", "history", "changes", "stacks"
    return [workspace_of(project).db.read(f"SELECT * FROM {table}") for table in tables]


def test_a_killed_migration_leaves_one_format_or_the_other_whole(tmp_path):
    for name in "template", "migrated":
        shutil.unpack_archive(
            Path(__file__).with_name("fixtures") / "format-1.zip", tmp_path / name
        )
    with Project(tmp_path / "migrated") as project:
        expected = rows_of(project)
    rng = random.Random(0)
    for turn in range(KILLS // 2):
        folders = tmp_path / "template", tmp_path / str(turn)
        for folder in killed_after(rng.uniform(0, 0.1), migrate_over_and_over, *folders)[-1:]:
            with Project(folder) as project:
                assert workspace_of(project).db.value("PRAGMA integrity_check") == "ok"
                assert rows_of(project) == expected
            assert len([*(folder / "backups").glob("*-format-1.sqlite")]) == 1


def to_and_fro(folder, copy, pipe):
    """Merge a copy and undo that, or with no copy undo and redo the last step."""
    project = Project(folder)
    forth = partial(project.merge_copy, copy) if copy else project.redo
    project.undo()
    forth()
    pipe.send(None)
    while True:
        project.undo()
        forth()


@pytest.mark.parametrize("step", ["import", "merge"])
def test_a_killed_merge_or_undo_of_an_import_happens_whole_or_not_at_all(blank, tmp_path, step):
    _, truth = blobs.add(blank, 0, side=12)
    blank.decide(truth)
    blank.copy_to(tmp_path / "copy")
    with Project(tmp_path / "copy") as copy:
        copy.set_taxonomy(copy.taxonomy.add("Rod"))
        copy.decide(dict.fromkeys([*truth][::2], "Rod"), reader="Ben")
        blobs.add(copy, 1, "all", side=12)
        exported = copy.export(tmp_path / "coco.json").path

    def state(project):
        return project.status() | {"images": len(project.images())}, project.differences()

    def do(project):
        if step == "merge":
            project.merge_copy(copy.folder)
        else:
            project.import_(exported, images=copy.folder / "images", add_classes=True)

    before = state(blank)
    do(blank)
    after = state(blank)
    assert after[0]["instances"] == 2 * before[0]["instances"] and after[0]["classes"].keys() >= {
        "Rod"
    }
    rng = random.Random(0)
    for _ in range(KILLS // 3):
        killed_after(rng.uniform(0, 0.2), to_and_fro, blank.folder, step == "merge" and copy.folder)
        with Project(blank.folder) as project:
            assert workspace_of(project).db.value("PRAGMA integrity_check") == "ok"
            assert state(project) in (before, after)
            if state(project) == before:
                do(project)


def drain(pipe):
    try:
        while True:
            yield pipe.recv()
    except (EOFError, OSError):
        return
