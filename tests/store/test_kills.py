"""Kill a working process at random moments. MRHCP_KILLS sets how often, over eight tasks."""

import csv
import json
import multiprocessing
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import count

import numpy as np
import pytest
import tifffile

from napari_mrhcp import Project
from napari_mrhcp.workflow.learning.state import load_model, model_version
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs
from tests.store.make_fixture import FIXTURES

EACH = -(-int(os.environ.get("MRHCP_KILLS", 16)) // 8)
TASKS = ("decide", "import", "train", "export")


def work(folder, task, seed, ids, pipe):
    """Do one task over and over, and tell the parent of each decision once it is acknowledged."""
    rng, project = random.Random(seed), Project(folder)
    pipe.send(0.3 if task == "decide" else 1.2)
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
    ahead = ["classifier.recipes", "features.measure", "detection.matching"]
    multiprocessing.set_forkserver_preload([*(f"napari_mrhcp.{name}" for name in ahead), __name__])
    return multiprocessing.get_context("forkserver")


def killed(share, target, *arguments):
    """Run `target` with a pipe, and kill it. Returns what it sent after its first message.

    That message is a number of seconds, and the kill comes after this share of them.
    """
    processes = context()
    ours, theirs = processes.Pipe(duplex=False)
    child = processes.Process(target=target, args=(*arguments, theirs))
    child.start()
    theirs.close()
    time.sleep(share * ours.recv())
    assert child.is_alive()
    child.kill()
    child.join()
    return list(drain(ours))


def test_a_killed_process_loses_no_acknowledged_decision(taught):
    image, truth = blobs.add(taught, 100)
    taught.close()
    rng, acknowledged = random.Random(0), {}
    for seed in range(EACH * len(TASKS)):
        task = TASKS[seed % len(TASKS)]
        said = killed(rng.random(), work, taught.folder, task, seed, [*truth])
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


def over_and_over(template, folder, method, arguments, pipe):
    """Open one new copy after another, and call the method. The first turns set the time."""
    seconds = 0
    for turn in count():
        copy = shutil.copytree(template, folder / str(turn))
        project = Project(copy) if method else None
        if turn == 2:
            pipe.send(seconds)
        if turn >= 2:
            pipe.send(copy)
        start = time.perf_counter()
        if project:
            getattr(project, method)(*arguments)
        else:
            project = Project(copy)
        seconds = time.perf_counter() - start
        if turn >= 2:
            pipe.send(None)
        project.close()


def killed_inside(template, method=None, *arguments):
    """Yield copies of a project whose process died inside the method, or else in opening them."""
    rng, inside, writing = random.Random(0), 0, 0
    for kills in count(1):
        folder = template.with_name("killed")
        said = killed(rng.random(), over_and_over, template, folder, method, arguments)
        if said and (copy := said[-1]):
            inside += 1
            writing += (copy / "project.mrhcp-journal").exists()
            yield copy
            assert stored(copy, "PRAGMA integrity_check") == [("ok",)]
        shutil.rmtree(folder)
        if inside == EACH:
            print(f"{kills} kills: {inside} inside the step, {writing} of them in a transaction")
            return


def stored(folder, sql, name="project.mrhcp"):
    with closing(sqlite3.connect(folder / name)) as connection:
        return connection.execute(sql).fetchall()


def test_a_killed_migration_loses_no_row_and_leaves_a_copy_of_format_1(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1.zip", old := tmp_path / "old")
    queries = ["SELECT id, name, path, digest, subject, complete FROM images"]
    for table in "instances", "decisions", "outlines", "history", "changes", "stacks":
        columns = (f'"{row[1]}"' for row in stored(old, f"PRAGMA table_info({table})"))
        queries.append(f"SELECT {', '.join(columns)} FROM {table}")
    expected = [stored(old, sql) for sql in queries]
    assert all(expected)
    for folder in killed_inside(old):
        with Project(folder) as project:
            assert project.models()[0].in_use
        assert stored(folder, "PRAGMA user_version") == [(2,)]
        assert [stored(folder, sql) for sql in queries] == expected
        [backup] = (folder / "backups").glob("*-format-1.sqlite")
        assert [stored(backup.parent, sql, backup.name) for sql in queries] == expected


def test_a_killed_migration_of_a_frozen_project_loses_no_label(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1-frozen.zip", old := tmp_path / "old")
    expected = json.loads((old / "expected.json").read_bytes())
    with Project(shutil.copytree(old, tmp_path / "opened")) as opened:  # measuring is slow
        shutil.copytree(opened.folder / "cache", old / "cache")
    for folder in killed_inside(old):
        Project(folder).close()
        shutil.rmtree(folder / "models")  # so that only stored labels can be shown
        with Project(folder) as project:
            for name, rows in expected.items():
                table = project.sheet(name)
                shown = np.column_stack([table.ids, table.status, table.label])
                assert shown.tolist() == [row[:3] for row in rows]


def drawn(*seeds):
    """The class of each object of these images, by its image and its box."""
    return {
        (f"blobs-{seed}.tif", outline.box): name
        for seed in seeds
        for outline, name in zip(*blobs.draw(seed, side=12)[1:], strict=True)
    }


def contents(project):
    """The labels like `drawn`, the images, the classes, and how many objects are disputed."""
    name, labels = project.taxonomy.name, {}
    for table in project.sheets():
        for outline, label in zip(project.outlines(table.ids), table.label.tolist(), strict=True):
            labels[table.image.name, outline.box] = name(label)
    return labels, len(project.images()), len(project.taxonomy.classes), len(project.differences())


@pytest.fixture
def ours_and_theirs(blank, tmp_path):
    """A labelled image, and a copy with a second one, a new class and 72 differing answers."""
    _, truth = blobs.add(blank, 0, side=12)
    blank.decide(truth)
    blank.copy_to(tmp_path / "copy")
    with Project(tmp_path / "copy") as copy:
        copy.set_taxonomy(copy.taxonomy.add("Rod"))
        copy.decide(dict.fromkeys([*truth][::2], "Rod"), reader="Ben")
        blobs.add(copy, 1, "all", side=12)
        copy.export(tmp_path / "coco.json", images=["blobs-1.tif"])
    return blank, copy


def test_a_killed_merge_happens_whole_or_not_at_all(ours_and_theirs):
    ours, theirs = ours_and_theirs
    before, after = (drawn(0), 1, 3, 0), (drawn(0, 1), 2, 4, 72)
    untouched = (theirs.folder / "project.mrhcp").read_bytes()
    ours.close()
    for folder in killed_inside(ours.folder, "merge_copy", theirs.folder):
        with Project(folder) as project:
            assert (found := contents(project)) in (before, after)
            assert project.merge_copy(theirs.folder).changed == (found == before)
            assert contents(project) == after
            assert np.array_equal(project.plane("blobs-1.tif").data, blobs.draw(1, side=12)[0])
            project.undo()
            assert contents(project) == before
    assert (theirs.folder / "project.mrhcp").read_bytes() == untouched


def test_a_killed_undo_of_an_import_happens_whole_or_not_at_all(ours_and_theirs, tmp_path):
    ours, theirs = ours_and_theirs
    ours.import_(tmp_path / "coco.json", images=theirs.folder / "images", add_classes=True)
    imported, undone = (drawn(0, 1), 2, len(ours.taxonomy.classes), 0), (drawn(0), 1, 3, 0)
    ours.close()
    for folder in killed_inside(ours.folder, "undo"):
        with Project(folder) as project:
            if contents(project) == imported:
                project.undo()
            assert contents(project) == undone
            project.redo()
            assert contents(project) == imported


def drain(pipe):
    try:
        while True:
            yield pipe.recv()
    except (EOFError, OSError):
        return
